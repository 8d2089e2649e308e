"""Runs a whole launch of a user's kernel on a few schedules, and finds its faults.

Start at `run_schedules` in `simulation`. It takes a `description` and gives an `outcome`.
"""
