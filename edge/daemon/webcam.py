"""A camera that sees the whole face, and so both eyes."""

from edge.core.frame import Frame
from edge.pipeline.pairing import Sighting
from edge.sources.eye_feeds import Eyes
from edge.tracking.face.sample import EYE_SIZE, as_delivered
from firmware_bridge.sample import CameraName, Eye


class Webcam(Eyes):
    """Pupils are given against the eye corners, in a virtual eye image of a fixed size."""

    def track(self, frames: list[tuple[Eye, Frame]]) -> list[Sighting]:
        if not frames:
            return []
        [(camera, frame)] = frames
        view, pixels = self._views[camera], frame.pixels
        face = as_delivered(self._trackers[camera].track(view.apply(pixels)), view, pixels.shape)
        times_ns = frame.capture_ns, frame.arrival_ns, self.feeds[camera].period_ns
        return [Sighting("right", face.right, *times_ns), Sighting("left", face.left, *times_ns)]

    def lost(self) -> tuple[Eye, ...]:
        return self.names if super().lost() else ()

    def sizes(self) -> dict[CameraName, tuple[int, int]]:
        return dict.fromkeys(self.names, EYE_SIZE)
