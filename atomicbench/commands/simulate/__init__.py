"""`simulate`: run one launch of a user's kernel on the model of a GPU, and report its faults.

Start at `simulate` in `work`. `languages` compiles a kernel for its arguments, `model.launch` runs
it, `recording` makes `records` of what was found, and `wording` and `table` tell it.
"""
