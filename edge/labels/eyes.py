"""A labelled folder of eye images: `labels.csv`, and the images that it names."""

import csv
import io
import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path

import cv2
import numpy as np

from edge.files.atomic import write_atomically
from edge.files.tables import as_text, read_table
from firmware_bridge.sample import EyeState

LABELS = "labels.csv"
# Values of `labelled_by`. A proposal that waits for a person is no label yet.
UNCHECKED, PERSON = "unchecked", "person"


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
    aperture_px: float | None = None
    iris_px: float | None = None
    lids: tuple[tuple[float, float], ...] = ()  # the opening between them, as a polygon

    def gap_px(self, shape: tuple[int, ...]) -> float | None:
        """Between the lids, in an image of this shape."""
        return gap_px(np.array(self.lids), shape) if self.lids else self.aperture_px

    def follows(self, earlier: "Label") -> bool:
        """Whether this is the next frame of the same video."""
        if not self.sequence or self.sequence != earlier.sequence or earlier.frame is None:
            return False
        return self.frame == earlier.frame + 1


def gap_px(outline: np.ndarray, shape: tuple[int, ...]) -> float:
    """The diameter of the largest circle in a polygon that has its centre in the frame."""
    margin = max(shape) // 4
    inside = np.zeros((shape[0] + 2 * margin, shape[1] + 2 * margin), np.uint8)
    cv2.fillPoly(inside, [np.round(outline + margin).astype(np.int32)], 1)
    depth = cv2.distanceTransform(inside, cv2.DIST_L2, 5)[margin:-margin, margin:-margin]
    x, y = cv2.minMaxLoc(depth)[3]
    polygon = outline.astype(np.float32)
    near = ((x + right, y + down) for right in (-0.5, 0, 0.5) for down in (-0.5, 0, 0.5))
    return 2 * max(0, *(cv2.pointPolygonTest(polygon, point, True) for point in near))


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
    """Those to learn from and to score by. Each `file` is relative to the label file's folder."""
    if labels := [row for row in read_rows(dataset) if row.labelled_by != UNCHECKED]:
        return labels
    raise ValueError(
        f"nobody has checked a label of {dataset} yet; do that with: gazed collect {dataset}"
    )


def read_rows(dataset: Path) -> list[Label]:
    """The labels, and the proposals that wait for a person."""
    table = read_table(labels_file(dataset), ["file"])
    if "lp_x" in table and "x" not in table:
        raise ValueError(f"{table.path} labels faces; train on them with --method face")
    labelled = any(any(table.texts(name)) for name in ("state", "aperture_px", "iris_px", "lids"))
    if not labelled and not ("x" in table and "y" in table):
        raise ValueError(f"{table.path} labels nothing; it needs states, lids, or columns x and y")
    files, subjects, sequences, authors, outlines = (
        table.texts(name) for name in ("file", "subject", "sequence", "labelled_by", "lids")
    )
    states = table.choices("state", [state.value for state in EyeState], blanks=True)
    names = ("frame", "x", "y", "major", "minor", "angle_deg", "aperture_px", "iris_px")
    numbers = zip(*(table.numbers(name, blanks=True).tolist() for name in names), strict=True)
    labels = []
    for row, values in enumerate(numbers):
        known = (None if math.isnan(value) else value for value in values)
        frame, x, y, major, minor, angle_deg, aperture_px, iris_px = known
        if not files[row]:
            raise table.error(row, "file", "is empty; name the image")
        if (x is None) != (y is None):
            raise table.error(row, "x" if x is None else "y", "is missing half of the centre")
        for name, length in (("major", major), ("minor", minor), ("iris_px", iris_px)):
            if length is not None and length <= 0:
                raise table.error(row, name, "must be above 0, or empty")
        if aperture_px is not None and aperture_px < 0:
            raise table.error(row, "aperture_px", "must be 0 or more, or empty")
        try:
            lids = _polygon(outlines[row])
        except ValueError:
            raise table.error(row, "lids", "must be three or more points: x y x y x y") from None
        labels.append(
            Label(
                files[row].replace("\\", "/"),
                subjects[row],
                sequences[row],
                None if frame is None else int(frame),
                EyeState(states[row]) if states[row] else None,
                *(x, y, major, minor, angle_deg, authors[row], aperture_px, iris_px, lids),
            )
        )
    return labels


def _polygon(text: str) -> tuple[tuple[float, float], ...]:
    numbers = [float(word) for word in text.split()]
    if 0 < len(numbers) < 6 or not all(abs(number) < 1e6 for number in numbers):
        raise ValueError(text)
    return tuple(zip(numbers[::2], numbers[1::2], strict=True))


def write_labels(folder: Path, labels: Iterable[Label]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(field.name for field in fields(Label))
    for label in labels:
        writer.writerow(map(_cell, vars(label).values()))
    write_atomically(folder / LABELS, text.getvalue())


def _cell(value: object) -> object:
    if isinstance(value, str):
        return as_text(str(value))
    if isinstance(value, tuple):
        return " ".join(f"{number:.1f}" for point in value for number in point)
    return round(value, 3) if isinstance(value, float) else value
