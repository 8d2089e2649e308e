"""`inspect`: what each backend compiles to."""
