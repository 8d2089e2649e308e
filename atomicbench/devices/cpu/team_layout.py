"""The memory that a team and its native code share."""

# Words of the order that thread 0 gives. Word 0 is the barrier, on a cache line of its own.
THREADS, YIELD, CLOCK, CLOCK_ID, STOP, KERNEL, ROWS, LAUNCHES, ORDER_WORDS = range(16, 25)
ROW_WORDS = 10
STARTED, ENDED, REPORT_WORDS = 4, 6, 16  # each time is a `timespec`; a report has its own lines
