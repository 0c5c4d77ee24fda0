"""A labelled folder of eye images: `labels.csv`, and the images that it names."""

import csv
import io
import math
from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
from pathlib import Path

from edge.files.atomic import write_atomically
from edge.files.tables import as_text, read_table
from firmware_bridge.sample import EyeState

LABELS = "labels.csv"


@dataclass(frozen=True)
class Label:
    """None is unlabelled: a missing centre does not mean a closed eye."""

    file: str
    subject: str = ""
    sequence: str = ""
    frame: int | None = None
    state: EyeState | None = None
    x: float | None = None
    y: float | None = None
    major: float | None = None
    minor: float | None = None
    angle_deg: float | None = None
    labelled_by: str = ""  # such as "model" or "person"

    def follows(self, earlier: "Label") -> bool:
        """Whether this is the next frame of the same video."""
        if not self.sequence or self.sequence != earlier.sequence or earlier.frame is None:
            return False
        return self.frame == earlier.frame + 1


def labels_file(dataset: Path) -> Path:
    """`dataset` is the folder, or the label file itself."""
    path = dataset / LABELS if dataset.is_dir() else dataset
    if not path.is_file():
        raise ValueError(f"{path} does not exist; name a folder that has a {LABELS}")
    return path


def find_datasets(path: Path) -> list[Path]:
    """The labelled folder itself, or those directly inside it."""
    if path.is_dir() and not (path / LABELS).exists():
        return sorted(found.parent for found in path.glob(f"*/{LABELS}")) or [path]
    return [path]


def subjects_of(dataset: Path) -> set[str]:
    return set(read_table(labels_file(dataset), ["file"]).texts("subject"))


def read_labels(dataset: Path) -> list[Label]:
    """Each `file` is relative to the label file's folder."""
    table = read_table(labels_file(dataset), ["file"])
    if "lp_x" in table and "x" not in table:
        raise ValueError(f"{table.path} labels faces; train on them with --method face")
    if not any(table.texts("state")) and not ("x" in table and "y" in table):
        raise ValueError(f"{table.path} labels nothing; it needs states, or columns x and y")
    files, subjects, sequences, authors = (
        table.texts(name) for name in ("file", "subject", "sequence", "labelled_by")
    )
    states = table.choices("state", [state.value for state in EyeState], blanks=True)
    names = ("frame", "x", "y", "major", "minor", "angle_deg")
    numbers = zip(*(table.numbers(name, blanks=True).tolist() for name in names), strict=True)
    labels = []
    for row, values in enumerate(numbers):
        frame, x, y, major, minor, angle_deg = (None if math.isnan(v) else v for v in values)
        if not files[row]:
            raise table.error(row, "file", "is empty; name the image")
        if (x is None) != (y is None):
            raise table.error(row, "x" if x is None else "y", "is missing half of the centre")
        for name, length in (("major", major), ("minor", minor)):
            if length is not None and length <= 0:
                raise table.error(row, name, "must be above 0, or empty")
        labels.append(
            Label(
                files[row].replace("\\", "/"),
                subjects[row],
                sequences[row],
                None if frame is None else int(frame),
                EyeState(states[row]) if states[row] else None,
                *(x, y, major, minor, angle_deg, authors[row]),
            )
        )
    return labels


def write_labels(folder: Path, labels: Iterable[Label]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(field.name for field in fields(Label))
    for label in labels:
        writer.writerow(map(_cell, astuple(label)))
    write_atomically(folder / LABELS, text.getvalue())


def _cell(value: object) -> object:
    if isinstance(value, str):
        return as_text(str(value))
    return round(value, 3) if isinstance(value, float) else value
