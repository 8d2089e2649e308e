"""Finding NVIDIA's programs that read compiled code: nvdisasm and cuobjdump."""

from atomicbench.errors import UsageError


def find(name: str) -> str:
    """The program's path, from its wheel or else from a CUDA toolkit."""
    try:
        from cuda.pathfinder import find_nvidia_binary_utility
    except ImportError:
        raise UsageError(
            'the CUDA tools are not installed; run `pip install ".[cuda13]"` in the atomicbench '
            "checkout"
        ) from None
    program = find_nvidia_binary_utility(name)
    if not program:
        raise UsageError(f"{name} was not found; run `pip install nvidia-cuda-{name}`")
    return str(program)
