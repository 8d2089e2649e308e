"""Python runs this at start-up. Only atomicbench's worker and two benchmarks ask about a GPU."""

import sys
import warnings

ASK_ABOUT_A_GPU = {
    "atomicbench.worker.process",
    "benchmarks.gpu.profiler_peer",
    "benchmarks.gpu.part",
}

if ASK_ABOUT_A_GPU & {*sys.orig_argv}:
    import bindings

    bindings.install()
elif "atomicbench.toolchains.helper_process" in sys.orig_argv:  # it only compiles
    import bindings

    warnings.filterwarnings("ignore", ".*helper_process' found in sys.modules")
    bindings.keep_ptx()
