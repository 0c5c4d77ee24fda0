"""The files of a collection: `labels.csv`, which others may edit meanwhile, and the images."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

import cv2
import numpy as np

from edge.files.atomic import write_atomically
from edge.files.images import read_grey
from edge.files.tables import read_table
from edge.labels.eyes import LABELS, PERSON, UNCHECKED, Label, read_rows, write_labels

Batches = dict[str, list[Label]]
DELETED = "deleted.txt"  # names the images, so that no later round offers them again
_AUTHORS = (UNCHECKED, PERSON, "model")  # gazed 0.3 and 0.4 called their proposals the last


def batch_of(label: Label) -> str:
    """What a person checks at once: a captured sequence, or one frame from footage."""
    return label.sequence or label.file


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._batches: Batches = {}
        self._read_from: bytes | None = None
        self._unreadable: set[str] = set()
        self.read()

    def read(self) -> Batches:
        """As the disk has them now."""
        if (content := self._content()) != self._read_from:
            self._batches = self._parse() if content is not None else {}
            self._read_from = content
        return self._batches

    def write(self, batches: Batches) -> None:
        if labels := [label for batch in batches.values() for label in batch]:
            write_labels(self.folder, labels)
        else:  # a table without rows could not be opened again
            (self.folder / LABELS).unlink(missing_ok=True)
        self._batches = {name: batch for name, batch in batches.items() if batch}
        self._read_from = self._content()

    def has_image(self, label: Label) -> bool:
        return label.file not in self._unreadable and (self.folder / label.file).is_file()

    def pixels(self, label: Label) -> np.ndarray | None:
        """None if the image is missing or damaged."""
        try:
            pixels = read_grey(self.folder / label.file)
        except (OSError, ValueError):
            self._unreadable.add(label.file)
            return None
        self._unreadable.discard(label.file)
        return pixels

    def put_image(self, file: str, content: bytes) -> None:
        self.folder.mkdir(0o750, parents=True, exist_ok=True)  # the pictures are personal data
        write_atomically(self.folder / file, content)

    def take_images(self, labels: Iterable[Label]) -> dict[str, bytes]:
        """Deletes those that no row names any more, and returns what they held."""
        named = {label.file for batch in self._batches.values() for label in batch}
        gone = [it.file for it in labels if it.file not in named and self.has_image(it)]
        taken = {file: (self.folder / file).read_bytes() for file in gone}
        for file in taken:
            (self.folder / file).unlink()
        self._list_deleted(self.deleted() | taken.keys())
        return taken

    def bring_back(self, taken: dict[str, bytes]) -> None:
        for file, content in taken.items():
            self.put_image(file, content)
        self._list_deleted(self.deleted() - taken.keys())

    def deleted(self) -> set[str]:
        path = self.folder / DELETED
        return set(path.read_text("utf-8", "replace").splitlines()) if path.exists() else set()

    def _list_deleted(self, files: set[str]) -> None:
        with suppress(OSError):  # a full disk must not cost the chance to undo
            if not files:
                (self.folder / DELETED).unlink(missing_ok=True)
            elif files != self.deleted():
                write_atomically(self.folder / DELETED, "\n".join(sorted(files)) + "\n")

    def _content(self) -> bytes | None:
        path = self.folder / LABELS
        return path.read_bytes() if path.exists() else None

    def _parse(self) -> Batches:
        """Refuses a label file that saving would damage."""
        path, batches, inside = self.folder / LABELS, Batches(), self.folder.resolve()
        for label in read_rows(self.folder):
            if label.labelled_by not in _AUTHORS or not (label.sequence or "/" in label.file):
                raise ValueError(
                    f"{self.folder} was not made by `gazed collect`; to correct its labels in a "
                    f"new folder, run: gazed collect NEW-FOLDER --from {self.folder}"
                )
            if not (inside / label.file).resolve().is_relative_to(inside):
                raise ValueError(f"{path} names {label.file}, outside its folder; remove that row")
            batches.setdefault(batch_of(label), []).append(label)
        if extra := set(read_table(path, ["file"]).columns) - {it.name for it in fields(Label)}:
            raise ValueError(f"saving {path} would lose its column {min(extra)}; remove that first")
        return {name: sorted(it, key=lambda row: row.frame or 0) for name, it in batches.items()}


def png(pixels: np.ndarray) -> bytes:
    return cv2.imencode(".png", pixels)[1].tobytes()
