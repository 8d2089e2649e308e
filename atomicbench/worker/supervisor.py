"""The parent's side: it starts a worker, replaces it after a fault, and never leaves one behind."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, Self

from atomicbench.errors import UsageError
from atomicbench.options.settings import Settings
from atomicbench.results import verdicts
from atomicbench.results.run import Case, Result, Run, case_key
from atomicbench.worker.job import BUILDING, CasesByGroup, CrashOrHang, Key
from atomicbench.worker.pulse import Announcement, Pulse

_POLL_S = 0.25
_START_S = 600
_EXIT_S = 2  # for a worker that has closed its connection to end
MAX_GROUPS = 48  # that the worker is offered at once
# Each of these would time something other than compiled kernels launched asynchronously.
_UNSET = ("NUMBA_ENABLE_CUDASIM", "NUMBA_DISABLE_JIT", "CUDA_LAUNCH_BLOCKING", "TRITON_INTERPRET")

Listener = Callable[[str, Any], None]  # ("expect", seconds), ("visiting", n) or ("detail", line)


@dataclass
class _WorkerLost(Exception):
    """The worker crashed or hung in this step."""

    step: Announcement
    reason: str
    is_hang: bool = False


class _Worker:
    """A running worker process. See worker.py for its side of the conversation."""

    def __init__(self, listen: Listener) -> None:
        self._listen = listen
        try:
            self._folder = tempfile.TemporaryDirectory(prefix="atomicbench-")
            self._pulse = Pulse(Path(self._folder.name))
        except OSError as error:
            raise UsageError(f"cannot write temporary files ({error}); set TMPDIR") from None
        self._connection, theirs = Pipe()
        environment = {key: value for key, value in os.environ.items() if key not in _UNSET}
        environment |= {
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
            "TMPDIR": self._folder.name,
            "OPENBLAS_NUM_THREADS": "1",
        }
        module = ["-P", "-m", "atomicbench.worker.process"]
        self._process = subprocess.Popen(
            [sys.executable, *module, str(theirs.fileno()), self._folder.name],
            stdin=subprocess.PIPE,
            stdout=2,  # what a backend file prints is no part of the report
            pass_fds=[theirs.fileno()],
            env=environment,
            start_new_session=True,  # Ctrl-C is ours to handle, and one signal ends its compilers
        )
        theirs.close()

    def ask(self, *request: Any) -> Any:
        """Send a request and return its answer. Progress on the way goes to the listener."""
        self._pulse.write(None, _START_S)
        with suppress(ConnectionError):  # `_receive` will say how it died
            self._connection.send(request)
        while True:
            kind, content = self._receive()
            if kind == "done":
                return content
            if kind == "usage":
                raise UsageError(content)
            if kind == "fault":
                step = self._pulse.read()
                raise _WorkerLost(
                    step, f"{step.doing} failed: {content}" if step.doing else content
                )
            self._listen(kind, content)

    def _receive(self) -> Any:
        """The next message. Raises `_WorkerLost` if the worker dies, or overstays a step."""
        last, waited_s = None, 0.0
        while not self._connection.poll(_POLL_S):
            if self._process.poll() is not None:  # a child of its own keeps the connection open
                raise self._crash()
            step = self._pulse.read()
            # Polls are counted, not clock time, so that a suspended machine is no hang.
            waited_s = waited_s + _POLL_S if step == last else 0.0
            last = step
            if waited_s > step.allowed_s:
                late = f"did not return within {step.allowed_s:g} s"
                raise _WorkerLost(step, f"{step.doing or 'it'} {late}", is_hang=True)
        try:
            return self._connection.recv()
        except (EOFError, ConnectionError):
            raise self._crash() from None

    def _crash(self) -> _WorkerLost:
        try:
            code = self._process.wait(_EXIT_S)
            cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        except subprocess.TimeoutExpired:
            cause = "it closed the worker's connection"
        step = self._pulse.read()
        return _WorkerLost(step, f"{step.doing or 'it'} crashed ({cause})")

    def close(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        self._connection.close()
        with suppress(OSError):
            self._folder.cleanup()


def _as_saved(value: Any) -> Any:
    """As it will be when the run is loaded from its file, with lists for tuples."""
    return json.loads(json.dumps(value))


class Supervisor:
    """Runs one command in a worker, and collects what it finds in `run`.

    Entering it resolves the options and describes the machine. `measure` then adds the cases.
    """

    def __init__(
        self,
        kind: str,
        module: str,
        settings: Settings,
        listen: Listener = lambda kind, content: None,
        verbose: bool = False,
        dry_run: bool = False,
    ) -> None:
        """`module` has the functions of `job.Steps`, and `kind` is that of the run."""
        self._kind, self._listen = kind, listen
        self._request = module, settings, verbose, dry_run
        self._worker: _Worker | None = None
        self._faults: dict[Key, CrashOrHang] = {}
        self._offer = MAX_GROUPS

    def __enter__(self) -> Self:
        try:
            options, context, self.groups, self.labels = self._start()
        except BaseException as error:
            self._stop()
            if isinstance(error, _WorkerLost):
                raise UsageError(
                    f"set-up failed: {error.reason}; run `atomicbench doctor`"
                ) from None
            raise
        self.run = Run(self._kind, _as_saved(options), _as_saved(context))
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def _start(self) -> Any:
        """Start a worker. It answers with the options, the context, the groups and the labels."""
        self._worker = _Worker(self._listen)
        return self._worker.ask(*self._request)

    def _stop(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None

    def pending(self) -> list[int]:
        """The numbers of the groups that `run` still lacks."""
        done = {case_key(case.params) for case in self.run.cases}
        return [
            number
            for number, group in enumerate(self.groups)
            if not all(case_key(params) in done for params in group)
        ]

    def measure(self) -> Iterator[list[Case]]:
        """Add the cases that `run` lacks. The worker is idle while the caller has a batch."""
        pending = self.pending()
        self.run.complete = not pending
        while pending:
            batch = self._measure(pending)
            pending = [group for group in pending if group not in batch]
            cases = [case for group in batch.values() for case in group]
            for case in cases:
                verdicts.give_verdicts(case, verdicts.threshold_of(self.run))
            self.run.cases += cases
            self.run.complete = not pending
            yield cases

    def _measure(self, pending: list[int]) -> CasesByGroup:
        """After a fault, the groups are measured again without the result that caused it.

        A new worker must compile again, so it is offered fewer groups, until it has done some.
        """
        while True:
            offered = pending[: self._offer]
            try:
                if self._worker is None:
                    self._start()
                assert self._worker
                batch: CasesByGroup = self._worker.ask(offered, self._faults)
            except _WorkerLost as fault:
                self._stop()
                key = fault.step.key
                if key is not None and (key not in self._faults or self._faults[key].may_narrow):
                    self._blame(key, fault)
                    self._offer = 1 + sum(group < key.group for group in offered)
                elif len(offered) > 1:  # nobody is to blame, so find the group
                    self._offer = 1
                else:
                    (group,) = offered
                    return {group: [self._failed(p, fault.reason) for p in self.groups[group]]}
            else:
                self._offer = min(2 * self._offer, MAX_GROUPS)
                return batch

    def _blame(self, key: Key, fault: _WorkerLost) -> None:
        may_narrow = fault.step.may_narrow and key not in self._faults
        self._faults[key] = CrashOrHang(fault.reason, may_narrow)
        if fault.is_hang and fault.step.doing == BUILDING:  # each other case could wait as long
            untried = CrashOrHang(f"it was not tried, since in another case {fault.reason}")
            for group, cases in enumerate(self.groups):
                for case in range(len(cases)):
                    self._faults.setdefault(Key(group, case, key.backend), untried)

    def _failed(self, params: dict[str, Any], reason: str) -> Case:
        return Case(params, [Result(label, "error", [reason]) for label in self.labels])
