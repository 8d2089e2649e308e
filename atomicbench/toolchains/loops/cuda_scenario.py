"""The CUDA kernel that runs scenarios, for either Numba. scenario.hpp has it in C++."""

from dataclasses import replace
from typing import Any

from atomicbench.toolchains.interface import Request
from atomicbench.toolchains.loops.numba_step import Step, Target
from atomicbench.toolchains.python_file import wants_integer_view
from atomicbench.toolchains.scenario_kernel import OUR_EXCHANGE, OUR_LOAD, OUR_STORE
from atomicbench.workload.elements import WORD_BYTES


def make_kernel(cuda: Any, target: Target, fence: Any, request: Request) -> tuple[Any, Any]:
    """The kernel as a Python function, and its signature. `cuda` is either Numba's module."""
    shape, types = request.shape, target.types
    uint32, uint64, bits = types.uint32, types.uint64, getattr(types, shape.element.bits.name)
    element = target.halves.get(shape.element.name) or getattr(types, shape.element.name)
    shared, can_exchange = shape.shared, shape.element.size >= WORD_BYTES
    parts = target.parts(_step(target, request, 0), shape)
    load_bits, store_bits = parts.load_bits, parts.store_bits
    call_backend = _dispatcher(target, request, range(len(request.callees)))

    def scenario(
        slots: Any, patterns: Any, calls: Any, roles: Any, returned: Any, counters: Any,
        trials: int, threads: int, turns: int, width: int, patience: int,
    ) -> None:  # fmt: skip
        thread, block_size = uint32(cuda.threadIdx.x), uint32(cuda.blockDim.x)
        role = roles[cuda.blockIdx.x * block_size + thread]
        for trial in range(trials):
            own = slots[trial * width : (trial + 1) * width]
            if shared:
                array = cuda.shared.array(0, element)
                as_bits = cuda.shared.array(0, bits)
                for j in range(thread, width, block_size):
                    array[j] = own[j]
            else:
                array = own
                as_bits = patterns[trial * width : (trial + 1) * width]
            if thread == 0:  # wait for the other blocks, though not for ever
                cuda.atomic.add(counters, 3 * trial, uint32(1))
                for _ in range(patience):
                    if cuda.atomic.add(counters, 3 * trial, uint32(0)) >= cuda.gridDim.x:
                        break
            cuda.syncthreads()
            if role < threads:
                # Each warp first makes 0 to 3 trips to memory, so that the trials try every lead.
                for _ in range(trial >> 2 * (cuda.blockIdx.x + thread // 32) & 3):
                    if cuda.atomic.add(counters, 3 * trial, uint32(0)) == 0:  # never so
                        break
                began = cuda.atomic.add(counters, 3 * trial + 1, uint32(1))
                for turn in range(turns):
                    row = 4 * (role * turns + turn)
                    index, value, action = uint32(calls[row]), calls[row + 1], calls[row + 3]
                    old = uint64(0)
                    if action == OUR_LOAD:
                        old = uint64(load_bits(as_bits, index, value))
                        fence()
                    elif action == OUR_STORE:
                        fence()
                        store_bits(as_bits, index, value)
                    elif action == OUR_EXCHANGE:
                        if can_exchange:
                            old = uint64(cuda.atomic.exch(as_bits, index, bits(value)))
                            fence()
                    else:
                        old = call_backend(action, array, as_bits, index, value, calls[row + 2])
                    returned[(trial * threads + role) * turns + turn] = old
                if cuda.atomic.add(counters, 3 * trial + 1, uint32(1)) != began + 1:
                    cuda.atomic.add(counters, 3 * trial + 2, uint32(1))
            if shared:
                cuda.syncthreads()
                for j in range(thread, width, block_size):
                    own[j] = array[j]

    arrays = element[::1], bits[::1], uint64[::1], uint32[::1], uint64[::1], uint32[::1]
    return scenario, types.void(*arrays, *[uint32] * 5)


def _step(target: Target, request: Request, action: int) -> Step:
    shape = replace(request.shape, op=request.callees[action].op)
    if wants_integer_view(request.backend, shape):
        shape = replace(shape, element=shape.element.bits)
    return Step(target, request.backend, shape)


def _dispatcher(target: Target, request: Request, actions: range) -> Any:
    """A device function that makes the backend's call, if the action is one of these."""
    if len(actions) == 1:
        return _caller(target, request, actions[0])
    # Halving keeps the nesting shallow, and Numba's time to inline grows with the depth.
    middle = actions[len(actions) // 2]
    lower = _dispatcher(target, request, range(actions.start, middle))
    upper = _dispatcher(target, request, range(middle, actions.stop))

    def either(action: Any, array: Any, as_bits: Any, index: Any, value: Any, expected: Any) -> Any:
        if action < middle:
            return lower(action, array, as_bits, index, value, expected)
        return upper(action, array, as_bits, index, value, expected)

    return target.inline(either)


def _caller(target: Target, request: Request, own_action: int) -> Any:
    step, uint64 = _step(target, request, own_action), target.types.uint64
    function, takes_bits = step.function, step.element == step.bits

    def call(action: Any, array: Any, as_bits: Any, index: Any, value: Any, expected: Any) -> Any:
        if action != own_action:
            return uint64(0)
        slots = as_bits if takes_bits else array
        return uint64(function(slots, index, value, expected, False, False)[0])

    return target.inline(call)
