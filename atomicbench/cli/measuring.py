"""The commands that make a run: the sweep, `check`, `inspect` and `probe`."""

import signal
from pathlib import Path
from typing import Annotated, Any

import typer

import atomicbench
from atomicbench import units
from atomicbench.cli import console
from atomicbench.cli.flags import given, make, with_flags
from atomicbench.cli.progress import Progress
from atomicbench.errors import UsageError
from atomicbench.measure.supervisor import Supervisor
from atomicbench.options.command import command_for
from atomicbench.options.config import read_config
from atomicbench.options.probe import Probe
from atomicbench.options.settings import Output, Settings, flag
from atomicbench.options.sweep import Inspection, Sweep
from atomicbench.report import axis_labels
from atomicbench.report.markup import plain, table
from atomicbench.results import file
from atomicbench.results.resume import resume
from atomicbench.results.run import UNTIMED, Run, named, unchecked_backends

Config = Annotated[
    str | None, typer.Option("--config", metavar="FILE", help="Options as TOML; flags win.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="List the cases, and run nothing.")]
Resume = Annotated[bool, typer.Option("--resume", help="Finish the interrupted run in --output.")]
Verbose = Annotated[bool, typer.Option("--verbose", help="Show each calibration step.")]


@with_flags(Sweep, Output)
def sweep(
    context: typer.Context,
    *,
    config: Config = None,
    dry_run: DryRun = False,
    resume: Resume = False,
    verbose: Verbose = False,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    **flags: Any,
) -> None:
    """Measure which implementation of atomic operations is faster, by how much, and why.

    A LIST is one value, a comma list, or a doubling range such as 32..1024. A count may be
    written 1e9, 1_000_000, 2^30 or 10M.
    """
    if version:
        print(f"atomicbench {atomicbench.__version__}")
        raise typer.Exit
    if command := context.invoked_subcommand:
        own = {"config": config, "dry_run": dry_run, "resume": resume, "verbose": verbose}
        if early := [*given(flags), *(name for name, value in own.items() if value)]:
            raise UsageError(f"{flag(early[0])} comes before the command; put it after `{command}`")
        return
    _execute("sweep", Sweep, given(flags), config, dry_run, resume, verbose)


@with_flags(Sweep, Output, without=("plot", "bytes"))
def check(*, config: Config = None, dry_run: DryRun = False, **flags: Any) -> None:
    """Check that each backend is right, with no timing. A failure exits 1."""
    _execute("check", Sweep, given(flags) | {"plot": None}, config, dry_run)


@with_flags(Inspection, Output, without=("plot", "bytes"))
def inspect(*, config: Config = None, dry_run: DryRun = False, **flags: Any) -> None:
    """Show what each backend compiles to. This needs no GPU."""
    _execute("inspect", Inspection, given(flags) | {"plot": None}, config, dry_run)


@with_flags(Probe, Output, without=("bytes",))
def probe(
    name: Annotated[str, typer.Argument(metavar="memory|compute|chase|alloc")],
    *,
    config: Config = None,
    dry_run: DryRun = False,
    resume: Resume = False,
    verbose: Verbose = False,
    **flags: Any,
) -> None:
    """Measure what this machine can do, to give an atomic's cost a scale."""
    _execute("probe", Probe, given(flags) | {"probe": name}, config, dry_run, resume, verbose)


def _execute(
    kind: str,
    described_by: type[Settings],
    options: dict[str, Any],
    config: str | None,
    dry_run: bool,
    resuming: bool = False,
    verbose: bool = False,
) -> None:
    if config is not None:
        options = read_config(Path(config), (described_by, Output)) | options
    settings, output = make(described_by, options), make(Output, options)
    files = [*(getattr(settings, "backends", None) or ()), *getattr(settings, "pattern", ())]
    console.require_usable(output, [config, *files])
    if kind in UNTIMED and output.format == "gbench":
        raise UsageError(f"--format: `{kind}` has no times for gbench; use json or csv")
    if resuming and not output.output:
        raise UsageError("--resume needs the interrupted run; name its file with --output")
    saved = file.load(output.output) if resuming and output.output else None
    saver = file.Saver(Path(output.output)) if output.output else None

    progress = Progress()
    with Supervisor(kind, settings, progress.hear, verbose, dry_run) as supervisor:
        run = supervisor.run
        if dry_run:
            _list_cases(supervisor)
            return
        run.context["command"] = command_for(kind, run.options, settings, config)
        if saved and saver:
            resume(run, saved, saver.path)
        status = _measure(supervisor, progress, saver)
    console.deliver([run], output if run.cases else Output(format=output.format))
    failed = any(result.failed for result in run.results()) or unchecked_backends(run)
    raise typer.Exit(status or int(bool(failed)))


def _measure(supervisor: Supervisor, progress: Progress, saver: file.Saver | None) -> int:
    """The exit status, unless the results are to decide it."""
    run, saved = supervisor.run, True
    try:
        with progress.showing(supervisor):
            for cases in supervisor.measure():
                saved = _save(run, saver, warn=saved)
                progress.finished(cases)
    except KeyboardInterrupt:
        for number in (signal.SIGINT, signal.SIGTERM):  # a second one must not lose the cases
            signal.signal(number, signal.SIG_IGN)
        resumable = (
            run.cases and saver and _save(run, saver, warn=saved) and run.kind not in UNTIMED
        )
        hint = " Add --resume to the same command to finish." if resumable else ""
        console.say(f"Interrupted.{hint}")
        return 130
    return 0 if saved else 2


def _save(run: Run, saver: file.Saver | None, warn: bool) -> bool:
    """A full disk does not stop the run, whose report is still printed."""
    try:
        if saver:
            saver.save(run)
    except OSError as error:
        if warn:
            console.say(f"atomicbench: cannot save --output: {error.strerror}; free some space")
        return False
    return True


def _list_cases(supervisor: Supervisor) -> None:
    rows = [
        {
            axis_labels.heading(axis): plain(axis_labels.axis_value(axis, v))
            for axis, v in named(params).items()
        }
        for group in supervisor.groups
        for params in group
    ]
    labels, device = ", ".join(map(plain, supervisor.labels)), supervisor.run.options["device"]
    print(f"{units.plural(len(rows), 'case')} on {device}, with {labels}\n\n{table(rows)}")
