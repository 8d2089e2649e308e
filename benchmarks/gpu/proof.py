"""Runs each part in a process of its own, within its time, and saves what it finds as it comes."""
# ruff: noqa: E501

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from atomicbench import files
from atomicbench.report.markup import paragraphs, plain, table
from atomicbench.repository import git
from benchmarks.tools import HERE

Section = dict[str, Any]  # what proof.json holds of one part


class Part(NamedTuple):
    function: str
    limit_s: int
    group: str  # a name for parts whose limits add up to less than 10 minutes
    shows: str


# The most valuable first. All the limits add up to 25 minutes at most.
PARTS = {
    "gpu-headline": Part("sweeps:headline", 240, "gpu-1", "The default sweep, from an empty cache and again. The target is 60 s."),
    "gpu-faults": Part("correctness:faults", 50, "gpu-1", "Faulty backends. Each must be caught."),
    "gpu-accuracy": Part("accuracy:accuracy", 120, "gpu-1", "Our time over two peers'. The target is 1%."),
    "gpu-verdicts": Part("accuracy:verdicts", 90, "gpu-1", "`cupy,cupy`. The target is 1 winner in 100."),
    "gpu-tests": Part("correctness:tests", 360, "gpu-2", "`pytest -m gpu`, file by file."),
    "gpu-model": Part("against_model:against_model", 120, "gpu-2", "`check` on the card beside `check --device model`."),
    "gpu-contention": Part("sweeps:contention", 90, "gpu-3", "int32 add by array size, at two addresses."),
    "gpu-variants": Part("sweeps:variants", 190, "gpu-3", "`numba-native`, orders, scopes, Triton, halves."),
    "gpu-advise": Part("sweeps:advice", 110, "gpu-3", "`advise` on even, skewed and sorted keys."),
    "gpu-probes": Part("probes:probes", 130, "gpu-3", "The probes, beside the peaks that the card states."),
}  # fmt: skip
GROUPS = {
    group: [name for name, part in PARTS.items() if part.group == group]
    for group in dict.fromkeys(part.group for part in PARTS.values())
}
UNFINISHED = "unfinished"


class Proof:
    """A folder with `proof.json` and `proof.md`. A part that is run again replaces its section."""

    def __init__(self, folder: Path, tiny: bool) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._json, self.page, self._tiny = folder / "proof.json", folder / "proof.md", tiny
        self._sections: dict[str, Section] = {}
        if self._json.exists():
            self._sections = json.loads(self._json.read_text())["parts"]

    def run(self, name: str) -> bool:
        """Run one part, and say whether it ended without a problem."""
        part, start = PARTS[name], time.monotonic()
        commit, changes = git.state(HERE)
        section = self._sections[name] = {
            "date": str(date.today()),
            "commit": commit,
            "dirty": bool(changes),
            "tiny": self._tiny,
            "seconds": 0,
            "rows": [],
            "runs": [],
            "problem": UNFINISHED,
        }
        self._save()
        print(f"{name}: at most {part.limit_s} s", file=sys.stderr, flush=True)
        for update in _updates(part, self._tiny):
            section.update(update, seconds=round(time.monotonic() - start))
            self._save()
        section["seconds"] = round(time.monotonic() - start)
        if section["problem"] == UNFINISHED:
            is_late = section["seconds"] >= part.limit_s
            section["problem"] = "it ran out of time" if is_late else "it crashed"
        self._save()
        return not section["problem"]

    def _save(self) -> None:
        document = {"format": "atomicbench-gpu-proof", "version": 1, "parts": self._sections}
        files.replace(self._json, json.dumps(document).encode())
        sections = (_markdown(name, self._sections.get(name)) for name in PARTS)
        page = paragraphs(["# atomicbench on a GPU", *sections]) + "\n"
        files.replace(self.page, page.encode())


def _updates(part: Part, tiny: bool) -> Iterator[Section]:
    """What the part's process sends, until it ends or is killed at its time limit."""
    command = [sys.executable, "-m", "benchmarks.gpu.part", part.function]
    if tiny:
        command.append("tiny")
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        subprocess.Popen(
            command,
            cwd=HERE.parent,
            env=os.environ | {"TMPDIR": scratch},
            stdout=subprocess.PIPE,
            start_new_session=True,
        ) as process,
    ):
        assert process.stdout
        timer = threading.Timer(part.limit_s, _kill_group, [process.pid])
        timer.start()
        try:
            for line in process.stdout:
                if line.endswith(b"\n"):  # or the kill cut it short
                    yield json.loads(line)
        finally:
            timer.cancel()
            _kill_group(process.pid)


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def _set_up(section: Section) -> str:
    """The card, the versions, the date and the commit, on one line."""
    facts = []
    for run in section["runs"]:
        device, versions = run["context"]["device"], run["context"]["versions"]
        if driver := device.get("driver"):
            facts.append(f"{device['name']}, driver {driver}")
        elif "name" in device:  # the model has none
            facts.append(device["name"])
        facts += device.get("cautions", ())
        facts += [f"{package} {version}" for package, version in versions.items()]
    commit = f"commit {str(section['commit'])[:12]}"
    facts += [section["date"], f"{commit} with changes" if section["dirty"] else commit]
    return "; ".join(map(plain, dict.fromkeys(facts)))


def _markdown(name: str, section: Section | None) -> str:
    if not section:
        return f"## {name}\n\nIt was not run."
    texts = [f"## {name} ({section['seconds']} s)"]
    if section["tiny"]:
        texts.append("**This was a rehearsal at a tiny size. No figure here is a measurement.**")
    if section["problem"]:
        texts.append(f"**Failed:** {plain(section['problem'])}")
    texts.append(PARTS[name].shows)
    if rows := section["rows"]:
        texts.append(table([{plain(k): plain(cell) for k, cell in row.items()} for row in rows]))
    return paragraphs([*texts, _set_up(section)])
