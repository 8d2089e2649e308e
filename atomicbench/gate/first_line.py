"""A gate's first line: passed or failed, and why."""

from collections import Counter
from collections.abc import Iterator, Sequence

from atomicbench import units
from atomicbench.gate.rules import FAILED, IDENTICAL, NEW, PASSED, UNJUDGED, Finding, Gate
from atomicbench.report import axis_labels
from atomicbench.report.markup import plain
from atomicbench.results.run import named

MAX_NAMED = 3


def render(gate: Gate) -> str:
    sentences = ["**Passed.**", *_what_passed(gate)] if gate.passed else ["**Failed.**"]
    if not gate.complete:
        sentences.append("A run is incomplete.")
    sentences += _by_reason(gate, gate.having(FAILED))
    if unjudged := gate.having(UNJUDGED):
        fails = "" if gate.strict else ", which `--strict` would fail"
        sentences.append(f"{units.plural(len(unjudged), 'result')} could not be judged{fails}.")
        sentences += _by_reason(gate, unjudged)
    for backend in gate.unseen:
        sentences.append(f"No result of {plain(backend)} could be set against a baseline.")
    return " ".join(sentences)


def _by_reason(gate: Gate, findings: Sequence[Finding]) -> Iterator[str]:
    """A sentence for each backend and reason, which names the first few cases."""
    varying = axis_labels.varying(named(finding.params) for finding in gate.findings)
    axes = dict.fromkeys([*axis_labels.NAMING_AXES, *varying])
    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        groups.setdefault((finding.backend, finding.reason), []).append(finding)
    for (backend, reason), found in groups.items():
        cases = "; ".join(plain(axis_labels.case_name(f.params, axes)) for f in found[:MAX_NAMED])
        if len(found) > MAX_NAMED:
            cases += f" and {len(found) - MAX_NAMED:,} more"
        yield f"For {plain(backend)} in {cases}: {plain(reason)}."


def _what_passed(gate: Gate) -> Iterator[str]:
    """What a pass has shown, and what it has not."""
    passed = gate.having(PASSED)
    reasons = Counter(finding.reason for finding in passed if finding.reason)
    shown = "none is wrong"
    if not gate.evidence.has_checks:
        shown = "none has costlier atomics than its baseline. Nothing was run or timed"
    elif gate.evidence.is_only_checks and gate.limit is not None:
        shown += " or has costlier atomics than its baseline. Nothing was timed"
    elif gate.evidence.has_times and gate.limit is not None:
        shown += (
            f", has costlier atomics than its baseline, or is over {100 * gate.limit:g}% slower"
        )
    elif gate.evidence.has_times:
        shown += ". No limit was set on time"
    if passed:
        yield f"Of {units.plural(len(passed), 'result')} judged, {shown}."
    for reason, count in reasons.items():
        yield f"In {count:,}, {'the code is identical' if reason == IDENTICAL else plain(reason)}."
    if new := gate.having(NEW):
        yield f"For {units.plural(len(new), 'new result')} there is no baseline."
