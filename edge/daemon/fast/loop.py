"""Drives the pipeline from the cameras. Nothing here waits, except for the next frame."""

import time
from collections.abc import Callable

from edge.calibrating.keeper import Keeper
from edge.core.frame import Arrival
from edge.daemon.fast.senders import Senders
from edge.daemon.fast.supervisor import SideProcess
from edge.daemon.fast.systemd import Systemd
from edge.daemon.messages import Report
from edge.inference.backends import Backend
from edge.pipeline.pipeline import BLIND_NS, Pipeline
from edge.sources.eye_feeds import EyeFeeds
from edge.sources.feed import RATE_FRAMES

REPORT_NS = 250_000_000


class FrameLoop:
    def __init__(
        self,
        eyes: EyeFeeds,
        pipeline: Pipeline,
        keeper: Keeper,
        senders: Senders,
        side: SideProcess,
        backend: Backend,
    ) -> None:
        self._eyes, self._pipeline, self._keeper = eyes, pipeline, keeper
        self._senders, self._side, self._backend = senders, side, backend
        self._report_ns, self._reported_cameras = 0, keeper.cameras
        self._rate_checked = False

    def run(self, systemd: Systemd, should_stop: Callable[[], bool]) -> None:
        eyes, pipeline, side = self._eyes, self._pipeline, self._side
        arrivals: list[Arrival] = []
        while not (should_stop() or (eyes.finished and not pipeline.pairer.waiting)):
            newest = eyes.newest_frames(self._patience_s())
            arrivals += newest
            sightings = pipeline.track(newest) if newest else []
            scene_frame, scene_lost = side.scene()
            lost, now_ns = (*eyes.lost(), *scene_lost), time.monotonic_ns()
            samples = [it.sample for it in pipeline.sample(sightings, now_ns, lost, scene_frame)]
            for sample in samples:
                self._senders.send(sample)
            if pipeline.pairer.waiting and not samples:  # the other eye is about to come
                continue

            # The sample is on the wire. The rest is done in the gap before the next frame.
            self._serve_side(now_ns)
            side.share(arrivals, samples)
            arrivals = []
            systemd.feed_watchdog(now_ns)
            for stage in pipeline.stages:
                if not eyes.has_frame:
                    stage.catch_up()

    def summary(self) -> str:
        skipped = sum(feed.dropped for feed in set(self._eyes.feeds.values()))
        counts = {"eye frames": skipped, **self._dropped()}
        dropped = ", ".join(f"{count} {place}" for place, count in counts.items() if count)
        return f"Made {self._pipeline.count} samples. Dropped: {dropped or 'nothing'}."

    def _dropped(self) -> dict[str, int]:
        late = self._pipeline.pairer.late
        return {"late": late, "side": self._side.dropped, **self._senders.dropped()}

    def _patience_s(self) -> float:
        deadline_ns = self._pipeline.pairer.deadline_ns
        wait_ns = deadline_ns - time.monotonic_ns() if deadline_ns else BLIND_NS
        return min(max(wait_ns, 0), BLIND_NS) / 1e9

    def _serve_side(self, now_ns: int) -> None:
        for command in self._senders.commands():
            self._side.forward(command)
        while self._side.replies:
            self._senders.reply(self._side.replies.popleft())
        if now_ns >= self._report_ns or self._keeper.cameras is not self._reported_cameras:
            self._report_ns, self._reported_cameras = now_ns + REPORT_NS, self._keeper.cameras
            self._report()

    def _report(self) -> None:
        feeds = self._eyes.feeds.values()
        periods_ns = [feed.period_ns for feed in feeds if feed.frames >= RATE_FRAMES]
        if periods_ns and not self._rate_checked:
            self._rate_checked = True
            self._senders.check_measured_rate(1e9 / min(periods_ns))
        self._side.check()
        report = Report(
            backend=self._backend.description,
            cameras=self._eyes.status(),
            sizes={name: it.size for name, it in self._reported_cameras.items() if name != "scene"},
            samples=self._pipeline.count,
            dropped=self._dropped(),
            failures=self._senders.failures(),
        )
        self._side.report(report)
