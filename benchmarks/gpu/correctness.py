"""The checks and the tests, on real hardware."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from xml.etree import ElementTree

from atomicbench import Sweep
from atomicbench.devices.cpu import machine
from benchmarks.gpu.runs import Items
from benchmarks.tools import HERE, SCRATCH, Row, Unfinished, finished

TESTS = HERE.parent / "tests"
FAULTY = ("racy.hpp", "racy.py", "idle.hpp", "unsigned_min.hpp")
MAX_AT_ONCE = 8  # their time goes on compiling


def faults(tiny: bool) -> Items:
    options = {"types": "int32", "ops": "min"} if tiny else {"types": "int32,float64"}
    files = [TESTS / "backends" / name for name in FAULTY[:: 1 + tiny]]
    run = finished("check", Sweep(device="cuda", backends=files, **options))
    yield run
    tried = [result for result in run.results() if result.status != "unsupported"]
    for name in (file.name for file in files):
        own = [result for result in tried if result.backend == name]
        caught = [result for result in own if result.status == "wrong"]
        example = caught[0].notes[0] if caught else ""
        yield {"file": name, "caught": f"{len(caught)} of {len(own)}", "for example": example}
    if missed := [result for result in tried if result.status != "wrong"]:
        raise Unfinished(f"{missed[0].backend} is {missed[0].status}, and should be wrong")


def _tested(name: str, chosen: str) -> Row:
    report = SCRATCH / f"{name}.xml"
    options = "-m", "gpu", "-k", chosen, f"--junitxml={report}", f"--basetemp={SCRATCH / name}"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", TESTS / name, *options], capture_output=True
    )
    if done.returncode not in (0, 1, 5):  # 5 is a file with no such test
        return {"file": name, "failed": f"pytest exited {done.returncode}: {done.stdout[-300:]!r}"}
    cases = [*ElementTree.parse(report).iter("testcase")]
    ends = [(case.get("name"), end) for case in cases for end in case]
    failed = [f"{n}: {end.get('message', '')[:300]}" for n, end in ends if end.tag != "skipped"]
    counts = {
        "passed": str(sum(not len(case) for case in cases)),
        "skipped": str(len(ends) - len(failed)),
    }
    return {"file": name, **counts, "failed": "; ".join(failed)} if cases else {}


def tests(tiny: bool) -> Items:
    names = ["test_checks.py"] if tiny else sorted(path.name for path in TESTS.glob("test_*.py"))
    rows = []
    with ThreadPoolExecutor(min(MAX_AT_ONCE, machine.usable_cores())) as pool:
        for done in as_completed(pool.submit(_tested, name, "flag" * tiny) for name in names):
            if row := done.result():
                rows.append(row)
                yield row
    if any(row["failed"] for row in rows) or not any(int(row["passed"]) for row in rows):
        raise Unfinished("a test failed, or none ran")
