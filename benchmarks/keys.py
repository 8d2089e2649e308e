"""How long a large key file takes to load, and in how much memory."""

from collections.abc import Iterator

from benchmarks.speed import ONE_CASE, cost
from benchmarks.tools import SCRATCH, Row

KEYS = 10**7


def rows() -> Iterator[Row]:
    """The figures are those of a whole `--dry-run`, with its start-up and all its processes."""
    path = SCRATCH / "keys.csv"
    with path.open("w") as file:
        file.write("id,key\n")
        file.writelines(f"{row},{row * 7919 % 10**6}\n" for row in range(KEYS))
    seconds, megabytes = cost(*ONE_CASE, "--pattern", path, "--column", "key", "--dry-run")
    yield {"file": "1e7 rows of `id,key`", "seconds": f"{seconds:.1f}", "MB": str(megabytes)}
