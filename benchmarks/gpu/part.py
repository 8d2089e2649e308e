"""`python -m benchmarks.gpu.part MODULE:FUNCTION [tiny]` runs one part for proof.py.

It prints a line of JSON whenever the part's record changes. The last line holds `problem`.
This process never takes the GPU itself, or the runs that it starts would find the card shared.
"""

import os
import pkgutil
import sys
import traceback

from atomicbench import UsageError
from atomicbench.errors import one_line
from benchmarks.gpu.record import Record
from benchmarks.tools import Unfinished


def main(function: str, tiny: bool) -> None:
    with open(os.dup(1), "w") as pipe:
        os.dup2(2, 1)  # whatever else prints must not reach proof.py
        record, problem = Record(tiny, pipe), None
        try:
            pkgutil.resolve_name(f"benchmarks.gpu.{function}")(record)
        except (Unfinished, UsageError) as error:
            problem = str(error)
        except Exception as error:
            traceback.print_exc()
            problem = one_line(error)
        record.send(problem=problem)


if __name__ == "__main__":
    main(sys.argv[1], "tiny" in sys.argv[2:])
