"""The memory that a team and its native code share."""

# The words of the order that thread 0 gives. Word 0 is the barrier, on a cache line of its own.
THREADS = 16
YIELD = 17  # the address of sched_yield, or 0 if a waiting thread should only spin
CLOCK = 18  # the address of clock_gettime
CLOCK_ID = 19
STOP = 20  # not 0 when the team is to end
KERNEL = 21  # its address
ROWS = 22  # the address of the kernel's arguments, a row for each launch
LAUNCHES = 23
ORDER_WORDS = 24

ROW_WORDS = 10

# The words of a thread's report. Those before STARTED are the kernel's.
STARTED = 4  # a `timespec`: seconds, then nanoseconds
ENDED = 6  # likewise
REPORT_WORDS = 16  # so that no two reports share a cache line
