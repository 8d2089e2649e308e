"""The commands as Python functions.

Bad options or set-up raise `UsageError`. A backend that fails has that status in its result. With
`output`, a run is saved there as its cases finish.
"""

import importlib
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from atomicbench.commands import runs as any_runs
from atomicbench.commands.advise import emit
from atomicbench.commands.advise.options import PythonAdvice
from atomicbench.commands.check.options import Check
from atomicbench.commands.execution import CommandInWorker
from atomicbench.commands.inspect.options import Inspection
from atomicbench.commands.registry import command_of
from atomicbench.commands.scan.options import Scan
from atomicbench.commands.simulate.options import Simulate
from atomicbench.errors import UsageError, nearest
from atomicbench.files import require_temporary_room
from atomicbench.options.settings import Options, Output, Settings
from atomicbench.options.sweep import Sweep, inputs_of
from atomicbench.report import require_picture_file
from atomicbench.results.file import Saver
from atomicbench.results.run import Run as PlainRun

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike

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

FileName = str | os.PathLike[str]
S = TypeVar("S", bound=Options)
_ARRAY_NAME = "keys"  # what a run calls the pattern that was given as an array


class Run(PlainRun):
    """What a command found. It has the same fields as the JSON file."""

    @property
    def passed(self) -> bool:
        """Whether the command would exit 0."""
        return self.complete and any_runs.conclude(self).passed

    def _repr_markdown_(self) -> str:
        """In a notebook, a run displays as its table."""
        return render(self)


def run(sweep: Sweep, *, output: FileName | None = None) -> Run:
    """Measure the sweep."""
    return _finished("sweep", sweep, output)


def check(sweep: Sweep | None = None, *, output: FileName | None = None, **options: Any) -> Run:
    """Check that each backend is right, with no timing.

    `options` are the flags of `atomicbench check`, and replace those of the sweep.
    """
    return _finished("check", _settings(Check, options, sweep), output)


def inspect(sweep: Sweep | None = None, *, output: FileName | None = None, **options: Any) -> Run:
    """Find what each backend compiles to. This needs no GPU.

    `options` are the flags of `atomicbench inspect`, and replace those of the sweep.
    """
    return _finished("inspect", _settings(Inspection, options, sweep), output)


def scan(*inputs: object, output: FileName | None = None, **options: Any) -> Run:
    """List the atomics in GPU code, with hints. This needs no GPU.

    An input is a file, a Numba, CuPy or Triton kernel, a module that holds some, or a list of
    these. A Python file is run. `options` are the flags of `atomicbench scan`.
    """
    from atomicbench.commands.scan import work

    listed = [one for given in inputs for one in (given if isinstance(given, list) else [given])]
    named = [os.fspath(one) if isinstance(one, os.PathLike) else one for one in listed]
    files = [one for one in named if isinstance(one, str)]
    saver = Saver(Path(output), "output", files) if output else None
    scanned = work.scan(named, _settings(Scan, options))
    if saver:
        saver.save(scanned)
    return Run(**vars(scanned))


def simulate(
    kernel: object,
    grid: int | Sequence[int],
    block_size: int | Sequence[int],
    args: Sequence[Any],
    *,
    expect: Mapping[Any, Any] | Callable[..., Any] | None = None,
    name: str | None = None,
    output: FileName | None = None,
    **options: Any,
) -> Run:
    """Run a kernel on a model of a GPU, and find its data races and other faults.

    `kernel` is one of Numba, Triton or CuPy, or a file, in which `name` chooses one. The NumPy
    arrays in `args` are left as the plainest schedule left them. `expect` gives what they must
    hold, by position or name, or is a function that takes them and returns whether they are right.
    `options` are the flags of `atomicbench simulate`, such as `launches` and `shared_bytes`.
    """
    from atomicbench.commands.simulate import work

    launch = {"kernel": name, "grid": grid, "block_size": block_size, "arg": None}
    settings = _settings(Simulate, options | launch)
    source = os.fspath(kernel) if isinstance(kernel, os.PathLike) else kernel
    files = [source] if isinstance(source, str) else []
    saver = Saver(Path(output), "output", files) if output else None
    simulated = work.simulate(source, settings, args, expect)
    if saver:
        saver.save(simulated)
    return Run(**vars(simulated))


