"""The Python that `advise` emits for the CPU agrees with NumPy, and refuses what it cannot do."""

import os
import re
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from unittest.mock import MagicMock

import numpy as np
import pytest
from emitted.agreement import require_agreement, signature_of

from atomicbench.commands.advise import libraries, source
from atomicbench.commands.advise.options import NUMBA_CPU
from atomicbench.toolchains.python_file import generated

CONSTANTS = {
    "private": {"copies": 4, "prefetch": 5},
    "replicated": {"copies": 2},
    "sort": {"bucket_kib": 1},
}
ROWS = "float32 add 19 int64"
# Each costs a compile. Between them they have every template and every kind of operation.
BUILDS = [
    ("direct", ROWS),
    ("runs", "int32 sub 1 int16"),
    ("runs", "uint64 max 2 uint8"),
    ("runs", "float32 max 3 int32"),
    ("replicated", "uint32 and 3 uint32"),
    ("private", ROWS),
    ("sort", ROWS),
    ("sort", "float64 min 1 int32"),
]


@cache
def emitted(strategy, words):
    """Its names. Even a small call takes three threads."""
    if strategy == "library":
        call = libraries.numpy_calls(signature_of(words))[0]
        return generated(libraries.as_source(NUMBA_CPU, call, signature_of(words)), {})
    text = source.in_numba_on_cpu(strategy, signature_of(words), CONSTANTS.get(strategy, {}), 3)
    defined = generated(text, {})
    defined["MIN_THREAD_WORK"] = 1
    return defined


def agree(defined, words):
    require_agreement(lambda memory, *given: defined["scatter"](*given), signature_of(words))


@pytest.mark.parametrize(("strategy", "words"), BUILDS)
def test_a_strategy_agrees_with_numpy(strategy, words):
    agree(emitted(strategy, words), words)


@pytest.mark.parametrize(
    "words",
    ["float32 add 1 int8", "int64 min 3 uint64", "uint32 sub 1 uint8", "float64 max 2 int32"],
)
def test_numpys_calls_agree_with_numpy(words):
    for call in libraries.numpy_calls(signature_of(words)):
        agree(generated(libraries.as_source(NUMBA_CPU, call, signature_of(words)), {}), words)


@pytest.mark.parametrize("words", [ROWS, "int32 sub 1 int16"])
def test_torchs_call_agrees_with_numpy(words):
    pytest.importorskip("torch")
    call = libraries.torch_call(signature_of(words), on_gpu=False)
    agree(generated(libraries.as_source(NUMBA_CPU, call, signature_of(words)), {}), words)


def arrays(n=500, slots=40):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(n, 19)).astype(np.float32)
    return np.full((slots, 19), 9, np.float32), rng.integers(slots, size=n), values


@pytest.mark.parametrize("bad", [40, -2, 2**32, -(2**63)])
@pytest.mark.parametrize("at", [0, 250, 499])
@pytest.mark.parametrize("strategy", ["direct", "private", "sort", "library"])
def test_a_key_out_of_range_is_named_and_changes_nothing(strategy, at, bad):
    out, keys, values = arrays()
    keys[at] = bad
    with pytest.raises(IndexError, match=rf"keys\[{at}\] is {bad}, out of range for the 40 slots"):
        emitted(strategy, ROWS)["scatter"](out, keys, values)
    assert (out == 9).all()


@pytest.mark.parametrize("strategy", ["direct", "private", "sort", "library"])
def test_an_array_with_no_slots_takes_only_padding(strategy):
    out, keys, values = arrays(n=2)
    emitted(strategy, ROWS)["scatter"](out[:0], np.full(2, -1), values)
    with pytest.raises(IndexError, match="for the 0 slots"):
        emitted(strategy, ROWS)["scatter"](out[:0], keys, values)


