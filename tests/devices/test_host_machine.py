"""What is read from the system, on systems that this one is not."""

import os
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from runs import case, run

from atomicbench import render
from atomicbench.devices.cpu import limits, machine
from atomicbench.devices.cpu.device import CpuDevice
from atomicbench.devices.cpu.team import aligned
from atomicbench.devices.cuda import monitor as monitoring
from atomicbench.devices.cuda.monitor import Monitor
from atomicbench.options.cases import level_bytes
from atomicbench.results.records import keys_of
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.patterns import Cyclic


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")


@pytest.fixture
def limited(monkeypatch, tmp_path):
    def limit(files):
        groups = "4:cpu,cpuacct:/slurm/job\n3:memory:/slurm/job\n0::/job"
        write(tmp_path, {"own": groups} | {k: v for k, v in files.items() if "SLURM" not in k})
        monkeypatch.setattr(os, "environ", {k: v for k, v in files.items() if "SLURM" in k})
        monkeypatch.setattr(limits, "CGROUPS", tmp_path)
        monkeypatch.setattr(limits, "OWN_GROUPS", tmp_path / "own")
        monkeypatch.setattr(machine, "cores", lambda: list(range(12)))

    return limit


@pytest.mark.parametrize(
    ("files", "usable"),
    [
        ({"cpu.max": "400000 100000"}, 4),
        ({"job/cpu.max": "50000 100000"}, 1),
        ({"cpu.max": "max 100000"}, 12),
        ({"cpu/cpu.cfs_quota_us": 250000, "cpu/cpu.cfs_period_us": 100000}, 2),
        ({"cpu/slurm/job/cpu.cfs_quota_us": 3, "cpu/slurm/job/cpu.cfs_period_us": 1}, 3),
        ({"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 12),
        ({"SLURM_CPUS_PER_TASK": "5", "SLURM_CPUS_ON_NODE": "10"}, 5),
    ],
)
def test_all_threads_means_what_a_container_or_a_job_has(limited, files, usable):
    limited(files)
    assert machine.usable_cores() == usable


@pytest.mark.parametrize(
    ("files", "free"),
    [
        ({"memory.max": 900, "memory.current": 500, "memory.stat": "inactive_file 100"}, 500),
        ({"job/memory.max": "max", "job/memory.high": 900, "job/memory.current": 950}, 0),
        ({"memory/slurm/memory.limit_in_bytes": 900, "memory/slurm/memory.usage_in_bytes": 1}, 899),
        ({"SLURM_MEM_PER_CPU": "2", "SLURM_CPUS_ON_NODE": "3"}, 6 << 20),
    ],
)
def test_free_memory_is_the_limit_less_what_is_used(limited, files, free):
    limited(files)
    assert machine.free_bytes() == free


@pytest.mark.parametrize(
    "files", [{"atom": "0-1"}, {f"cpu{n}/cpu_capacity": 1 + n // 2 for n in range(4)}]
)
def test_efficiency_cores_come_last_and_are_noted(monkeypatch, tmp_path, files):
    write(tmp_path, files)
    with monkeypatch.context() as patched:
        patched.setattr(machine, "CPUS", tmp_path)
        patched.setattr(machine, "ATOM_CORES", tmp_path / "atom")
        patched.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 3}, raising=False)
        patched.setattr(machine, "cores", machine.cores.__wrapped__)
        assert (machine.cores(), machine.alike_cores.__wrapped__()) == ([2, 3, 0, 1], 2)
    monkeypatch.setattr(machine, "alike_cores", lambda: 1)
    monkeypatch.setattr(machine, "usable_cores", lambda: 2)
    device = CpuDevice()
    device.team(2)
    assert "efficiency cores; use --threads 1" in device.watch()()[0]
    device.rest()


@pytest.mark.parametrize(("llvms", "name"), [("neoverse-v2",) * 2, ("generic", "0x41, part 0xd4f")])
def test_an_arm_processor_has_a_name(monkeypatch, tmp_path, llvms, name):
    write(tmp_path, {"info": "CPU implementer\t: 0x41\nCPU part\t: 0xd4f"})
    monkeypatch.setattr(machine, "CPU_INFO", tmp_path / "info")
    monkeypatch.setattr(machine, "processor", lambda: ("", llvms, ""))
    assert machine.model().endswith(name)


def test_physical_cores_come_before_their_siblings(monkeypatch, tmp_path):
    write(
        tmp_path,
        {f"cpu{n}/topology/thread_siblings_list": "0-1" if n < 2 else "2-3" for n in range(4)},
    )
    monkeypatch.setattr(machine, "CPUS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 3}, raising=False)
    assert machine.cores.__wrapped__() == [0, 2, 1, 3]


def test_missing_cache_sizes_get_a_stated_fallback(monkeypatch, tmp_path):
    folder = tmp_path / f"cpu{machine.cores()[0]}/cache/index0"
    write(folder, {"level": 1, "type": "Data", "size": "0K"})
    monkeypatch.setattr(machine, "CPUS", tmp_path)
    monkeypatch.setattr(machine, "_sysctl", lambda name: "")
    device = CpuDevice()
    assert level_bytes("L1", device.caches(), "") == 24 << 10
    saved = run(case({"cxx": 1.0}, array="L1"))
    saved.context["device"] |= keys_of(device.describe())
    assert "these were assumed: L1 32 KiB" in render(saved)


def test_a_team_runs_where_threads_cannot_be_pinned(monkeypatch):
    monkeypatch.delattr(os, "sched_setaffinity", raising=False)
    device, saved = CpuDevice(), run(case({"cxx": 1.0}))
    assert device.team(2).threads == 2
    device.rest()
    saved.context["device"] |= keys_of(device.describe())
    assert "Threads cannot be pinned" in render(saved)


def test_a_team_that_lacks_processor_time_names_a_busy_cpu():
    device = CpuDevice()
    device.team(1)
    disturbances = device.watch()
    time.sleep(0.5)  # as if another process had the core
    assert disturbances() == ["the CPU was busy with other work; stop it and run again"]
    device.rest()


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_fresh_pages_are_touched_before_timing():
    def resident_bytes():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    before = resident_bytes()
    memory = aligned(256 << 20)
    assert resident_bytes() - before > 0.9 * memory.nbytes
    assert memory.ctypes.data % 4096 == 0


def test_throttling_is_read_from_a_driver_that_has_only_the_old_call(monkeypatch):
    def missing(handle):
        raise OSError

    nvml = SimpleNamespace(
        NVMLError=OSError,
        nvmlInit=lambda: None,
        nvmlSystemGetDriverVersion=lambda: "525",
        nvmlDeviceGetHandleByPciBusId=lambda bus: bus,
        nvmlDeviceGetCurrentClocksEventReasons=missing,
        nvmlDeviceGetCurrentClocksThrottleReasons=lambda _: 0x4,
        nvmlDeviceGetComputeRunningProcesses=lambda _: [],
    )
    monkeypatch.setitem(sys.modules, "pynvml", nvml)
    monitor = Monitor("bus")
    assert (monitor.works, monitor.throttles()) == (
        True,
        {"the GPU was throttled by its power cap"},
    )
    monkeypatch.setattr(monitoring, "PID_NAMESPACE", Path(__file__))
    assert monitor.cautions()[0].startswith("From a container, we cannot tell")
    monkeypatch.setattr(monitoring, "_FIRST_PID_NAMESPACE", Path(__file__).stat().st_ino)
    assert monitor.cautions() == []


@pytest.mark.parametrize(("threads", "places"), [(1, range(0, 4096, 256)), (2, [0])])
def test_on_one_thread_the_array_moves_within_its_page(threads, places):
    work = SimpleNamespace(pattern=Cyclic(100), element=ELEMENTS["int64"], threads=threads)
    device, found = CpuDevice(), set()
    for _ in range(2000):
        device.move()
        device._place_slots(work)
        assert device.slots().shape == (1, 100)
        found.add(device.slots().ctypes.data % 4096)
    assert found == set(places)
