"""The folder that a collection fills, and what a person may do to its labels."""

import base64
import secrets
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edge.labels.eyes import PERSON, UNCHECKED, Label
from firmware_bridge.sample import EyeSample, EyeState
from training.collect.pupils import (
    ELLIPSE,
    inherit_through_blinks,
    lacks_a_pupil,
    usual_width_px,
    with_pupil,
)
from training.collect.store import Store, batch_of, png

MOST_UNDOS, MOST_UNDO_BYTES = 500, 128 << 20


class _Change(NamedTuple):
    batch: str
    place: int  # among the batches
    before: list[Label]
    after: str  # a version
    images: dict[str, bytes]  # that it deleted


class Dataset:
    """Every change starts from the labels on the disk, and is there when its method returns."""

    def __init__(self, folder: Path) -> None:
        self.store = Store(folder)
        self._changes: dict[str, _Change] = {}
        # A closed frame's row holds another frame's pupil, so its own waits here.
        self._set_aside: dict[str, Label] = {}

    def labels(self) -> list[Label]:
        return [label for batch in self.store.read().values() for label in batch]

    def waits(self, label: Label) -> bool:
        return (label.labelled_by != PERSON or lacks_a_pupil(label)) and self.store.has_image(label)

    def add(
        self, name: str, subject: str, images: Sequence[np.ndarray], proposed: Sequence[EyeSample]
    ) -> None:
        """Stores a sequence under `name` and a number that no earlier one has."""
        taken = [path.name.partition("-")[0] for path in self.store.folder.glob("*-*")]
        name = f"{max(map(int, filter(str.isdecimal, taken)), default=0) + 1:04}-{name}"
        labels = []
        for frame, (pixels, eye) in enumerate(zip(images, proposed, strict=True)):
            label = Label(f"{name}/{frame:02}.png", subject, name, frame, eye.state)
            self.store.put_image(label.file, png(pixels))
            labels.append(replace(with_pupil(label, eye), labelled_by=UNCHECKED))
        self.store.write(self.store.read() | {name: inherit_through_blinks(labels)})

    def add_frames(self, labels: Sequence[Label]) -> None:
        """Their images are stored already."""
        self.store.write(self.store.read() | {batch_of(label): [label] for label in labels})

    def overview(self) -> dict[str, Any]:
        return {
            "batches": [
                {
                    "name": name,
                    "subject": labels[0].subject,
                    "checked": not any(map(self.waits, labels)),
                }
                for name, labels in self.store.read().items()
            ]
        }

    def pictures(self, batch: str) -> dict[str, Any]:
        """An image that is missing or damaged is left out."""
        images = ((label.file, self.store.pixels(label)) for label in self._labels(batch))
        pngs = {file: base64.b64encode(png(it)).decode() for file, it in images if it is not None}
        return {"pngs": pngs, **self._described(batch)}

    def correct(self, batch: str, file: str, **changes: Any) -> dict[str, Any]:
        """Takes a person's word for one frame. The rest stays as the disk has it."""
        labels = self._labels(batch).copy()
        index = next((at for at, label in enumerate(labels) if label.file == file), None)
        if index is None or (pixels := self.store.pixels(labels[index])) is None:
            raise ValueError(f"{batch} has no image {file}; reload the page")
        changes = {key: value for key, value in changes.items() if value is not None}
        labels[index] = self._corrected(labels[index], changes, pixels.shape)
        return self._change(batch, inherit_through_blinks(labels))

    def confirm(self, batch: str, version: str, files: Sequence[str]) -> dict[str, Any]:
        """A person saw these `files`, with the labels of that `version`."""
        labels = self._labels(batch, version)
        for number, label in enumerate((it for it in labels if it.file in files), 1):
            if lacks_a_pupil(label):
                which = f"frame {number}" if len(labels) > 1 else "this frame"
                raise ValueError(
                    f"{which} has no pupil yet. Click it, or press C if the lids hide it"
                )
        labels = [replace(it, labelled_by=PERSON) if it.file in files else it for it in labels]
        return self._change(batch, labels)

    def discard(self, batch: str, version: str) -> dict[str, Any]:
        """Deletes its rows, then its images."""
        self._labels(batch, version)
        return self._change(batch, [])

    def undo(self, change: str) -> dict[str, Any]:
        if change not in self._changes:
            raise ValueError("that change is too old to undo")
        batch, place, before, after, images = self._changes[change]
        others = dict(self.store.read())
        if _version(others.pop(batch, [])) != after:
            raise ValueError(f"{batch} was changed elsewhere since, so this was not undone")
        self.store.bring_back(images)
        batches = list(others.items())
        self.store.write(dict([*batches[:place], (batch, before), *batches[place:]]))
        del self._changes[change]
        return {"batch": batch}

    def _corrected(self, label: Label, changes: dict[str, Any], shape: tuple[int, ...]) -> Label:
        was_closed, had_a_pupil = label.state is EyeState.CLOSED, label.x is not None
        if not was_closed:
            self._set_aside[label.file] = label
        else:
            label = with_pupil(label, self._set_aside.get(label.file))
            had_a_pupil = label.x is not None
        if "x" in changes and "state" not in changes and (was_closed or not had_a_pupil):
            # Whoever marks a pupil can see some of it, and mostly all.
            changes["state"] = EyeState.MEDIUM if was_closed and label.sequence else EyeState.OPEN
        label = replace(label, **changes, labelled_by=PERSON)
        if label.x is None or label.y is None or label.state is EyeState.CLOSED:
            return with_pupil(label, None)
        height, width = shape
        if not (-width < label.x < 2 * width and -height < label.y < 2 * height):
            raise ValueError("that centre lies far outside the image")
        if had_a_pupil and changes.keys().isdisjoint(ELLIPSE[2:]):
            return label
        major = label.major or usual_width_px(self.labels(), shape)
        minor, angle_deg = label.minor or major, label.angle_deg or 0
        if minor > major:
            major, minor, angle_deg = minor, major, angle_deg + 90
        return replace(label, major=major, minor=minor, angle_deg=angle_deg % 180)

    def _labels(self, batch: str, version: str | None = None) -> list[Label]:
        if not (labels := self.store.read().get(batch)):
            raise ValueError(f"{batch} is no longer in the folder")
        if version not in (None, _version(labels)):
            raise ValueError("these labels were changed elsewhere. Look at them again")
        return labels

    def _described(self, batch: str) -> dict[str, Any]:
        labels = self.store.read().get(batch, [])
        return {"labels": [vars(label) for label in labels], "version": _version(labels)}

    def _change(self, batch: str, labels: list[Label]) -> dict[str, Any]:
        """The answer names the change, for `undo`."""
        batches, name = self.store.read(), secrets.token_hex(8)
        self.store.write(batches | {batch: labels})
        images = self.store.take_images(batches[batch])
        place = list(batches).index(batch)
        self._changes[name] = _Change(batch, place, batches[batch], _version(labels), images)
        while len(self._changes) > MOST_UNDOS or self._undo_bytes() > MOST_UNDO_BYTES:
            del self._changes[next(iter(self._changes))]
        return {"change": name, **self._described(batch)}

    def _undo_bytes(self) -> int:
        return sum(len(it) for change in self._changes.values() for it in change.images.values())


def _version(labels: Sequence[Label]) -> str:
    """The same for labels in memory and for those read back, which are rounded."""
    rows = [
        [it.file, str(it.state), it.labelled_by, *(_rounded(getattr(it, key)) for key in ELLIPSE)]
        for it in labels
    ]
    return f"{zlib.crc32(repr(rows).encode()):08x}"


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(float(value), 3)
