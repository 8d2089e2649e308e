"""The commands that run in the worker, the timing protocol, and the worker's supervisor."""
