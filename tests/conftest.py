import fcntl
import json
import os
import platform
import re
import shlex
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest
from harness import time_limits, warm_start
from hypothesis import settings

from atomicbench.devices.cpu import machine
from atomicbench.devices.cuda.installation import find_driver

ROOT = Path(__file__).parent.parent
BACKENDS = ROOT / "tests/backends"
ONE = "--types", "int32", "--ops", "add"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it takes Linux's calls and loader")
x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 instructions")
needs_cuda_packages = pytest.mark.skipif(
    not (find_spec("cupy") and find_spec("numba_cuda")), reason="the CUDA extra is not installed"
)


needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="the triton extra is missing")
needs_mlir = pytest.mark.skipif(
    not find_spec("numba_cuda_mlir"), reason="the mlir extra is missing"
)
two_cores = pytest.mark.skipif(
    machine.usable_cores() < 2, reason="threads need two cores to collide"
)


def pytest_configure(config):
    config.pluginmanager.register(time_limits)
    config.add_cleanup(warm_start.stop_servers)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each process would compile its imports


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark each test that needs a GPU toolchain as `cuda`, and put `two_cores` tests last."""
    toolchains = needs_cuda_packages.mark, needs_triton.mark, needs_mlir.mark
    for item in items:
        uses_double = item.get_closest_marker("gpu") or "double" in item.fixturenames
        if uses_double or any(mark in toolchains for mark in item.iter_markers("skipif")):
            item.add_marker("cuda")
    items.sort(key=competes_on_the_cpu)  # there they wait only for each other


def competes_on_the_cpu(item):
    return two_cores.mark in item.iter_markers("skipif") and not item.get_closest_marker("cuda")


@cache
def starts(*command):
    """Being installed is not enough: a tool may lack a library, or be a version manager's stub."""
    try:
        quiet = {"stdin": subprocess.DEVNULL, "capture_output": True}
        return subprocess.run(command, timeout=60, **quiet).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False


def needs(program, *arguments):
    """Skip a test unless the outside tool runs with these arguments, or else with --version."""
    command = program, *(arguments or ["--version"])
    return pytest.mark.skipif(not starts(*command), reason=f"`{shlex.join(command)}` fails")


def blocks(page, language):
    """The code blocks in one language on a page of the manual."""
    found = re.findall(rf"^( *)```{language}\n(.*?)^\1```", (ROOT / page).read_text(), re.S | re.M)
    return [re.sub(f"^{indent}", "", text, flags=re.M) for indent, text in found]


def opcodes(result):
    """How often each opcode stands in a result's listing."""
    return Counter(line.split()[line.startswith("@")] for line in result["listing"])


@dataclass
class Done:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)

    def results(self, backend=None):
        """Each result, with its case's params added."""
        return [
            case["params"] | result
            for case in self.json["cases"]
            for result in case["results"]
            if backend in (None, result["backend"])
        ]

    def refusal(self):
        """The one line with which bad input is refused."""
        assert (self.status, self.out, self.err.count("\n")) == (2, "", 1), self
        return self.err


@dataclass
class Cli:
    """The real command line, in a process of its own."""

    environment: dict = field(default_factory=dict)
    small: tuple = ()  # options for a quick sweep on this device
    cxx: str = "cxx"
    real: bool = True

    def whole_environment(self):
        path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        return os.environ | {"PYTHONPATH": path} | self.environment

    def with_warm_starts(self):
        if not (self.real and find_driver().gpus):  # CUDA does not survive a fork
            warm_start.start_servers(self.whole_environment())
        return self

    def start(self, *arguments, cwd=None, env=(), popen=subprocess.Popen, **more):
        """A cold start, whose worker is its own child."""
        environment = self.whole_environment() | dict(env)
        command = [sys.executable, "-m", "atomicbench", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return popen(command, text=True, env=environment, cwd=cwd, **pipes | more)

    def __call__(self, *arguments, **more):
        """Run it to its end, from a warm start where there is one."""
        with self.start(*arguments, popen=warm_start.Popen, **more) as process:
            out, err = process.communicate()
        return Done(process.returncode, out, err)

    def check(self, *arguments, **more):
        device = "cpu" if self.cxx == "cxx" else "cuda"
        return self("check", "--device", device, "--format", "json", *arguments, **more)

    def sweep(self, *arguments, **more):
        """A quick sweep as JSON. `arguments` replace the quick options of the same name."""
        pairs = zip(self.small[::2], self.small[1::2], strict=True)
        kept = [word for pair in pairs if pair[0] not in arguments for word in pair]
        return self(*kept, "--format", "json", *arguments, **more)


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """One for the whole run, even with several workers."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def _own_cache(shared_folder):
    os.environ["ATOMICBENCH_CACHE"] = str(shared_folder / "cache")


@pytest.fixture(autouse=True)
def _compete_alone(request, shared_folder):
    """Threads that share their cores with another test spin for long, and seldom collide."""
    with open(shared_folder / "cores.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if competes_on_the_cpu(request.node) else fcntl.LOCK_SH)
        yield
        fcntl.flock(lock, fcntl.LOCK_UN)  # a process that the test forked may have the file open


@pytest.fixture(scope="session")
def cpu():
    return Cli(small=("--device", "cpu", "--n", "20000", "--samples", "2")).with_warm_starts()


@pytest.fixture(scope="session")
def double(tmp_path_factory):
    if not (find_spec("cupy") and find_spec("numba_cuda") and starts("gcc", "--version")):
        pytest.skip("the test double needs the test-cuda extra and gcc")
    from cuda.pathfinder import find_nvidia_header_directory

    folder, source = tmp_path_factory.mktemp("double"), ROOT / "tests/double"
    include = f"-I{find_nvidia_header_directory('cudart')}"
    flags = ["-shared", "-fPIC", "-Wl,-Bsymbolic,-soname,libcuda.so.1", include]
    subprocess.run(["gcc", *flags, source / "libcuda.c", "-o", folder / "libcuda.so.1"], check=True)
    nvml = [source / "libnvidia-ml.c", "-o", folder / "libnvidia-ml.so.1"]
    subprocess.run(["gcc", "-shared", "-fPIC", *nvml], check=True)
    (folder / "libcuda.so").symlink_to("libcuda.so.1")
    environment = {"LD_LIBRARY_PATH": str(folder), "PYTHONPATH": f"{source}{os.pathsep}{ROOT}"}
    environment["ATOMICBENCH_CACHE"] = f"{os.environ['ATOMICBENCH_CACHE']}-double"  # with the PTX
    small = ("--n", "203", "--block-size", "32", "--array-size", "5", "--samples", "1")
    return Cli(environment, small, "cupy", real=False).with_warm_starts()


@pytest.fixture(scope="session")
def gpu(request):
    """The real GPU if there is one, and otherwise the test double."""
    if find_driver().gpus:
        return Cli(small=("--n", "30001", "--samples", "2"), cxx="cupy")
    return request.getfixturevalue("double")


@pytest.fixture
def scripted():
    """`scripted(**script)` is the command line on the device in scripted/scripted_device.py."""

    def make(kind="cpu", **script):
        path = f"{ROOT / 'tests/scripted'}{os.pathsep}{ROOT}"
        environment = {"PYTHONPATH": path, "SCRIPT": json.dumps({"kind": kind, **script})}
        return Cli(environment, real=False).with_warm_starts()

    return make


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def real_gpu(gpu):
    if not gpu.real:
        pytest.skip("there is no GPU")
    return gpu
