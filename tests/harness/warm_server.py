"""`warm_server.py MODULE SOCKET [LATER_MODULE=SOCKET]...` forks a MODULE for each request.

It does MODULE's imports first. Requests come from warm_start.py on the first socket, and the others
lead to the servers of the modules that MODULE starts. MODULE is a word of the command line, so a
`sitecustomize` takes this for that module's process.
"""

import fcntl
import gc
import importlib.util
import io
import os
import pickle
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout, suppress
from pathlib import Path
from types import SimpleNamespace

OUT_OF_THE_WAY = 500  # a descriptor above any that a request asks for
# Not by `import`: a run lists the modules that its backend may have read.
warm_start = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("warm_start.py"))))


def import_all(*folders):
    for folder in folders:
        with suppress(ImportError):
            package = importlib.import_module(f"atomicbench.{folder}")
            for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
                if not module.ispkg:
                    with suppress(ImportError):  # it needs an extra
                        importlib.import_module(module.name)


def warm_up_parser():
    """Typer does most of its imports at the first command that it parses."""
    from atomicbench import cli

    with redirect_stdout(io.StringIO()):
        cli.app(["--version"], standalone_mode=False)


def warm_up_numba():
    """Its first compile loads all its tables, which takes longer than many later ones."""
    import numba

    numba.njit(lambda array: array[0] + 1).compile((numba.int32[::1],))


def warm_up_numba_cuda():
    from atomicbench.toolchains import cuda_numba

    text = "from numba import cuda\n@cuda.jit\ndef warm(a):\n    cuda.atomic.add(a, 0, 1)"
    cuda_numba.build_text(text, {}, {"warm": (["int32"], 0)}, "sm_90")


def warm_up(module):
    if module == warm_start.COMMAND:
        warm_up_parser()
        import_all("options", "results", "report", "gate", "commands")
        for kind in importlib.import_module("atomicbench.commands.registry").KINDS:
            importlib.import_module(f"atomicbench.commands.{kind}.command")
    elif module == warm_start.WORKER:
        import_all("worker", "timing", "jobs", "checks", "model")
        import_all("commands.sweep", "commands.check", "commands.inspect", "commands.probe")
        if "bindings" in sys.modules:  # the test double
            warm_up_numba_cuda()
        elif "scripted_device" not in sys.modules:
            import_all("devices.cpu")
            warm_up_numba()
    elif module == warm_start.HELPER:
        if importlib.util.find_spec("numba_cuda"):
            warm_up_numba_cuda()
    else:
        importlib.import_module("atomicbench.api")
    gc.freeze()  # or each copy's collector would touch, and so copy, every page


def serve(module, listener):
    """Returns only in a forked copy, with its request and the descriptors that came with it."""
    select.select([listener], [], [])
    if not listener.recv(1, socket.MSG_PEEK):
        os._exit(0)
    warm_up(module)
    woken, waker = socket.socketpair()
    waker.setblocking(False)
    signal.set_wakeup_fd(waker.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    running = {}  # the socket for each copy's reports, by its process number
    while True:
        if woken in select.select([listener, woken], [], [])[0]:
            woken.recv(1024)
            report_ended(running)
            continue
        message, descriptors, _, _ = socket.recv_fds(listener, 1 << 18, 16)
        if not message:
            os._exit(0)
        request, reports = pickle.loads(message), socket.socket(fileno=descriptors.pop(0))
        os.environ.clear()
        os.environ.update(request["environment"])  # before the fork, for `os.register_at_fork`
        pid = os.fork()
        with suppress(OSError):  # both sides do this, so that it is done before either goes on
            os.setpgid(pid, request["group"])
        if pid == 0:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for end in (listener, woken, waker, reports, *running.values()):
                end.close()
            return request, descriptors
        running[pid] = reports
        for descriptor in descriptors:
            os.close(descriptor)
        with suppress(OSError):  # whoever asked was killed
            reports.send(b"%d" % pid)


def report_ended(running):
    for pid in list(running):
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            with running.pop(pid) as reports, suppress(OSError):
                reports.send(b"%d" % os.waitstatus_to_exitcode(status))


def moved_aside(descriptor):
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, OUT_OF_THE_WAY)
    os.close(descriptor)
    return moved


def become(module, request, descriptors, installed_path):
    """Make this process what a cold start of the request would be, and run its module."""
    held = [moved_aside(descriptor) for descriptor in descriptors]
    for descriptor, number in zip(held, request["descriptors"], strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)
    sys.stdin = sys.__stdin__ = reopened(sys.stdin)
    sys.stdout = sys.__stdout__ = reopened(sys.stdout)
    sys.stderr = sys.__stderr__ = reopened(sys.stderr)
    sys.stderr.reconfigure(line_buffering=True)
    os.chdir(request["folder"])
    tempfile.tempdir = None

    command = sys.orig_argv = request["command"]
    sys.argv = command[command.index("-m") + 1 :]
    asked_path = map(os.path.abspath, os.environ["PYTHONPATH"].split(os.pathsep))
    sys.path[:] = dict.fromkeys([*asked_path, *installed_path])
    if "-P" not in command[:2]:
        sys.path.insert(0, request["folder"])
    if module in (warm_start.WORKER, warm_start.HELPER):
        sys.modules.pop(module, None)  # or runpy warns that it was imported before
    runpy.run_module(module, run_name="__main__", alter_sys=True)


def reopened(stream):
    """A stream remembers what kind of file it was first opened on."""
    facts = {"encoding": stream.encoding, "errors": stream.errors}
    return open(stream.fileno(), stream.mode, closefd=False, **facts)


if __name__ == "__main__":
    own_module, listener = sys.argv[1], socket.socket(fileno=int(sys.argv[2]))
    for name, number in (word.split("=") for word in sys.argv[3:]):
        server = socket.socket(fileno=moved_aside(int(number)))
        warm_start.servers[warm_start.key_of(name, os.environ)] = server
    subprocess.Popen = warm_start.Popen
    own_path = os.environ["PYTHONPATH"].split(os.pathsep)
    installed_path = [folder for folder in sys.path if folder not in own_path]
    become(own_module, *serve(own_module, listener), installed_path)
