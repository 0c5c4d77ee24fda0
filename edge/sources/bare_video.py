"""A video of one eye as a recording, which is tracked as its samples are read."""

from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, Literal

import numpy as np

from edge.files.shots import Shot
from edge.pipeline.rig import Headset
from edge.recording.contents import Recording
from edge.recording.layout import StoredNotice
from edge.sources.footage import open_footage
from edge.sources.rows import Job, samples
from firmware_bridge.sample import CameraName, GazeSample


class BareVideo(Recording):
    """It counts as the right eye, and as having begun when the file was last written."""

    lens, lens_known = None, False

    def __init__(self, path: Path, half: Literal["left", "right"] | None = None) -> None:
        self._half = half
        self.folder, self.cameras, self.start_ns = path, ("right",), 0
        self.info = {"video": path.name}
        self._times_ns: list[int] = []

    @property
    def start_unix_ns(self) -> int:
        return self.folder.stat().st_mtime_ns

    def samples(self) -> Iterator[GazeSample]:
        self._times_ns = []
        with closing(samples(Job(self.folder, Headset(), half=self._half))) as tracked:
            for sample in tracked:
                self._times_ns.append(sample.capture_ns)
                yield sample

    def samples_with_progress(self) -> Iterator[GazeSample]:
        return self.samples()  # tracking shows its own

    def view_of(self, camera: CameraName) -> dict[str, Any]:
        return {"half": self._half}

    def notices(self) -> Iterator[StoredNotice]:
        return iter(())

    def frame_times(self, camera: CameraName) -> np.ndarray:
        """Of the frames that have been tracked."""
        return np.array(self._times_ns if camera == "right" else [], np.int64)

    def _shots(self, camera: CameraName, colour: bool) -> Generator[Shot, None, None]:
        with open_footage(self.folder, colour) as footage:
            yield from footage
