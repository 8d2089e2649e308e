"""The user's git repository, and a commit of it written out beside the working tree.

This lies below the gate, because a backend and its toolchain must know which tree they build from.
"""
