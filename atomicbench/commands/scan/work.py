"""A scan from start to end: gather machine code from each input, read it, and record it."""

import shlex
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path

from atomicbench.commands.scan import account, reading, saved
from atomicbench.commands.scan.gathered import Gathered
from atomicbench.commands.scan.inputs import Walk, refusal
from atomicbench.commands.scan.options import Scan
from atomicbench.commands.scan.reading import Progress
from atomicbench.commands.scan.records import Inventory
from atomicbench.devices.cuda.installation import find_driver
from atomicbench.errors import UsageError
from atomicbench.files import require_temporary_room
from atomicbench.jobs.context import new_context
from atomicbench.jobs.resolving import DEFAULT_ARCH
from atomicbench.machine_code import nvidia_tools
from atomicbench.machine_code.sass import OLDEST, capability
from atomicbench.options.settings import flag
from atomicbench.readers.names import can_demangle
from atomicbench.readers.options import SourceOptions
from atomicbench.results.records import DeviceFacts, keys_of
from atomicbench.results.run import Run


def scan(inputs: Sequence[object], settings: Scan, progress: Progress = lambda *_: None) -> Run:
    """Each input is a file's name, or a Python object that holds kernels."""
    inputs = list({one if isinstance(one, str) else id(one): one for one in inputs}.values())
    if not inputs:
        raise UsageError("there is nothing to scan; give a file")
    if old := [arch for arch in settings.arch or () if capability(arch) < OLDEST]:
        raise UsageError(f"--arch: {old[0]} is too old to read; use sm_{OLDEST} or newer")
    nvidia_tools.find("nvdisasm")
    archs = list(settings.arch or [_arch_at_hand()])
    try:
        with tempfile.TemporaryDirectory(prefix="atomicbench-") as folder:
            gathered = Gathered(settings, Path(folder), archs, lambda doing: progress(doing, 0, 0))
            Walk(gathered).gather(inputs)
            inventory = reading.inventory_from(gathered, progress)
    except OSError as error:
        require_temporary_room(error)
        raise
    _require_kernels(inventory)
    return _as_run(inventory, inputs, settings, gathered.notes)


def _arch_at_hand() -> str:
    with suppress(UsageError):  # a scan needs no driver, so a broken one does not stop it
        for found in find_driver().capabilities[:1]:
            return f"sm_{max(found, OLDEST)}"
    return DEFAULT_ARCH


def _require_kernels(inventory: Inventory) -> None:
    """A scan that read nothing has nothing to report but the first cause."""
    if inventory.scanned:
        return
    if inventory.unmatched_globs:
        globs = ", ".join(inventory.unmatched_globs)
        raise UsageError(f"--kernel: no kernel matches {globs}; put * around a part of a name")
    if inventory.unread:
        raise refusal(inventory.unread[0])
    raise UsageError("no kernel was found; check the files, and any --exclude")


def _as_run(
    inventory: Inventory, inputs: Sequence[object], settings: Scan, notes: list[str]
) -> Run:
    if not can_demangle():
        notes = [*notes, "C++ names are mangled, since pycxxfilt is not installed."]
    device = DeviceFacts(kind="cuda", arch=", ".join(inventory.archs))
    context = keys_of(new_context(device, {}, list(dict.fromkeys(notes))))
    files = [given for given in inputs if isinstance(given, str)]
    if len(files) == len(inputs):
        context["command"] = _command(files, settings)
    options = {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(settings).items()}
    run = saved.as_run(inventory, options | {"files": files}, context)
    if keys := account.conclude(inventory, settings.fail_on or ()).keys:
        run.extra["gate"] = keys
    return run


def _command(files: list[str], settings: Scan) -> str:
    words = ["atomicbench", "scan", *files]
    # Its own options come before those that it inherits, which say how to compile.
    inherited = {spec.name for spec in fields(SourceOptions)}
    for spec in sorted(fields(settings), key=lambda spec: spec.name in inherited):
        value = getattr(settings, spec.name)
        if not value:
            continue
        if spec.name == "flags":
            words.append(f"--flags={shlex.join(value)}")
        elif spec.name in ("arch", "fail_on"):
            words += [flag(spec.name), ",".join(value)]
        else:
            for item in [value] if isinstance(value, str) else value:
                words += [flag(spec.name), item]
    return shlex.join(words)
