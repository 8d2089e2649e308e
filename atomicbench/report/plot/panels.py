"""The grid of panels in a picture."""

import math
from typing import Any

from matplotlib.figure import Figure

from atomicbench import units

MAX_PANELS = 36


def add_panels(figure: Figure, count: int, width: float, height: float) -> list[Any]:
    """Add `count` panels, or at most MAX_PANELS, each of this size in inches."""
    count = min(count, MAX_PANELS)
    columns = min(count, max(3, math.ceil(math.sqrt(count))))
    rows = units.ceil_div(count, columns)
    figure.set_size_inches(max(7, columns * width), max(4, rows * height + 0.6))
    return [figure.add_subplot(rows, columns, at + 1) for at in range(count)]
