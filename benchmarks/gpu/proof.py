"""Runs each part in a process of its own, within its time, and saves each row as it comes."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from atomicbench import files, git
from atomicbench.report.markup import paragraphs, plain, table
from benchmarks.tools import HERE


class Part(NamedTuple):
    function: str
    limit_s: int
    shows: str


# The most valuable first. Each limit is under 8 minutes, and together they are under 25.
PARTS = {
    "gpu-faults": Part("correctness:faults", 50, "Faulty backends. Each must be caught."),
    "gpu-tests": Part("correctness:tests", 400, "`pytest -m gpu`, file by file."),
    "gpu-headline": Part(
        "sweeps:headline", 240, "The default sweep, from an empty cache and again."
    ),
    "gpu-accuracy": Part("accuracy:accuracy", 120, "Our time over two peers'. The target is 1%."),
    "gpu-verdicts": Part("accuracy:verdicts", 90, "`cupy,cupy`. The target is 1 winner in 100."),
    "gpu-contention": Part("sweeps:contention", 90, "int32 add by array size, at two addresses."),
    "gpu-variants": Part("sweeps:variants", 220, "`numba-native`, orders, scopes, Triton, halves."),
    "gpu-advise": Part("sweeps:advice", 130, "`advise` on even, skewed and sorted keys."),
    "gpu-probes": Part("probes:rows", 150, "The probes, beside the peaks that the card states."),
}


class Proof:
    """A folder with `proof.json` and `proof.md`. A part that is run again replaces its section."""

    def __init__(self, folder: Path, tiny: bool) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._json, self.page, self._tiny = folder / "proof.json", folder / "proof.md", tiny
        self._parts: dict[str, Any] = {}
        if self._json.exists():
            self._parts = json.loads(self._json.read_text())["parts"]

    def run(self, name: str) -> bool:
        part, start = PARTS[name], time.monotonic()
        commit, changes = git.state(HERE)
        found = {"date": str(date.today()), "commit": commit, "dirty": bool(changes)}
        found |= {"tiny": self._tiny, "seconds": 0, "rows": [], "runs": [], "problem": "unfinished"}
        self._parts[name] = found
        self._save()
        print(f"{name}: at most {part.limit_s} s", file=sys.stderr, flush=True)
        command = [
            sys.executable,
            "-m",
            "benchmarks.gpu.part",
            part.function,
            *["tiny"] * self._tiny,
        ]
        with (
            tempfile.TemporaryDirectory() as scratch,
            subprocess.Popen(
                command,
                cwd=HERE.parent,
                env=os.environ | {"TMPDIR": scratch},
                stdout=subprocess.PIPE,
                start_new_session=True,
            ) as process,
        ):
            assert process.stdout
            timer = threading.Timer(part.limit_s, _kill, [process.pid])
            timer.start()
            try:
                for line in filter(lambda line: line.endswith(b"\n"), process.stdout):
                    kind, content = json.loads(line)
                    found[kind] = content if kind == "problem" else [*found[kind], content]
                    found["seconds"] = round(time.monotonic() - start)
                    self._save()
            finally:
                timer.cancel()
                _kill(process.pid)
        found["seconds"] = round(time.monotonic() - start)
        if found["problem"] == "unfinished":
            late = found["seconds"] >= part.limit_s
            found["problem"] = "it ran out of time" if late else "it crashed"
        self._save()
        return not found["problem"]

    def _save(self) -> None:
        document = {"format": "atomicbench-gpu-proof", "version": 1, "parts": self._parts}
        files.replace(self._json, json.dumps(document).encode())
        sections = (_section(name, self._parts.get(name)) for name in PARTS)
        files.replace(
            self.page, (paragraphs(["# atomicbench on a GPU", *sections]) + "\n").encode()
        )


def _kill(group: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)


def _section(name: str, found: dict[str, Any] | None) -> str:
    if not found:
        return f"## {name}\n\nIt was not run."
    contexts = [run["context"] for run in found["runs"]]
    devices = (context["device"] for context in contexts)
    set_up = [f"{device['name']}, driver {device.get('driver')}" for device in devices]
    set_up += [caution for c in contexts for caution in c["device"].get("cautions", ())]
    set_up += [
        f"{package} {version}" for c in contexts for package, version in c["versions"].items()
    ]
    set_up += [
        found["date"],
        f"commit {str(found['commit'])[:12]}{' with changes' * found['dirty']}",
    ]
    rows = [{plain(key): plain(cell) for key, cell in row.items()} for row in found["rows"]]
    return paragraphs(
        [
            f"## {name} ({found['seconds']} s)",
            found["tiny"]
            and "**This was a rehearsal at a tiny size. No figure here is a measurement.**",
            found["problem"] and f"**Failed:** {plain(found['problem'])}",
            PARTS[name].shows,
            rows and table(rows),
            "; ".join(map(plain, dict.fromkeys(set_up))),
        ]
    )
