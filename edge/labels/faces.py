"""A labelled folder of faces: our `labels.csv`, or the GI4E database as it is published."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge.files.tables import MAX_BYTES, read_table
from edge.labels.eyes import LABELS, labels_file, subjects_of
from edge.tracking.face.sample import COLUMNS

GI4E_LABELS = "labels/*image_labels.txt"


class FaceLabel(NamedTuple):
    path: Path
    subject: str
    points_px: np.ndarray  # (6, 2) as in `face.POINTS`; corners may be NaN


def is_face_dataset(dataset: Path) -> bool:
    return bool(_gi4e_files(dataset)) or COLUMNS[0] in read_table(labels_file(dataset), ["file"])


def subjects_in(dataset: Path) -> set[str]:
    """Of a folder of faces or of eye images."""
    if _gi4e_files(dataset):
        return {label.subject for label in read_face_labels(dataset)}
    return subjects_of(dataset)


def read_face_labels(dataset: Path) -> list[FaceLabel]:
    if files := _gi4e_files(dataset):
        # One file lists every image, and one for each subject lists them again.
        labels = {label.path: label for file in files for label in _read_gi4e(file)}
        if not labels:
            raise ValueError(f"{files[0].parent} lists no images; unpack GI4E again")
        return list(labels.values())

    table = read_table(labels_file(dataset), ["file", *COLUMNS[:4]])
    columns = [table.numbers(name, blanks=name not in COLUMNS[:4]) for name in COLUMNS]
    points_px = np.column_stack(columns).reshape(-1, 6, 2)
    files_named = [name.replace("\\", "/") for name in table.texts("file")]
    for row, (left, right, *_) in enumerate(points_px):
        if not files_named[row]:
            raise table.error(row, "file", "is empty; name the image")
        if left[0] >= right[0]:
            raise table.error(row, "lp_x", "is not left of rp_x; l is the image's left eye")
    paths = [table.path.parent / name for name in files_named]
    return list(map(FaceLabel, paths, table.texts("subject"), points_px))


def _gi4e_files(dataset: Path) -> list[Path]:
    if (dataset / LABELS).exists():
        return []
    return sorted(file for file in dataset.glob(GI4E_LABELS) if not file.name.startswith("."))


def _read_gi4e(file: Path) -> list[FaceLabel]:
    """Each line has an image's name, then x and y of corner, pupil and corner for each eye."""
    if file.stat().st_size > MAX_BYTES:
        raise ValueError(f"{file} is larger than {MAX_BYTES >> 20} MB; unpack GI4E again")
    labels = []
    for number, line in enumerate(file.read_text("utf-8-sig", "replace").splitlines(), 1):
        if not line.strip():
            continue
        name, *cells = line.split()
        try:
            points_px = np.array(cells, float).reshape(6, 2)
        except ValueError:
            points_px = np.zeros((6, 2))
        if not np.isfinite(points_px).all() or points_px[1, 0] == points_px[4, 0]:
            raise ValueError(f"{file}, line {number}: expected an image's name and six points")
        if points_px[1, 0] > points_px[4, 0]:
            points_px = points_px[::-1]
        # The labels come from MATLAB, which counts pixels from 1.
        points_px = points_px[[1, 4, 0, 2, 3, 5]] - 1
        labels.append(FaceLabel(file.parents[1] / "images" / name, name.split("_")[0], points_px))
    return labels
