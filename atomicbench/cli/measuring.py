"""The commands that make a run: the sweep, `check`, `inspect`, `advise` and `probe`."""

import atexit
import errno
import signal
from pathlib import Path
from typing import Annotated, Any

import typer

import atomicbench
from atomicbench import units
from atomicbench.cli import console
from atomicbench.cli.flags import given, make, with_flags
from atomicbench.cli.progress import Progress
from atomicbench.commands import runs
from atomicbench.commands.advise.options import NOT_TAKEN, Advice
from atomicbench.commands.check.options import Check
from atomicbench.commands.execution import CommandInWorker
from atomicbench.commands.inspect.options import Inspection
from atomicbench.commands.probe.options import Probe
from atomicbench.commands.registry import command_of
from atomicbench.errors import UsageError
from atomicbench.options.config import read_config
from atomicbench.options.settings import Output, Settings, flag
from atomicbench.options.sweep import Sweep, inputs_of
from atomicbench.report import axis_labels
from atomicbench.report.markup import plain, table
from atomicbench.results import file
from atomicbench.results.resume import resume
from atomicbench.results.run import Run, named

Config = Annotated[
    str | None, typer.Option("--config", metavar="FILE", help="Options as TOML; flags win.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="List the cases, and run nothing.")]
Resume = Annotated[bool, typer.Option("--resume", help="Finish the interrupted run in --output.")]
Verbose = Annotated[
    bool, typer.Option("--verbose", help="Show failed builds whole, and each calibration step.")
]
_TIMING_TABLE_FLAGS = ("plot", "bytes", "all_rows")
# The commands that time nothing accept these, so that one command line serves all three.
_TIMING_FLAGS = (
    *("n", "block_size", "array_size", "request_size", "stride", "operand", "grid", "threads"),
    *("column", "row", "skip_lines", "iterations", "samples", "budget", "threshold"),
)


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

    \b
      atomicbench --n 1e9 --block-size 256
      atomicbench --block-size 32..1024 --types float32 --ops add,max
      atomicbench --against main --backends adapter.cuh --include include --fail-above 10%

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


@with_flags(
    Check, Output, without=_TIMING_TABLE_FLAGS, hidden=(*_TIMING_FLAGS, "pattern", "result")
)
def check(
    *, config: Config = None, dry_run: DryRun = False, verbose: Verbose = False, **flags: Any
) -> None:
    """Check that each backend is right, with no timing. A failure exits 1.

    \b
      atomicbench check --device model --backends adapter.cuh    # GPU code, with no GPU
    """
    _execute("check", Check, given(flags) | {"plot": None}, config, dry_run, verbose=verbose)


@with_flags(
    Inspection, Output, without=_TIMING_TABLE_FLAGS, hidden=(*_TIMING_FLAGS, "seed", "timeout")
)
def inspect(
    *, config: Config = None, dry_run: DryRun = False, verbose: Verbose = False, **flags: Any
) -> None:
    """Show what each backend compiles to. This needs no GPU."""
    _execute("inspect", Inspection, given(flags) | {"plot": None}, config, dry_run, verbose=verbose)


@with_flags(Advice, Output, without=(*NOT_TAKEN, "bytes", "all_rows"))
def advise(
    *,
    config: Config = None,
    dry_run: DryRun = False,
    resume: Resume = False,
    verbose: Verbose = False,
    **flags: Any,
) -> None:
    """Find the fastest correct way to scatter your keys.

    \b
      atomicbench advise --pattern keys.npy --types float32 --ops add --emit scatter.cuh
    """
    _execute("advise", Advice, given(flags), config, dry_run, resume, verbose)


@with_flags(Probe, Output, without=("bytes", "all_rows"))
def probe(
    name: Annotated[str, typer.Argument(metavar="memory|compute|chase|alloc")],
    *,
    config: Config = None,
    dry_run: DryRun = False,
    resume: Resume = False,
    verbose: Verbose = False,
    **flags: Any,
) -> None:
    """Measure what this machine's memory and cores can do."""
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
    """Run one command: read its options, refuse what would fail later, measure, and report."""
    command = command_of(kind)
    if config is not None:
        options = read_config(Path(config), (described_by, Output)) | options
    settings, output = make(described_by, options), make(Output, options)
    inputs = [config, *inputs_of(settings)]
    console.require_plottable(output, inputs)
    write_own_files = command.own_files(settings, [*inputs, output.output, output.plot])
    runs.require_exportable(command, output)
    if resuming and not output.output:
        raise UsageError("--resume needs the interrupted run; name its file with --output")
    saved = runs.load(output.output) if resuming and output.output else None
    saver = file.Saver(Path(output.output), "--output", inputs) if output.output else None

    progress = Progress()
    with CommandInWorker(command, settings, progress.hear, verbose, dry_run) as execution:
        run = execution.run
        if dry_run:
            _list_cases(execution)
            return
        execution.record_command_line(config)
        if saved and saver:
            resume(run, saved, saver.path)
        status = _measure(execution, progress, saver)
    if not run.cases:  # there is nothing to plot
        output = Output(format=output.format)
    console.deliver([run], output, interrupted=status == console.INTERRUPTED)
    if write_own_files and run.complete:
        console.say(write_own_files(run))
    status_of_results = console.exit_status(command.conclude(run), output.format)
    raise typer.Exit(status or status_of_results)


def _measure(execution: CommandInWorker, progress: Progress, saver: file.Saver | None) -> int:
    """Measure and save every case. Returns an exit status: 0 unless interrupted or unsaved."""
    run, saved = execution.run, True
    try:
        with progress.showing(execution):
            for cases in execution.measure():
                saved = _save(run, saver, warn=saved)
                progress.finished(cases)
    except KeyboardInterrupt:
        _ignore_interrupts_briefly()
        saved = bool(run.cases) and _save(run, saver, warn=saved, interrupted=True)
        if saved and saver and saver.path.is_file() and execution.command.evidence.has_times:
            console.say("Interrupted. Add --resume to the same command to finish.")
        else:
            console.say("Interrupted.")
        return console.INTERRUPTED
    return 0 if saved else console.REFUSED


def _ignore_interrupts_briefly() -> None:
    """Ignore Ctrl-C for two seconds, so that a second one cannot lose the cases.

    After that it works again, in case saving is stuck on a pipe that nobody reads.
    """

    def handle(handler: Any) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, handler)

    handle(signal.SIG_IGN)
    signal.signal(signal.SIGALRM, lambda *_: handle(signal.default_int_handler))
    signal.alarm(2)
    atexit.register(signal.alarm, 0)


def _save(run: Run, saver: file.Saver | None, warn: bool, interrupted: bool = False) -> bool:
    """Returns False if saving failed. The run goes on, and its report is still printed."""
    try:
        if saver:
            saver.save(run, interrupted)
    except OSError as error:
        if warn and error.errno != errno.ENXIO:  # that is a pipe which nobody reads
            console.say(f"atomicbench: cannot save --output: {error.strerror}; free some space")
        return False
    return True


def _list_cases(execution: CommandInWorker) -> None:
    cases = [named(params) for group in execution.groups for params in group]
    rows = [axis_labels.cells(params, axes=params) for params in cases]
    labels, device = ", ".join(map(plain, execution.labels)), execution.run.options["device"]
    print(f"{units.plural(len(rows), 'case')} on {device}, with {labels}\n\n{table(rows)}")
