"""The two ways to fail: the whole command, or one backend in one case."""

import difflib
from collections.abc import Iterable, Sequence
from typing import Self


class UsageError(ValueError):
    """Bad usage, input or set-up. The message is one line that names the cause and the fix."""


class Failure(Exception):
    """One backend has no figure in one case. The rest of the run goes on."""

    status = "error"
    missing_function: str | None = None  # the function that a file lacks for this one type
    # Of a failed build:
    place: str | None = None  # the file and line of its first error
    diagnostics: Sequence[str] = ()  # the lines that matter
    log = ""  # its command, with all that it printed

    def of_build(self, place: str, diagnostics: Sequence[str], log: str) -> Self:
        self.place, self.diagnostics, self.log = place, diagnostics, log
        return self

    def detached(self) -> Self:
        """A copy with no traceback, for a failure that is stored or is raised again from a store.

        A traceback keeps its frames alive, and with them every array of the case that failed.
        """
        copy = type(self).__new__(type(self), *self.args)
        vars(copy).update(vars(self))
        return copy


class Wrong(Failure):
    status = "wrong"


class Unsupported(Failure):
    status = "unsupported"

    @classmethod
    def for_type(cls, function: str, element: str) -> Self:
        failure = cls(f"the file has no {function} for {element}")
        failure.missing_function = function
        return failure


class Unknown(Failure):
    """The model of a GPU met something that it does not know, or ran out of states."""

    status = "unknown"


def nearest(word: str, valid: Iterable[str], likeness: float = 0) -> str:
    """The valid word that is most like `word`, or nothing if it is less alike than this."""
    return "".join(difflib.get_close_matches(word.lower(), list(valid), n=1, cutoff=likeness))


def one_line(error: BaseException) -> str:
    """A library's exception as one short line."""
    text = " ".join(str(error).split())
    return f"{type(error).__name__}: {text[:300]}" if text else type(error).__name__
