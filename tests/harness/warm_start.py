"""Starting `python -m atomicbench...` by a fork from a process that has already done its imports.

Imports are most of the time of a small run. A warm start runs the same module in a process of its
own, with its own arguments, folder, environment, pipes and exit status. warm_server.py does the
forking. Whatever could change how Python starts gets an ordinary cold start.
"""

import inspect
import os
import pickle
import pkgutil
import socket
import subprocess
import sys
import sysconfig
from functools import cache
from pathlib import Path

COMMAND, WORKER = "atomicbench", "atomicbench.worker.process"
HELPER = "atomicbench.toolchains.helper_process"
READ_AT_START = ("PYTHON", "LD_", "LC_", "LANG", "NUMBA_", "CUDA_", "CUPY_", "TRITON_")

servers = {}  # this process's sockets to servers, by `key_of`
server_processes = []


def _module_of(command):
    if isinstance(command, list | tuple) and command[0] == sys.executable and "-m" in command[:3]:
        return command[command.index("-m") + 1]
    return None


@cache
def _importable_names():
    installed = {module.name for module in pkgutil.iter_modules([sysconfig.get_path("purelib")])}
    return {"atomicbench", "sitecustomize", *installed, *sys.stdlib_module_names}


def _decides_imports(folder):
    """Whether this folder on the path supplies anything that a server may have imported."""
    return any(found.name in _importable_names() for found in pkgutil.iter_modules([str(folder)]))


def key_of(module, environment, folder=None):
    """What a server must have in common with the process that it stands in for."""
    names = {name for name in environment if name.startswith(READ_AT_START)} - {"PYTHONPATH"}
    settings = frozenset((name, str(environment[name])) for name in names)
    if module in (WORKER, HELPER):  # these are given their parent's own path
        return module, settings
    path = [Path(entry) for entry in str(environment.get("PYTHONPATH", "")).split(os.pathsep)]
    if folder and folder not in path:  # `python -m` looks there first
        path.insert(0, folder)
    return module, settings, tuple(dict.fromkeys(filter(_decides_imports, path)))


def start_servers(environment, modules=(COMMAND, WORKER, HELPER)):
    """Offer warm starts of the first module, each of which may start the next, and so on."""
    key = key_of(modules[0], environment)
    if sys.platform != "linux" or key in servers:
        return
    environment = environment | {"OPENBLAS_NUM_THREADS": "1"}  # no thread may precede a fork
    program, later = [sys.executable, "-P", Path(__file__).with_name("warm_server.py")], {}
    for module in reversed(modules):
        client_end, server_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        words = [f"{name}={end.fileno()}" for name, end in later.items()]
        server = subprocess.Popen(
            [*program, module, str(server_end.fileno()), *words],
            env=environment,
            stdin=subprocess.DEVNULL,
            pass_fds=[end.fileno() for end in (server_end, *later.values())],
        )
        server_processes.append(server)
        server_end.close()
        later[module] = client_end
    servers[key] = later[modules[0]]


def stop_servers():
    """They would also end by themselves, when this process and so their sockets are gone."""
    for server in server_processes:
        server.kill()
        server.wait()


class Popen(subprocess.Popen):
    """`subprocess.Popen`, with a warm start wherever a server fits."""

    _reports = None  # the socket on which the server sends the process's number, then its status
    _parameters = inspect.signature(subprocess.Popen._execute_child)

    def _execute_child(self, *arguments):
        asked = self._parameters.bind(self, *arguments).arguments
        environment = dict(os.environ if asked["env"] is None else asked["env"])
        folder = Path(asked["cwd"] or ".").resolve()
        module = _module_of(asked["args"])
        server = servers.get(key_of(module, environment, folder))
        if not server or asked["preexec_fn"]:
            super()._execute_child(*arguments)
            return

        descriptors = {number: number for number in (0, 1, 2, *asked["pass_fds"])}
        for number, name in enumerate(("p2cread", "c2pwrite", "errwrite")):
            if asked[name] != -1:
                descriptors[number] = asked[name]
        request = {
            "command": [str(word) for word in asked["args"]],
            "environment": {name: str(value) for name, value in environment.items()},
            "folder": str(folder),
            "descriptors": list(descriptors),
            "group": 0 if asked["start_new_session"] else os.getpgrp(),
        }
        self._reports, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            socket.send_fds(
                server, [pickle.dumps(request)], [theirs.fileno(), *descriptors.values()]
            )
        pipes = "p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite"
        self._close_pipe_fds(*(asked[name] for name in pipes))
        self.pid = self._next_report()

    def _next_report(self):
        report = self._reports.recv(32)
        assert report, "the warm server has died"
        return int(report)

    def wait(self, timeout=None):
        if self._reports and self.returncode is None:
            self._reports.settimeout(timeout)
            try:
                self.returncode = self._next_report()
            except (TimeoutError, BlockingIOError):
                raise subprocess.TimeoutExpired(self.args, timeout) from None
            self._reports.close()
        return super().wait(timeout)

    def poll(self):
        try:
            return self.wait(0)
        except subprocess.TimeoutExpired:
            return None
