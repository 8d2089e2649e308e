"""A file for each kind of kernel. Each gives a `UserKernel`, to compile for its arguments."""
