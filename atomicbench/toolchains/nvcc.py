"""CUDA C++ through nvcc, which has the standard headers that NVRTC lacks."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from atomicbench.cache import cached
from atomicbench.errors import Failure
from atomicbench.options.backends import Backend
from atomicbench.results.records import BuildFacts
from atomicbench.toolchains import cxx_common, scenario_kernel
from atomicbench.toolchains.cxx_common import compiler_stamp, find_compiler, run_compiler
from atomicbench.toolchains.interface import Program, Request, Sources
from atomicbench.toolchains.nvrtc import LOOP, built_from, line_options, options_for, options_with


def in_background(backend: Backend) -> bool:
    return True


def compiler_facts(backend: Backend) -> BuildFacts:
    version = find_compiler(backend.build.compiler)[1]
    return cxx_common.compiler_facts(backend, f"{version} {' '.join(options_for(backend))}")


def _command(backend: Backend, arch: str) -> list[str]:
    cxx_common.require_plain_for_nvcc(backend.build.arguments)
    program = find_compiler(backend.build.compiler)[0]
    return [*program, f"-arch={arch}", *options_with(backend.build.arguments, options_for(backend))]


def sources(backend: Backend, arch: str, text: str) -> Sources:
    with _unit(text) as unit:
        rule, output = unit.with_suffix(".d"), unit.with_suffix(".ptx")
        check = ["-ptx", "-w", "-MD", "-MF", str(rule), "-o", str(output)]
        run_compiler([*_command(backend, arch), *check, str(unit)])
        return Sources(cxx_common.files_in_rule(rule.read_text()) - {unit.resolve()})


def assembly(backend: Backend, arch: str, text: str) -> str:
    with _unit(text) as unit:
        output = unit.with_suffix(".ptx")
        run_compiler([*_command(backend, arch), "-ptx", "-w", "-o", str(output), str(unit)])
        return output.read_text(errors="replace")


@contextmanager
def _unit(text: str) -> Iterator[Path]:
    """A temporary file with this source. A failure's log is given the command that writes it."""
    with tempfile.TemporaryDirectory() as folder:
        unit = Path(folder, "kernel.cu")
        unit.write_text(text)
        try:
            yield unit
        except Failure as failure:
            log = failure.log.replace(f"{folder}/", "")
            failure.log = f"cat >kernel.cu <<'END'\n{text}END\n{log}"
            raise


def build(request: Request) -> Program:
    return cxx_common.build_program(request, _compile)


def _compile(request: Request) -> cxx_common.Built:
    own, shape = request.backend.build, request.shape
    program, version = find_compiler(own.compiler)
    command = [*_command(request.backend, request.arch), *line_options(request, own.arguments)]
    text = cxx_common.source(request.backend, shape, LOOP)
    with _unit(text + scenario_kernel.cxx_source(request.callees)) as unit:
        output = unit.with_suffix(".cubin")

        def run(*more: str) -> str:
            return run_compiler([*command, *more, str(unit)], shape=shape)

        def make() -> tuple[bytes, str]:
            if not request.with_ptx:
                run("-cubin", "-o", str(output))
                return output.read_bytes(), ""
            run("-cubin", "-o", str(output), "--keep", "--keep-dir", str(unit.parent))
            return output.read_bytes(), unit.with_suffix(".ptx").read_text(errors="replace")

        if not own.is_cacheable or any(name.startswith("NVCC_") for name in os.environ):
            cubin, ptx = make()  # those variables hold flags, or name the host's compiler
        else:  # the preprocessed text stands for every header, wherever it was included from
            whole = run("-E").replace(str(unit.parent), "")
            key = whole, command, version, compiler_stamp(program)
            cubin, ptx = cached((cxx_common.without_worker_folder(key), request.with_ptx), make)
    return built_from(request, cubin, ptx)
