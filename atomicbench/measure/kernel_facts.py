"""What a result records of its kernel: what it compiles to, and what the checks found."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from atomicbench.checks.verify import Verified
from atomicbench.errors import UsageError
from atomicbench.listing.facts import can_have_order, digest_of, facts_of, has_block_scope_on_global
from atomicbench.listing.flow import Listing
from atomicbench.results.doubts import BLOCK_SCOPE
from atomicbench.results.records import BackendFacts, CheckFacts, CodeFacts
from atomicbench.results.run import Case, Result, attach, baseline_of
from atomicbench.toolchains import builds
from atomicbench.toolchains.interface import TIMED, Request
from atomicbench.workload.work import Shape


def attach_checks(result: Result, verified: Verified) -> None:
    result.notes = [*verified.notes, *result.notes]
    attach(result, CheckFacts(verified.special_values or None))


def read_code(cases: Sequence[Case], requests: Sequence[Request], whole: bool = False) -> None:
    """Add what each `ok` result compiles to. `requests` has one for each result, in order."""
    results = [result for case in cases for result in case.results]
    for result, request in zip(results, requests, strict=True):
        if twin := request.backend.baseline:
            attach(result, BackendFacts(baseline=twin.label))
    built = {id(r): ask for r, ask in zip(results, requests, strict=True) if r.status == "ok"}
    programs = {request: builds.program(request) for request in built.values()}
    kernels = {(ask, False): program.kernels[TIMED] for ask, program in programs.items()}
    kernels |= {(ask, True): p.respelt for ask, p in programs.items() if p.respelt}
    try:
        read = dict(zip(kernels, builds.listings([*kernels.values()]), strict=True))
    except UsageError as error:
        read = {}
        for result in filter(lambda result: id(result) in built, results):
            result.notes.append(f"the code was not read: {error}")
    for case in cases:
        for result in filter(lambda result: id(result) in built, case.results):
            request, first = built[id(result)], built.get(id(baseline_of(case, result)))
            baseline = read.get((first, False)) if first else None
            result.notes += programs[request].notes
            if listing := read.get((request, False)):
                facts = _facts(result, request, listing, baseline)
                if respelt := read.get((request, True)):
                    facts = _with_other_spelling(result, request, facts, listing, respelt)
                lines = [instruction.text for instruction in listing.loop] if whole else None
                made = programs[request]
                facts = replace(facts, c_type=made.c_type, libcudacxx=made.libcudacxx)
                attach(result, replace(facts, listing=lines))
                if reason := _not_as_asked(request.shape, facts, listing):
                    _withdraw(result, reason)


def _not_as_asked(shape: Shape, facts: CodeFacts, listing: Listing) -> str | None:
    """A compiler or a library can drop an order or a scope that it was given."""
    if facts.mechanism not in ("native", "rmw", "cas-loop"):
        return None
    if shape.scope and facts.scope and not shape.shared and shape.scope not in facts.scope:
        return f"it compiles to {facts.scope} scope, not {shape.scope}"
    if shape.order and not can_have_order(listing, shape.op, shape.order):
        return f"it compiles to {facts.instruction}, without the ordering that {shape.order} needs"
    return None


def _withdraw(result: Result, reason: str) -> None:
    """Its time is not that of the case."""
    kept = {key: value for key, value in result.extra.items() if key == "baseline"}
    blank = Result(result.backend, "unsupported", [reason], result.metric, extra=kept)
    vars(result).update(vars(blank))


def _facts(result: Result, request: Request, own: Listing, baseline: Listing | None) -> CodeFacts:
    facts = facts_of(own, request.shape.op, baseline, request.shape.indexed)
    if facts.mechanism is None:
        split = (facts.atomics or 0) > 1 and request.shape.op.is_one_way
        cause = "it has several loads or stores" if split else "it calls code that was not read"
        result.notes.append(f"its mechanism is unknown: {cause}")
    if not request.shape.shared and has_block_scope_on_global(own):
        result.notes.append(f"{BLOCK_SCOPE}: it has block scope, on slots that every block updates")
    return facts


def _with_other_spelling(
    result: Result, request: Request, facts: CodeFacts, own: Listing, respelt: Listing
) -> CodeFacts:
    """If `long` compiles differently, the digest covers both, so nothing is wrongly identical."""
    other = facts_of(respelt, request.shape.op, own, request.shape.indexed)
    if other.same_loop and replace(other, same_loop=facts.same_loop) == facts:
        return facts
    compiled, spelling = request.shape.element.c_names
    to = f"{other.mechanism or 'unknown'}, {other.instruction or 'no atomic'}"
    result.notes.append(
        f"this is {compiled}, and {spelling} compiles differently ({to}, a loop of "
        f"{other.loop_length}); give --types {shlex.quote(spelling)} for that"
    )
    digests = [digest for digest in (facts.code_digest, other.code_digest) if digest]
    return replace(facts, code_digest=digest_of(digests) if len(digests) == 2 else None)
