"""Python runs this at start-up. Only atomicbench's worker touches a GPU."""

import sys

if "atomicbench.measure.worker" in sys.orig_argv:
    import bindings

    bindings.install()
elif "atomicbench.toolchains.helper_process" in sys.orig_argv:  # it only compiles
    import bindings

    bindings.keep_ptx()
