"""Carrying on from an interrupted run, where that gives one honest table."""

import re
from pathlib import Path

from atomicbench.errors import UsageError
from atomicbench.options.backends import NAMES
from atomicbench.results.run import Run, context_of
from atomicbench.results.set_up import differences, has_provenance, set_up_differences


def resume(run: Run, saved: Run, path: Path) -> None:
    """Give the fresh `run` the cases of `saved`."""
    # An option that a later release adds is missing from the file, and has its default.
    options = {key: value for key, value in run.options.items() if key in saved.options}
    found = differences(
        {"kind": saved.kind, "option": saved.options}, {"kind": run.kind, "option": options}
    )
    # The digests say whether a backend changed. Its repository may have moved on.
    moved = re.compile("backend .* (commit|dirty)")
    # Our own files have gained operations since the first release, whose kernels are as they were.
    built = {} if has_provenance(saved) else context_of(saved).backends
    ours = {f"backend {label} digest".lower() for label, b in built.items() if b.file in NAMES}
    changed = set_up_differences(saved, run)
    found += [one for one in changed if not (moved.fullmatch(one[0]) or one[0] in ours)]
    if found:
        key, old, new = found[0]
        raise UsageError(
            f"--resume: {key} was {old} in {path}, and is now {new}; repeat that run's command on "
            "its machine, or start again without --resume"
        )
    run.cases, run.context, run.extra = saved.cases, saved.context, saved.extra
    note = "This was resumed from a file that cannot show whether headers or indices had changed."
    if not has_provenance(saved) and note not in run.context.setdefault("notes", []):
        run.context["notes"].append(note)
