"""The kinds of operand, a file each. `kind.py` lists what a kind decides.

The command line reads the table of operations before it needs NumPy, so these files import NumPy
only inside the methods that use it.
"""
