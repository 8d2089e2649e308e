"""The process that compiles and runs kernels, and the supervisor that replaces it after a fault."""
