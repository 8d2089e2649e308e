"""What a result records of its kernel: what it compiles to, and what the checks found."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from atomicbench.checks.verify import Verified
from atomicbench.errors import UsageError
from atomicbench.gate.code_changes import spelling_summary
from atomicbench.gate.versions import sides
from atomicbench.machine_code import host, sass
from atomicbench.machine_code.call_facts import call_facts
from atomicbench.machine_code.facts import (
    can_have_order,
    digest_of,
    facts_of,
    has_block_scope_on_global,
    why_unknown,
)
from atomicbench.machine_code.flow import Listing
from atomicbench.machine_code.hints.compiled import CUDA, HOST_CXX, HOST_NUMBA
from atomicbench.machine_code.hints.rules import hints_for
from atomicbench.machine_code.hints.timed import compiled_atomic
from atomicbench.options.backends import Backend
from atomicbench.results.doubts import BLOCK_SCOPE, UNCHECKED, cast_doubt
from atomicbench.results.gate_facts import PairFacts
from atomicbench.results.hints import attach_hints
from atomicbench.results.records import CallFacts, CheckFacts, CodeFacts
from atomicbench.results.run import Result, attach
from atomicbench.toolchains import builds
from atomicbench.toolchains.interface import TIMED, GpuKernel, HostKernel, Kernel, Request
from atomicbench.worker.job import Key
from atomicbench.workload.work import Shape


class _Read(NamedTuple):
    timed: Listing
    respelt: Listing | None  # the kernel for the element's other C name, where it has one


def attach_checks(result: Result, verified: Verified) -> None:
    later_notes, result.notes = result.notes, [*verified.notes]
    if verified.why_unchecked:
        cast_doubt(result, UNCHECKED, verified.why_unchecked)
    result.notes += later_notes
    attach(result, CheckFacts(verified.special_values or None))


def attach_code(
    results: Mapping[Key, Result], requests: Mapping[Key, Request], with_listing: bool = False
) -> None:
    """Add to each result its baseline's name, and to each `ok` one what it compiles to.

    The results of a case must come together, with the first backend first.
    """
    for key, result in results.items():
        sides.attach_sides(result, requests[key])
    built = {key: requests[key] for key, result in results.items() if result.status == "ok"}
    try:
        read = _read(built)
    except UsageError as error:
        for key, request in built.items():
            results[key].notes += [
                f"the code was not read: {error}",
                *builds.program(request).notes,
            ]
        return

    first_backend = next(iter(results)).backend
    for key, request in built.items():
        result, program, listing = results[key], builds.program(request), read[key].timed
        own_baseline = request.backend.baseline
        baseline_key = key._replace(backend=own_baseline.label if own_baseline else first_backend)
        baseline_listing = read[baseline_key].timed if baseline_key in built else None
        result.notes += program.notes
        facts = _facts(result, request, listing, baseline_listing)
        call = call_facts(listing, facts.mechanism, request.shape)
        if respelt := read[key].respelt:
            facts, call = _with_other_spelling(result, request, facts, call, listing, respelt)
        if facts.code_digest is None and _has_twin(key, built):
            facts = replace(facts, code_digest=program.unit_digest)
        facts = replace(facts, c_type=program.c_type, libcudacxx=program.libcudacxx)
        if with_listing:
            facts = replace(facts, listing=[instruction.text for instruction in listing.loop])
        attach(result, facts)
        attach(result, call)
        language = _language(request.backend)
        compiled = compiled_atomic(language, request.arch, request.shape, listing, facts)
        attach_hints(result, hints_for(compiled))
        if reason := _not_as_asked(request.shape, facts, listing):
            _withdraw(result, reason, digest_of(instruction.text for instruction in listing.loop))


def _has_twin(key: Key, built: Mapping[Key, Request]) -> bool:
    """Whether another backend of its case compiled to the very same unit.

    They are then identical, though their instructions alone could not show it.
    """
    in_case = (request for k, request in built.items() if k._replace(backend=key.backend) == key)
    units = [p.unit_digest for p in map(builds.program, in_case) if not p.respelt]
    own = builds.program(built[key])
    return not own.respelt and units.count(own.unit_digest) > 1


def _language(backend: Backend) -> str:
    if backend.device == "cpu":
        return HOST_CXX if backend.language == "c++" else HOST_NUMBA
    return CUDA if backend.language == "c++" else backend.language


def listings_of(requests: Mapping[Key, Request]) -> dict[Key, Listing]:
    """The timed kernels' machine code. With no disassembler there is none."""
    try:
        return {key: read.timed for key, read in _read(requests).items()}
    except UsageError:  # `attach_code` notes it
        return {}


