"""Why backends differ, from what they compile to."""

from atomicbench import units
from atomicbench.report.markup import plain
from atomicbench.report.result_phrases import Quote, has_winner
from atomicbench.results.records import CodeFacts
from atomicbench.results.run import Case, code_of

_MECHANISMS = {"cas-loop": "CAS loop", "not-atomic": "not atomic", "lock": "lock"}
_AFTER_INSTRUCTION = {
    "native": "",
    "rmw": ", a read-modify-write",
    "other": ", which alone cannot do it",
}


def mechanism(facts: CodeFacts, quote: Quote = plain) -> str:
    if facts.mechanism in _AFTER_INSTRUCTION:
        return quote(facts.instruction or facts.mechanism) + _AFTER_INSTRUCTION[facts.mechanism]
    return _MECHANISMS.get(str(facts.mechanism), "not read")


def _read(case: Case) -> dict[str, CodeFacts]:
    return {
        result.backend: facts for result in case.results if (facts := code_of(result)).mechanism
    }


def differences(case: Case) -> set[str]:
    """The facts of their atomics in which the backends differ."""
    read = _read(case).values()
    seen = {
        key: {getattr(facts, key) for facts in read}
        for key in ("mechanism", "instruction", "atomics", "fences", "scope")
    }
    seen["scope"].discard(None)
    return {key for key, values in seen.items() if len(values) > 1}


def cause(case: Case, quote: Quote = plain) -> str:
    """What each compiles to, if their atomics differ, or if one wins and their loops do."""
    read, differ = _read(case), differences(case)
    if "mechanism" in differ:  # the rest would follow from that
        differ -= {"instruction", "atomics"}
    unlike = any(has_winner(r) and code_of(r).same_loop is False for r in case.results)
    if not differ and not (unlike and len(read) > 1):
        return ""

    def said(facts: CodeFacts) -> str:
        text = mechanism(facts, quote)
        if "instruction" in differ and facts.mechanism in _MECHANISMS:
            text += f" with {quote(facts.instruction)}"
        elif "atomics" in differ and "instruction" not in differ:
            text += f", {units.plural(facts.atomics or 0, 'atomic')}"
        if "scope" in differ and facts.scope:
            text += f", {quote(facts.scope)} scope"
        if "fences" in differ:
            text += f", fenced by {quote(facts.fences)}" if facts.fences else ", no fence"
        if differ:
            return text
        if len({other.early_exit for other in read.values()}) > 1:
            return f"{text}, {'an' if facts.early_exit else 'no'} early exit"
        return f"{text}, {facts.loop_length} instructions"

    if not differ and len({*map(said, read.values())}) == 1:
        return "the same atomics, among different instructions"
    return "; ".join(f"{quote(name)}: {said(facts)}" for name, facts in read.items())
