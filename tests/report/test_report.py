"""Reports, rendered as GitHub and other programs would read them."""

import io
import json
import re
import subprocess
from xml.etree import ElementTree

import pandas as pd
import pytest
from conftest import ROOT, needs
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from runs import case, run

from atomicbench import load, plot, render
from atomicbench.report.markup import printable

COMPARE_PY = "/usr/share/benchmark/compare.py"  # from libbenchmark-tools; it imports SciPy
GFM = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def page(runs, **options):
    return ElementTree.fromstring(f"<body>{GFM.render(render(runs, **options))}</body>")


def tables(element):
    return [
        [["".join(cell.itertext()) for cell in row] for row in table.iter("tr")]
        for table in element.iter("table")
    ]


def test_a_row_for_each_case_with_constant_columns_moved_out():
    body = page(
        run(
            case({"numba": 1000.0, "cxx": 1000 / 3.2}),
            case({"numba": 1000 / 12.0, "cxx": 1000 / 12.0}, op="sub"),
            case({"numba": 2.0, "cxx": "wrong"}, op="min"),
        )
    )
    ((header, add, sub, wrong),) = tables(body)
    assert header == ["op", "numba (Mop/s)", "cxx (Mop/s)", "verdict", "notes"]
    assert add[:3] == ["add", "1.00", "3.20"]
    assert re.fullmatch(r"cxx 3\.2\d× faster \(3\.\d\d–3\.\d\d\)", add[3])
    assert sub[1:4] == ["12.0", "12.0", "same (0.998–1.002)"]
    assert wrong == ["min", "500", "wrong", "", "[1]"]
    assert body.find("h3").text == "Atomics on the CPU: Made-up"
    text = "".join(body.itertext())
    assert "1 result is wrong. Of 2 cases, cxx is faster in 1, they are the same in 1." in text
    assert "Every case: int32, N 1e7, block size 256, array 100" in text


def test_an_interval_near_the_threshold_shows_why_it_got_its_verdict():
    inside, across = case({"a": 1.0, "b": 1.0}), case({"a": 1.0, "b": 1.0}, op="sub")
    inside.results[1].interval = [0.9806, 0.9846]
    across.results[1].interval, across.results[1].verdict = [0.9751, 0.9831], "unclear"
    ((_, *rows),) = tables(page(run(inside, across)))
    assert [row[-1] for row in rows] == ["same (0.981–0.985)", "unclear (0.975–0.983)"]


@pytest.mark.parametrize(
    ("time", "device", "warned"),
    [
        (1.1, "cpu", True),
        (0.9, "cpu", True),
        (1, "cpu", False),
        (2, "cpu", False),
        (1.1, "cuda", False),
    ],
)
def test_a_small_cpu_winner_comes_with_a_caution(time, device, warned):
    assert ("Repeat the run" in render(run(case({"a": 1.0, "b": time}), device=device))) == warned


def test_the_cause_is_given():
    one = case({"numba": 100.0, "cupy": 1.0})
    one.results[0].extra = {"mechanism": "cas-loop", "scope": "device"}
    one.results[1].extra = {"mechanism": "native", "instruction": "REDG.ADD.F32", "scope": "device"}
    assert "numba: CAS loop; cupy: REDG.ADD.F32 " in render(run(one, device="cuda"))
    one.results[0].extra = one.results[1].extra | {"scope": "system"}
    assert "numba: REDG.ADD.F32, system scope; cupy" in render(run(one, device="cuda"))


def block_size_sweep():
    times = {64: (2.0, 1.0), 128: (1.0, 1.5), 256: (1.01, 3.0)}
    return run(*(case({"a": a, "b": b}, block_size=size) for size, (a, b) in times.items()))


def test_a_swept_axis_goes_across_and_names_the_best_with_its_ties():
    ((header, a, b, verdicts),) = tables(page(block_size_sweep()))
    assert header == ["", "block size 64", "block size 128", "block size 256", "best"]
    assert a == ["a (Mop/s)", "500", "1,000", "990", "128 (ties: 256)"]
    assert b[-1] == "64"
    assert [cell[:7] for cell in verdicts] == ["verdict", "b 2.00×", "a 1.50×", "a 2.97×", ""]


def test_a_long_report_leads_with_what_differs():
    cases = [case({"a": 1.0, "b": 2.0 if at == 70 else 1.0}, op=f"op{at}") for at in range(100)]
    body = page(run(*cases))
    lead, rest = tables(body)
    assert [row[0] for row in lead] == ["op", "op70"]
    assert tables(body.find("details")) == [rest]
    assert len(rest) == 100


def test_runs_side_by_side_never_mix_up_devices():
    cpu = run(case({"numba": 4.0}), case({"numba": 2.0}, op="sub"), label="laptop")
    gpu = run(case({"numba": 0.1}, op="sub", n=10**9), device="cuda", label="server")
    assert tables(page([cpu, gpu])) == [
        [
            ["op", "laptop (CPU): numba (Gop/s)", "server (GPU): numba (Gop/s)"],
            ["add", "0.250", ""],
            ["sub", "0.500", "10.0"],
        ]
    ]


