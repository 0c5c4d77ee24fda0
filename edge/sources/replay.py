"""Eye files that play at their own pace, in order of time whichever thread runs first."""

import time
from collections.abc import Mapping

from edge.cameras.frame import Start
from edge.cameras.settings import CameraSettings
from edge.sources.eye_feeds import EyeFeeds
from edge.sources.feed import Feed
from firmware_bridge.sample import Eye

PARTNER_FILE_NS = 50_000_000  # how long one file waits for the other
SAME_INSTANT_NS = 2_000_000


class Replay(EyeFeeds):
    def _in_turn(self) -> list[Feed]:
        if not (ready := super()._in_turn()):
            return ready
        next_ns = {feed: feed.next_ns for feed in self.feeds.values()}
        first_ns = min(next_ns.values())
        until_ns = first_ns + min(SAME_INSTANT_NS, ready[0].period_ns // 2)
        due = [feed for feed, due_ns in next_ns.items() if due_ns <= until_ns]
        if all(feed.has_frame for feed in due):
            return due
        waited_ns = time.monotonic_ns() - min(next_ns[feed] for feed in ready)
        return ready if waited_ns > PARTNER_FILE_NS else []


def open_eyes(
    cameras: Mapping[Eye, CameraSettings],
    start: Start | None = None,
    wait_for_cameras: bool = False,
) -> EyeFeeds:
    kind = Replay if sum(camera.is_file for camera in cameras.values()) > 1 else EyeFeeds
    return kind(cameras, start, wait_for_cameras)
