"""Reading compiled code: which atomics a kernel has, and how they do their work.

A reader for each instruction set (`sass.py` for GPUs, `host.py` for x86-64 and AArch64) turns text
into the `Instruction` of `instruction.py`. `graph.py` finds the loops, `values.py` follows the
registers, and `classifier/` calls each atomic native, a CAS loop or a lock.

`flow.py` and `facts.py` apply that to our own timed loops, for the sweep, `inspect`, `check` and
the gate. `kernels/` applies it to whole kernels that others wrote, for `scan`.
"""
