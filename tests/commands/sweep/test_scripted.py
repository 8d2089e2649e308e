"""The command line, the protocol, the gates and the reports, on a device that follows a script."""

import pytest
from conftest import ONE


def rows(done):
    lines = (line for line in done.out.splitlines() if line.startswith("| "))
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def test_the_table_is_exact(scripted):
    cli = scripted(ns={"numba": 4, "cxx": 4, "cxx int32 sub": 2, "cxx int32 min": 5})
    done = cli("--types", "int32", "--ops", "add,sub,min")
    assert [row[:4] for row in rows(done)] == [
        ["op", "numba (Mop/s)", "cxx (Mop/s)", "verdict"],
        ["add", "250", "250", "same (0.995–1.005)"],
        ["sub", "250", "500", "cxx 2.00× faster (1.99–2.01)"],
        ["min", "250", "200", "numba 1.25× faster (1.24–1.26)"],
    ]
    assert done.status == 0


@pytest.mark.parametrize(("threshold", "verdict"), [("2%", "slower"), ("5%", "same")])
def test_the_threshold_decides(scripted, threshold, verdict):
    done = scripted(ns={"cxx": 1.03}).sweep(*ONE, "--threshold", threshold)
    assert [(r["ratio"], r["verdict"]) for r in done.results()] == [
        (1, "baseline"),
        (1.03, verdict),
    ]


@pytest.mark.parametrize(
    ("fault", "status", "exit_status"),
    [
        ("wrong", "wrong", 1),
        ("error", "error", 1),
        ("crash", "error", 1),
        ("unsupported",) * 2 + (0,),
    ],
)
def test_a_fault_costs_one_result(scripted, fault, status, exit_status):
    done = scripted(faults={"cxx int32 sub": fault}).sweep(
        "--types", "int32", "--ops", "add,sub,max"
    )
    assert [r["status"] for r in done.results()] == ["ok", "ok", "ok", status, "ok", "ok"]
    assert [r["verdict"] for r in done.results("cxx")] == ["same", None, "same"]
    assert done.status == exit_status


@pytest.mark.parametrize(("n", "verdict"), [("1000", "launch-bound"), ("1e9", "cupy 2.00× faster")])
def test_a_short_launch_on_a_gpu_gets_no_winner(scripted, n, verdict):
    done = scripted("cuda", ns={"numba": 0.1, "cupy": 0.05}, launch_ns=2000)(*ONE, "--n", n)
    assert rows(done)[1][2].startswith(verdict)
    assert ("raise --n" in done.out) == (n == "1000")


@pytest.mark.parametrize(("after", "status"), [(1.05, 0), (1.3, 1)])
def test_the_gate_from_run_to_exit_status(scripted, tmp_path, after, status):
    for name, ns in (("before", {}), ("after", {"numba": 2, "cxx": 2 * after})):
        cli = scripted(ns=ns)
        cli(*ONE, "--output", tmp_path / name)
    terms = "--control", "numba", "--fail-above", "10%"
    assert cli("compare", tmp_path / "before", tmp_path / "after", *terms).status == status


def test_a_disturbance_reaches_the_report(scripted):
    assert "- All rows: it was noisy\n" in scripted(disturbances=["it was noisy"])(*ONE).out
