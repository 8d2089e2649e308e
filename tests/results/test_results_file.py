import json

import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st
from runs import case, run

from atomicbench import UsageError, load, render
from atomicbench.commands.runs import compare
from atomicbench.gate import changes
from atomicbench.results.verdicts import give_verdicts

VERSION_1 = ROOT / "tests/data/version-1.json"  # as a release wrote it; never edit or remove it


def test_version_1_opens_whole():
    saved = load(VERSION_1)
    assert json.loads(render(saved, "json")) == json.loads(VERSION_1.read_text())
    assert saved._repr_markdown_() == VERSION_1.with_suffix(".md").read_text()


def test_verdicts_follow_from_the_saved_samples():
    for saved, again in zip(load(VERSION_1).cases, load(VERSION_1).cases, strict=True):
        again.results[1].ratio = again.results[1].verdict = None
        give_verdicts(again, 0.02)
        assert again.results[1].verdict == saved.results[1].verdict
        assert again.results[1].ratio == pytest.approx(saved.results[1].ratio, rel=1e-4)


def test_extra_has_every_released_key_and_can_be_changed():
    saved = load(VERSION_1)
    extra = saved.cases[25].results[1].extra
    assert set(extra) == {
        *("iterations", "launch_operations", "launch_bound", "blocks", "bytes", "instruction"),
        *("mechanism", "scope", "registers", "loop_length", "code_digest", "same_loop"),
    }
    extra |= {"instruction": "MINE", "mine": 1}
    assert "cupy: MINE" in render(saved)
    assert '"mine": 1' in render(saved, "json")


def test_unknown_keys_are_kept(tmp_path):
    document = json.loads(VERSION_1.read_text())
    for place in (document, document["cases"][0], document["cases"][0]["results"][0]):
        place["later"] = {"Any-Thing": [1]}
    (tmp_path / "run.json").write_text(json.dumps(document))
    assert json.loads(render(load(tmp_path / "run.json"), "json")) == document


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("block_size", "Block-Size").replace('"ok"', '"OK"').encode(),
        lambda text: (
            text.replace('"n": 1000000000', '"n": 1e9').replace('"int32"', '"INT32"').encode()
        ),
        lambda text: (
            text.replace('["works on', '"works on').replace('the floats"]', 'the floats"').encode()
        ),
    ],
)
def test_a_file_as_people_save_it(tmp_path, resave):
    (tmp_path / "run.json").write_bytes(resave(VERSION_1.read_text()))
    assert render(load(tmp_path / "run.json")) == render(load(VERSION_1))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:5000], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[" * 10**5, "damaged"),
        (lambda text: '{"benchmarks": []}', "no atomicbench run"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "version 2.*upgrade"),
        (lambda text: text.replace('"changed": 1.0', '"changed": NaN'), "NaN"),
        (lambda text: text.replace('"status": "ok"', '"status": 7', 1), "case 1: status"),
        (lambda text: text.replace('"cases": [', '"cases": [' + "{}," * 50_000), "over 50,000"),
    ],
)
def test_a_damaged_file_gets_a_clear_message(tmp_path, damage, message):
    (tmp_path / "run.json").write_text(damage(VERSION_1.read_text()))
    with pytest.raises(UsageError, match=message):
        load(tmp_path / "run.json")


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "run.json").open("wb") as file:
        file.truncate(2**30)
    with pytest.raises(UsageError, match="limit of 512 MiB"):
        load(tmp_path / "run.json")


@given(st.lists(st.floats(1e-9, 1e9), min_size=1, max_size=4), st.text(), st.integers(1, 30))
def test_a_run_survives_saving(tmp_path_factory, times, label, samples):
    saved = run(case({f"b{at}": time for at, time in enumerate(times)}, samples), label=label)
    path = tmp_path_factory.getbasetemp() / "saved.json"
    path.write_text(render(saved, "json"))
    assert vars(load(path)) == vars(saved)


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node[:2]):
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


def test_any_one_wrong_value_is_refused_or_reported(tmp_path):
    """Never a traceback, in any format."""
    document, path = json.loads(VERSION_1.read_text()), tmp_path / "run.json"
    document["cases"] = document["cases"][24:26]
    document["cases"][1]["params"] |= {"op": "add", "block_size": 64}
    for result in (result for one in document["cases"] for result in one["results"]):
        del result["samples"][8:]  # enough for an interval, and far quicker to export
    outcomes = set()
    for node, key in list(places(document)):
        right = node[key]
        for wrong in (None, "x", 0, [], {}, [[]]):
            node[key] = wrong
            path.write_text(json.dumps(document))
            try:
                saved = load(path)
                for format in ("markdown", "csv", "gbench"):
                    render(saved, format, bytes=True)
                changes.render(compare(saved, saved, None, 0.1), "markdown")
                outcomes.add("reported")
            except UsageError:
                outcomes.add("refused")
            except Exception as error:
                outcomes.add(f"{key} = {wrong!r}: {error!r}")
        node[key] = right
    assert outcomes == {"reported", "refused"}
