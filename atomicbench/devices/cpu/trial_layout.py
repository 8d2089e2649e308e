"""The memory that trial_runner.py and its native loop share, in 64-bit words."""

# The plan of one script.
SLOTS = 0  # the address of the first trial's copy of the array; the other copies follow it
WIDTH = 1  # slots in a copy
SLOT_BYTES = 2
CALLS = 3  # the address of `Script.calls`
THREADS = 4
TURNS = 5
TRIALS = 6
KERNELS = 7  # the address of a table that has each operation's kernel
LOG = 8  # the address of the log
SCRATCH = 9  # the address of the first thread's scratch
BARRIER = 10  # the address of a counter
CLOCK = 11  # the address of `clock_gettime`
CLOCK_ID = 12
DEADLINE = 13  # in nanoseconds on that clock; after it, threads no longer wait for each other
SLEEP = 14  # the address of `usleep`
PLAN_WORDS = 15

# The log's row for one thread in one trial.
PRIMING = 0  # how the thread brings its slots into its cache before the barrier
DELAY = 1  # spins between the barrier and the first call
BEGAN = 2  # in nanoseconds
ENDED = 3
RETURNED = 4  # and on, a word for each turn

NOT_AT_ALL, TO_READ, TO_WRITE = range(3)  # the values of PRIMING

# A thread's scratch. It starts with the arguments of a recording kernel, and then the action.
TAPE = 8  # a tape of one call
TIMESPEC = 12
SCRATCH_WORDS = 32  # so that no two threads' scratch shares a pair of cache lines
