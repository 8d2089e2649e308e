"""Calling a function in another process, for compilers that hold Python's lock while they work.

Each thread has a helper of its own, which ends when its pipe closes.
"""

import gc
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, TypeVar, cast

from atomicbench import files
from atomicbench.errors import Failure, one_line

T = TypeVar("T")
_own = threading.local()
# Python looks for garbage after every 700 new objects. A compiler makes millions that all stay
# alive, so looking this seldom saves about a tenth of its time.
OBJECTS_PER_COLLECTION = 50_000


def _start_if_needed(temporary_folder: str) -> None:
    if hasattr(_own, "connection"):
        return
    ours, theirs = Pipe()
    command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
    import_path = os.pathsep.join(map(os.path.abspath, sys.path))
    _own.process = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=2,  # what a user's file prints is no part of the report
        pass_fds=[theirs.fileno()],
        env=os.environ | {"PYTHONPATH": import_path, "TMPDIR": temporary_folder},
    )
    theirs.close()
    _own.connection = ours


def call(function: Callable[..., T], *arguments: Any) -> T:
    """Return `function(*arguments)` from this thread's helper. Its errors become `Failure`s."""
    _start_if_needed(tempfile.gettempdir())
    try:
        _own.connection.send((function, arguments))
        answer = _own.connection.recv()
    except (EOFError, ConnectionError):
        del _own.connection
        raise Failure(f"the compiler crashed (exit status {_own.process.wait()})") from None
    if isinstance(answer, Failure):
        files.require_temporary_room(answer)
        raise answer
    return cast(T, answer)


def call_once(function: Callable[..., T], *arguments: Any) -> T:
    """As `call`, but end the helper afterwards, so that nothing that it imported lives on."""
    with tempfile.TemporaryDirectory(prefix="atomicbench-", ignore_cleanup_errors=True) as folder:
        _start_if_needed(folder)
        try:
            return call(function, *arguments)
        finally:
            _own.process.kill()
            _own.process.wait()
            vars(_own).clear()


def _serve(connection: Connection) -> None:
    while True:
        try:
            function, arguments = connection.recv()
        except (EOFError, ConnectionError):
            return
        try:
            connection.send(function(*arguments))
        except Failure as failure:
            connection.send(failure)
        except Exception as error:
            connection.send(Failure(one_line(error)))


if __name__ == "__main__":
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    _serve(Connection(int(sys.argv[1])))
