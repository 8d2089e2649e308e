"""Running a command in the worker, for the command line and for Python alike."""

from collections.abc import Iterator

from atomicbench.commands.interface import Command, InWorker
from atomicbench.options.settings import Settings
from atomicbench.results.run import Case
from atomicbench.worker.supervisor import Listener, Supervisor


class CommandInWorker(Supervisor):
    """A supervisor that also records how to repeat the run, and what its gate concluded."""

    def __init__(
        self,
        command: Command,
        settings: Settings,
        listen: Listener = lambda kind, content: None,
        verbose: bool = False,
        dry_run: bool = False,
    ) -> None:
        assert command.work, f"`{command.kind}` needs no worker"
        self.command, self._settings = command, settings
        self.work: InWorker = command.work
        super().__init__(command.kind, self.work.module, settings, listen, verbose, dry_run)

    def record_command_line(self, config: str | None = None) -> None:
        line = self.work.repeat_with(self.run.options, self._settings, config)
        self.run.context["command"] = line

    def measure(self) -> Iterator[list[Case]]:
        for cases in super().measure():
            if self.run.complete and (keys := self.command.conclude(self.run).keys):
                self.run.extra["gate"] = keys
            yield cases
