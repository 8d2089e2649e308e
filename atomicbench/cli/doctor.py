"""`atomicbench doctor`. Nothing is called working until it has compiled and run a checked case."""

import platform
from collections.abc import Iterator
from dataclasses import replace

import typer

import atomicbench
from atomicbench import cache
from atomicbench.errors import UsageError
from atomicbench.measure.supervisor import Supervisor
from atomicbench.options.backends import BUILT_IN
from atomicbench.options.sweep import Inspection, Sweep
from atomicbench.report.markup import printable
from atomicbench.results.run import Run, context_of, device_of

Finding = tuple[str, str, bool]  # what, how it is, and whether it works


def _try(kind: str, settings: Sweep) -> Run | UsageError:
    try:
        with Supervisor(kind, settings) as supervisor:
            list(supervisor.measure())
    except UsageError as error:
        return error
    return supervisor.run


def _backend(
    kind: str, device: str, name: str, compiler: str | None = None
) -> tuple[str, bool, Run | None]:
    described_by = Sweep if kind == "sweep" else Inspection
    settings = described_by(types=["int32"], ops=["add"], n=[100], samples=1, compiler=compiler)
    run = _try(kind, replace(settings, device=device, backends=[name]))
    if isinstance(run, UsageError):
        return str(run), False, None
    (result,) = run.results()
    if result.status != "ok":
        return "; ".join(result.notes), False, run
    return str(context_of(run).backends[name].compiler), True, run


def _findings() -> Iterator[Finding]:
    for device, title in (("cpu", "CPU"), ("cuda", "GPU")):
        for number, name in enumerate(BUILT_IN[device]):
            detail, works, run = _backend("sweep", device, name)
            if not number:
                yield title, str(device_of(run).name) if run else detail, bool(run)
                if not run:
                    break
            yield f"{title} backend {name}", detail, works
    for name in ("cupy",) if run else ("numba", "cupy", "triton", "numba-mlir"):  # a GPU ran those
        yield f"inspect --device cuda, {name}", *_backend("inspect", "cuda", name)[:2]
    yield "inspect --compiler nvcc", *_backend("inspect", "cuda", "cupy", "nvcc")[:2]


def doctor() -> None:
    """Say what is installed, what works, and how to fix the rest."""
    print(f"atomicbench {atomicbench.__version__}, Python {platform.python_version()}")
    print(f"Compiled kernels are kept in {printable(cache.folder())}")
    can_sweep = False
    for what, detail, works in _findings():
        print(f"{'ok' if works else 'no'}  {what}: {printable(detail)}", flush=True)
        can_sweep |= works and "backend" in what
    raise typer.Exit(0 if can_sweep else 2)
