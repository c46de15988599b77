"""Aligned plain-text tables."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """A name from a user's file cannot break a line or steer the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def format_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], numbers: Sequence[str] = ()
) -> str:
    """The columns named in `numbers` are aligned to the right."""
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    pads = [str.rjust if name in numbers else str.ljust for name in header]
    return "\n".join(
        "  ".join(
            pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)
        ).rstrip()
        for row in cells
    )


def short_count(count: float) -> str:
    for size, unit in (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if count >= 0.9995 * size:
            return f"{count / size:.3g} {unit}"
    return f"{count:g}"
