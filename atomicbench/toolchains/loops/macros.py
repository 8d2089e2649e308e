"""The macros through which a kernel's shape reaches the C++ loops."""

from collections.abc import Sequence

from atomicbench.workload.work import Shape


def definitions(shape: Shape, c_types: Sequence[str]) -> list[str]:
    """A `#define` line for each. `c_types` are the element's C names, the preferred one first."""
    element, op = shape.element, shape.op
    arguments = ["slot", *(f"U({name})" for name in op.takes)]
    values = {
        "CALL": f"{op.function}({', '.join(arguments)})",
        "LEAVES": op.leaves,
        "TYPE": c_types[0],
        "OTHER_TYPE": c_types[-1],
        "BITS": element.bits.c_names[0],
        "COUNTER": element.counter.c_names[0],
        "COUNTER_SHIFT": element.counter_shift,
        "PLACE_SHIFT": element.place_shift,
        "SPREAD": element.spread,
        "START": f"{shape.timed_start}ull",
    }
    switches = {
        "HALF": element.is_half,
        "OVERWRITES": op.overwrites,
        "ONLY_READS": op.only_reads,
        "RETURNS": op.returns,
        "SUCCESSOR": op.operands.offers_successor,
        "WALKS": op.operands.walks_bits,
        "RESTARTS_RAMP": shape.restarts_ramp,
        "UNDOES": shape.undoes,
    }
    for name, value in vars(shape).items():
        if isinstance(value, bool):
            switches[name.upper()] = value
    values |= {name: "true" if is_on else "false" for name, is_on in switches.items()}
    return [f"#define ATOMICBENCH_{name} {value}" for name, value in values.items()]
