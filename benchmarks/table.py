"""Aligned columns for the terminal."""

from collections.abc import Sequence


def format_table(rows: Sequence[Sequence[object]], decimals: int = 1) -> str:
    """The first column is flush left, the others flush right. None is a dash."""

    def text(value: object) -> str:
        if isinstance(value, float):
            return f"{value:.{decimals}f}"
        return "-" if value is None else str(value)

    cells = [[text(value) for value in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, values, widths)]).rstrip()
        for name, *values in cells
    )
