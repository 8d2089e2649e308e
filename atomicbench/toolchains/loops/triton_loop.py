"""The Triton loop, with one element for each thread. It follows cuda_loop.cuh and step.hpp.

A loop's test must be the same for a whole block. A mask would be a branch in the loop, and
`tl.atomic_cas` takes none. So whole blocks of operations go round the loop, and a partial one
follows it, in which the threads past the end work on the spare slot after the array.
"""

import inspect

import triton
import triton.language as tl
from triton.compiler import ASTSource

from atomicbench.toolchains import interface
from atomicbench.toolchains.loops.numba_step import loop_switches, rare_value
from atomicbench.toolchains.python_file import generated

RETURNS_NOTHING = "atomicbench: it returns nothing"
_NOTHING = tl.constexpr(RETURNS_NOTHING)
_SIGN, _GOLDEN = tl.constexpr(interface.SIGN), tl.constexpr(interface.GOLDEN)

# One call, as in numba_step.py. What differs between operations and types is written into it.
_STEP = """
@jit
def pointers(slots, index):
    return slots + {offsets}

@jit
def from_bits(bits):
    return {lanes}.to({lane}, bitcast=True)

@jit
def to_bits(value):
    return {joined}

@jit
def step(slots, index, value, expected, loads: tl.constexpr, ours: tl.constexpr):
    word = slots.to(tl.pointer_type({bits}), bitcast=True) + index
    value, seen = value.to({bits}), expected.to({bits})
    if {walks}:
        if ours:
            place, start = value >> {place_shift}, tl.full(value.shape, {start}, {bits})
            tl.store(word, start, mask=place == 0)
            value = start ^ tl.full(value.shape, 1, {bits}) << place
    if {restarts_ramp}:
        if ours:
            has_wrapped = value == {start}
            tl.store(word, value, mask=has_wrapped)
            value ^= has_wrapped.to({bits})
    if loads:
        seen = tl.load(word, volatile=True)
    if {compares}:
        if ours:
            value = seen + 1
    slot = pointers(slots, index)
    if {returns}:
        found = function({arguments})
        tl.static_assert(found is not None, NOTHING)
        before = to_bits(found.to({lane}))
        old, expected = before.to({number}, bitcast=True), seen.to({number}, bitcast=True)
        value = value.to({number}, bitcast=True)
        zero, one = tl.full(old.shape, 0, {number}), tl.full(old.shape, 1, {number})
        after = ({leaves}).to({bits}, bitcast=True)
    else:
        function({arguments})
        before, after = seen, value
    return before, after, seen
"""


@triton.jit
def _select(test, yes, no):
    return tl.where(test, yes, no)


@triton.jit
def _less(a, b):
    return a < b


@triton.jit
def _same(a, b):
    bits: tl.constexpr = tl.core.get_int_dtype(a.dtype.primitive_bitwidth, signed=False)
    return a.to(bits, bitcast=True) == b.to(bits, bitcast=True)


@triton.jit
def _halves(bits):
    return tl.join(bits.to(tl.uint16), (bits >> 16).to(tl.uint16))


@triton.jit
def _whole(pair):
    low, high = tl.split(pair.to(tl.uint16, bitcast=True))
    return low.to(tl.uint32) | high.to(tl.uint32) << 16


def _step(function, returns, shape):
    element, op = shape.element, shape.op
    lane, bits, pair = f"tl.{element.lane.name}", f"tl.{element.bits.name}", element.lanes > 1
    operands = {"expected": "from_bits(seen)", "value": "from_bits(value)"}
    text = _STEP.format(
        # Triton pairs two halves only if it can see that they are adjacent and aligned.
        offsets="index.to(tl.int64)[:, None] * 2 + tl.arange(0, 2)[None, :]" if pair else "index",
        lanes="halves(bits)" if pair else "bits",
        joined="whole(value)" if pair else f"value.to({bits}, bitcast=True)",
        lane=lane,
        bits=bits,
        number=bits if element.is_half else lane,
        walks=op.operands.walks_bits,
        restarts_ramp=shape.restarts_ramp,
        start=shape.timed_start,
        place_shift=element.place_shift,
        compares="expected" in op.takes,
        returns=returns,
        arguments=", ".join(["slot", *(operands[name] for name in op.takes)]),
        leaves=op.leaves,
    )
    names = {"jit": triton.jit, "tl": tl, "NOTHING": _NOTHING, "halves": _halves, "whole": _whole}
    names |= {"select": _select, "less": _less, "same": _same}
    names["function"] = triton.jit(function) if inspect.isfunction(function) else function
    return generated(text, names)["step"]


@triton.jit
def _operation(
    slots, index, bits,
    STEP: tl.constexpr, LOADS: tl.constexpr, OURS: tl.constexpr, SHIFT: tl.constexpr,
    SPREAD: tl.constexpr, UNDOES: tl.constexpr,
):  # fmt: skip
    value = (bits >> SHIFT) * SPREAD if SHIFT else bits
    before, after, _ = STEP(slots, index, value, value, LOADS, OURS)
    if UNDOES:
        opposite = ((bits ^ _SIGN) >> SHIFT) * SPREAD
        before ^= STEP(slots, index, opposite, opposite, LOADS, OURS)[0]
    return before.to(bits.dtype), (after != before).to(tl.uint64)


