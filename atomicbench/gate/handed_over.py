"""Drawing up the account of a run in which each backend is set against its baseline."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from atomicbench.errors import nearest
from atomicbench.gate import code_changes, rules
from atomicbench.gate.account import RESULT, Account, Item, Ruling, incomplete_run, unjudged, worst
from atomicbench.gate.rules import Terms
from atomicbench.options.settings import flag
from atomicbench.options.sweep import AXES
from atomicbench.results.gate_facts import Stray, named_axes_of, pair_of, strays_of
from atomicbench.results.run import (
    Case,
    Key,
    Result,
    Run,
    backend_of,
    backends_in,
    baseline_of,
    case_key,
    context_of,
    is_identical,
    launch_of,
)
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.operations import OPERATIONS

_CXX_OPTIONS = ("include", "define", "flags", "compiler", "compile_commands")


def account_of(run: Run, terms: Terms) -> Account:
    """Each result, each backend, each function of their files, and each option that names cases."""
    # Under --against, by the label of each backend that has a baseline of its own.
    baselines = {r.backend: name for r in run.results() if (name := backend_of(r).baseline)}
    labels = backends_in(run)
    judged = list(baselines) or labels[1:]
    bystanders = [label for label in labels if label not in (*judged, *baselines.values())]
    results = list(_results(run, terms, judged))
    items = [*results, *_failures(run, bystanders), *stray_functions(run, judged)]
    if not run.complete:
        return Account((incomplete_run(), *items))
    items += without_a_baseline(judged, results)
    if results:
        items += [*_values_without_a_result(run, results), *_unused_build_options(run)]
    return Account(tuple(items))


def _results(run: Run, terms: Terms, labels: Sequence[str]) -> Iterator[Item]:
    keys = {case_key(case.params) for case in run.cases}
    for case in run.cases:
        for label in labels:
            result = case.result(label)
            ruling = _in_case(terms, case, result, keys) if result else rules.MISSING
            if ruling:
                yield Item(RESULT, label, ruling, case.params)


def _in_case(terms: Terms, case: Case, result: Result, keys: set[Key]) -> Ruling | None:
    baseline, facts = baseline_of(case, result), backend_of(result)
    if baseline is result or facts.baseline not in (None, baseline.backend):
        return unjudged("missing", "its baseline is missing", "make the run again")
    if facts.not_compared and not result.failed:
        return unjudged("not-compared", facts.not_compared, pair_of(result).not_compared_cure or "")
    time = rules.on_time(terms, result.ratio, result.interval)
    if is_identical(result, baseline):
        time = rules.IDENTICAL
    elif any(launch_of(r).launch_bound for r in (result, baseline)):
        time = rules.LAUNCH_BOUND
    ruling = rules.on_result(terms, case.params, baseline, result, time)
    return ruling and worst([ruling, *other_spelling(case.params, baseline, result, keys)])


def other_spelling(
    params: dict[str, Any], before: Result, after: Result, keys: set[Key]
) -> Iterator[Ruling]:
    """The element's other C name, such as `long`, changed and is none of the cases in `keys`."""
    element = ELEMENTS.get(params.get("type", ""))
    if element and code_changes.other_spelling_changed(before, after):
        name = element.c_names[-1]
        if case_key(params | {"c_type": name}) not in keys:
            yield unjudged("other-spelling", f"its code for {name} changed", "add that to --types")


def _failures(run: Run, labels: Sequence[str]) -> Iterator[Item]:
    """A backend that is set against nothing must still be right."""
    for case in run.cases:
        for result in case.results:
            if result.backend in labels and result.failed:
                yield Item(RESULT, result.backend, rules.on_status(result), case.params)


def without_a_baseline(labels: Iterable[str], results: Sequence[Item]) -> Iterator[Item]:
    """The backends of which no result was set against a baseline."""
    seen = {item.name for item in results if item.ruling.code != rules.NEW.code}
    reason = "none of its results could be set against a baseline"
    cure = "give both sides a function that takes one of the types"
    for label in labels:
        if label not in seen:
            yield Item("backend", label, unjudged("no-baseline", reason, cure))


def stray_functions(run: Run, labels: Iterable[str]) -> Iterator[Item]:
    """The functions of these backends' files that no kernel calls."""
    for label in labels:
        for name, why in strays_of(run, label).items():
            yield Item("function", f"{name} in {label}", on_stray(name, why))


def on_stray(name: str, why: str) -> Ruling:
    if why == Stray.OTHER_ORDER:
        return unjudged(why, "its code changed, and no case has it", "give the gate that option")
    or_ignore = f"or add the comment 'atomicbench: ignore {name}'"
    if why == Stray.UNKNOWN_NAME:
        likeliest = nearest(name, [op.function for op in OPERATIONS.values()])
        return unjudged(why, "it is no operation", f"rename it, to {likeliest} say, {or_ignore}")
    if why == Stray.UNKNOWN_TYPE:
        reason = "it has an overload for a type that atomicbench lacks"
        return unjudged(why, reason, f"take that out of the file, {or_ignore}")
    cure = f"declare it outside any namespace, with a pointer to the slot first, {or_ignore}"
    return unjudged(why, "it cannot be called with the operation's arguments", cure)


def _values_without_a_result(run: Run, results: Sequence[Item]) -> Iterator[Item]:
    """Each type, operation, order and the like that the user named, and that no result has."""
    for name in named_axes_of(run):
        if name not in AXES:
            continue
        judged = [item.params.get(AXES[name].param) for item in results]
        ruling = unjudged("no-result", "neither side has such a case", "drop it, or define it")
        for value in run.options.get(name) or ():
            if value not in judged and any(judged):  # `check` has no cases of --result, say
                yield Item("option", f"{flag(name)} {value}", ruling)


def _unused_build_options(run: Run) -> Iterator[Item]:
    builds = context_of(run).backends.values()
    if builds and all(build.include is None for build in builds):  # only C++ records that
        ruling = unjudged("unused-option", "it is for C++, and every backend is Python", "drop it")
        yield from (Item("option", flag(n), ruling) for n in _CXX_OPTIONS if run.options.get(n))
