"""Options from a TOML file."""

import os
import re
import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from atomicbench.errors import UsageError, nearest
from atomicbench.files import read_text
from atomicbench.options.backends import NAMES
from atomicbench.options.settings import Options
from atomicbench.options.sweep import PATTERNS

MAX_CONFIG_BYTES = 1 << 20
# tomllib's memory grows with the square of a dotted key's parts. No key of ours has over three.
MAX_KEY_PARTS = 16
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_DEEP_KEY = re.compile(
    rf"(?:^|[{{,])[ \t\[]*+(?:{_KEY_PART}[ \t]*+\.[ \t]*+){{{MAX_KEY_PARTS}}}", re.MULTILINE
)


def read_config(path: Path, kinds: Sequence[type[Options]]) -> dict[str, Any]:
    """Values for the fields of `kinds`, with paths made relative to the working directory."""
    text = read_text(path, MAX_CONFIG_BYTES)
    if deep := _DEEP_KEY.search(text):
        line = text.count("\n", 0, deep.end()) + 1
        raise UsageError(
            f"{path}: the key on line {line} has over {MAX_KEY_PARTS} dotted parts; write lines "
            'like types = ["int32"]'
        )
    try:
        document = tomllib.loads(text)
        repr(document)  # this raises for a hexadecimal number that is too long to print
    except (ValueError, RecursionError) as error:
        cause = "a number is too long" if "digits" in str(error) else str(error)
        if place := re.search(r"at line (\d+)", cause):  # `ascii` shows a no-break space
            refused = text.split("\n")[int(place[1]) - 1]
            cause += f", which is {refused[:60]!a}"
        raise UsageError(
            f'{path} is not TOML: {cause}; write lines like types = ["int32"]'
        ) from None
    specs = {spec.name: spec for kind in kinds for spec in fields(kind)}
    config = _with_plain_keys(document, path)
    if unknown := [key for key in config if key not in specs]:
        key = unknown[0]
        raise UsageError(f"{path}: unknown key {key!r}; did you mean {nearest(key, specs)}?")

    tables = config.get("backend", {})
    if not (isinstance(tables, dict) and all(isinstance(t, dict) for t in tables.values())):
        raise UsageError(f"{path}: backend holds [backend.NAME] tables; did you mean backends?")
    # The values that are names and not paths, by key.
    words = {"backends": {*NAMES, *map(str.lower, tables)}, "file": NAMES, "pattern": PATTERNS}
    paths = {"file", *(name for name, spec in specs.items() if spec.metadata.get("is_path"))}

    def with_paths(options: dict[str, Any]) -> dict[str, Any]:
        return {
            key: _beside(path, key, value, words.get(key, ())) if key in paths else value
            for key, value in options.items()
        }

    config = with_paths(config)
    if tables:
        config["backend"] = {
            name: with_paths(_with_plain_keys(t, path)) for name, t in tables.items()
        }
    return config


def _with_plain_keys(table: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """The table with keys such as `Block-Size` written as `block_size`."""
    plain = {}
    for key, value in table.items():
        name = key.strip().lower().replace("-", "_")
        if name in plain:
            raise UsageError(f"{path}: {name} is set twice; remove one")
        plain[name] = value
    return plain


def _beside(config: Path, key: str, value: Any, words: Collection[str]) -> Any:
    """Put the config's folder before each path in a value. `words` are names, and stay."""
    if isinstance(value, list):
        return [_beside(config, key, item, words) for item in value]
    if not isinstance(value, str) or not value.strip() or value.lower() in words:
        return value
    if key == "compiler" and os.sep not in value:  # a name on the PATH
        return value
    joined = str(config.parent / os.path.expanduser(value))
    if key in ("backends", "pattern") and not os.path.isfile(joined):
        if "," in value:
            return ",".join(_beside(config, key, part.strip(), words) for part in value.split(","))
        if "." not in value:  # a misspelt name, which is best refused as it was written
            return value
    return joined