@triton.jit
def loop(
    slots, indices, counts, size, span, stride, first, period, advance, array_size, operand,
    operand_step,
    BLOCK: tl.constexpr, STEP: tl.constexpr, LOADS: tl.constexpr, OURS: tl.constexpr,
    SHIFT: tl.constexpr, SPREAD: tl.constexpr, UNDOES: tl.constexpr, INDEXED: tl.constexpr,
    COUNTED: tl.constexpr, USED: tl.constexpr, RARE: tl.constexpr,
):  # fmt: skip
    thread = tl.arange(0, BLOCK).to(tl.uint32)
    base = tl.program_id(0).to(tl.uint32) * BLOCK
    i = base + thread
    position = (first + i) % period
    bits = operand + i.to(operand.dtype) * operand_step
    bits_step = stride.to(operand.dtype) * operand_step
    if UNDOES:
        bits ^= i * _GOLDEN & _SIGN
    consumed = tl.zeros_like(bits)
    done, changed = tl.zeros([BLOCK], tl.uint64), tl.zeros([BLOCK], tl.uint64)
    whole = size - size % BLOCK
    while base < whole:
        index = tl.load(indices + position) if INDEXED else position
        before, differs = _operation(slots, index, bits, STEP, LOADS, OURS, SHIFT, SPREAD, UNDOES)
        done += 1
        changed += differs
        consumed ^= before
        bits += bits_step
        position += advance
        position = tl.where(position >= period, position - period, position)
        base += stride
    if base < size:
        inside = base + thread < size
        index = tl.where(inside, tl.load(indices + position) if INDEXED else position, array_size)
        before, differs = _operation(slots, index, bits, STEP, LOADS, OURS, SHIFT, SPREAD, UNDOES)
        done += inside.to(tl.uint64)
        changed += differs * inside.to(tl.uint64)
        consumed ^= before

    totals = counts + thread * 0
    if COUNTED:
        tl.atomic_add(totals, done, sem="relaxed")
        tl.atomic_add(totals + 1, changed, sem="relaxed")
    elif USED:  # this keeps the value alive, and rarely stores
        tl.store(totals + 3, consumed.to(tl.uint64), mask=consumed == RARE)


@triton.jit
def recorded(
    slots, tape, first, turns, loads, array_size,
    BLOCK: tl.constexpr, STEP: tl.constexpr, BITS: tl.constexpr, ONLY_READS: tl.constexpr,
    ONE_WAY: tl.constexpr,
):  # fmt: skip
    thread = first + (tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)).to(tl.uint32)
    for turn in range(turns):
        row = tape + 4 * (thread * turns + turn)
        index, value, seen = tl.load(row).to(tl.uint32), tl.load(row + 1), tl.load(row + 2)
        word = slots.to(tl.pointer_type(BITS), bitcast=True) + index
        if loads != 0:
            seen = tl.load(word, volatile=True).to(tl.uint64)
        if ONE_WAY:  # our own half of a contest, while the backend's call goes to the spare slot
            ours = tl.load(row + 3) != 0
            index = tl.where(ours, array_size, index)
            if ONLY_READS:
                tl.store(word, value.to(BITS), mask=ours)
            else:
                seen = tl.load(word, volatile=True).to(tl.uint64)
        tl.store(row + 3, STEP(slots, index, value, seen, False, False)[0].to(tl.uint64))
        tl.store(row + 2, seen)


def _pointer_to(element):
    family = {"int": "i", "uint": "u", "float": "fp", "bfloat": "bf"}
    return f"*{family[element.name.rstrip('0123456789')]}{8 * element.size}"


def source(function, returns, shape, entry, threads):
    element, counted = shape.element, entry == interface.COUNTED
    constants = {"BLOCK": threads, "STEP": _step(function, returns, shape)}
    if entry == interface.RECORDED:
        kernel, types = recorded, ["*u64", *["u32"] * 4]
        constants["BITS"] = getattr(tl, element.bits.name)
        constants |= {"ONLY_READS": shape.op.only_reads, "ONE_WAY": shape.op.is_one_way}
    else:
        kernel, types = loop, ["*u32", "*u64", *["u32"] * 7, *[f"u{8 * element.counter.size}"] * 2]
        constants["LOADS"], constants["OURS"] = loop_switches(shape, counted)
        constants |= {"SHIFT": element.counter_shift, "SPREAD": element.spread}
        constants |= {"UNDOES": shape.undoes, "RARE": rare_value(shape)}
        constants |= {"INDEXED": shape.indexed, "COUNTED": counted, "USED": shape.consumes}
    types = [_pointer_to(element.lane), *types, *["constexpr"] * len(constants)]
    signature = dict(zip(kernel.arg_names, types, strict=True))
    return ASTSource(kernel, signature, constants, {(0,): [["tt.divisibility", 16]]})
