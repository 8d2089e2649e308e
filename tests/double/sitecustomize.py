"""Python runs this at start-up. Only atomicbench's worker, and a benchmark's part, touch a GPU."""

import sys
import warnings

if {"atomicbench.measure.worker", "benchmarks.gpu.part"} & {*sys.orig_argv}:
    import bindings

    bindings.install()
elif "atomicbench.toolchains.helper_process" in sys.orig_argv:  # it only compiles
    import bindings

    warnings.filterwarnings("ignore", ".*helper_process' found in sys.modules")
    bindings.keep_ptx()