def test_the_largest_unsigned_key_is_no_padding():
    out, values = np.full((4, 3), 9, np.uint32), np.ones((2, 3), np.uint32)
    scatter = emitted("replicated", "uint32 and 3 uint32")["scatter"]
    with pytest.raises(IndexError, match=r"keys\[1\] is 4294967295"):
        scatter(out, np.array([0, 2**32 - 1], np.uint32), values)
    assert (out == 9).all()


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda o, k, v: (o, list(k), v), "keys is a list; pass a NumPy array"),
        (lambda o, k, v: (o, k.astype(np.int32), v), "keys has dtype int32; pass int64"),
        (lambda o, k, v: (o, k.astype(">i8"), v), "keys has dtype >i8"),
        (lambda o, k, v: (o, k, v.astype(float)), "values has dtype float64; pass float32"),
        (lambda o, k, v: (o.astype(float), k, v), "out has dtype float64"),
        (lambda o, k, v: (o.ravel(), k, v), r"out has shape \(760,\); pass shape \(slots, 19\)"),
        (lambda o, k, v: (o, k[:, None], v), r"keys has shape \(500, 1\)"),
        (lambda o, k, v: (o, k, v[1:]), r"values has shape \(499, 19\); pass shape \(500, 19\)"),
        (lambda o, k, v: (o, k[::-1], v), "keys is not C-contiguous"),
        (lambda o, k, v: (o, k, np.asfortranarray(v)), "values is not C-contiguous"),
        (lambda o, k, v: (read_only(o), k, v), "out is read-only"),
        (lambda o, k, v: (v[:40], k, v), "out overlaps"),
    ],
)
def test_a_wrong_argument_is_named(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        emitted("sort", ROWS)["scatter"](*change(*arrays()))


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_sort_rounds_as_numpy_does_on_any_number_of_threads(monkeypatch, threads):
    defined, (out, keys, values) = emitted("sort", ROWS), arrays(n=5000)
    monkeypatch.setitem(defined, "THREADS", threads)
    expected = out.copy()
    np.add.at(expected, keys, values)
    defined["scatter"](out, keys, values, accumulate=True)
    assert out.tobytes() == expected.tobytes()


def test_numba_is_not_told_that_sums_of_int64_never_wrap():
    defined, lowest = emitted("direct", "int64 sub 1 int64"), np.iinfo(np.int64).min
    assert (defined["combine"](lowest, -1), defined["term"](lowest)) == (~lowest, lowest)
    (code,) = defined["combine"].inspect_llvm().values()
    assert re.findall(r"add (nsw )?i64 %arg", code) == [""]


@pytest.mark.parametrize(("handle", "used"), [(0, "default"), (1, "default"), (0x70, 0x70)])
def test_torch_runs_on_cupys_stream_though_that_is_the_default_one(monkeypatch, handle, used):
    torch, cupy = MagicMock(), MagicMock()
    torch.cuda.default_stream.return_value = "default"
    torch.cuda.ExternalStream = lambda handle: handle or "one from its pool"
    cupy.cuda.get_current_stream().ptr = handle
    monkeypatch.setitem(sys.modules, "torch", torch)
    call = libraries.torch_call(signature_of(ROWS), on_gpu=True)
    exec(
        call.body, {"torch": torch, "cupy": cupy, "out": 0, "keys": 0, "values": 0, "accumulate": 0}
    )
    torch.cuda.stream.assert_called_once_with(used)


def is_right(scatter, n):
    out, keys, values = arrays(n)
    scatter(out, keys, np.ones_like(values))
    return (np.bincount(keys, minlength=len(out)) == out.T).all()


def test_calls_from_several_threads_share_no_scratch_memory():
    scatter = emitted("private", ROWS)["scatter"]
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda n: is_right(scatter, n), range(5000, 5040)))


def test_it_works_in_a_forked_process():
    """As a data loader's worker is. The parent's threads are not there."""
    scatter = emitted("private", ROWS)["scatter"]
    assert is_right(scatter, 500)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        status = 1
        try:
            status = 0 if is_right(scatter, 500) else 1
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
