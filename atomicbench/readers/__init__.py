"""Compiling the kernels that users wrote, from CUDA C++, PTX or Python. This needs no GPU."""
