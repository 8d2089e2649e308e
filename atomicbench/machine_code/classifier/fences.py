"""Which fences go with an atomic: those that no other access stands between."""

from atomicbench.machine_code.graph import Graph
from atomicbench.machine_code.instruction import Instruction
from atomicbench.machine_code.values import Values


def _is_membar(instruction: Instruction) -> bool:
    return (
        instruction.stem == "MEMBAR" and "VC" not in instruction.modifiers
    )  # that is a debugger's


def _is_invalidation(instruction: Instruction) -> bool:
    """It empties the L1 cache, after an acquire and as the end of a full fence."""
    return instruction.opcode == "CCTL.IVALL"


def _fences_among(graph: Graph, nodes: set[int]) -> set[int]:
    return {at for at in nodes if _is_membar(graph[at]) or _is_invalidation(graph[at])}


def before(values: Values, atomic: int) -> set[int]:
    """The fences that lead to an atomic or a store. Its operands may be loaded after them."""
    graph = values.graph

    def separates(at: int) -> bool:
        instruction = graph[at]
        if instruction.loads and instruction.is_strong:  # a CAS loop starts with one, on its slot
            return values.address(at) != values.address(atomic)
        return instruction.stores or bool(instruction.atomic)

    found = _fences_among(graph, graph.before(atomic, stops_at=separates))
    # An invalidation alone is the acquire of an earlier access.
    return found if any(_is_membar(graph[at]) for at in found) else set()


def after(graph: Graph, atomic: int, takes_all: bool = False) -> set[int]:
    """The fences that follow an atomic.

    One that leads to another atomic belongs to that one, unless `takes_all` is set.
    """

    def is_foreign(at: int) -> bool:
        return not takes_all and _is_membar(graph[at]) and _leads_to_atomic(graph, at)

    def separates(at: int) -> bool:
        instruction = graph[at]
        if instruction.stem in ("LDS", "STS") and graph[atomic].stem != "ATOMS":
            return False  # a block passes the atomic's result around in this way
        return instruction.stores or instruction.loads or bool(instruction.atomic) or is_foreign(at)

    nearby = graph.after(atomic, stops_at=separates)
    return {at for at in _fences_among(graph, nearby) if not is_foreign(at)}


def _leads_to_atomic(graph: Graph, fence: int) -> bool:
    reached = graph.after(fence, stops_at=lambda at: graph[at].stores or graph[at].is_strong)
    return any(graph[at].is_strong and not graph[at].loads for at in reached)
