"""Which implementation of atomic operations is faster, by how much, and why.

Only the names in `__all__` are public. Every module in this package is private.
"""

from atomicbench.api import load, render, run
from atomicbench.errors import UsageError
from atomicbench.results.run import Run
from atomicbench.sweep.sweep import Sweep

__all__ = ["Run", "Sweep", "UsageError", "load", "render", "run"]
__version__ = "0.1.0"
