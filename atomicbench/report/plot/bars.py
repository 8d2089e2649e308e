"""The rates over types × operations, as bars."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from atomicbench.report import result_phrases as phrases
from atomicbench.report.markup import printable
from atomicbench.report.plot.panels import add_panels
from atomicbench.results.run import Case, Result, Run, backends_in, baseline_of


def draw(figure: Figure, runs: Sequence[Run]) -> tuple[int, int]:
    """A panel for each operation, on one scale. Returns how many were drawn, of how many."""
    series = [
        (f"{name}: {backend}" if len(runs) > 1 else backend, run, backend)
        for name, run in zip(phrases.run_names(runs), runs, strict=True)
        for backend in backends_in(run)
    ]
    cases = [case for run in runs for case in run.cases]
    types = list(dict.fromkeys(case.params.get("type") for case in cases))
    ops = list(dict.fromkeys(case.params.get("op") for case in cases))
    unit, height = phrases.rate_unit(runs), 0.8 / len(series)
    panels = add_panels(figure, len(ops), 3.8, 0.9 + 0.19 * len(types) * len(series))
    for number, (label, run, backend) in enumerate(series):
        for case in run.cases:
            at, result = ops.index(case.params.get("op")), case.result(backend)
            if result and at < len(panels):
                y = types.index(case.params.get("type")) - 0.4 + (number + 0.5) * height
                rate = phrases.shown_value(result, result.value, unit) if result.value else 0
                bar = panels[at].barh(y, rate, height, color=f"C{number}", label=f" {label}")
                gap = _gap(case, result)
                digits = phrases.digits_for(case, unit)
                text = printable(phrases.figure(result, unit, quote=str, digits=digits) + gap)
                weight = "bold" if gap or result.failed else None
                panels[at].bar_label(bar, [text], padding=3, fontsize=8, fontweight=weight)
    widest = max(panel.dataLim.x1 for panel in panels)
    for panel, op in zip(panels, ops, strict=False):
        panel.set_yticks(range(len(types)), map(printable, types))
        panel.set(ylim=(len(types) - 0.5, -0.5), xlim=(0, 1.2 * widest if widest > 0 else 1))
        panel.set(title=printable(op), xlabel=unit)
        panel.spines[["top", "right"]].set_visible(False)
    handles = {printable(h.get_label()[1:]): h for panel in panels for h in panel.containers}
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=min(4, len(series)))
    return len(panels), len(ops)


def _gap(case: Case, result: Result) -> str:
    """By how much a result lost, if it did. This goes beside its bar, which is the shorter."""
    for judged in case.results:
        if not phrases.has_winner(judged) or phrases.is_unchanged(case, judged):
            continue
        loser = judged if judged.verdict == "slower" else baseline_of(case, judged)
        if loser is result:
            text = f", {phrases.times(judged.ratio or 1)} slower"
            if len(case.results) > 2:
                text += f" than {phrases.winner(case, judged)}"
            return text
    return ""
