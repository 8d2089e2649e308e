"""The GitHub Action, as far as it can be tried away from GitHub."""

import json
import os
import re
import shutil
import subprocess
import sys

import library
import pytest
from conftest import ROOT, linux_only, needs, needs_cuda_packages

from atomicbench.devices.cuda.installation import find_driver

yaml = pytest.importorskip("yaml")
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
pytestmark = [linux_only, needs("git")]


def gate(repo, temporary, env=(), **inputs):
    """Runs the action's own step. Returns its exit status and the job summary."""
    given = {name: spec.get("default") for name, spec in ACTION["inputs"].items()}
    given |= {"backends": "adapter.hpp", "include": "include\n", "against": "main"} | inputs
    step, summary = ACTION["runs"]["steps"][1], temporary / "summary.md"
    summary.write_text("")
    environment = {
        name: re.sub(r"\$\{\{ inputs\.(\S+) \}\}", lambda match: given[match[1]], value)
        for name, value in step["env"].items()
    }
    environment |= {"BASE": "", "HEAD": "", **dict(env)}
    environment |= {"PYTHON": sys.executable, "PYTHONPATH": ROOT, "GITHUB_ACTION_PATH": ROOT}
    environment |= {"RUNNER_TEMP": temporary, "GITHUB_STEP_SUMMARY": summary}
    done = subprocess.run(["bash", "-ec", step["run"]], cwd=repo, env=os.environ | environment)
    return done.returncode, summary.read_text()


def test_the_gate_on_a_scratch_repository(tmp_path):
    repo, label = library.make(tmp_path / "repo"), "$(touch owned) * ; `touch owned`"
    options = f"--device cpu --types int32\n--ops add --n 1e5 --label '{label}'"
    library.write(repo, f"/* a comment */ {library.NATIVE}")
    status, summary = gate(repo, tmp_path, options=options)
    assert (status, summary[:11]) == (0, "**Passed.**")
    assert json.loads((tmp_path / "atomicbench.json").read_text())["options"]["label"] == label
    library.write(repo, library.LOOP)
    status, summary = gate(repo, tmp_path, options=options, command="inspect")
    assert (status, "native → cas-loop" in summary.splitlines()[0]) == (1, True)
    for inputs, cause in (
        ({"against": "$(touch owned)"}, "has no $(touch owned)"),
        ({"against": ""}, "no pull request"),
        ({"command": "doctor"}, "not one of"),
        ({"options": "--label 'open"}, "open quote"),
        ({"options": "--dry-run"}, "Nothing was judged"),
    ):
        status, summary = gate(repo, tmp_path, **inputs)
        assert (status, cause in summary, (tmp_path / "atomicbench.json").exists()) == (
            2,
            True,
            False,
        )
    assert not (repo / "owned").exists()


@pytest.mark.parametrize("checked_out", ["the merge", "the branch"])
def test_a_pull_request_is_not_blamed_for_what_went_in_before_it(tmp_path, checked_out):
    repo = library.make(tmp_path / "repo")
    first = library.commit(repo)
    library.git(repo, "switch", "-c", "change")
    (repo / "README.md").write_text("A library.\n")
    head = library.commit(repo)
    library.git(repo, "switch", "main")
    library.write(repo, library.LOOP)
    second = library.commit(repo)
    # git's own switch for tests makes the checkout another user's, as it is in a container.
    env = {"HEAD": head, "GIT_TEST_ASSUME_DIFFERENT_OWNER": "1", "GIT_CONFIG_GLOBAL": os.devnull}
    if checked_out == "the merge":
        library.git(repo, "merge", "change", "-m", "A merge")
        env["BASE"], expected = first, second
    else:
        library.git(repo, "switch", "change")
        env["BASE"], expected = second, first
    options = "--device cpu --types int32 --ops add"
    status, _ = gate(repo, tmp_path, env, against="", command="inspect", options=options)
    against = json.loads((tmp_path / "atomicbench.json").read_text())["options"]["against"]
    assert (status, against) == (0, expected)


@needs_cuda_packages
@pytest.mark.skipif(find_driver().gpus > 0, reason="there is a GPU")
def test_gpu_code_is_checked_on_the_model_where_there_is_no_gpu(tmp_path):
    repo = tmp_path / "repo"
    library.write(repo, "return atomicAdd(p, v);", "__device__")
    (repo / "adapter.cuh").write_text(library.ADAPTER.replace("T atomic_", "__device__ T atomic_"))
    library.commit(repo)
    inputs = {"backends": "adapter.cuh", "options": "--types int32 --ops add"}
    library.write(repo, "return atomicAdd(p, +v);", "__device__")
    status, summary = gate(repo, tmp_path, **inputs)
    assert (status, "Nothing was timed" in summary.splitlines()[0]) == (0, True)
    library.write(repo, "return atomicAdd_block(p, v);", "__device__")
    status, summary = gate(repo, tmp_path, **inputs)
    assert (status, "it is wrong" in summary.splitlines()[0]) == (1, True)
    assert gate(repo, tmp_path, **inputs, command="sweep")[0] == 2


def test_no_input_is_pasted_into_a_script():
    assert not any("${{" in step.get("run", "") for step in ACTION["runs"]["steps"])


@needs("actionlint")
def test_actionlint(tmp_path):
    """It reads only workflows, so the action's steps are also given to it as one."""
    workflows = tmp_path / ".github/workflows"
    workflows.mkdir(parents=True)
    library.git(tmp_path, "init")
    shutil.copy(ROOT / "action.yml", tmp_path)
    example = re.search("```yaml\n(.*?)```", (ROOT / "docs/gate.md").read_text(), re.S)[1]
    local, found = re.subn(r"OWNER/atomicbench@\w+", "./", example)
    (workflows / "example.yml").write_text(local)
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}
    (workflows / "steps.yml").write_text(yaml.safe_dump(steps))
    done = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert (found, done.returncode, done.stdout) == (1, 0, "")
