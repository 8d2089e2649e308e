"""Copies of the CPU's timed loop with `nop`s in each turn. results/paddings.py says what for.

They are made from the compiler's assembly. So they differ in nothing else, and cost no compiling.
"""

import re

from atomicbench.toolchains.interface import PADDED, TIMED

MARK = "# atomicbench padding"  # a comment to the assembler, which host_loop.hpp has too
_MARKED_LINE = re.compile(rf"^.*{MARK.removeprefix('# ')}.*\n", re.MULTILINE)
# macOS prefixes an underscore. What follows the end, such as a cold path, is not copied: a copy
# that jumps there has the same registers and stack, and finishes its launch in the unpadded loop.
_TIMED_FUNCTION = re.compile(
    rf"^(?P<prefix>_?){TIMED}:(?P<body>.*?\n)[^\n]*(\.cfi_endproc|\.size\s|-- End function)",
    re.MULTILINE | re.DOTALL,
)
_NAMED_LABEL = re.compile(r"(?:^|;)[ \t]*([A-Za-z_.][\w.$]*):", re.MULTILINE)
_SYMBOL = re.compile(r"[\w.][\w.$]*")
_DEBUG_LINE = re.compile(r"^[ \t]*\.(cfi_\w+|loc|loh|file)\b.*\n", re.MULTILINE)


def without_mark(assembly: str) -> str:
    """The assembly as the backend's code is read, with no trace of the padding."""
    return _MARKED_LINE.sub("", assembly)


def with_padded_copies(assembly: str) -> str:
    """The same assembly, which now also defines the rest of PADDED if it defines TIMED."""
    function = _TIMED_FUNCTION.search(assembly)
    if not function:
        return assembly
    copies = []
    for nops, name in enumerate(PADDED[1:], start=1):
        symbol = function["prefix"] + name
        copies.append(f"\t.globl {symbol}\n{symbol}:")
        if ".cfi_lsda" in function["body"]:
            # Its table of exception handlers would not fit a copy, so this names the original.
            copies.append("\n")
        else:
            copies.append(_padded(function["body"], nops) + "\t.p2align 4\n")
    return assembly[: function.start()] + "".join(copies) + assembly[function.start() :]


def _padded(body: str, nops: int) -> str:
    """A function's instructions under labels of their own, with `nop`s in place of the mark."""
    body = _DEBUG_LINE.sub("", body)
    renamed = {label: f"{label}_padded_{nops}" for label in _NAMED_LABEL.findall(body)}
    body = _SYMBOL.sub(lambda symbol: renamed.get(symbol[0], symbol[0]), body)
    return _MARKED_LINE.sub("\tnop\n" * nops, body)
