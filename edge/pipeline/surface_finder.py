"""The slow stage that finds tags in the scene, and says how each surface lies."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from calibration.lens import Lens
from calibration.model import Calibration
from calibration.stored import Size
from calibration.surface import Placement, Surface, Tags
from calibration.surface_pose import PoseFilter
from edge.calibrating import tags as tag_images
from edge.calibrating.keeper import Keeper
from edge.calibrating.surfaces import SurfaceStore
from edge.core.frame import Frame
from edge.core.notices import FixationOnSurface, Notice
from edge.core.services import Service
from edge.core.status import SurfaceStatus
from edge.pipeline.surfaces import MAX_AGE_NS, SurfaceMapper
from firmware_bridge.sample import CameraName, GazeSample

SEARCH_EVERY_NS = 200_000_000  # a search of the whole frame costs several followed ones
JUST_LOST_NS = 400_000_000  # for this long, every frame is searched
REREAD_NS = 1_000_000_000


def on_the_eyes_clock(scene_ns: int, calibration: Calibration | None) -> int:
    return scene_ns - round(calibration.scene_delay_s * 1e9) if calibration else scene_ns


class SurfaceLocator:
    """From scene frames, or from tags that were found in them before, to placements."""

    def __init__(self, surfaces: Sequence[Surface], lens: Lens) -> None:
        self.lens = lens
        self.filters = [PoseFilter(surface, lens) for surface in surfaces]
        self._tags: Tags = {}
        self._drift = np.zeros(2)  # of the tags, from the frame before the last to the last
        self._searched_ns: int | None = None

    def find(self, pixels: np.ndarray, time_ns: int) -> Tags:
        """Give the result to `place` before the next frame."""
        expected = dict(self._tags)
        for pose in self.filters:
            expected |= pose.expected() if pose.used else {}
        tags = tag_images.follow(pixels, {id_: it + self._drift for id_, it in expected.items()})
        lost = [it for it in self.filters if len(tags.keys() & it.surface.tags) < 2]
        due = self._searched_ns is None or abs(time_ns - self._searched_ns) >= SEARCH_EVERY_NS
        if lost and (due or any(pose.seen_within(JUST_LOST_NS, time_ns) for pose in lost)):
            self._searched_ns = time_ns
            tags |= tag_images.search(pixels, {id_ for it in lost for id_ in it.surface.tags})
        steps = [tags[id_] - self._tags[id_] for id_ in tags.keys() & self._tags.keys()]
        self._drift = np.mean(steps, axis=(0, 1)) if steps else np.zeros(2)
        self._tags = tags
        return tags

    def place(self, tags: Tags, time_ns: int) -> tuple[Placement, ...]:
        placements = (pose.update(tags, time_ns) for pose in self.filters)
        return tuple(placement for placement in placements if placement)


class SurfaceFinder(Service):
    """`lens_of` gives the scene lens while there is no calibration."""

    def __init__(
        self,
        store: SurfaceStore,
        keeper: Keeper,
        lens_of: Callable[[Size], Lens],
        announce: Callable[[Notice], None],
        on_tags: Callable[[Sequence[Surface], Frame, Tags], None] = lambda *_: None,
        on_placed: Callable[[tuple[Placement, ...]], None] = lambda _: None,
    ) -> None:
        self.store, self._keeper, self._lens_of = store, keeper, lens_of
        self._announce, self._on_tags, self._on_placed = announce, on_tags, on_placed
        self._locator: SurfaceLocator | None = None
        self._made_for: object = None
        self._mapper = SurfaceMapper()
        self._now_ns = self._reread_ns = 0

    def lens(self, size: Size) -> Lens:
        if calibration := self._keeper.in_force:
            return calibration.lens.rescaled(size)
        return self._lens_of(size)

    def in_view(self) -> list[tuple[Placement, Lens]]:
        fresh = (it for it in self._keeper.placements if self._now_ns - it.time_ns <= MAX_AGE_NS)
        return [(it, self._locator.lens) for it in fresh] if self._locator else []

    def status(self) -> dict[str, SurfaceStatus]:
        seen = {placement.name for placement, _ in self.in_view()}
        used = {it.surface.name: it.used for it in self._locator.filters} if self._locator else {}
        return {
            it.name: {
                "size": it.size,
                "unit": it.unit,
                "tags": list(it.tags),
                "tags_seen": used.get(it.name, []) if it.name in seen else [],
            }
            for it in self.store.surfaces
        }

    def wants_frames(self, camera: CameraName) -> bool:
        return camera == "scene"

    def on_frame(self, camera: CameraName, frame: Frame) -> None:
        if abs(frame.capture_ns - self._reread_ns) >= REREAD_NS:
            self._reread_ns = frame.capture_ns
            self.store.refresh()
        placements: tuple[Placement, ...] = ()
        if (surfaces := self.store.surfaces) and (locator := self._locator_for(surfaces, frame)):
            time_ns = on_the_eyes_clock(frame.capture_ns, self._keeper.in_force)
            tags = locator.find(frame.grey, time_ns)
            placements = locator.place(tags, time_ns)
            self._on_tags(surfaces, frame, tags)
        if placements or self._keeper.placements:
            self._keeper.placements = placements
            self._on_placed(placements)

    def on_sample(self, sample: GazeSample) -> None:
        self._now_ns = sample.capture_ns
        if self._locator:
            self._mapper.map(sample, self._keeper.placements, self._locator.lens)
            for name, event in self._mapper.ended:
                self._announce(FixationOnSurface(event.onset_ns, name, event))

    def _locator_for(self, surfaces: Sequence[Surface], frame: Frame) -> SurfaceLocator | None:
        with suppress(ValueError):  # a lens of another shape, which calibrating will tell of
            lens = self.lens(frame.size)
            if (surfaces, lens) != self._made_for:
                self._made_for, self._locator = (surfaces, lens), SurfaceLocator(surfaces, lens)
            return self._locator
        return None
