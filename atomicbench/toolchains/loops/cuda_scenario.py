"""The CUDA kernel that races scenarios, for either Numba. scenario.hpp has it in C++."""

from dataclasses import replace
from typing import Any

from atomicbench.toolchains.interface import Request
from atomicbench.toolchains.loops.numba_step import Step, Target
from atomicbench.toolchains.scenario_kernel import OUR_EXCHANGE, OUR_LOAD, OUR_STORE
from atomicbench.workload.elements import WORD_BYTES
from atomicbench.workload.work import Shape


def make_kernel(cuda: Any, target: Target, request: Request, shape: Shape) -> tuple[Any, Any]:
    """The kernel as a Python function, and its signature. `cuda` is either Numba's module."""
    steps = [Step(target, request.backend, replace(shape, op=c.op)) for c in request.callees]
    element, shared, types = steps[0].element, shape.shared, target.types
    uint32, uint64 = types.uint32, types.uint64
    bits, can_exchange = steps[0].bits, shape.element.size >= WORD_BYTES
    parts = target.parts(steps[0], shape)
    load_bits, store_bits = parts.load_bits, parts.store_bits
    call_backend = _dispatcher(target, dict(enumerate(steps)))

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
                began = cuda.atomic.add(counters, 3 * trial + 1, uint32(1))
                for turn in range(turns):
                    row = 4 * (role * turns + turn)
                    index, value, action = uint32(calls[row]), calls[row + 1], calls[row + 3]
                    old = uint64(0)
                    if action == OUR_LOAD:
                        old = uint64(load_bits(array, index, value))
                        cuda.threadfence()
                    elif action == OUR_STORE:
                        cuda.threadfence()
                        store_bits(array, index, value)
                    elif action == OUR_EXCHANGE:
                        if can_exchange:
                            old = uint64(cuda.atomic.exch(as_bits, index, bits(value)))
                            cuda.threadfence()
                    else:
                        old = call_backend(action, array, index, value, calls[row + 2])
                    returned[(trial * threads + role) * turns + turn] = old
                if cuda.atomic.add(counters, 3 * trial + 1, uint32(1)) != began + 1:
                    cuda.atomic.add(counters, 3 * trial + 2, uint32(1))
            if shared:
                cuda.syncthreads()
                for j in range(thread, width, block_size):
                    own[j] = array[j]

    arrays = element[::1], bits[::1], uint64[::1], uint32[::1], uint64[::1], uint32[::1]
    return scenario, types.void(*arrays, *[uint32] * 5)


def _dispatcher(target: Target, steps: dict[int, Step]) -> Any:
    """A device function that makes the call of whichever of these steps has the action's number."""
    uint64 = target.types.uint64
    if len(steps) == 1:
        ((number, step),) = steps.items()
        function = step.function

        def only(action: Any, array: Any, index: Any, value: Any, expected: Any) -> Any:
            old = uint64(0)
            if action == number:
                old = uint64(function(array, index, value, expected, False, False)[0])
            return old

        return target.inline(only)

    # Halving keeps the nesting shallow, and Numba's time to inline grows with the depth.
    middle = sorted(steps)[len(steps) // 2]
    lower = _dispatcher(target, {n: step for n, step in steps.items() if n < middle})
    upper = _dispatcher(target, {n: step for n, step in steps.items() if n >= middle})

    def either(action: Any, array: Any, index: Any, value: Any, expected: Any) -> Any:
        if action < middle:
            return lower(action, array, index, value, expected)
        return upper(action, array, index, value, expected)

    return target.inline(either)
