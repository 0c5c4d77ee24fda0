"""The scene camera, which the side process reads."""

from collections.abc import Callable

from edge.cameras.settings import CameraSettings
from edge.core.errors import describe
from edge.core.frame import Frame
from edge.daemon.link import Link
from edge.daemon.messages import Failed, SceneTried
from edge.sources.feed import Feed, close_feeds

WAITING_FRAMES = 4


class Scene:
    """Tells the fast process the newest frame's number and size, and when the camera is lost."""

    def __init__(self, settings: CameraSettings, link: Link, wake: Callable[[], None]) -> None:
        self.size: tuple[int, int] | None = None
        self._link, self._view, self._wake = link, settings.view, wake
        self.tried = False
        self.feed = Feed(
            "scene",
            settings,
            self._announce,
            lambda: link.board.start_ns,
            colour=True,
            depth=WAITING_FRAMES,
        )

    def frames(self) -> list[Frame]:
        """Cropped and turned as the settings ask. That picture is the one that gaze refers to."""
        feed = self.feed
        try:
            frames = [self._in_view(frame) for frame in iter(feed.take, None)]
        except ValueError as error:
            frames, feed.failure = [], error
        if feed.failure:  # a mistake in the settings, which ends the run
            self._link.send(Failed(describe(feed.failure)))
        size = frames[-1].size if frames else self.size
        if size != self.size or (not self.tried and feed.lost):
            self.size, self.tried = size, True
            self._link.send(SceneTried(size))
        return frames

    def close(self) -> None:
        close_feeds([self.feed])

    def _announce(self, feed: Feed) -> None:
        """On the camera's thread, so that a slow service does not look like a lost camera."""
        self._link.board.scene_opened = feed.opened
        if feed.newest:
            self._link.board.scene_frame = feed.newest.sequence
        self._link.board.scene_due_ns = feed.due_ns
        self._wake()

    def _in_view(self, frame: Frame) -> Frame:
        if self._view.whole:
            return frame
        pixels = self._view.apply(frame.pixels)
        return Frame(pixels, frame.capture_ns, frame.arrival_ns, frame.sequence)
