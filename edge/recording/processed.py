"""What `gazed process` makes of a Pupil Core folder: our samples, over Pupil's own videos."""

from collections.abc import Generator, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from calibration.lens import Lens
from edge.files.shots import Shot
from edge.recording import layout
from edge.recording.native import NativeRecording
from edge.recording.pupil_core import PupilCoreRecording
from firmware_bridge.sample import CameraName


class ProcessedPupilRecording(NativeRecording):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.videos = PupilCoreRecording(folder / layout.PUPIL_CORE)
        self.cameras = self.videos.cameras

    @cached_property
    def lens(self) -> Lens | None:  # type: ignore[override]
        return super().lens or self.videos.lens

    @property
    def lens_known(self) -> bool:
        return super().lens_known if self.calibration_at(0) else self.videos.lens_known

    @property
    def stated_s(self) -> float:
        return self.videos.stated_s

    @cached_property
    def scene_size(self) -> tuple[int, int]:
        return super().scene_size or self.videos.scene_size

    def view_of(self, camera: CameraName) -> dict[str, Any]:
        return self.videos.view_of(camera)

    def frame_times(self, camera: CameraName) -> np.ndarray:
        return self.videos.frame_times(camera)

    def frame_count(self, camera: CameraName) -> int:
        return self.videos.frame_count(camera)

    def numbered_frames(self, camera: CameraName) -> Iterator[tuple[int, int]]:
        return self.videos.numbered_frames(camera)

    def _shots(self, camera: CameraName, colour: bool) -> Generator[Shot, None, None]:
        return self.videos.footage(camera, colour, packed=True).shots


def pupil_folder_of(recording: object) -> PupilCoreRecording | None:
    """The one that holds a recording's videos, if Pupil Capture made them."""
    if isinstance(recording, ProcessedPupilRecording):
        return recording.videos
    return recording if isinstance(recording, PupilCoreRecording) else None
