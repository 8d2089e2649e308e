"""A file for each kind of kernel. Each gives a `Signature`, which compiles it for its arguments."""
