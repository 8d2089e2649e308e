"""NVIDIA's disassembler: how often it is started, and what is said where it cannot read a card."""

from unittest.mock import Mock

import pytest
from conftest import needs_cuda_packages

from atomicbench.errors import UsageError
from atomicbench.jobs import resolving
from atomicbench.machine_code import sass
from atomicbench.machine_code.facts import facts_of
from atomicbench.workload.operations import OPERATIONS

KERNELS = """
#define KERNEL(name, call) \\
  extern "C" __global__ void name(int* p, int n) { _Pragma("unroll 1") while (n--) call; }
KERNEL(add, atomicAdd(p + n + threadIdx.x, 1))
KERNEL(most, atomicMax(p + n + threadIdx.x, 1))
KERNEL(prints, printf("%d", n))
"""


@pytest.fixture(scope="module")
def codes():
    from atomicbench.toolchains import nvrtc

    cubin = nvrtc.cubin_of(KERNELS, "sm_90")
    return [sass.extract(cubin, name) for name in ("add", "most", "prints")]


@needs_cuda_packages
def test_kernels_that_are_read_apart_are_disassembled_together(codes, monkeypatch, tmp_path):
    monkeypatch.setenv("ATOMICBENCH_CACHE", str(tmp_path))
    monkeypatch.setattr(sass, "_disassemble", Mock(wraps=sass._disassemble))
    listings = [sass.read([code], "sm_90", later=codes)[0] for code in codes[:2]]
    found = [facts_of(listing, OPERATIONS["add"]).instruction for listing in listings]
    assert found == ["REDG.ADD", "REDG.MAX.S32"]
    assert sass._disassemble.call_count == 1


@needs_cuda_packages
def test_a_kernels_text_is_the_same_wherever_it_lies(codes, monkeypatch, tmp_path):
    texts = []
    for folder, batch in (("alone", codes[-1:]), ("last", codes)):
        monkeypatch.setenv("ATOMICBENCH_CACHE", str(tmp_path / folder))
        texts.append(
            [instruction.text for instruction in sass.read(batch, "sm_90")[-1].instructions]
        )
    assert texts[0] == texts[1]
    assert any(text.startswith("LEPC") for text in texts[0])


def test_an_old_card_is_named_as_the_cause():
    with pytest.raises(UsageError, match=r"^reading code needs sm_75 or newer, .* is sm_70$"):
        sass.read([sass.Code(bytes(16), None)], "sm_70")


@needs_cuda_packages
def test_inspect_on_an_old_card_blames_no_option_that_was_not_given(monkeypatch):
    monkeypatch.setattr(resolving.installation, "find_driver", lambda: Mock(gpus=1))
    monkeypatch.setattr(resolving.select, "open_device", lambda _: Mock(arch="sm_61"))
    with pytest.raises(UsageError, match=r"^reading code needs sm_75 or newer, .* is sm_61; name"):
        resolving.gpu_archs(None, "cuda")
