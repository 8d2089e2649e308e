"""Finding the atomics in whole kernels that others wrote, from their SASS.

The rest of `listing/` reads our own timed loops, where the operation is known. Here nothing is
known, so each atomic's mechanism is worked out from how control and values flow around it.
"""
