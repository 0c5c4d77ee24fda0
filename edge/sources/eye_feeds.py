"""The eye cameras, as one source of frames for the pipeline."""

from collections.abc import Mapping
from contextlib import suppress
from queue import Empty, SimpleQueue

from edge.cameras.frame import Start
from edge.cameras.settings import CameraSettings
from edge.core.frame import Arrival
from edge.core.status import CameraStatus
from edge.sources.feed import Feed, close_feeds
from edge.sources.footage import recording_of
from firmware_bridge.sample import CameraName, Eye


class EyeFeeds:
    def __init__(
        self, cameras: Mapping[Eye, CameraSettings], start: Start | None, wait_for_cameras: bool
    ) -> None:
        """Unless `wait_for_cameras`, it is an error if no camera opens at its first try."""
        self.feeds: dict[Eye, Feed] = {}
        self._wait_for_cameras = wait_for_cameras
        self._news: SimpleQueue[None] = SimpleQueue()
        self._eyes_of: dict[Feed, list[Eye]] = {}
        for eye, camera in cameras.items():
            feed = self._feed_to_share(camera) or Feed(eye, camera, self._wake, start)
            self.feeds[eye] = feed
            self._eyes_of.setdefault(feed, []).append(eye)

    @property
    def files_are_open(self) -> bool:
        files = [feed for feed in self._eyes_of if feed.settings.is_file]
        return all(feed.opened or not feed.thread.is_alive() for feed in files)

    @property
    def finished(self) -> bool:
        return all(feed.finished for feed in self._eyes_of)

    @property
    def has_frame(self) -> bool:
        return any(feed.has_frame for feed in self._eyes_of)

    def newest_frames(self, timeout_s: float) -> list[Arrival]:
        with suppress(Empty):
            self._news.get(block=not self._in_turn(), timeout=timeout_s)
        self._raise_failures()
        return [
            Arrival(eye, frame, feed.period_ns)
            for feed in self._in_turn()
            if (frame := feed.take())
            for eye in self._eyes_of[feed]
        ]

    def lost(self) -> tuple[Eye, ...]:
        """A file that has ended counts only while another goes on."""
        lost = tuple(eye for eye, feed in self.feeds.items() if feed.lost)
        return () if lost and all(feed.ended for feed in self._eyes_of) else lost

    def status(self) -> dict[CameraName, CameraStatus]:
        return {eye: feed.status() for eye, feed in self.feeds.items()}

    def close(self) -> None:
        close_feeds(list(self._eyes_of))

    def _wake(self, _: Feed) -> None:
        if self._news.empty():
            self._news.put(None)

    def _in_turn(self) -> list[Feed]:
        return [feed for feed in self._eyes_of if feed.has_frame]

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
