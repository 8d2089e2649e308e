"""A benchmark of the benchmark. Run `python -m benchmarks` in the checkout, on an idle machine."""
