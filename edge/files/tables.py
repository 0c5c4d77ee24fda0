"""CSV files as people and spreadsheets save them."""

import csv
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

MAX_BYTES = 64 << 20
MAX_CELLS = 16_000_000
MAX_COLUMNS = 1000
MAX_TITLE_LINES = 50
SEPARATORS = ",;\t|"
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
BLANKS = {"", "nan", "na", "n/a", "#n/a", "null", "none"}

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,\s'\u2019]\d{3})+([.,]\d*)?")


def as_text(text: str) -> str:
    """A cell that a spreadsheet shows as it is, instead of running it as a formula."""
    return f"'{text}" if text.lstrip("' ").startswith(FORMULA_STARTS) else text


@dataclass(frozen=True)
class Table:
    path: Path
    separator: str
    columns: dict[str, list[str]]
    lines: list[int]  # of each row in the file

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def error(self, row: int, name: str, problem: str) -> ValueError:
        value = self._cells(name)[row][:40]
        return ValueError(f"{self.path}, line {self.lines[row]}: {name} {value!r} {problem}")

    def texts(self, name: str) -> list[str]:
        return [cell[1:] if as_text(cell[1:]) == cell else cell for cell in self._cells(name)]

    def choices(self, name: str, allowed: Sequence[str], blanks: bool = False) -> list[str]:
        words = [cell.lower() for cell in self._cells(name)]
        for row, word in enumerate(words):
            if word not in allowed and (word or not blanks):
                raise self.error(row, name, f"is not one of {', '.join(allowed)}")
        return words

    def numbers(self, name: str, blanks: bool = False) -> np.ndarray:
        """With `blanks`, an empty cell is NaN, and so is all of a column that the file lacks."""
        values = np.full(len(self), np.nan)
        for row, cell in enumerate(self._cells(name)):
            if not (blanks and cell.lower() in BLANKS):
                try:
                    values[row] = self._number(cell)
                except ValueError as error:
                    raise self.error(row, name, str(error)) from None
        return values

    def integers(self, name: str) -> np.ndarray:
        values = self.numbers(name)
        if (wrong := (values % 1 != 0) | (abs(values) > 2**53)).any():
            raise self.error(int(wrong.argmax()), name, "is not a whole number")
        return values.astype(np.int64)

    def _cells(self, name: str) -> list[str]:
        return self.columns.get(name) or [""] * len(self)

    def _number(self, cell: str) -> float:
        cell = cell.replace("−", "-")
        plain = _NUMBER.fullmatch(cell)
        if _GROUPED.fullmatch(cell) and not (plain and self._decimal_marks == {cell[-4]}):
            raise ValueError("may be a fraction or thousands; save it without digit grouping")
        if not plain:
            raise ValueError("is not a number")
        if not math.isfinite(value := float(cell.replace(",", "."))):
            raise ValueError("is too large")
        return value

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """What the file's other numbers use, which settles one such as 1,234."""
        cells = {cell for column in self.columns.values() for cell in column}
        numbers = list(filter(_NUMBER.fullmatch, cells))
        if self.separator != ";" and not any("," in number for number in numbers):
            return {"."}
        return set("".join(it for it in numbers if not _GROUPED.fullmatch(it))) & set(".,")


def read_table(path: Path, required: Sequence[str]) -> Table:
    """The rows below the first line that names every required column."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError(f"{path} is larger than {MAX_BYTES >> 20} MB; split it")
    try:
        return _parse(path, io.StringIO(content.decode("utf-8-sig"), newline=None), required)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    except csv.Error as error:
        raise ValueError(f"{path} is not a CSV file: {error}") from None


def _parse(path: Path, text: io.StringIO, required: Sequence[str]) -> Table:
    header_line, separator, names = _find_header(path, text, required)
    for name in names:
        if name and names.count(name) > 1:
            raise ValueError(f"{path}, line {header_line}: two columns are named {name}")
    rows, lines = [], []
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    for raw in reader:
        cells, line = [cell.strip() for cell in raw], header_line + reader.line_num
        if any(cells[len(names) :]):
            raise ValueError(
                f"{path}, line {line}: {len(cells)} cells under {len(names)} column names; "
                "with decimal commas, separate the cells by semicolons"
            )
        if any(cells):
            rows.append(cells + [""] * (len(names) - len(cells)))
            lines.append(line)
            if len(rows) * len(names) > MAX_CELLS:
                raise ValueError(f"{path} has more than {MAX_CELLS:,} cells; split it")
    if not rows:
        raise ValueError(f"{path} has no rows below its header")
    columns = {name: [row[index] for row in rows] for index, name in enumerate(names) if name}
    return Table(path, separator, columns, lines)


def _find_header(
    path: Path, text: io.StringIO, required: Sequence[str]
) -> tuple[int, str, list[str]]:
    missing = list(required)
    for number, line in enumerate(islice(text, MAX_TITLE_LINES + 1), 1):
        for separator in SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]
            missing = min(missing, [name for name in required if name not in names], key=len)
            if not missing:
                if len(names) > MAX_COLUMNS:
                    raise ValueError(f"{path} has more than {MAX_COLUMNS} columns")
                return number, separator, names
    raise ValueError(
        f"{path} has no column {', '.join(missing)}; its header must name {', '.join(required)}"
    )
