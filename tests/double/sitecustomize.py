"""Python runs this at start-up. Only atomicbench's worker touches a GPU."""

import sys

if "atomicbench.measure.worker" in sys.orig_argv:
    import bindings

    bindings.install()
