"""One part, in its own process. It prints a line of JSON for each row and run, and one to end."""

import json
import os
import pkgutil
import sys
import traceback

from atomicbench import Run, UsageError, render
from atomicbench.errors import one_line
from benchmarks.tools import Unfinished


def main(function: str, tiny: bool) -> None:
    with open(os.dup(1), "w") as lines:
        os.dup2(2, 1)  # whatever else prints is no row
        problem = None
        try:
            for item in pkgutil.resolve_name(f"benchmarks.gpu.{function}")(tiny):
                saved = (
                    ["runs", json.loads(render(item, "json"))] if isinstance(item, Run) else None
                )
                print(json.dumps(saved or ["rows", item]), file=lines, flush=True)
        except (Unfinished, UsageError) as error:
            problem = str(error)
        except Exception as error:
            traceback.print_exc()
            problem = one_line(error)
        print(json.dumps(["problem", problem]), file=lines, flush=True)


if __name__ == "__main__":
    main(sys.argv[1], "tiny" in sys.argv[2:])
