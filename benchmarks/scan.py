"""`scan` on real wheels, against `cuobjdump -sass`: the kernels found, the time and the memory.

It downloads the wheels with pip, into the folder that ATOMICBENCH_WHEELS names if that is set.
"""

import json
import os
import re
import subprocess
import sys
import time
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from atomicbench.machine_code import nvidia_tools
from benchmarks.tools import ATOMICBENCH, SCRATCH, Row, Unfinished, output

WHEELS = {"torchvision": "0.29.1", "cupy-cuda13x": "14.2.0"}
ARCH = "sm_90"
# Written apart from scan's own list, so that the two can disagree.
_ATOMIC = re.compile(r"\*/\s+(@\S+ )?(ATOM[GS]?|REDG?|REDAS|UBLKRED|UTMAREDG|SUATOM|SURED)\b")
_POLL_S = 0.05


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    peak_bytes: int


def _resident_bytes(pid: int) -> int:
    """Of a process and all its descendants."""
    total = 0
    with suppress(OSError):  # it has ended
        total += int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(_resident_bytes(int(child)) for child in children.read_text().split())
    return total


def _cost(commands: list[list[str]], out: Path) -> Cost:
    """Run the commands in turn, with their output going to a file."""
    tools = Path(nvidia_tools.find("nvdisasm")).parent  # cuobjdump looks for it on the path
    environment = os.environ | {"PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
    start, before, peak = time.monotonic(), os.times(), 0
    with out.open("w") as file:
        for command in commands:
            with subprocess.Popen(command, stdout=file, env=environment) as process:
                while process.poll() is None:
                    peak = max(peak, _resident_bytes(process.pid))
                    time.sleep(_POLL_S)
            if process.returncode:
                raise Unfinished(f"{command[0]} ended with status {process.returncode}")
    after = os.times()
    used = after.children_user + after.children_system
    used -= before.children_user + before.children_system
    return Cost(time.monotonic() - start, used, peak)


def _wheel(name: str) -> Path:
    folder = Path(os.environ.get("ATOMICBENCH_WHEELS", SCRATCH))
    pattern = f"{name.replace('-', '_')}-{WHEELS[name]}-*.whl"
    if not any(folder.glob(pattern)):
        options = "--no-deps", "--only-binary", ":all:", "--dest", folder
        output(sys.executable, "-m", "pip", "download", *options, f"{name}=={WHEELS[name]}")
    return next(folder.glob(pattern))


def _libraries(wheel: Path) -> list[str]:
    """Those with GPU code, unpacked. This is not counted in cuobjdump's time."""
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if re.search(r"\.(so|a)\b", name)]
        paths = [archive.extract(name, SCRATCH / wheel.stem) for name in names]
    listing = [nvidia_tools.find("cuobjdump"), "--list-elf"]
    return [
        p
        for p in paths
        if ARCH in subprocess.run([*listing, p], capture_output=True, text=True).stdout
    ]


def _with_atomics(sass: Path) -> set[str]:
    found, function = set(), ""
    with sass.open() as lines:
        for line in lines:
            if "Function : " in line:
                function = line.split()[-1]
            elif _ATOMIC.search(line):
                found.add(function)
    return found


def _row(name: str) -> Row:
    wheel, out = _wheel(name), SCRATCH / "output"
    dump = [nvidia_tools.find("cuobjdump"), "-sass", "-arch", ARCH]
    theirs = _cost([[*dump, library] for library in _libraries(wheel)], out)
    shown = _with_atomics(out)
    ours = _cost([[*ATOMICBENCH, "scan", str(wheel), "--arch", ARCH, "--format", "json"]], out)
    run = json.loads(out.read_text())
    found = {case["params"]["symbol"] for case in run["cases"]}
    return {
        "wheel": f"{name} {WHEELS[name]}",
        "kernels": str(sum(scanned["kernels"] for scanned in run["scanned"])),
        "with atomics, by cuobjdump": str(len(shown)),
        "missed by scan": str(len(shown - found)),
        "only by scan": str(len(found - shown)),
        "cuobjdump": f"{theirs.seconds:.1f} s ({theirs.processor_seconds:.1f} s of processor)",
        "scan": f"{ours.seconds:.1f} s ({ours.processor_seconds:.1f} s of processor)",
        "scan's memory": f"{ours.peak_bytes / 1e6:.0f} MB",
    }


def rows(*names: str) -> Iterator[Row]:
    return map(_row, names or WHEELS)
