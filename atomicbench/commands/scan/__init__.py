"""`scan`: the atomics in a user's own GPU code, from source, binaries, wheels or Python."""
