"""The eye cameras and their trackers, as one source of sightings."""

import time
from collections.abc import Mapping
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from edge.cameras.frame import Start
from edge.cameras.settings import CameraSettings
from edge.core.frame import Frame
from edge.daemon.mounting import recording_of
from edge.daemon.settings import Settings
from edge.pipeline.pairing import Sighting
from edge.sources.feed import Feed, close_feeds
from edge.tracking.tracker import Tracker, track_together
from firmware_bridge.sample import CameraName, Eye

# A file's frames come in a burst after any hiccup of the machine, and are worth catching up with.
FILE_FRAMES = 20
PARTNER_FILE_NS = 50_000_000  # how long one file waits for the other
SAME_INSTANT_NS = 2_000_000


class Eyes:
    def __init__(
        self,
        settings: Settings,
        trackers: Mapping[Eye, Tracker],
        start: Start | None,
        wait_for_cameras: bool,
    ) -> None:
        """Unless `wait_for_cameras`, it is an error if no camera opens at its first try."""
        cameras = settings.cameras.eyes
        self.names = tuple(settings.eyes)
        self.feeds: dict[Eye, Feed] = {}
        self._trackers = trackers
        self._views = {eye: camera.view for eye, camera in cameras.items()}
        self._wait_for_cameras = wait_for_cameras
        self._news: SimpleQueue[None] = SimpleQueue()
        self._eyes_of: dict[Feed, list[Eye]] = {}
        for eye, camera in cameras.items():
            depth = FILE_FRAMES if camera.is_file else 1
            feed = self._feed_to_share(camera) or Feed(eye, camera, self._wake, start, depth=depth)
            self.feeds[eye] = feed
            self._eyes_of.setdefault(feed, []).append(eye)
        self._files = [feed for feed in self._eyes_of if feed.settings.is_file]

    @property
    def files_are_open(self) -> bool:
        return all(feed.opened or not feed.thread.is_alive() for feed in self._files)

    @property
    def finished(self) -> bool:
        return all(feed.finished for feed in self._eyes_of)

    def newest_frames(self, timeout_s: float) -> list[tuple[Eye, Frame]]:
        with suppress(Empty):
            self._news.get(block=not self._feeds_in_turn(), timeout=timeout_s)
        self._raise_failures()
        return [
            (eye, frame)
            for feed in self._feeds_in_turn()
            if (frame := feed.take())
            for eye in self._eyes_of[feed]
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

    def catch_up(self) -> None:
        """The trackers' work that could wait, unless the next frame has come."""
        for tracker in self._trackers.values():
            if not any(feed.has_frame for feed in self._eyes_of):
                tracker.catch_up()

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

    def _feeds_in_turn(self) -> list[Feed]:
        """Those with a frame. Two files go in order of time, whichever thread ran first."""
        ready = [feed for feed in self._eyes_of if feed.has_frame]
        if not ready or len(self._files) < 2:
            return ready
        next_ns = {feed: feed.next_ns for feed in self._files}
        first_ns = min(next_ns.values())
        until_ns = first_ns + min(SAME_INSTANT_NS, ready[0].period_ns // 2)
        due = [feed for feed in self._files if next_ns[feed] <= until_ns]
        if all(feed.has_frame for feed in due):
            return due
        return ready if time.monotonic_ns() - first_ns > PARTNER_FILE_NS else []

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
