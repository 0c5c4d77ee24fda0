"""The eye cameras and their trackers, as one source of sightings."""

from collections.abc import Mapping
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from edge.cameras.frame import Frame
from edge.cameras.settings import CameraSettings
from edge.cameras.view import View
from edge.daemon.feed import Feed, close_feeds
from edge.daemon.mounting import recording_of
from edge.daemon.pairing import Sighting
from edge.daemon.settings import Settings
from edge.tracking.tracker import Tracker, track_together
from firmware_bridge.sample import CameraName, Eye


class Eyes:
    def __init__(
        self,
        settings: Settings,
        trackers: Mapping[Eye, Tracker],
        start_ns: int | None,
        wait_for_cameras: bool,
    ) -> None:
        """Unless `wait_for_cameras`, it is an error if no camera opens at its first try."""
        cameras = settings.cameras.eyes
        self.names = tuple(settings.eyes)
        self.feeds: dict[Eye, Feed] = {}
        self._trackers = trackers
        self._views = {eye: View(camera) for eye, camera in cameras.items()}
        self._wait_for_cameras = wait_for_cameras
        self._news: SimpleQueue[None] = SimpleQueue()
        self._eyes_of: dict[Feed, list[Eye]] = {}
        for eye, camera in cameras.items():
            feed = self._feed_to_share(camera) or Feed(eye, camera, self._wake, start_ns)
            self.feeds[eye] = feed
            self._eyes_of.setdefault(feed, []).append(eye)

    @property
    def finished(self) -> bool:
        return all(feed.finished for feed in self._eyes_of)

    def newest_frames(self, timeout_s: float) -> list[tuple[Eye, Frame]]:
        with suppress(Empty):
            self._news.get(timeout=timeout_s)
        self._raise_failures()
        return [
            (eye, frame)
            for feed, eyes in self._eyes_of.items()
            if (frame := feed.take())
            for eye in eyes
        ]

    def track(self, frames: list[tuple[Eye, Frame]]) -> list[Sighting]:
        if not frames:
            return []
        found = track_together(
            [self._trackers[eye] for eye, _ in frames],
            [self._views[eye].apply(frame.pixels) for eye, frame in frames],
        )
        return [
            Sighting(
                eye,
                self._views[eye].restore(in_view, frame.pixels.shape),
                frame.capture_ns,
                frame.arrival_ns,
                self.feeds[eye].period_ns,
            )
            for (eye, frame), in_view in zip(frames, found, strict=True)
        ]

    def lost(self) -> tuple[Eye, ...]:
        """A file that has ended counts only while another goes on."""
        lost = tuple(eye for eye, feed in self.feeds.items() if feed.lost)
        return () if lost and all(feed.ended for feed in self._eyes_of) else lost

    def sizes(self) -> dict[CameraName, tuple[int, int]]:
        return {eye: feed.size for eye, feed in self.feeds.items() if feed.size}

    def status(self) -> dict[Eye, dict[str, Any]]:
        return {eye: feed.status() for eye, feed in self.feeds.items()}

    def close(self) -> None:
        close_feeds(list(self._eyes_of))

    def _wake(self, _: Feed) -> None:
        if self._news.empty():
            self._news.put(None)

    def _feed_to_share(self, camera: CameraSettings) -> Feed | None:
        """Two eyes in one picture. The virtual headset and recordings have one for each."""
        if camera.kind == "sim" or not (camera.half or camera.crop) or recording_of(camera):
            return None
        return next((f for f in self._eyes_of if f.settings.capture == camera.capture), None)

    def _raise_failures(self) -> None:
        for feed in self._eyes_of:
            if feed.failure:
                raise feed.failure
        if not self._wait_for_cameras and all(f.error and not f.opened for f in self._eyes_of):
            raise OSError("\n".join(str(feed.error) for feed in self._eyes_of))
