"""Which implementation of atomic operations is faster, by how much, and why.

Only the names in `__all__` are public. Every module in this package is private.
"""

from atomicbench.version import __version__ as __version__

TYPE_CHECKING = False  # until `__main__` runs, Ctrl-C gives a traceback, so little is imported
if TYPE_CHECKING:
    from atomicbench.api import (
        Run,
        Sweep,
        UsageError,
        advise,
        check,
        inspect,
        load,
        plot,
        render,
        run,
        scan,
        simulate,
    )

__all__ = [
    "Run",
    "Sweep",
    "UsageError",
    "advise",
    "check",
    "inspect",
    "load",
    "plot",
    "render",
    "run",
    "scan",
    "simulate",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'atomicbench' has no attribute {name!r}")
    from atomicbench import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
