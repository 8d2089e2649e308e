"""Why backends differ, from what they compile to."""

from atomicbench import units
from atomicbench.report.markup import plain
from atomicbench.report.result_phrases import Quote, by_backends, has_winner
from atomicbench.results.records import CodeFacts
from atomicbench.results.run import Case, code_of

_MECHANISMS = {"cas-loop": "CAS loop", "not-atomic": "not atomic", "lock": "lock"}
_AFTER_INSTRUCTION = {
    "native": "",
    "rmw": ", a read-modify-write",
    "other": ", which alone cannot do it",
}


def mechanism(facts: CodeFacts, quote: Quote = plain) -> str:
    """How a kernel does its operation: one instruction by name, or such as `CAS loop`."""
    if facts.mechanism in _AFTER_INSTRUCTION:
        return quote(facts.instruction or facts.mechanism) + _AFTER_INSTRUCTION[facts.mechanism]
    return _MECHANISMS.get(str(facts.mechanism), "not read")


def _code_by_backend(case: Case) -> dict[str, CodeFacts]:
    """The facts of each backend whose machine code could be read."""
    return {
        result.backend: facts for result in case.results if (facts := code_of(result)).mechanism
    }


def differences(case: Case) -> set[str]:
    """The names of the facts in which the backends' atomics differ."""
    codes = _code_by_backend(case).values()
    values = {
        name: {getattr(facts, name) for facts in codes}
        for name in ("mechanism", "instruction", "atomics", "fences", "scope")
    }
    values["scope"].discard(None)
    return {name for name, seen in values.items() if len(seen) > 1}


def cause(case: Case, quote: Quote = plain) -> str:
    """The `why` cell: how the backends' atomics differ or, where one wins, how their loops do."""
    codes, differing = _code_by_backend(case), differences(case)
    if "mechanism" in differing:  # these two follow from it
        differing -= {"instruction", "atomics"}
    won_by_loop = any(has_winner(r) and code_of(r).same_loop is False for r in case.results)
    if differing:
        said = {name: _atomics(facts, differing, quote) for name, facts in codes.items()}
    elif won_by_loop and len(codes) > 1:
        exits_differ = len({facts.early_exit for facts in codes.values()}) > 1
        said = {name: _loop(facts, exits_differ, quote) for name, facts in codes.items()}
        if len(set(said.values())) == 1:
            return "the same atomics, among different instructions"
    else:
        return ""
    return "; ".join(by_backends({quote(name): text for name, text in said.items()}))


def _atomics(facts: CodeFacts, differing: set[str], quote: Quote) -> str:
    """One backend's mechanism, with each fact in which the backends differ."""
    text = mechanism(facts, quote)
    if "instruction" in differing and facts.mechanism in _MECHANISMS:
        text += f" with {quote(facts.instruction)}"
    elif "atomics" in differing and "instruction" not in differing:
        text += f", {units.plural(facts.atomics or 0, 'atomic')}"
    if "scope" in differing and facts.scope:
        text += f", {quote(facts.scope)} scope"
    if "fences" in differing:
        text += f", fenced by {quote(facts.fences)}" if facts.fences else ", no fence"
    return text


def _loop(facts: CodeFacts, exits_differ: bool, quote: Quote) -> str:
    """One backend's mechanism, with what sets its loop apart."""
    if exits_differ:
        return f"{mechanism(facts, quote)}, {'an' if facts.early_exit else 'no'} early exit"
    return f"{mechanism(facts, quote)}, {facts.loop_length} instructions"
