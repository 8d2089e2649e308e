"""Triton's atomics. With no --order they have Triton's own default, which is not relaxed.

It has no sub, inc or dec, so those are adds, and it has no wrapping counters. Loads and stores are
newer than 3.6. Multiply and 8- and 16-bit integers are loops on its CAS, from triton_loops.py.
"""

# atomicbench: takes order,scope

from typing import Any

import triton
import triton.language as tl

from atomicbench.devices.cuda.backends.triton_loops import make_loop

_SCOPES = {"block": "cta", "device": "gpu", "system": "sys"}


def make_atomic(name: str, order: str | None, scope: str | None) -> Any:
    sem, reach = tl.constexpr(order), tl.constexpr(_SCOPES.get(scope or ""))
    own = {"exchange": "xchg", "sub": "add", "inc": "add", "dec": "add"}.get(name, name)
    if order == "seq_cst" or not hasattr(tl, f"atomic_{own}"):
        return None
    atomic, step = getattr(tl, f"atomic_{own}"), tl.constexpr(1 if name == "inc" else -1)

    def update(slot, value):
        return atomic(slot, value, sem=sem, scope=reach)

    def sub(slot, value):
        if value.dtype.is_floating():  # `-value` is `0 - value`, which loses the sign of a zero
            return atomic(slot, value * -1, sem=sem, scope=reach)
        return atomic(slot, 0 - value, sem=sem, scope=reach)

    def count(slot):
        return atomic(slot, step, sem=sem, scope=reach)

    def cas(slot, expected, value):
        return atomic(slot, expected, value, sem=sem, scope=reach)

    def load(slot):
        return atomic(slot, sem=sem, scope=reach)

    def store(slot, value):
        atomic(slot, value, sem=sem, scope=reach)

    forms = {"sub": sub, "inc": count, "dec": count, "cas": cas, "load": load, "store": store}
    return triton.jit(forms.get(name, update))


def make_for_type(name: str, type_name: str, order: str | None, scope: str | None) -> Any:
    if order == "seq_cst":
        return None
    return make_loop(lambda name: make_atomic(name, order, scope), name, type_name)


atomic_add = make_atomic("add", None, None)
atomic_sub = make_atomic("sub", None, None)
atomic_min = make_atomic("min", None, None)
atomic_max = make_atomic("max", None, None)
atomic_exchange = make_atomic("exchange", None, None)
atomic_cas = make_atomic("cas", None, None)
atomic_load = make_atomic("load", None, None)
atomic_store = make_atomic("store", None, None)
atomic_inc = make_atomic("inc", None, None)
atomic_dec = make_atomic("dec", None, None)
atomic_and = make_atomic("and", None, None)
atomic_or = make_atomic("or", None, None)
atomic_xor = make_atomic("xor", None, None)
