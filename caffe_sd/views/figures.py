"""The look that our plots share."""

from typing import Any

from caffe_sd.support.errors import import_extra


def panels(count: int, rows: int = 1) -> tuple[Any, Any]:
    """A figure, and its axes: `count` in each row, one row after another."""
    library = import_extra("matplotlib.figure", "pictures")
    figure = library.Figure((5.2 * count, 4 * rows), dpi=110, layout="constrained")
    cells = figure.subplots(rows, count, squeeze=False).ravel()
    for axes in cells:
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, cells
