"""Which implementation of atomic operations is faster, by how much, and why.

Only the names in `__all__` are public. Every module in this package is private.
"""

from atomicbench.api import load, render, run
from atomicbench.errors import UsageError
from atomicbench.options.sweep import Sweep
from atomicbench.results.run import Run
from atomicbench.version import __version__ as __version__

__all__ = ["Run", "Sweep", "UsageError", "load", "render", "run"]
