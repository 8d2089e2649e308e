"""`advise`, in the worker."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from atomicbench import units
from atomicbench.advise import cpu, source
from atomicbench.advise.problem import Problem, key_facts, problem_of
from atomicbench.advise.subject import CEILING, StrategySubject
from atomicbench.devices import select
from atomicbench.devices.cpu import machine
from atomicbench.errors import UsageError
from atomicbench.measure import job
from atomicbench.measure.batch import go_round
from atomicbench.measure.pulse import Faults
from atomicbench.measure.subject import COMPILE_S, Observer
from atomicbench.measure.sweep_job import capacity_of
from atomicbench.measure.timed_job import Metric, TimedJob
from atomicbench.options import cases
from atomicbench.options.advice import NOT_TAKEN, STRATEGIES, Advice, language_of
from atomicbench.results.records import AdviceFacts, BuildFacts, Context, StrategyFacts, keys_of
from atomicbench.results.run import Case, attach
from atomicbench.toolchains.provenance import digest
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.reductions import REDUCTIONS
from atomicbench.workload.work import MAX_SLOTS

DEFAULT_KEYS = {"cpu": 10**7, "cuda": 10**8}
BYTES_PER_KEY = 12  # beside its value: itself, and the library's wider copy


class AdviseJob(TimedJob):
    def __init__(self, advice: Advice) -> None:
        self.device = device = select.open_device(advice.device)
        on_cpu, known = device.kind == "cpu", STRATEGIES[device.kind]
        self.pace, self._language = device.pace, language_of(advice, device.kind)
        if lacking := [name for name in advice.backends or () if name not in known]:
            raise UsageError(f"--backends: {lacking[0]} needs a GPU; drop it on the CPU")
        if advice.compiler and not on_cpu:
            raise UsageError("--compiler is for advise on the CPU; drop it, or add --device cpu")
        threads = advice.threads or (["all"] if on_cpu else [1])
        self.settings = self._advice = advice = self.resolved(replace(advice, threads=threads))
        self.labels = [*dict.fromkeys([known[0], *(advice.backends or known)]), CEILING]
        self.groups = [[self._params(g[0])] for g in cases.groups_of(advice, capacity_of(device))]
        if advice.emit and len(self.groups) > 1:
            raise UsageError(
                f"--emit writes one winner, and there are {len(self.groups)} cases; give one "
                "value for each option"
            )

    def _params(self, params: cases.Params) -> cases.Params:
        advice, device = self._advice, self.device
        if not advice.n:
            file = cases.index_files(advice).get(params["pattern"])
            params["n"] = len(file.indices) if file else DEFAULT_KEYS[device.kind]
        needed = params["n"] * (BYTES_PER_KEY + ELEMENTS[params["type"]].size)
        free = min(device.free_bytes(), machine.free_bytes())
        if params["n"] > MAX_SLOTS or needed > free:
            raise UsageError(
                f"--n: {params['n']:,} keys need {units.size(needed)}, and {units.size(free)} is "
                "free; use fewer, and at most 2^31"
            )
        return {k: value for k, value in params.items() if k not in (*NOT_TAKEN, "block_size")}

    def context(self) -> Context:
        self.device.warm_up()
        if self._language == "cpu":
            compiler = cpu.describe(self._advice.compiler)
        else:
            from atomicbench.advise import gpu

            compiler = gpu.describe(self._language)
        texts = b"".join(
            p.read_bytes() for p in sorted((source.SOURCES / self._language).iterdir())
        )
        built = BuildFacts(compiler=compiler, headers_digest=digest(texts))
        context = job.describe(self.device.describe(), {"strategies": built}, self.notes)
        return replace(context, index_files=job.index_facts(self._advice))

    def _bench(self, problem: Problem, params: cases.Params) -> Any:
        if self._language == "cpu":
            return cpu.CpuBench(self.device, problem, params["threads"], self._advice.compiler)
        from atomicbench.advise.gpu import GpuBench

        return GpuBench(self.device, problem, self._language, self._advice.block_size)

    def measure(
        self, groups: Sequence[int], faults: Faults, observer: Observer
    ) -> list[list[Case]]:
        """One at a time, since a case holds all its keys."""
        (params,), advice = self.groups[groups[0]], self._advice
        observer.step(None, COMPILE_S)
        work, reduction = cases.work_of(params, advice), REDUCTIONS[params["op"]]
        problem = problem_of(work.element, reduction, work.pattern, params["n"], advice.seed)
        keys, bench = key_facts(problem.keys, problem.slots), self._bench(problem, params)
        bench.precompile(self.labels)
        subjects = [StrategySubject(problem, name, bench.candidates) for name in self.labels]
        measurement = self.prepared(groups[0], subjects, faults, observer)
        go_round([measurement], self.device, observer)
        (case,) = self.cases_of(groups[0], measurement, Metric(operations=params["n"]))
        for result, subject in zip(case.results, subjects, strict=True):
            if result.status == "ok":
                text = subject.chosen.source
                lines = text and (self._heading(result.backend, params) + text).splitlines()
                attach(
                    result,
                    StrategyFacts({**subject.chosen.settings}, subject.atomics, lines or None),
                )
        ceiling = case.results.pop()
        case.extra |= keys_of(AdviceFacts(keys, ceiling.value))
        if not ceiling.value:
            case.results[0].notes.append(f"there is no ceiling: {'; '.join(ceiling.notes)}")
        return [[case]]

    def _heading(self, strategy: str, params: cases.Params) -> str:
        return source.heading(
            self._language,
            f"`scatter`, at the end, resets `out` and applies {params['op']} with each value to "
            f"the slot that its key names. This is atomicbench's strategy `{strategy}`, as tuned "
            f"for {params['n']:,} keys and {params['array_size']:,} slots on "
            f"{self.device.describe().name}.",
        )
