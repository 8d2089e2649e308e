"""Devices, figures and verdicts in words, for tables, plots and progress lines alike."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from atomicbench import units
from atomicbench.report.markup import plain
from atomicbench.results.doubts import doubt_of
from atomicbench.results.run import (
    Case,
    Result,
    Run,
    backend_of,
    baseline_of,
    checks_of,
    code_of,
    device_of,
    is_identical,
    launch_of,
)

Quote = Callable[[object], str]  # makes a name safe to print: `plain` in markdown, or else `str`

# What each operation does with special values when it is written as plain C++.
_AS_WRITTEN = {
    "a NaN operand": "is ignored",
    "a NaN in the slot": "stays",
    "the two zeros": "the first stays",
    "the comparison": "is of bits",
    "subnormals": "are kept",
}


def device_word(run: Run) -> str:
    words = {"cpu": "CPU", "cuda": "GPU", "model": "model of a GPU"}
    return words.get(str(device_of(run).kind), "unknown device")


def run_names(runs: Sequence[Run]) -> list[str]:
    """A different name for each run: its label or its device, numbered where those repeat."""
    names = [str(run.options.get("label") or device_of(run).name or "run") for run in runs]
    if len(set(map(device_word, runs))) > 1:  # a CPU figure must never pass for a GPU one
        names = [f"{name} ({device_word(run)})" for name, run in zip(names, runs, strict=True)]
    return [
        name if names.count(name) == 1 else f"{name} ({names[: at + 1].count(name)})"
        for at, name in enumerate(names)
    ]


def rate_unit(runs: Iterable[Run]) -> str:
    return "Gop/s" if any(device_of(run).kind == "cuda" for run in runs) else "Mop/s"


def shown_value(result: Result, value: float, unit: str) -> float:
    """A time per operation is shown as a rate in `unit`. Other metrics are shown as they are."""
    if result.metric not in ("time_per_op", None):
        return value
    return (1 if unit == "Gop/s" else 1000) / value


def unit_of(result: Result, unit: str) -> str:
    return unit if result.metric in ("time_per_op", None) else result.unit or ""


def figure(
    result: Result, unit: str, with_unit: bool = False, quote: Quote = plain, digits: int = 3
) -> str:
    """A result's figure, or its status if it has none."""
    if result.status != "ok" or not result.value:
        return "n/a" if result.status == "ok" else result.status
    text = units.figure(shown_value(result, result.value, unit), digits)
    if with_unit or unit_of(result, unit) != unit:
        text += f" {quote(unit_of(result, unit))}"
    if (launch := launch_of(result)).rate:
        text += f" ({units.figure(launch.rate)} {quote(launch.rate_unit or '')})"
    return text


def digits_for(case: Case, unit: str) -> int:
    """Three digits, or more where dividing two rounded figures would miss their interval."""
    for digits in (3, 4, 5):
        if all(_survives_rounding(case, result, unit, digits) for result in case.results[1:]):
            return digits
    return 6


def _survives_rounding(case: Case, result: Result, unit: str, digits: int) -> bool:
    baseline = baseline_of(case, result)
    if not (result.interval and result.ratio and result.value and baseline.value):
        return True

    def rounding(one: Result) -> float:
        """The factor by which printing changes a result's time."""
        exact = shown_value(one, one.value or 1, unit)
        factor = float(f"{exact:.{digits}g}") / exact
        is_rate = one.better == "higher" or unit_of(one, unit) == unit
        return 1 / factor if is_rate else factor

    printed = result.ratio * rounding(result) / rounding(baseline)
    widened = min(*result.interval, printed), max(*result.interval, printed)
    turn = has_winner(result) and result.ratio < 1
    return span(widened, turn) == span(result.interval, turn)


def span(interval: Sequence[float] | None, turn: bool = False) -> str:
    """An interval in brackets, after a space. `turn` gives the reciprocal of each end."""
    if not interval:
        return ""
    low, high = sorted(1 / end for end in interval) if turn else interval
    if 0.95 < low < 1.05 or 0.95 < high < 1.05:  # here the third decimal can decide the verdict
        return f" ({low:.3f}–{high:.3f})"
    return f" ({_ratio(low)}–{_ratio(high)})"


def _ratio(value: float) -> str:
    return f"{value:.2f}" if 0.1 <= value < 10 else units.figure(value)


def by_backends(texts: Mapping[str, str]) -> Iterator[str]:
    """Each different text once, after the backends that have it, as in `cxx, std: CAS loop`."""
    backends_by_text: dict[str, list[str]] = {}
    for backend, text in texts.items():
        backends_by_text.setdefault(text, []).append(backend)
    for text, backends in backends_by_text.items():
        yield f"{', '.join(backends)}: {text}"


