"""The kernel that runs scenarios. It has all the operations that a run asks of one backend.

They are compiled as one unit, so that they share the file's locks and other data, as they would
in a user's program. `Request.callees` lists them.
"""

from collections.abc import Sequence

from atomicbench.toolchains.interface import LOOPS, Callee

SCENARIO = "atomicbench_scenario"

# An action is the number of an operation in `Request.callees`, or one of these. Our own accesses
# are native atomics: the store releases, and the other two acquire.
NO_CALL, OUR_LOAD, OUR_STORE, OUR_EXCHANGE = 100, 101, 102, 103


def cxx_source(callees: Sequence[Callee]) -> str:
    """What follows the usual kernels in a C++ or CUDA unit, to add this one if it is wanted."""
    if not callees:
        return ""
    cases = []
    for action, callee in enumerate(callees):
        macro = "ATOMICBENCH_CASE" if callee.returns else "ATOMICBENCH_VOID_CASE"
        arguments = ", ".join(["slot", *(f"U({name})" for name in callee.op.takes)])
        cases.append(f"{macro}({action}, {callee.c_type}, {callee.op.function}({arguments}))")
    lines = [
        f"#define ATOMICBENCH_CASES {' '.join(cases)}",
        f"#define ATOMICBENCH_OUR_LOAD {OUR_LOAD}",
        f"#define ATOMICBENCH_OUR_STORE {OUR_STORE}",
        f"#define ATOMICBENCH_OUR_EXCHANGE {OUR_EXCHANGE}",
        f'#include "{LOOPS / "scenario.hpp"}"',
    ]
    return "\n".join([*lines, ""])
