"""Finding an access just outside an array, by putting the array between two forbidden pages."""

import ctypes
import mmap
import os
import resource
import signal
import warnings
from collections.abc import Callable

PAGE = mmap.PAGESIZE
_NO_ACCESS = 0  # PROT_NONE


def reaches_outside(array: bytes, use: Callable[[int], None]) -> bool:
    """Whether `use`, given the address of a copy of this one page, touches a page beside it.

    It does if it crashes when those pages are forbidden, and not when they are allowed.
    """
    return _crashes(array, use, guarded=True) and not _crashes(array, use, guarded=False)


def _crashes(array: bytes, use: Callable[[int], None], guarded: bool) -> bool:
    """It is tried in a child process, so that this one survives, and no lock is left held."""
    with warnings.catch_warnings(action="ignore"):  # of forking with threads; the child needs none
        child = os.fork()
    if child == 0:
        try:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            for crash in (signal.SIGSEGV, signal.SIGBUS):
                signal.signal(crash, signal.SIG_DFL)  # or a handler could print a traceback
            pages = mmap.mmap(-1, 3 * PAGE)
            pages[PAGE : 2 * PAGE] = array
            address = ctypes.addressof(ctypes.c_char.from_buffer(pages)) + PAGE
            if guarded:
                _forbid(address - PAGE)
                _forbid(address + PAGE)
            use(address)
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status > 0:
        raise OSError("an array could not be tried between guard pages")
    return status < 0


def _forbid(page: int) -> None:
    if ctypes.CDLL(None).mprotect(ctypes.c_void_p(page), ctypes.c_size_t(PAGE), _NO_ACCESS):
        raise OSError("mprotect failed")
