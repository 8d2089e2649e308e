"""`python -m benchmarks gpu`: all that only a GPU can show, unattended."""
