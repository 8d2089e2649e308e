"""The files that we write lose nothing, and those that we read never give a traceback."""

import json
import os
import random
import signal
import stat
from contextlib import suppress

import pytest
from conftest import ONE, ROOT
from runs import case, run

import atomicbench
from atomicbench import UsageError, load, render
from atomicbench.cli.flags import make
from atomicbench.commands.runs import compare
from atomicbench.gate import changes
from atomicbench.options.config import read_config
from atomicbench.options.settings import Output


def test_output_refuses_an_input_or_anything_that_is_no_run(scripted, tmp_path):
    files = {"mine.hpp": "", "thesis.tex": "words", "c.toml": '[backend.mine]\nfile = "mine.hpp"'}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "loop").symlink_to("loop")
    for name in (*files, "loop"):
        assert name in scripted()("--config", "c.toml", "--output", name, cwd=tmp_path).refusal()
    with pytest.raises(UsageError, match="other than a saved run"):
        atomicbench.run(atomicbench.Sweep(), output=tmp_path / "thesis.tex")
    assert {name: (tmp_path / name).read_text() for name in files} == files


def test_a_replaced_file_keeps_its_mode(scripted, tmp_path):
    path = tmp_path / "run.json"
    path.touch(0o600)
    scripted()(*ONE, "--output", path)
    assert (load(path).complete, stat.S_IMODE(path.stat().st_mode)) == (True, 0o600)


def test_ctrl_c_answers_while_a_pipe_has_no_reader(scripted, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with scripted().start(*ONE, "--output", tmp_path / "pipe") as process:
        process.stderr.readline()
        with suppress(Exception):
            process.wait(2)  # by then it waits for the reader
        process.send_signal(signal.SIGINT)
        _, said = process.communicate(timeout=60)
    assert (process.returncode, said.splitlines()[-1]) == (130, "Interrupted.")


def test_ctrl_c_during_start_up(cpu, tmp_path):
    (tmp_path / "typer.py").write_text("import signal\nsignal.raise_signal(signal.SIGINT)")
    done = cpu("--help", env={"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}"})
    assert (done.status, done.err) == (130, "Interrupted.\n")


@pytest.mark.parametrize("number", ["9" * 5000, "0x" + "f" * 5000])
def test_a_huge_number_in_a_config(cpu, tmp_path, number):
    (tmp_path / "c.toml").write_text(f"n = {number}")
    assert "a number is too long" in cpu("--config", tmp_path / "c.toml").refusal()


ODD = [
    None,
    True,
    0,
    -1,
    5,
    1.5,
    1e308,
    1e-320,
    10**400,
    "",
    "x",
    "a\nb",
    [],
    [0],
    ["x"],
    [[1]],
    {},
]
ODD += [{"x": 1}, [None, None], [1, 2, 3]]


def places(value):
    """Every container and key in a document, but only the ends of a long list."""
    keys = [*value] if isinstance(value, dict) else range(len(value))[:2]
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.fixture(scope="module")
def saved(cpu, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    (folder / "keys.txt").write_text("1\n2\n")
    old = json.loads((ROOT / "tests/data/version-1.json").read_text())
    old["cases"] = old["cases"][20:29]
    options = "--types", "float32", "--ops", "add,max", "--fail-above", "9%", "--device", "cpu"
    more = "--pattern", folder / "keys.txt", "--block-size", "8,16", "--samples", "8"
    made = [cpu.sweep(*options, *more), cpu.check(*options)]
    made.append(cpu("inspect", *options, "--listing", "--format", "json"))
    return folder, [json.dumps(old), *(done.out for done in made)]


def test_an_edited_run_opens_or_is_refused(saved):
    opened = [edit_and_read(seed, *saved) for seed in range(200)]
    assert 30 < opened.count(True) < 195


def edit_and_read(seed, folder, texts):
    rng = random.Random(seed)
    text = rng.choice(texts)
    document = json.loads(text)
    for holder, key in rng.sample([*places(document)], 2):
        holder[key] = rng.choice(ODD)
    (folder / "edited.json").write_text(json.dumps(document))
    (folder / "whole.json").write_text(text)
    with suppress(UsageError):
        run, whole = load(folder / "edited.json"), load(folder / "whole.json")
        for format in ("markdown", "csv", "json", "gbench"):
            with suppress(UsageError):
                assert render(run, format, bytes=seed % 2 == 0)
        for pair in ((run, whole), (whole, run)):
            for format in ("markdown", "csv", "json"):
                assert changes.render(compare(*pair, None, 0.1), format)
        return True
    return False


VALUES = ["true", "-1", "0", "1.5", "inf", "nan", "1e400", '""', '"x"', '"a\\u0000"', "[]", "[[1]]"]
VALUES += [
    "{}",
    "{a = 1}",
    "{a = {file = 1}}",
    "[{}]",
    "2026-01-01",
    '"~nobody/x"',
    f'"{"x" * 5000}"',
]


def test_an_edited_config_opens_or_is_refused_in_one_line(tmp_path):
    kinds, path, refused = (atomicbench.Sweep, Output), tmp_path / "c.toml", 0
    keys = [key for kind in kinds for key in kind.__dataclass_fields__]
    for key in [*keys, *(f"backend.a.{key}" for key in ("file", "include", "flags", "define"))]:
        for value in VALUES:
            path.write_text(f"{key} = {value}")
            try:
                for kind in kinds:
                    make(kind, read_config(path, kinds))
            except UsageError as error:
                assert "\n" not in str(error)
                refused += 1
    assert refused > len(keys) * len(VALUES) / 2


@pytest.mark.parametrize("ending", ["png", "svg"])
def test_a_plot_replaces_only_a_plot_of_ours(tmp_path, ending):
    timed, ours, theirs = run(case({"a": 1})), tmp_path / f"a.{ending}", tmp_path / f"b.{ending}"
    atomicbench.plot(timed, ours)
    picture = atomicbench.plot(timed, ours)
    picture.savefig(theirs)  # Matplotlib's, but none of ours
    before = theirs.read_bytes()
    with pytest.raises(atomicbench.UsageError, match="holds something other than our plot"):
        atomicbench.plot(timed, theirs)
    with pytest.raises(atomicbench.UsageError, match=rf"appeared during the run .*b_2\.{ending}$"):
        picture.save(theirs)
    assert theirs.read_bytes() == before
    assert len(list(tmp_path.iterdir())) == 3
