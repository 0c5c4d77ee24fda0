"""The frame loop. Nothing in it waits, except for the next frame."""

import time
from collections.abc import Callable

from edge.core.frame import Frame
from edge.daemon.fast.senders import Senders
from edge.daemon.fast.supervisor import SideProcess
from edge.daemon.fast.systemd import Systemd
from edge.daemon.gaze import Gaze
from edge.pipeline.pairing import Pairer
from edge.pipeline.smoothing import GazeSmoother
from edge.sources.eye_feeds import Eyes
from edge.sources.feed import RATE_FRAMES
from firmware_bridge.sample import CameraName, Eye, EyeSample, GazeSample

IDLE_NS = 10_000_000  # the longest wait, and the spacing of samples while every eye is lost
REPORT_NS = 250_000_000


class FrameLoop:
    def __init__(
        self, eyes: Eyes, gaze: Gaze, senders: Senders, side: SideProcess, smoothing: bool
    ) -> None:
        self._eyes, self._gaze, self._senders, self._side = eyes, gaze, senders, side
        self._smoother = GazeSmoother() if smoothing else None
        self._pairer = Pairer(len(eyes.names))
        self._sequence = 0
        self._sizes: dict[CameraName, tuple[int, int]] = {}
        self._report_ns = 0
        self._rate_checked = False

    def run(self, systemd: Systemd, should_stop: Callable[[], bool]) -> None:
        eyes, pairer, side = self._eyes, self._pairer, self._side
        frames: list[tuple[Eye, Frame]] = []
        while not (should_stop() or (eyes.finished and not pairer.deadline_ns)):
            newest = eyes.newest_frames(self._patience_s())
            frames += newest
            self._follow_sizes()
            samples = [
                self._publish(pair[-1].capture_ns, {seen.eye: seen.found for seen in pair})
                for pair in pairer.pair(eyes.track(newest), time.monotonic_ns())
            ]
            now_ns = time.monotonic_ns()
            if now_ns - pairer.last_ns >= IDLE_NS and len(eyes.lost()) == len(eyes.names):
                pairer.last_ns = now_ns
                samples.append(self._publish(now_ns, {}))
            if pairer.deadline_ns and not samples:  # the other eye is about to come
                continue

            # The sample is on the wire. The rest is done in the gap before the next frame.
            self._serve_side(now_ns)
            side.share(frames, samples)
            frames = []
            systemd.feed_watchdog(now_ns)
            eyes.catch_up()

    def summary(self) -> str:
        skipped = sum(feed.dropped for feed in set(self._eyes.feeds.values()))
        counts = {"eye frames": skipped, **self._dropped()}
        dropped = ", ".join(f"{count} {place}" for place, count in counts.items() if count)
        return f"Made {self._sequence} samples. Dropped: {dropped or 'nothing'}."

    def _dropped(self) -> dict[str, int]:
        return {"late": self._pairer.late, "side": self._side.dropped, **self._senders.dropped()}

    def _patience_s(self) -> float:
        deadline_ns = self._pairer.deadline_ns
        wait_ns = deadline_ns - time.monotonic_ns() if deadline_ns else IDLE_NS
        return min(max(wait_ns, 0), IDLE_NS) / 1e9

    def _publish(self, capture_ns: int, eyes: dict[Eye, EyeSample]) -> GazeSample:
        scene_frame, scene_lost = self._side.scene()
        lost = (*self._eyes.lost(), *scene_lost)
        point = self._gaze.point(eyes)
        gaze_x, gaze_y, confidence = point or (None, None, 0.0)
        sample = GazeSample(
            sequence=self._sequence,
            capture_ns=capture_ns,
            latency_ns=time.monotonic_ns() - capture_ns,
            scene_frame=scene_frame,
            gaze_x=gaze_x,
            gaze_y=gaze_y,
            confidence=confidence,
            reason=None if point else self._gaze.why_none(eyes, lost),
            left=eyes.get("left"),
            right=eyes.get("right"),
            lost_cameras=lost,
        )
        if self._smoother:
            sample = self._smoother.smooth(sample)
        self._senders.send(sample)
        self._sequence += 1
        return sample

    def _follow_sizes(self) -> None:
        """A camera can come back in another mode, which its calibration must follow."""
        sizes, scene = self._eyes.sizes(), self._side.scene_sizes
        if sizes != self._sizes:
            self._sizes, self._report_ns = sizes, 0
        self._gaze.resize(None if scene is None else sizes | scene)

    def _serve_side(self, now_ns: int) -> None:
        for command in self._senders.commands():
            self._side.forward(command)
        while self._side.replies:
            self._senders.reply(self._side.replies.popleft())
        while self._side.calibrations:
            self._gaze.use(self._side.calibrations.popleft())
        if now_ns >= self._report_ns:
            self._report_ns = now_ns + REPORT_NS
            self._report()

    def _report(self) -> None:
        feeds = self._eyes.feeds.values()
        periods_ns = [feed.period_ns for feed in feeds if feed.frames >= RATE_FRAMES]
        if periods_ns and not self._rate_checked:
            self._rate_checked = True
            self._senders.check_measured_rate(1e9 / min(periods_ns))
        self._side.check()
        self._side.report(
            cameras=self._eyes.status(),
            sizes=self._sizes,
            samples=self._sequence,
            dropped=self._dropped(),
        )
