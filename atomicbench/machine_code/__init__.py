"""Reading compiled code: which atomic instruction a kernel has, and the loop around it."""
