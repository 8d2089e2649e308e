"""Python runs this at start-up. Only atomicbench's worker opens a device."""

import sys

if "atomicbench.worker.process" in sys.orig_argv:
    import scripted_device

    scripted_device.install()
