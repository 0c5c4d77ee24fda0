"""What every kind of recording folder offers."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from calibration.lens import Lens, resized_px
from calibration.model import Calibration, RigName
from edge.cameras.settings import NO_VIEW
from edge.files.shots import Footage, Shot
from edge.recording.layout import StoredNotice
from edge.tracking.events import Event, find_events
from firmware_bridge.sample import CameraName, GazeSample, NoGaze

TYPICAL_FOV_DEG = 80


class Recording(ABC):
    """Times in nanoseconds are on the recording's own clock, which all its cameras share."""

    folder: Path
    cameras: tuple[CameraName, ...]  # those with video
    start_ns: int
    info: dict[str, Any]

    @abstractmethod
    def samples(self) -> Iterator[GazeSample]: ...

    @abstractmethod
    def notices(self) -> Iterator[StoredNotice]: ...

    @abstractmethod
    def frame_times(self, camera: CameraName) -> np.ndarray:
        """One int64 for each frame; empty for a camera that was not recorded."""

    @abstractmethod
    def _shots(self, camera: CameraName, colour: bool) -> Generator[Shot, None, None]:
        """They may be packed."""

    @property
    @abstractmethod
    def start_unix_ns(self) -> int: ...

    @property
    @abstractmethod
    def lens(self) -> Lens | None:
        """The scene camera's, if it is known or was assumed."""

    @property
    @abstractmethod
    def lens_known(self) -> bool:
        """Whether angles can be trusted."""

    @property
    def stated_s(self) -> float:
        """How long it ran by its own account, which may be past its last sample; 0 if unknown."""
        return 0.0

    @property
    def first_eye(self) -> CameraName:
        return next((camera for camera in self.cameras if camera != "scene"), "right")

    @property
    def from_webcam(self) -> bool:
        settings = self.info.get("settings")
        return isinstance(settings, dict) and settings.get("face") is True

    def tag_notices(self) -> Iterator[StoredNotice]:
        """The surfaces of the run, and the tags that each scene frame showed of them."""
        return iter(())

    def calibration_at(self, time_s: float) -> Calibration | None:
        return None

    def calibration_changes(self) -> list[tuple[int, Calibration | None]]:
        """Each with its time in nanoseconds, from the first calibration on."""
        return []

    def calibration_schedule(self) -> list[tuple[float, Calibration | None]]:
        """From which second each holds. The first holds from the start, unless gaze lacked one."""
        schedule = [(self.seconds(time_ns), it) for time_ns, it in self.calibration_changes()]
        if schedule:
            earlier = takewhile(
                lambda it: self.seconds(it.capture_ns) < schedule[0][0], self.samples()
            )
            if not any(sample.reason is NoGaze.UNCALIBRATED for sample in earlier):
                schedule[0] = -math.inf, schedule[0][1]
        return schedule

    def view_of(self, camera: CameraName) -> dict[str, Any]:
        """The settings that cropped and turned its frames. An eye's are stored without them."""
        return dict(NO_VIEW)

    def check_rig(self, rig: RigName) -> None:
        """An eye tracker would find some pupil in a whole face, and a wrong one."""
        if self.from_webcam and rig != "webcam":
            raise ValueError(f"{self.folder} was recorded from a webcam; add --face")

    def footage(self, camera: CameraName, colour: bool = False, packed: bool = False) -> Footage:
        if camera not in self.cameras:
            present = ", ".join(self.cameras) or "none"
            raise ValueError(f"{self.folder} has no {camera} video; its cameras are: {present}")
        shots = self._shots(camera, colour)
        shots = shots if packed else (shot.unpacked(colour) for shot in shots)
        return Footage(shots, self.frame_count(camera))

    def frame_count(self, camera: CameraName) -> int:
        """Good enough for a progress bar."""
        return len(self.frame_times(camera))

    def numbered_frames(self, camera: CameraName) -> Iterator[tuple[int, int]]:
        """Each frame's time, and the number that its camera gave it."""
        return zip(map(int, self.frame_times(camera)), count())

    def samples_with_progress(self) -> Iterable[GazeSample]:
        """There is about one sample for each frame of the first eye."""
        expected = len(self.frame_times(self.first_eye)) or None
        return tqdm(self.samples_in_scene(), "Samples", expected, unit="sample", disable=None)

    def samples_in_scene(self) -> Iterator[GazeSample]:
        """With all gaze at `scene_size`, though the scene camera came back in another size."""
        changes, then = deque(self.calibration_changes()), None
        for sample in self.samples():
            while changes and changes[0][0] <= sample.capture_ns:
                calibration = changes.popleft()[1]
                then = calibration.views.get("scene") if calibration else None
            if then and sample.valid and (size := self.scene_size) and then.size != size:
                x, y = resized_px((sample.gaze_x, sample.gaze_y), then.size, size).tolist()
                sample = replace(sample, gaze_x=x, gaze_y=y)
            yield sample

    def find_events(self, samples: Iterable[GazeSample] | None = None) -> list[Event]:
        """In `samples_in_scene`, or in those same samples as they pass through other work."""
        changes_ns = [time_ns for time_ns, _ in self.calibration_changes()[1:]]
        samples = self.samples_in_scene() if samples is None else samples
        return find_events(samples, self.scene_lens, self.lens_known, changes_ns)

    def annotations(self) -> Iterator[StoredNotice]:
        return (notice for notice in self.notices() if notice.subject == "annotation")

    def seconds(self, time_ns: int) -> float:
        return (time_ns - self.start_ns) / 1e9

    def first_picture(self, camera: CameraName) -> np.ndarray | None:
        """None if the video is absent or unreadable, which need not spoil the gaze data."""
        with suppress(ValueError), self.footage(camera, colour=True) as shots:
            return next((shot.pixels for shot in shots if shot.pixels is not None), None)
        return None

    @cached_property
    def scene_size(self) -> tuple[int, int] | None:
        """Width and height of the image that gaze positions refer to."""
        if (picture := self.first_picture("scene")) is not None:
            return picture.shape[1], picture.shape[0]
        return self.lens.resolution if self.lens else None

    @cached_property
    def scene_lens(self) -> Lens | None:
        """The lens, or else a typical one: good enough to tell fixations from saccades."""
        if self.lens or not self.scene_size:
            return self.lens
        return Lens.from_fov(self.scene_size, TYPICAL_FOV_DEG)
