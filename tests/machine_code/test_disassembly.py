"""NVIDIA's disassembler is slow to start, so a run starts it once for all that it has built."""


def test_cases_that_are_measured_apart_are_disassembled_together(double, tmp_path):
    """With one sample, each case is a batch of its own. Each disassembly is a file in the cache."""
    options = "--backends", "cupy", "--types", "int32", "--ops", "add,max,cas"
    done = double.sweep(*options, env={"ATOMICBENCH_CACHE": str(tmp_path)})
    assert [r["instruction"] for r in done.results()] == ["REDG.ADD", "REDG.MAX.S32", "ATOMG.CAS"]
    assert sum(b"REDG.E" in path.read_bytes() for path in tmp_path.iterdir()) == 1
