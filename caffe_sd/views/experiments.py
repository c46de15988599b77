"""Tables and pictures of the experiments on residual blocks."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from caffe_sd.support.errors import import_extra
from caffe_sd.views.curves import ACCURACY
from caffe_sd.views.figures import panels
from caffe_sd.views.spreadsheets import as_text
from caffe_sd.views.tables import format_table, printable

_LABELS = 10


class Lesion(NamedTuple):
    """A net's score once this block has gone too. The whole net's has no block."""

    block: str
    milliseconds: float
    outputs: dict[str, float]


class Gradients(NamedTuple):
    blocks: list[str]
    # By the last iteration of each window.
    means: dict[int, NDArray[np.float64]]


def _write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
        )


def _lesion_header(lesions: Sequence[Lesion]) -> list[str]:
    return ["left out", "last to go", "ms a batch", *lesions[0].outputs]


def lesion_table(lesions: Sequence[Lesion]) -> str:
    rows = [
        [str(count), block, f"{time:.2f}", *(f"{value:.4f}" for value in outputs.values())]
        for count, (block, time, outputs) in enumerate(lesions)
    ]
    header = _lesion_header(lesions)
    return format_table(header, rows, [header[0], *header[2:]])


def write_lesions(lesions: Sequence[Lesion], folder: Path) -> None:
    rows = [[at, *one[:2], *one.outputs.values()] for at, one in enumerate(lesions)]
    _write_csv(folder / "lesion.csv", [_lesion_header(lesions), *rows])
    names = sorted(lesions[0].outputs, key=lambda name: not ACCURACY.search(name))[:3]
    figure, cells = panels(len(names), rows=2)
    times = [one.milliseconds for one in lesions]
    for name, by_count, by_time in zip(names, *cells.reshape(2, -1), strict=True):
        values = [one.outputs[name] for one in lesions]
        by_count.plot(values, "-o", markersize=3.5, linewidth=1.2)
        by_count.set(xlabel="blocks left out")
        by_count.locator_params("x", integer=True)
        # Times drift on a busy machine, and a line through them would double back.
        by_time.plot(times, values, "o", markersize=3.5)
        for count in range(0, len(lesions), len(lesions) // _LABELS + 1):
            place = {"xytext": (3, 4), "textcoords": "offset points", "fontsize": 8}
            by_time.annotate(count, (times[count], values[count]), **place)
        by_time.set(xlabel="ms a batch (numbers: blocks left out)", xlim=(0, None))
        for axes in by_count, by_time:
            axes.set_ylabel(printable(name), parse_math=False)
    figure.suptitle("As the least useful blocks go")
    figure.savefig(folder / "lesion.png")


def write_gradients(gradients: Gradients, folder: Path) -> None:
    rows = [
        [at, *("" if np.isnan(mean) else mean for mean in means)]
        for at, means in gradients.means.items()
    ]
    _write_csv(folder / "gradients.csv", [["iteration", *gradients.blocks], *rows])
    iterations, means = np.array(list(gradients.means)), np.stack([*gradients.means.values()])
    numbers = np.arange(len(gradients.blocks))
    figure, (over_time, by_depth) = panels(2)
    _draw_family(figure, over_time, iterations, means.T, numbers, "iteration", "block")
    _draw_family(figure, by_depth, numbers, means, iterations, "block", "iteration")
    figure.suptitle("Mean |gradient| of each branch's weights, when it runs")
    figure.savefig(folder / "gradients.png")


def _draw_family(
    figure: Any, axes: Any, x: Any, curves: Any, keys: Any, along: str, across: str
) -> None:
    """One curve for each key, coloured by it."""
    whole = import_extra("matplotlib.ticker", "pictures").MaxNLocator
    colours = import_extra("matplotlib.cm", "pictures").ScalarMappable(
        cmap="viridis" if across == "block" else "plasma"
    )
    colours.set_clim(keys[0], max(keys[-1], keys[0] + 1))
    for key, curve in zip(keys, curves, strict=True):
        is_shown = curve > 0
        style = {"linewidth": 1, "marker": "." * (int(is_shown.sum()) < 2)}
        axes.plot(x[is_shown], curve[is_shown], color=colours.to_rgba(key), **style)
    axes.set(xlabel=along, yscale="log" if (curves > 0).any() else "linear")
    axes.xaxis.set_major_locator(whole("auto", integer=True, steps=[1, 2, 5, 10]))
    figure.colorbar(colours, ax=axes, label=across, ticks=whole(6, integer=True))
