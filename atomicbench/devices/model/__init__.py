"""The model of a GPU as a place to run our kernels. Nothing is ever timed on it."""
