"""Finding the atomics in whole kernels that others wrote, where no operation is known."""