def advise(
    keys: "ArrayLike | FileName | None" = None, *, output: FileName | None = None, **options: Any
) -> Run:
    """Find the fastest correct way to scatter these keys: an array, a file or a pattern's name.

    `options` are the flags of `atomicbench advise`. `emit="fast.py"` writes the winner's code.
    The strategies are timed in Numba, unless `emit` or `compiler` asks for C++.
    """
    if keys is not None and "pattern" in options:
        raise UsageError("advise takes keys or a pattern, not both; drop one")
    if keys is None:
        return _advised(options, output)
    if isinstance(keys, str | os.PathLike):
        return _advised(options | {"pattern": keys}, output)

    # The worker is another process, and reads the keys from a file as it would a user's.
    with tempfile.TemporaryDirectory(prefix="atomicbench-") as folder:
        file = os.path.join(folder, "keys.npy")
        _save_keys(keys, file)
        try:
            return _advised(options | {"pattern": file}, output, _name_the_array)
        except UsageError as error:
            raise UsageError(str(error).replace(file, _ARRAY_NAME)) from None


def load(path: FileName) -> Run:
    """Read a saved run. Raises `UsageError` if it is damaged or from a newer release."""
    return Run(**vars(any_runs.load(path)))


def render(
    runs: PlainRun | Sequence[PlainRun],
    format: str = "markdown",
    *,
    bytes: bool = False,
    all_rows: bool = False,
) -> str:
    """One run, or several side by side, as `markdown`, `json`, `csv` or `gbench`."""
    return any_runs.render(_listed(runs), Output(format=format, bytes=bytes, all_rows=all_rows))


def plot(runs: PlainRun | Sequence[PlainRun], path: FileName | None = None) -> "Figure":
    """Draw one timed run or several, as `--plot` does. With `path`, save it as a .png or .svg."""
    if path is not None:
        require_picture_file(os.fspath(path))
    picture = any_runs.draw(_listed(runs))
    if path is not None:
        picture.save(Path(path))
    return picture


def _listed(runs: PlainRun | Sequence[PlainRun]) -> list[PlainRun]:
    return [runs] if isinstance(runs, PlainRun) else list(runs)


def _settings(kind: type[S], options: Mapping[str, Any], base: Sweep | None = None) -> S:
    """A command's settings: those of `base`, with `options` in their place."""
    names = [spec.name for spec in fields(kind)]
    for name in options:
        if name not in names:
            raise UsageError(f"there is no option {name}; did you mean {nearest(name, names)}?")
    if base is not None and not isinstance(base, Sweep):
        raise UsageError(f"{base!r} is no Sweep; pass one, or pass options by name")
    inherited = {} if base is None else vars(base)
    return kind(**{**inherited, **options})


def _finished(
    kind: str,
    settings: Settings,
    output: FileName | None,
    amend: Callable[[PlainRun], None] | None = None,
    has_command_line: bool = True,
) -> Run:
    """Run a command to its end. `amend` may change the run each time that it has grown."""
    saver = Saver(Path(output), "output", inputs_of(settings)) if output else None
    with CommandInWorker(command_of(kind), settings) as execution:
        if has_command_line:
            execution.record_command_line()
        for _ in execution.measure():
            if amend:
                amend(execution.run)
            if saver:
                saver.save(execution.run)
    return Run(**vars(execution.run))


def _advised(
    options: Mapping[str, Any],
    output: FileName | None,
    amend: Callable[[PlainRun], None] | None = None,
) -> Run:
    advice = _settings(PythonAdvice, options)
    emit.require_free(advice.emit, [*inputs_of(advice), os.fspath(output or "")])
    # No command line can give an array, or time Numba's strategies and emit nothing.
    advised = _finished("advise", advice, output, amend, has_command_line=False)
    if advice.emit:
        emit.write(advised, Path(advice.emit))
        importlib.invalidate_caches()  # so that the caller can import the file at once
    return advised


def _save_keys(keys: "ArrayLike", file: str) -> None:
    import numpy as np

    try:
        np.save(file, np.asarray(keys), allow_pickle=False)
    except (TypeError, ValueError, RuntimeError):
        raise UsageError(
            f"keys is a {type(keys).__name__} that NumPy cannot read as numbers; pass an array of "
            "integers in the host's memory"
        ) from None
    except OSError as error:
        require_temporary_room(error)
        raise


def _name_the_array(advised: PlainRun) -> None:
    """Take the temporary file's name out of a run, so that two runs on one array compare."""
    advised.options["pattern"] = [_ARRAY_NAME]
    (facts,) = advised.context["index_files"].values()
    advised.context["index_files"] = {_ARRAY_NAME: facts}
    for case in advised.cases:
        case.params["pattern"] = _ARRAY_NAME
