"""Whether a fence in a whole kernel can order anything but its own atomic.

A fence is there so that other data reaches another thread: data that was written before it, or
that is read after it. The other thread may be in another kernel, or on the host.
"""

from collections.abc import Collection

from atomicbench.machine_code.classifier import pointers
from atomicbench.machine_code.classifier.mechanisms import Construct
from atomicbench.machine_code.classifier.region import CodeRegion
from atomicbench.machine_code.instruction import registers_in

_OTHER_WRITES = ("SUST", "STAS", "UBLKCP", "UTMASTG")  # to surfaces, and copies in the background


def only_scatters(region: CodeRegion, copies: Collection[Construct]) -> bool:
    """Whether a kernel reads its input, and passes it on by one atomic on one array alone.

    `copies` are all of its constructs, which look alike.
    """
    if not _are_one_atomic(region, copies):
        return False
    graph, values = region.graph, region.values
    own = {at for construct in copies for at in (construct.main, *construct.attempts)}
    slots = {values.address(at) for at in own}
    is_on_global = all(pointers.memory(values, at) == "global" for at in own)
    may_use_shared = is_on_global and _barriers_order_shared_memory(region)
    if region.polls or any(graph[at].callee is not None for at in region.nodes):
        return False
    for at in region.nodes - own:
        instruction = graph[at]
        if instruction.stem == "STS" and may_use_shared:
            continue
        if instruction.writes_memory or instruction.stem.startswith(_OTHER_WRITES):
            return False
        if instruction.is_strong and values.address(at) not in slots:
            return False
    return not (_acts_on_result(region, own, copies) or _is_signal(region, own))


def _barriers_order_shared_memory(region: CodeRegion) -> bool:
    """Whether a barrier stands before each load from it, and after any store that came first."""
    graph = region.graph
    starts = [0, *(at for at in region.nodes if graph[at].stem == "STS")]
    reached = graph.reached(starts, stops_at=lambda at: graph[at].stem == "BAR")
    return not any(graph[at].stem == "LDS" for at in reached)


def _acts_on_result(region: CodeRegion, own: set[int], copies: Collection[Construct]) -> bool:
    """A thread that does so has learnt that another went before it. A retry does not count."""
    graph, values = region.graph, region.values
    read = [(at, name) for at in own for name in registers_in(graph[at].address)]
    for at in region.nodes.difference(own, *(construct.loop for construct in copies)):
        instruction = graph[at]
        if instruction.address or instruction.targets or instruction.exits:
            read += [(at, name) for name in instruction.reads]
    return any(not own.isdisjoint(values.inputs(at, [name])) for at, name in read)


def _are_one_atomic(region: CodeRegion, copies: Collection[Construct]) -> bool:
    """Whether they come from unrolling. Of two atomics, one may publish what the other wrote."""
    if len(copies) == 1:
        return True
    graph, values = region.graph, region.values
    arrays = {pointers.bases(values, construct.main) for construct in copies}
    lines = {graph.nodes[construct.main].places for construct in copies}
    if len(lines) > 1 or len(arrays) > 1 or not pointers.is_one_argument(arrays.pop()):
        return False
    # With no source lines, two slots at a fixed distance may be a sum and its flag.
    addresses = {values.address(construct.main) for construct in copies}
    return any(lines) or len({address.terms for address in addresses}) == len(addresses)


def _is_signal(region: CodeRegion, own: set[int]) -> bool:
    """Whether it has no input, so that it can only tell of what earlier kernels wrote."""
    graph, values = region.graph, region.values
    slots = {values.address(at) for at in own}
    if any(graph[at].loads and values.address(at) not in slots for at in region.nodes):
        return False
    inputs = (
        at for atomic in own for at in values.inputs(atomic, registers_in(graph[atomic].address))
    )
    return not any("SR_TID" in graph[at].text or "SR_CTAID" in graph[at].text for at in inputs)
