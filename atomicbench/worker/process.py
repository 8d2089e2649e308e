"""The process that compiles and runs kernels.

A CUDA fault poisons its context and a hung native thread cannot be stopped, so the supervisor
must be able to replace whatever runs them. Only plain data crosses.
"""

import gc
import importlib
import os
import shutil
import signal
import sys
import threading
import traceback
from contextlib import suppress
from dataclasses import asdict
from multiprocessing.connection import Connection
from pathlib import Path
from typing import cast

from atomicbench import files
from atomicbench.errors import UsageError, one_line
from atomicbench.results.records import keys_of
from atomicbench.toolchains.helper_process import OBJECTS_PER_COLLECTION
from atomicbench.worker.job import Key, Steps
from atomicbench.worker.pulse import Pulse


class _Observer:
    def __init__(self, connection: Connection, pulse: Pulse, verbose: bool) -> None:
        self._connection, self._pulse, self._verbose = connection, pulse, verbose

    def step(
        self, key: Key | None, allowed_s: float, doing: str = "", may_narrow: bool = False
    ) -> None:
        self._pulse.write(key, allowed_s, doing, may_narrow)

    def expect(self, seconds: float) -> None:
        self._connection.send(("expect", seconds))

    def visiting(self, visit: int) -> None:
        self._connection.send(("visiting", visit))

    def checking(self, what: str) -> None:
        self._connection.send(("checking", what))

    def detail(self, line: str) -> None:
        if self._verbose:
            self._connection.send(("detail", line))


def _end_with_supervisor(lifeline: int, folder: Path) -> None:
    """Wait until the supervisor's pipe closes, as it does even on SIGKILL, and then clean up."""
    os.read(lifeline, 1)
    shutil.rmtree(folder, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def _serve(connection: Connection, folder: Path) -> None:
    module, settings, verbose, dry_run = connection.recv()
    command = cast(Steps, importlib.import_module(module))
    job = command.resolve(settings)
    context = {} if dry_run else keys_of(command.describe(job))
    connection.send(("done", (asdict(job.settings), context, job.groups, job.labels)))
    observer = _Observer(connection, Pulse(folder), verbose)
    while True:
        groups, faults = connection.recv()
        connection.send(("done", command.measure(job, groups, faults, observer)))


def _serve_while_there_is_room(connection: Connection, folder: Path) -> None:
    """A full disk ends the command, since it is no fault of the backend that met it."""
    try:
        _serve(connection, folder)
    except OSError as error:
        files.require_temporary_room(error)
        raise


def main() -> None:
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    connection, folder = Connection(int(sys.argv[1])), Path(sys.argv[2])
    # Standard input is the supervisor's pipe, on which a backend's `input()` would wait for ever.
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    watcher = threading.Thread(target=_end_with_supervisor, args=(lifeline, folder))
    watcher.start()
    with suppress(OSError):  # the supervisor is gone, and the watcher is about to end us
        try:
            _serve_while_there_is_room(connection, folder)
        except UsageError as error:
            connection.send(("usage", str(error)))
        except BaseException as error:  # a backend's `sys.exit` too, or nobody would answer
            if os.environ.get("ATOMICBENCH_DEBUG"):
                traceback.print_exc()
            connection.send(("fault", one_line(error)))
    watcher.join()


if __name__ == "__main__":
    main()
