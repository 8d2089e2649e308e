"""A model of a GPU. It knows PTX and memory, and nothing of the operations that are checked.

`kernel` turns PTX into Python that stops at each `events.Event`. `grid` runs a whole launch of it
once, and `launch` runs one on many schedules to find its faults. `search` runs a few threads on
every schedule, and `schedules` runs more on chosen ones, both on the weak memory of `memory`.
`counter_example` and `causes` tell a person what went wrong.
"""
