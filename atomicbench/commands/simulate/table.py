"""The report of a simulation: its status, each fault with its fix, and what was run."""

from collections.abc import Iterator, Sequence

from atomicbench import units
from atomicbench.commands.simulate.records import SimulatedFacts, remarks_of, simulated_in
from atomicbench.commands.simulate.wording import RemarkWriter
from atomicbench.report.markup import bullets, code, paragraphs, plain, table
from atomicbench.results.run import Run, context_of, device_of

MAX_FAULTS = 8  # so that a report fits a screen or two


def render(run: Run, all_rows: bool = False) -> str:
    facts, context = simulated_in(run), context_of(run)
    faults, cautions, limits = [], [], []
    for launch, result in enumerate(run.results(), 1):
        writer = RemarkWriter(result.backend, facts.file, is_markdown=True)
        faults += [writer.remark(one, launch) for one in remarks_of(result, "faults")]
        cautions += [writer.remark(one) for one in remarks_of(result, "cautions")]
        limits += [writer.limit(one) for one in remarks_of(result, "limits")]
    in_file = f" in {plain(facts.file)}" if facts.file else ""
    shown = faults if all_rows else faults[:MAX_FAULTS]
    hidden = len(faults) - len(shown)
    set_up = [
        *map(plain, context.notes),
        context.command and f"Repeat with: {code(context.command)}",
    ]
    return paragraphs(
        [
            f"### {code(facts.kernel)}{in_file}, on a model of a GPU",
            _status(run, facts, len(faults)),
            *(_told(f"**{n}. {title}**", rest) for n, (title, *rest) in enumerate(shown, 1)),
            hidden and f"To see {units.plural(hidden, 'more fault')}, add `--all-rows`.",
            *(_told(title, rest) for title, *rest in limits[:1]),
            *(_told(f"Note: {title}", rest) for title, *rest in cautions),
            facts.arguments and table(list(_argument_rows(facts))),
            bullets(line or "" for line in set_up),
        ]
    )


def _told(title: str, details: Sequence[str]) -> str:
    return paragraphs([title, bullets(details)])


def _status(run: Run, facts: SimulatedFacts, faults: int) -> str:
    launch = (
        f"{units.plural(facts.blocks, 'block')} of {units.plural(facts.block_threads, 'thread')}"
    )
    if len(run.cases) > 1:
        launch = f"{len(run.cases)} launches of {launch}"
    ran = (
        f"{units.plural(facts.schedules, 'schedule')} of {launch}, for {plain(device_of(run).arch)}"
    )
    statuses = {result.status for result in run.results()}
    if "wrong" in statuses:
        return f"**wrong:** {units.plural(faults, 'fault')} in {ran}."
    if statuses != {"ok"} or not run.complete:
        return f"**unknown:** the simulation of {launch} did not reach its end."
    said = f"**ok:** no fault in {ran}. That holds only for this launch and these arguments."
    if facts.is_determinate:
        said += " Its threads meet only at barriers, so every schedule does the same."
    if facts.has_expectation:
        return f"{said} The result was as expected each time."
    return f"{said} To check the result too, add `--expect`."


def _argument_rows(facts: SimulatedFacts) -> Iterator[dict[str, str]]:
    for at, argument in enumerate(facts.arguments):
        yield {
            "argument": str(at),
            "name": plain(argument.name),
            "given": code(argument.given),
            "left by the first schedule": code(argument.left) if argument.left else "",
        }