def test_byte_columns_include_modify_written_and_mark_estimates():
    one = case({"a": 2.0})
    sizes = {"read": 1, "written": 2, "modify_written": 4, "atomic_modify_written": 8}
    more = {"traffic": 27, "touched": 15, "fits": "L1", "estimate": True}
    one.results[0].extra["bytes"] = sizes | more
    ((_, row),) = tables(page(run(one), bytes=True))
    assert row[1:] == ["≈5 B", "≈6 B", "≈8 B", "≈27 B", "≈15 B", "L1", "4.00"]


HOSTILE = (
    st.lists(
        st.sampled_from([*"a1 |`*_[]()<>&#@!~\\\n\x1b=:-+.$", "<b>", "``", "http://x.io", "&amp;"]),
        min_size=1,
    )
    .map(lambda parts: "".join(parts).strip())
    .filter(lambda text: text and "\\|" not in text)
)


@given(HOSTILE)
def test_text_from_users_stays_text(text):
    failing = case({"good": 1.0, text: "error"}, op="sub")
    failing.results[1].notes = [text]
    hostile = run(case({"good": 1.0, text: 2.0}), failing, label=text)
    body = page(hostile)
    tags = {element.tag for element in body.iter()}
    assert tags <= {
        "body",
        "h3",
        "p",
        "strong",
        "code",
        "ul",
        "ol",
        "li",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    ((header, *rows),) = tables(body)
    assert header[2].split() == f"{printable(text)} (Mop/s)".split()
    assert [len(row) for row in rows] == [5, 5]
    assert "\x1b" not in render(hostile) + render(hostile, "csv")


def test_csv_opens_in_pandas_and_holds_no_formula():
    saved = run(
        case({"=SUM(A1),é": 1.0, "b": 2.0}), case({"=SUM(A1),é": 1.0, "b": "wrong"}, op="sub")
    )
    frame = pd.read_csv(io.BytesIO(render(saved, "csv").encode()))
    assert frame["backend"].tolist() == ["'=SUM(A1),é", "b"] * 2
    assert frame["value"].fillna(-1).tolist() == [1, 2, 1, -1]
    assert frame["ratio_low"][1] < 2 < frame["ratio_high"][1]
    assert list(frame)[:4] == ["run", "device", "type", "op"]


@needs("/usr/bin/python3", COMPARE_PY, "--help")
def test_google_benchmarks_compare_py_reads_gbench(tmp_path):
    for name, time in (("before", 2.0), ("after", 3.0)):
        saved = run(case({"a": time, "b": "error"}))
        (tmp_path / f"{name}.json").write_text(render(saved, "gbench"))
    command = [
        "/usr/bin/python3",
        COMPARE_PY,
        "-d",
        "d.json",
        "benchmarks",
        "before.json",
        "after.json",
    ]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    first = json.loads((tmp_path / "d.json").read_text())[0]
    assert first["name"] == "cpu/a/int32/add/n:10000000/block_size:256/array_size:100"
    assert first["measurements"][0]["time"] == pytest.approx(0.5)
    assert first["utest"]["time_pvalue"] < 0.001


def test_plots(tmp_path):
    plot([load(ROOT / "tests/data/version-1.json")], tmp_path / "ratios.svg")
    texts = [text.text for text in ElementTree.parse(tmp_path / "ratios.svg").iter() if text.text]
    assert {"float64", "exchange", "17.7", "0.00759, 2,210× slower", "GPU: NVIDIA H200"} <= set(
        texts
    )
    sweep = block_size_sweep()
    sweep.cases[0].results[0].backend = "_$x^$"
    plot([sweep], tmp_path / "curve.svg")
    texts = [text.text for text in ElementTree.parse(tmp_path / "curve.svg").iter() if text.text]
    assert {"block size", "Mop/s", "128", "_$x^$"} <= set(texts)
    plot([sweep, sweep], tmp_path / "curve.PNG")
    assert (tmp_path / "curve.PNG").read_bytes().startswith(b"\x89PNG")


def test_a_report_too_long_for_github_is_printed_whole_with_a_warning(cpu, tmp_path):
    cases = [case({"a": 1.0, "b": 1.0}, op=f"op{at}") for at in range(1500)]
    (tmp_path / "long.json").write_text(render(run(*cases), "json"))
    done = cpu("report", tmp_path / "long.json")
    assert "op1499" in done.out
    assert "will not fit a GitHub comment" in done.err


@pytest.mark.parametrize(("changed", "said"), [(0.002, True), (1.0, False)])
def test_a_row_that_times_an_early_exit_says_so(changed, said):
    one = case({"numba": 1.0, "cupy": 1.0}, op="max")
    for result, exits in zip(one.results, (False, True), strict=True):
        result.changed, result.extra = changed, {"mechanism": "cas-loop", "early_exit": exits}
    assert ("mostly what such rows of cupy time" in render(run(one))) == said