def _read(requests: Mapping[Key, Request]) -> dict[Key, _Read]:
    """The machine code of these kernels, which are of one architecture."""
    kernels = {key: builds.program(request).timed_kernels for key, request in requests.items()}
    later = [k for backend in {r.backend for r in requests.values()} for k in backend.state.kernels]
    listings = iter(_listings([kernel for own in kernels.values() for kernel in own], later))
    return {
        key: _Read(next(listings), next(listings) if len(own) > 1 else None)
        for key, own in kernels.items()
    }


def _listings(kernels: Sequence[Kernel], built: Sequence[object]) -> list[Listing]:
    """Raises `UsageError` if there is no disassembler. As it starts slowly, it gets `built`."""
    on_gpu = [kernel for kernel in kernels if isinstance(kernel, GpuKernel)]
    if not on_gpu:
        return [host.read(k.assembly, TIMED) for k in kernels if isinstance(k, HostKernel)]
    arch = on_gpu[0].arch
    later = (_code(k) for k in built if isinstance(k, GpuKernel) and k.arch == arch)
    return sass.read([_code(kernel) for kernel in on_gpu], arch, later)


def _code(kernel: GpuKernel) -> sass.Code:
    return sass.extract(kernel.cubin, kernel.name)._replace(shared=kernel.shared)


def _not_as_asked(shape: Shape, facts: CodeFacts, listing: Listing) -> str | None:
    """Say how the code lacks the order or the scope that was asked for, if it does."""
    if facts.mechanism not in ("native", "rmw", "cas-loop"):
        return None
    if shape.scope and facts.scope and not shape.shared and shape.scope not in facts.scope:
        return f"it compiles to {facts.scope} scope, not {shape.scope}"
    if shape.order and not can_have_order(listing, shape.op, shape.order):
        return f"it compiles to {facts.instruction}, without the ordering that {shape.order} needs"
    return None


def _withdraw(result: Result, reason: str, digest: str) -> None:
    """Make a result `unsupported` and drop its figures, since they are not those of its case."""
    of_the_pair = "baseline", "not_compared", "not_compared_cure"
    kept = {key: value for key, value in result.extra.items() if key in of_the_pair}
    blank = Result(result.backend, "unsupported", [reason], result.metric, extra=kept)
    vars(result).update(vars(blank))
    attach(result, PairFacts(withdrawn_code=digest))


def _facts(result: Result, request: Request, own: Listing, baseline: Listing | None) -> CodeFacts:
    facts = facts_of(own, request.shape.op, baseline, request.shape.indexed)
    if facts.mechanism is None:
        result.notes.append(f"its mechanism is unknown: {why_unknown(own)}")
    if not request.shape.shared and has_block_scope_on_global(own):
        cast_doubt(result, BLOCK_SCOPE, "it has block scope, on slots that every block updates")
    return facts


def _with_other_spelling(
    result: Result,
    request: Request,
    facts: CodeFacts,
    call: CallFacts,
    own: Listing,
    respelt: Listing,
) -> tuple[CodeFacts, CallFacts]:
    """Add a note if the element's other C name, such as `long`, compiles differently.

    The digest then covers both, so that no two backends are wrongly called identical.
    """
    other = facts_of(respelt, request.shape.op, own, request.shape.indexed)
    if other.same_loop and replace(other, same_loop=facts.same_loop) == facts:
        return facts, call
    compiled, spelling = request.shape.element.c_names
    to = spelling_summary(other.mechanism, other.instruction)
    if to != spelling_summary(facts.mechanism, facts.instruction):
        call = replace(call, other_spelling=to)
    result.notes.append(
        f"this is {compiled}, and {spelling} compiles differently ({to}, a loop of "
        f"{other.loop_length}); give --types {shlex.quote(spelling)} for that"
    )
    digests = [digest for digest in (facts.code_digest, other.code_digest) if digest]
    return replace(facts, code_digest=digest_of(digests) if len(digests) == 2 else None), call