def gap(ratio: float) -> float:
    """The ratio or its reciprocal, whichever is at least 1."""
    return max(ratio, 1 / ratio)


def times(ratio: float) -> str:
    return f"{_ratio(gap(ratio))}×"


def change(verdict: str, ratio: float | None, interval: Sequence[float] | None) -> str:
    """A ratio of times in words, such as `1.20× slower (1.15–1.25)` or `same (0.990–1.010)`."""
    if verdict in ("faster", "slower") and ratio:
        return f"{times(ratio)} {verdict}{span(interval, turn=ratio < 1)}"
    return verdict + span(interval)


def has_winner(result: Result) -> bool:
    return result.verdict in ("faster", "slower") and bool(result.ratio)


def winner(case: Case, result: Result) -> str:
    return result.backend if result.verdict == "faster" else baseline_of(case, result).backend


def is_unchanged(case: Case, result: Result) -> bool:
    """Whether a backend compiles to the same code as at the commit that --against named."""
    return "baseline" in result.extra and is_identical(result, baseline_of(case, result))


def verdict(case: Case, result: Result, quote: Quote = plain) -> str:
    """A result against its baseline, such as `cupy 3.20× faster (3.10–3.30)`."""
    if is_unchanged(case, result):
        return "identical code"
    if has_winner(result) and result.ratio:
        interval = span(result.interval, turn=result.ratio < 1)
        won = f"{quote(winner(case, result))} {times(result.ratio)} faster{interval}"
        return f"{won}, but {doubt}" if (doubt := doubts(case, result, quote)) else won
    if _is_launch_bound(case, result):
        return "launch-bound"
    return f"{result.verdict}{span(result.interval)}" if result.verdict else ""


def _is_launch_bound(case: Case, result: Result) -> bool:
    sides = result, baseline_of(case, result)
    return result.verdict == "unclear" and any(launch_of(side).launch_bound for side in sides)


def shows_interval(case: Case, result: Result) -> bool:
    """Whether the result's verdict is printed with an interval."""
    if is_unchanged(case, result) or _is_launch_bound(case, result):
        return False
    return bool(result.verdict and result.interval)


def doubts(case: Case, result: Result, quote: Quote = plain) -> str:
    """Any doubt that a result or its baseline is atomic. It is printed beside a win."""
    found = {
        r.backend: doubt for r in (baseline_of(case, result), result) if (doubt := doubt_of(r))
    }
    if len(found) == 2 and len({*found.values()}) == 1:
        return next(iter(found.values()))
    return "; ".join(f"{quote(backend)}: {doubt}" for backend, doubt in found.items())


def special_value_notes(case: Case, result: Result) -> list[str]:
    """A note if a backend treats NaN, zeros or subnormals unlike the case's first backend.

    A backend that was checked on its own is compared with plain C++.
    """
    measured = {r.backend: found for r in case.results if (found := checks_of(r).special_values)}
    reference, expected = "plain C++", _AS_WRITTEN
    if len(measured) > 1:
        reference, expected = next(iter(measured.items()))
    differences = []
    for topic, behaviour in measured.get(result.backend, {}).items():
        if behaviour != expected.get(topic, behaviour):
            subject = f"of {topic}," if "zeros" in topic else topic
            differences.append(f"{subject} {behaviour} ({reference}: {expected[topic]})")
    return [plain(f"differs on special values: {'; '.join(differences)}")] if differences else []


def own_notes(result: Result) -> list[str]:
    """A result's notes. A missing function's names no type, so that the types can share one."""
    if function := backend_of(result).missing_function:
        return [plain(f"the file has no {function} for this type")]
    return [plain(note) for note in result.notes]


def notes_of(case: Case) -> list[str]:
    """A case's notes, once each. A note names its backends unless all of them have it."""
    backends_by_note: dict[str, list[str]] = {}
    for result in case.results:
        for note in (*own_notes(result), *special_value_notes(case, result)):
            backends_by_note.setdefault(note, []).append(plain(result.backend))
    return [
        note if len(backends) == len(case.results) else f"{', '.join(backends)}: {note}"
        for note, backends in backends_by_note.items()
    ]


def identical_code_notes(case: Case) -> list[str]:
    """Which backends compile to the same code, unless their verdict says so already."""
    backends_by_code: dict[str, list[str]] = {}
    for result in case.results:
        if (digest := code_of(result).code_digest) and not is_unchanged(case, result):
            backends_by_code.setdefault(digest, []).append(plain(result.backend))
    return [
        f"{' and '.join(backends)} compile to identical code"
        for backends in backends_by_code.values()
        if len(backends) > 1
    ]
