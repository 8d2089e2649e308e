"""A GPU that cannot be used is refused for the true reason."""

import pytest
from conftest import needs_cuda_packages

from atomicbench import UsageError
from atomicbench.devices.cuda.installation import gpu_set_up

pytestmark = needs_cuda_packages


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda cuda: cuda.runtime.CUDARuntimeError(46), "^cuda:1 is busy"),
        (lambda cuda: cuda.runtime.CUDARuntimeError(2), "^cuda:1 is out of memory"),
        (lambda cuda: cuda.memory.OutOfMemoryError(32, 0), "^cuda:1 is out of memory"),
        (lambda cuda: cuda.runtime.CUDARuntimeError(35), "^the GPU packages do not work"),
    ],
)
def test_cupys_first_error(make, message):
    import cupy

    error = make(cupy.cuda)
    with pytest.raises(UsageError, match=message), gpu_set_up(1):
        raise error
