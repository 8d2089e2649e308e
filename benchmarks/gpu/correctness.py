"""The checks and the tests, on real hardware."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from xml.etree import ElementTree

from atomicbench.commands.check.options import Check
from atomicbench.devices.cpu import machine
from atomicbench.devices.cuda.installation import is_exclusive
from benchmarks.gpu.record import Record
from benchmarks.tools import HERE, SCRATCH, Row, Unfinished

TESTS = HERE.parent / "tests"
FAULTY = ("racy.hpp", "idle.hpp", "racy.py", "unsigned_min.hpp")
MAX_AT_ONCE = 8  # test files; their time goes on compiling
ALL_PASSED, SOME_FAILED, NONE_CHOSEN = 0, 1, 5  # pytest's exit statuses


def faults(record: Record) -> None:
    names, options = FAULTY, {"types": "int32,float64"}
    if record.tiny:
        names, options = FAULTY[:1], {"types": "int32", "ops": "min"}
    missed = []
    for name in names:
        check = Check(device="cuda", backends=[TESTS / "backends" / name], **options)
        results = [case.results[0] for case in record.cases("check", check)]
        tried = [result for result in results if result.status != "unsupported"]
        caught = [result for result in tried if result.status == "wrong"]
        missed += [result for result in tried if result.status != "wrong"]
        example = caught[0].notes[0] if caught else ""
        record.add({"file": name, "caught": f"{len(caught)} of {len(tried)}", "example": example})
    if missed:
        raise Unfinished(f"{missed[0].backend} is {missed[0].status}, and should be wrong")


def _run_test_file(name: str, keyword: str) -> Row | None:
    """The file's row, or None if it has no test for a GPU."""
    scratch = SCRATCH / Path(name).stem
    report = scratch.with_suffix(".xml")
    options = "-m", "gpu", "-k", keyword, f"--junitxml={report}", f"--basetemp={scratch}"
    command = [sys.executable, "-m", "pytest", TESTS / name, *options]
    done = subprocess.run(command, capture_output=True)
    if done.returncode not in (ALL_PASSED, SOME_FAILED, NONE_CHOSEN):
        return {"file": name, "failed": f"pytest exited {done.returncode}: {done.stdout[-300:]!r}"}
    passed, skipped, failures = 0, 0, []
    for test in ElementTree.parse(report).iter("testcase"):
        outcome = next(iter(test), None)
        if outcome is None:
            passed += 1
        elif outcome.tag == "skipped":
            skipped += 1
        else:
            failures.append(f"{test.get('name')}: {outcome.get('message', '')[:300]}")
    if not (passed or skipped or failures):
        return None
    return {
        "file": name,
        "passed": str(passed),
        "skipped": str(skipped),
        "failed": "; ".join(failures),
    }


def tests(record: Record) -> None:
    names, keyword = sorted(str(path.relative_to(TESTS)) for path in TESTS.rglob("test_*.py")), ""
    if record.tiny:
        names, keyword = ["commands/sweep/test_sweep.py"], "skipping_work"
    at_once = 1 if is_exclusive() else min(MAX_AT_ONCE, machine.usable_cores())
    with ThreadPoolExecutor(at_once) as pool:
        for done in as_completed(pool.submit(_run_test_file, name, keyword) for name in names):
            if row := done.result():
                record.add(row)
    if any(row["failed"] for row in record.rows):
        raise Unfinished("a test failed")
    if not any(int(row["passed"]) for row in record.rows):
        raise Unfinished("no test ran")
