"""Which architectures a user's C++ tells apart."""

import pytest

from atomicbench.commands.check.architectures import told_apart

KNOWN = [75, 80, 86, 89, 90, 100, 120]


@pytest.mark.parametrize(
    ("source", "numbers"),
    [
        ("", [75, 90]),
        ("#ifdef __CUDA_ARCH__\n#if !defined(__CUDA_ARCH__) // __CUDA_ARCH__ / 10", [75, 90]),
        ("#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 600", [75, 90]),
        ("#if (__CUDA_ARCH__ < 800)\n#elif __CUDA_ARCH__ < 900 /* Ampere */", [75, 80, 90]),
        ("#if X || \\\n  __CUDA_ARCH__ == 860", [75, 86, 90]),
        ("if (__CUDA_ARCH__ > 900) return 1;", [75, 90, 100]),
        ("#define LEVEL (__CUDA_ARCH__)\n#define LEVEL 0\n#if LEVEL >= 1200", [75, 90, 120]),
        ("NV_IF_TARGET(NV_PROVIDES_SM_100, (f();))", [75, 90, 100, 120]),
        ("#if __CUDA_ARCH__ >= FIRST_NATIVE", KNOWN),
        ("#if __CUDA_ARCH__ / 100 == 8", KNOWN),
        ("#if __CUDA_ARCH__ >= 80 * 10", KNOWN),
        ("#if 10 + __CUDA_ARCH__ >= 870", KNOWN),
        ("-DLEVEL=__CUDA_ARCH__", KNOWN),
    ],
)
def test_one_architecture_stands_for_each_way_through_the_code(source, numbers):
    found = told_apart(source, [f"sm_{number}" for number in KNOWN], default="sm_90")
    assert found == [f"sm_{number}" for number in numbers]
