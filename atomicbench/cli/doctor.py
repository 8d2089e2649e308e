"""`atomicbench doctor`. Nothing is called working until it has compiled and run a checked case."""

import platform
from collections.abc import Iterator
from typing import NamedTuple

import typer

import atomicbench
from atomicbench import cache
from atomicbench.cli.console import REFUSED
from atomicbench.commands.check.options import Check
from atomicbench.commands.execution import CommandInWorker
from atomicbench.commands.inspect.options import Inspection
from atomicbench.commands.registry import command_of
from atomicbench.errors import UsageError
from atomicbench.options.backends import BUILT_IN
from atomicbench.options.sweep import Sweep
from atomicbench.report.markup import printable
from atomicbench.results.run import Run, context_of, device_of


class Finding(NamedTuple):
    what: str
    works: bool
    detail: str  # the compiler or the device if it works, and otherwise the cause and the fix
    run: Run | None = None  # None if the device itself could not be opened


def _try(what: str, kind: str, device: str, backend: str, compiler: str | None = None) -> Finding:
    """Sweep, check or inspect one small case with one backend."""
    described_by = {"sweep": Sweep, "check": Check, "inspect": Inspection}[kind]
    settings = described_by(
        device=device,
        backends=[backend],
        compiler=compiler,
        types=["int32"],
        ops=["add"],
        n=[100],
        samples=1,
    )
    try:
        with CommandInWorker(command_of(kind), settings) as execution:
            list(execution.measure())
    except UsageError as error:
        return Finding(what, works=False, detail=str(error))
    run = execution.run
    (result,) = run.results()
    if result.status != "ok":
        return Finding(what, works=False, detail="; ".join(result.notes), run=run)
    return Finding(
        what, works=True, detail=str(context_of(run).backends[backend].compiler), run=run
    )


def _device(device: str, title: str) -> Iterator[Finding]:
    """The device, and then each of its built-in backends if it could be opened."""
    trials = (_try(f"{title} backend {name}", "sweep", device, name) for name in BUILT_IN[device])
    first = next(trials)
    if not first.run:
        yield Finding(title, works=False, detail=first.detail)
        return
    yield Finding(title, works=True, detail=str(device_of(first.run).name))
    yield first
    yield from trials


def _findings() -> Iterator[Finding]:
    yield from _device("cpu", "CPU")
    has_gpu = False
    for finding in _device("cuda", "GPU"):
        has_gpu |= finding.works
        yield finding
    # A GPU has just run the other backends, so they need no second try.
    for name in ("cupy",) if has_gpu else ("numba", "cupy", "triton", "numba-mlir"):
        yield _try(f"inspect --device cuda, {name}", "inspect", "cuda", name)
    yield _try("inspect --compiler nvcc", "inspect", "cuda", "cupy", compiler="nvcc")
    yield _try("check --device model, for GPU code with no GPU", "check", "model", "cupy")


def doctor() -> None:
    """Say what is installed, what works, and how to fix the rest."""
    print(f"atomicbench {atomicbench.__version__}, Python {platform.python_version()}")
    print(f"Compiled kernels are kept in {printable(cache.folder())}")
    can_sweep = False
    for finding in _findings():
        status = "ok" if finding.works else "no"
        print(f"{status}  {finding.what}: {printable(finding.detail)}", flush=True)
        can_sweep |= finding.works and "backend" in finding.what
    raise typer.Exit(0 if can_sweep else REFUSED)
