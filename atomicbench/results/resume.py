"""`--resume`: finishing an interrupted run, if its options, machine and code are unchanged."""

from pathlib import Path

from atomicbench.errors import UsageError
from atomicbench.results.run import Run
from atomicbench.results.set_up import Difference, differences, has_provenance, set_up_differences


def resume(run: Run, saved: Run, path: Path) -> None:
    """Give the fresh `run` the cases of `saved`. Refuse if the two were not made alike."""
    found = _differences(saved, run)
    if found:
        key, old, new = found[0]
        raise UsageError(
            f"--resume: {key} was {old} in {path}, and is now {new}; repeat that run's command on "
            "its machine, or start again without --resume"
        )
    run.cases, run.context, run.extra = saved.cases, saved.context, saved.extra
    run.gaps = saved.gaps
    note = "This was resumed from a file that cannot show whether headers or indices had changed."
    if not has_provenance(saved) and note not in run.context.setdefault("notes", []):
        run.context["notes"].append(note)


def _differences(saved: Run, run: Run) -> list[Difference]:
    # An option that a later release adds is missing from the file, and has its default.
    options = {key: value for key, value in run.options.items() if key in saved.options}
    found = differences(
        {"kind": saved.kind, "option": saved.options}, {"kind": run.kind, "option": options}
    )
    # The digests say whether a backend changed. Its repository may have moved on.
    changed = set_up_differences(saved, run, ignored=("commit", "dirty"))
    excused = {f"backend {label} digest".lower() for label in saved.gaps.changed_harmlessly}
    return found + [(key, old, new) for key, old, new in changed if key not in excused]
