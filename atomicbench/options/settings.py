"""Options as dataclass fields. The flags, the config keys and the Python API all come from them."""

from collections.abc import Callable, Sequence
from dataclasses import Field, dataclass, field, fields
from typing import Any

from atomicbench.errors import UsageError
from atomicbench.options import parsers

MAX_ITERATIONS = 1000  # more could fill the driver's queue while the stream is held
MAX_SAMPLES = 100_000
MAX_CASES = 50_000


class Unasked(float):
    """A default that can be told from the same number given by a user."""


class UnaskedList(tuple[str, ...]):
    """The same for a list."""


def option(default: Any, parse: parsers.Parser, metavar: str, help: str, **traits: Any) -> Any:
    """A dataclass field that is also a flag and a config key.

    With the trait `many`, the flag may be repeated. With `adds_up` it may too, and each value is
    parsed by itself. With `is_path`, a value in a config file is relative to that file.
    """
    metadata = {"parse": parse, "metavar": metavar, "help": help, **traits}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class Axis:
    """What follows from an option that a sweep takes the product of."""

    param: str = ""  # its key in a case's params, if that is not the option's name
    heading: str = ""  # in a table, if that is not the param
    version_1: Any = None  # its value in a saved case whose params do not have it
    device: str | None = None  # the only device on which it may have another value
    shape: Callable[[Any], dict[str, Any]] | None = None  # the `Shape` fields that it sets
    work: Callable[[Any], dict[str, Any]] | None = None  # the `Work` fields that it sets
    together: bool = False  # whether its values take turns, so that their samples pair up


def axis(
    default: Any,
    parse: parsers.Parser,
    help: str,
    doubling: bool = False,
    is_path: bool = False,
    **facts: Any,
) -> Any:
    """An option that takes a list. `facts` are the fields of `Axis`."""
    traits = {"many": True, "is_path": is_path, "axis": Axis(**facts)}
    return option(default, parsers.axis(parse, doubling), "LIST", help, **traits)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class Options:
    """Parses every field as it is made, so that an instance is always valid."""

    def __post_init__(self) -> None:
        for spec in fields(self):
            value = getattr(self, spec.name)
            is_given = value is not spec.default and not isinstance(value, Unasked | UnaskedList)
            if "parse" in spec.metadata and is_given:
                object.__setattr__(self, spec.name, parsed(spec, value))


def parsed(spec: Field[Any], value: Any) -> Any:
    """The option's value, or its default for None. An error names the flag."""
    if value is None:
        return spec.default
    try:
        return spec.metadata["parse"](value)
    except UsageError as error:
        raise UsageError(f"{flag(spec.name)}: {error}") from None
    except OSError as error:
        raise UsageError(f"{flag(spec.name)}: {error.strerror}; check the path") from None


def _real_device(value: Any) -> str:
    if str(value).strip().lower() == "model":
        raise UsageError("the model only checks, and times nothing; run `atomicbench check` on it")
    return str(parsers.matching(r"auto|cpu|cuda(:[0-9]{1,3})?", "auto, cpu, cuda or cuda:1")(value))


@dataclass(frozen=True, kw_only=True)
class Settings(Options):
    """What a sweep and a probe have in common."""

    device: str = option(
        "auto",
        _real_device,
        "NAME",
        "cpu, cuda or cuda:1. auto takes the CPU only where there is no GPU.",
    )
    threads: Sequence[int | str] = axis(
        (1,), parsers.count_or_all(4096), "CPU threads; all is the usable cores.", doubling=True,
        version_1=1, device="cpu", work=lambda count: {"threads": count},
    )  # fmt: skip
    iterations: int | None = option(
        None, parsers.count(MAX_ITERATIONS), "COUNT", "Launches in a sample. [default: calibrated]"
    )
    samples: int | None = option(
        None, parsers.count(MAX_SAMPLES), "COUNT", "Samples of each backend. [default: calibrated]"
    )
    budget: float | None = option(
        None,
        parsers.seconds,
        "TIME",
        "After this, a case stops narrowing its interval. [default: 3s on a GPU, 0.4s on the CPU]",
    )
    timeout: float = option(
        Unasked(30),
        parsers.positive_seconds,
        "TIME",
        "After this, a case stops short of N. By default, one that cannot reach N stops early.",
    )
    threshold: str = option(
        "2%", parsers.percent, "PERCENT", "The smallest difference that gets a winner."
    )
    seed: int = option(
        0, parsers.count(2**63, least=0), "NUMBER", "For the patterns and the order of samples."
    )
    label: str | None = option(None, parsers.line, "TEXT", "The run's name in reports.")


@dataclass(frozen=True, kw_only=True)
class Output(Options):
    """Where a run goes, and in what form."""

    format: str = option(
        "markdown",
        parsers.choice(("markdown", "json", "csv", "gbench"), {"md": "markdown"}),
        "NAME",
        "markdown, json, csv or gbench (Google Benchmark's JSON).",
    )
    output: str | None = option(
        None, parsers.path, "FILE", "Also save the run as JSON, as cases finish.", is_path=True
    )
    plot: str | None = option(None, parsers.path, "FILE", "Also draw a .png or .svg.", is_path=True)
    bytes: bool = option(False, parsers.boolean, "", "Add byte counts to the table.")
    all_rows: bool = option(
        False, parsers.boolean, "", "Give every case a row, though the backends are the same."
    )
