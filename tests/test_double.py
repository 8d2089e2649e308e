"""The test double runs what it knows, and refuses the rest."""

import pytest
from conftest import ROOT

HEAD = ".visible .entry k(.param .u64 .ptr .global .align 1 k_0) .reqntid 2 { .reg .b32 %r<9>;"


@pytest.fixture
def ptx(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests/double")
    return __import__("ptx")


def ran(ptx, body, threads=2):
    cell = memoryview(bytearray(4))
    kernel = ptx.Kernel(f"{HEAD} ld.param.b64 %rd1, [k_0]; {body} ret; }}", "k")
    kernel.run(1, threads, 0, [1 << 20], lambda address, size: cell)
    return int.from_bytes(cell, "little")


def test_the_forms_that_triton_writes(ptx):
    assert ran(ptx, ".loc\t1 2 3\n mov.b32 %r1, 7; red.global.add.u32 [ %rd1 + 0 ], %r1;") == 14
    with pytest.raises(ValueError, match="needs 2 threads"):
        ran(ptx, "", threads=1)


@pytest.mark.parametrize(
    "body",
    [
        "sin.approx.f32 %r1, 0f00000000;",
        "add.sat.s32 %r1, 1, 2;",
        "add.rz.f32 %r1, 0f00000000, 0f00000000;",
        "add.s32 %r1, 1, 2, 3;",
        "mov.u32 %r1, %smid;",
        "mov.u32 %r1, 1 + 2;",
        "atom.global.cluster.add.u32 %r1, [%rd1], 1;",
        "ld.local.u32 %r1, [%rd1];",
        "setp.lt.and.s32 %p1, 1, 2, %p1;",
        "bar.sync 1, 32;",
        ".local .b8 depot[8];",
    ],
)
def test_what_it_does_not_know_is_refused(ptx, body):
    with pytest.raises(NotImplementedError):
        ran(ptx, body)


def test_a_warps_lanes_wait_for_each_other(ptx):
    body = "shfl.sync.idx.b32 %r1, %tid.x, 1, 31, {}; red.global.add.u32 [%rd1], %r1;"
    assert ran(ptx, body.format(3)) == 2
    with pytest.raises(RuntimeError, match="a lane that never runs it"):
        ran(ptx, body.format(-1))
