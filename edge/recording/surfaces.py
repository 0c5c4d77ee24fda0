"""Gaze and fixations on the surfaces of a recording, with the head's path known both ways."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, pairwise

from tqdm import tqdm

from calibration.lens import Lens, resized_px
from calibration.stored import Size, Stored
from calibration.surface import Placement, Quad, Surface
from edge.calibrating.surfaces import SurfaceFile
from edge.core.notices import Event
from edge.pipeline.surface_finder import SurfaceLocator, on_the_eyes_clock
from edge.pipeline.surfaces import SurfaceMapper
from edge.recording import layout
from edge.recording.contents import Recording
from firmware_bridge.sample import GazeSample

Placed = tuple[int, tuple[Placement, ...]]  # a scene frame's time on the eyes' clock

log = logging.getLogger(__name__)


class _Found(Stored):
    size: Size
    tags: dict[int, Quad]


class RecordedSurfaces:
    """Those of the run, or else the `given` ones, whose tags are sought in the scene video.

    `fixations` is whole once all samples have passed through `mapping`.
    """

    def __init__(self, recording: Recording, given: Sequence[Surface] | None = None) -> None:
        if given is not None and "scene" not in recording.cameras:
            raise ValueError(f"{recording.folder} has no scene video to find the surfaces in")
        self.recording, self._given = recording, given
        self.fixations: list[tuple[str, Event]] = []

    @cached_property
    def surfaces(self) -> dict[str, Surface]:
        """As each was last defined."""
        if self._given is not None:
            return {surface.name: surface for surface in self._given}
        changes = (it for it in self.recording.tag_notices() if it[0] == layout.SURFACES_CHANGED)
        return {it.name: it for change in changes for it in self._defined(change)}

    def mapping(self, samples: Iterable[GazeSample]) -> Iterator[GazeSample]:
        """Each sample lies between two scene frames, and gets the surfaces that both show."""
        if not (self.surfaces and (lens := self.recording.scene_lens)):
            yield from samples
            return
        frames = self._from_tags(lens) if self._given is None else self._from_video(lens)
        spans = pairwise(chain(frames, [(2**63, ())]))
        mapper, (start_ns, end_ns), self.fixations = SurfaceMapper(), (0, -(2**63)), []
        placements: tuple[Placement, ...] = ()
        for sample in samples:
            while sample.capture_ns > end_ns and (span := next(spans, None)):
                (start_ns, _), (end_ns, placements) = span
            yield mapper.map(sample, placements if sample.capture_ns >= start_ns else (), lens)
            self.fixations += mapper.ended
        self.fixations += mapper.finish()
        self.fixations.sort(key=lambda found: found[1].onset_ns)

    def _from_tags(self, lens: Lens) -> Iterator[Placed]:
        locator, skipped = SurfaceLocator((), lens), 0
        for notice in self.recording.tag_notices():
            if notice.subject == layout.SURFACES_CHANGED:
                locator = SurfaceLocator(self._defined(notice), lens)
                continue
            try:
                size, quads = _Found.model_validate(notice.details).model_dump().values()
                tags = {id_: resized_px(it, size, lens.resolution) for id_, it in quads.items()}
                time_ns = self._on_the_eyes_clock(notice.time_ns)
                placements = locator.place(tags, time_ns)
            except layout.MALFORMED:
                skipped += 1
            else:
                yield time_ns, placements
        if skipped:
            log.warning("%s is damaged; %d frames were skipped", layout.TAGS, skipped)

    def _from_video(self, lens: Lens) -> Iterator[Placed]:
        locator = SurfaceLocator(list(self.surfaces.values()), lens)
        times_ns = self.recording.frame_times("scene").tolist()
        with self.recording.footage("scene") as shots:
            bar = tqdm(shots, "Tags", len(times_ns), unit="frame", disable=None, leave=False)
            for shot, capture_ns in zip(bar, times_ns, strict=False):
                if shot.pixels is not None and shot.pixels.shape[1::-1] == lens.resolution:
                    time_ns = self._on_the_eyes_clock(capture_ns)
                    yield time_ns, locator.place(locator.find(shot.pixels, time_ns), time_ns)

    def _on_the_eyes_clock(self, capture_ns: int) -> int:
        calibration = self.recording.calibration_at(self.recording.seconds(capture_ns))
        return on_the_eyes_clock(capture_ns, calibration)

    def _defined(self, change: layout.StoredNotice) -> tuple[Surface, ...]:
        try:
            return SurfaceFile.model_validate(change.details).surfaces
        except ValueError as error:
            raise ValueError(
                f"{self.recording.folder / layout.TAGS} has damaged surfaces; "
                "name them with --surfaces FILE"
            ) from error
