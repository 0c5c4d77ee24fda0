"""The folder that a collection fills: short sequences of eye images, and their labels."""

import base64
import math
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from edge.files.atomic import write_atomically
from edge.files.images import read_grey
from edge.files.tables import read_table
from edge.labels.eyes import LABELS, Label, read_labels, write_labels
from firmware_bridge.sample import EyeSample, EyeState

MODEL, PERSON = "model", "person"
ELLIPSE = ("x", "y", "major", "minor", "angle_deg")


class Dataset:
    """Every change is on the disk when its method returns."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sequences: dict[str, list[Label]] = {}
        for label in _collected_labels(folder):
            self._sequences.setdefault(label.sequence, []).append(label)
        for labels in self._sequences.values():
            labels.sort(key=lambda label: label.frame or 0)

    def add(
        self, name: str, subject: str, images: Sequence[np.ndarray], proposed: Sequence[EyeSample]
    ) -> None:
        """Stores a sequence under `name` and a number that no earlier one has."""
        self._folder.mkdir(0o750, parents=True, exist_ok=True)  # the pictures are personal data
        taken = [path.name.partition("-")[0] for path in self._folder.glob("*-*")]
        name = f"{max(map(int, filter(str.isdecimal, taken)), default=0) + 1:04}-{name}"
        labels = []
        for frame, (pixels, eye) in enumerate(zip(images, proposed, strict=True)):
            file = f"{name}/{frame:02}.png"
            write_atomically(self._folder / file, _png(pixels))
            ellipse = {key: getattr(eye, key) for key in ELLIPSE}
            labels.append(
                Label(file, subject, name, frame, eye.state, **ellipse, labelled_by=MODEL)
            )
        self._store(name, labels)

    def overview(self) -> dict[str, Any]:
        return {
            "sequences": [
                {
                    "name": name,
                    "subject": labels[0].subject,
                    "frames": len(labels),
                    "checked": all(label.labelled_by == PERSON for label in labels),
                }
                for name, labels in self._sequences.items()
            ]
        }

    def pictures(self, sequence: str) -> dict[str, Any]:
        images = (read_grey(self._folder / label.file) for label in self._labels(sequence))
        pngs = [base64.b64encode(_png(pixels)).decode() for pixels in images]
        return {"pngs": pngs, **self._described(sequence)}

    def correct(self, sequence: str, index: int, **values: Any) -> dict[str, Any]:
        """Takes a person's word for one frame's state and ellipse."""
        labels = self._labels(sequence).copy()
        if index >= len(labels):
            raise ValueError(f"{sequence} has only {len(labels)} frames")
        labels[index] = replace(labels[index], **values, labelled_by=PERSON)
        self._store(sequence, labels)
        return self._described(sequence)

    def confirm(self, sequence: str) -> None:
        labels = self._labels(sequence)
        self._store(sequence, [replace(label, labelled_by=PERSON) for label in labels])

    def discard(self, sequence: str) -> None:
        """Deletes its rows, then its images."""
        labels = self._labels(sequence)
        self._store(sequence, [])
        for label in labels:
            (self._folder / label.file).unlink(missing_ok=True)

    def _labels(self, sequence: str) -> list[Label]:
        if sequence not in self._sequences:
            raise ValueError(f"there is no sequence {sequence}; reload the page")
        return self._sequences[sequence]

    def _described(self, sequence: str) -> dict[str, Any]:
        return {"labels": [asdict(label) for label in self._labels(sequence)]}

    def _store(self, sequence: str, labels: list[Label]) -> None:
        changed = self._sequences | {sequence: inherit_through_blinks(labels)}
        if any(changed.values()):
            write_labels(self._folder, (label for each in changed.values() for label in each))
        else:  # a table without rows could not be opened again
            (self._folder / LABELS).unlink(missing_ok=True)
        self._sequences = {name: each for name, each in changed.items() if each}


def inherit_through_blinks(labels: Sequence[Label]) -> list[Label]:
    """Blink frames take the pupil of the last open frame, or of the first if none came before.

    The eye is taken to hold still through a blink (Chinsatit and Saitoh 2017, section 4.1). A
    half-covered pupil stays where it is if a person placed it, or if the eye plainly moved.
    """
    donors = [label for label in labels if label.state is EyeState.OPEN and label.x is not None]
    if not donors:
        return list(labels)
    passed, result = 0, []
    for label in labels:
        before, after = donors[max(passed - 1, 0)], donors[min(passed, len(donors) - 1)]
        if label is after:
            passed += 1
        elif label.state is EyeState.CLOSED or (
            label.labelled_by == MODEL and _held_still(before, after)
        ):
            label = replace(label, **{key: getattr(before, key) for key in ELLIPSE})
        result.append(label)
    return result


def _held_still(before: Label, after: Label) -> bool:
    centres = np.array([(before.x, before.y), (after.x, after.y)], float)
    return math.dist(*centres) <= max((before.major or 0) / 4, 2)


def _collected_labels(folder: Path) -> list[Label]:
    """Refuses a label file that saving would damage."""
    path = folder / LABELS
    if not path.exists():
        return []
    labels = read_labels(folder)
    if extra := set(read_table(path, ["file"]).columns) - {field.name for field in fields(Label)}:
        raise ValueError(f"saving {path} would lose its column {min(extra)}; remove that first")
    for label in labels:
        if not label.sequence or label.labelled_by not in (MODEL, PERSON):
            raise ValueError(f"{folder} was not made by `gazed collect`; name a new folder")
        if not (folder / label.file).resolve().is_relative_to(folder.resolve()):
            raise ValueError(f"{path} names {label.file}, outside its folder; remove that row")
    return labels


def _png(pixels: np.ndarray) -> bytes:
    return cv2.imencode(".png", pixels)[1].tobytes()
