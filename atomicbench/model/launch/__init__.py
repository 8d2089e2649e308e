"""Runs a whole launch of a user's kernel on a few schedules, and finds its faults.

Start at `run_schedules` in `simulation`. It takes a `description` and gives an `outcome`.

- `launcher` runs one schedule, in one of the `orders`. The `scheduler` gives the `threads` their
  turns, with `gathering` for barriers, `sleepers` for waits, and `stalls`.
- `memory` answers each access from the `cells` of its `regions`, and notes the reads' `habits`.
  `ordering` passes `views` from thread to thread, and `races` finds the accesses that they leave
  unordered.
- `findings` picks the distinct faults. It repeats a schedule with a `trace`, from which `fixes`
  works out what is missing. `differences` compares the results of two schedules.
"""
