"""NVIDIA GPUs, through numba-cuda and CuPy."""

import numpy as np

# numba-cuda 0.30 still names this alias, which NumPy 2.5 removed, and fails at its first compile.
if "row_stack" not in vars(np):
    vars(np)["row_stack"] = lambda arrays: np.vstack(arrays)
