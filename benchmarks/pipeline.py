"""Times each stage between a JPEG's arrival and its sample's datagram, in one thread."""

import socket
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from time import perf_counter_ns
from typing import Any

import numpy as np

from benchmarks.daemon_rig import true_calibration
from calibration.model import Calibration, MountedCamera
from edge.calibrating.keeper import Keeper
from edge.core.frame import Arrival, Frame
from edge.core.view import View
from edge.files.images import decode_jpeg
from edge.inference.backends import Backend
from edge.inference.jetson import read_watts
from edge.inference.runner import Runner
from edge.pipeline.pipeline import Pipeline
from edge.pipeline.rig import Rig
from firmware_bridge import GazeSample, wire
from firmware_bridge.sample import Eye
from firmware_bridge.udp import UdpSender

TOTAL = "arrival to wire"
WARM_UP_FRAMES = 20
Times = dict[str, list[int]]  # nanoseconds, for each frame in which the stage ran


class _TimedRunner:
    def __init__(self, runner: Runner, stage: str, spent_ns: dict[str, int]) -> None:
        self._runner, self._stage, self._spent_ns = runner, stage, spent_ns
        self.input_shape, self.close = runner.input_shape, runner.close

    def run(self, images: np.ndarray) -> np.ndarray:
        started_ns = perf_counter_ns()
        values = self._runner.run(images)
        spent_ns = perf_counter_ns() - started_ns
        self._spent_ns[self._stage] = self._spent_ns.get(self._stage, 0) + spent_ns
        return values


class TimedPipeline:
    """`footage` holds the JPEGs of each camera, which are played in a loop."""

    def __init__(
        self,
        backend: Backend,
        rig: Rig,
        footage: Mapping[Eye, Sequence[bytes]],
        views: Mapping[Eye, View],
        calibration: Calibration,
        period_ns: int,
    ) -> None:
        self._footage, self._period_ns = footage, period_ns
        self._network_ns: dict[str, int] = {}
        self._clock_ns = 0  # the frames' own, so that the results do not depend on the pace

        def open_runner(network: Path) -> Any:
            return _TimedRunner(backend.open_runner(network), network.stem, self._network_ns)

        eyes = [eye for camera in footage for eye in rig.eyes_seen_by(camera)]
        keeper = Keeper(rig.name, dict.fromkeys(eyes, ""), calibration)
        with ExitStack() as stack:
            self._pipeline = Pipeline(
                rig, views, keeper, models=backend.models, open_runner=open_runner
            )
            stack.callback(self._pipeline.close)
            receiver = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            receiver.bind(("127.0.0.1", 0))
            sender = UdpSender(["{}:{}".format(*receiver.getsockname())])
            self._sender = stack.enter_context(closing(sender))
            self.close = stack.pop_all().close
        networks = next(iter(self._pipeline.trackers.values())).runners
        self._stages = ("decode", "prepare", *networks, "map", "encode", "send")

    def measure(self, seconds: float, rate_hz: float | None) -> dict[str, Any]:
        """Flat out without a rate. With one, a frame that a newer one overtakes is dropped."""
        for index in range(WARM_UP_FRAMES):
            self.process(index)
        times: Times = {stage: [] for stage in (*self._stages, TOTAL)}
        watts: list[float | None] = []
        cpu_s, start_ns = time.process_time(), perf_counter_ns()
        index = dropped = 0
        while (now_ns := perf_counter_ns()) < start_ns + seconds * 1e9 or not times[TOTAL]:
            if rate_hz:
                newest = int((now_ns - start_ns) / 1e9 * rate_hz)
                dropped, index = dropped + max(newest - index, 0), max(newest, index)
                arrival_ns = start_ns + round(index / rate_hz * 1e9)
                time.sleep(max(arrival_ns - now_ns, 0) / 1e9)
            else:
                arrival_ns = now_ns
            spent_ns = self.process(index)[1]
            spent_ns[TOTAL] = perf_counter_ns() - arrival_ns
            for stage, nanoseconds in (*spent_ns.items(), *self._catch_up().items()):
                times[stage].append(nanoseconds)
            index += 1
            if now_ns - start_ns > (len(watts) + 0.5) * 1e9:
                watts.append(read_watts())
        elapsed_s = (perf_counter_ns() - start_ns) / 1e9
        drawn = [value for value in watts if value is not None]
        return {
            "frames": len(times[TOTAL]),
            "dropped": dropped,
            "rate_hz": len(times[TOTAL]) / elapsed_s,
            "cpu_percent": 100 * (time.process_time() - cpu_s) / elapsed_s,
            "watts": float(np.mean(drawn)) if drawn else None,
            "stages": {stage: spread_ms(values) for stage, values in times.items() if values},
        }

    def _catch_up(self) -> dict[str, int]:
        """As in the daemon, a followed pupil is checked after its sample has been sent."""
        self._network_ns.clear()
        for stage in self._pipeline.stages:
            stage.catch_up()
        return self._network_ns

    def process(self, index: int) -> tuple[GazeSample, dict[str, int]]:
        """One frame of each camera. Also gives the nanoseconds that each stage took."""
        self._network_ns.clear()
        now_ns = self._clock_ns = self._clock_ns + self._period_ns
        marks = [perf_counter_ns()]
        arrivals = [
            Arrival(
                eye,
                Frame(decode_jpeg(jpegs[index % len(jpegs)], False), now_ns, now_ns, index),
                self._period_ns,
            )
            for eye, jpegs in self._footage.items()
        ]
        marks.append(perf_counter_ns())
        sightings = self._pipeline.track(arrivals)
        marks.append(perf_counter_ns())
        sample = self._pipeline.sample(sightings, now_ns)[0].sample
        marks.append(perf_counter_ns())
        packet = wire.encode(sample)
        marks.append(perf_counter_ns())
        self._sender.send(packet)
        marks.append(perf_counter_ns())
        stages = ("decode", "prepare", "map", "encode", "send")
        spent_ns = {stage: marks[at + 1] - marks[at] for at, stage in enumerate(stages)}
        spent_ns["prepare"] -= sum(self._network_ns.values())
        return sample, spent_ns | self._network_ns


def spread_ms(times_ns: Sequence[int]) -> dict[str, float]:
    times_ms = np.array(times_ns) / 1e6
    p50, p99, most = np.percentile(times_ms, [50, 99, 100]).tolist()
    mean = float(times_ms.mean())
    return {"count": len(times_ms), "mean_ms": mean, "p50_ms": p50, "p99_ms": p99, "max_ms": most}


def any_calibration(rig: Rig, sizes: Mapping[Eye, tuple[int, int]]) -> Calibration:
    """The virtual headset's, made to apply: mapping costs the same with anyone's."""
    views = {
        eye: MountedCamera(size=rig.eye_size(size))
        for camera, size in sizes.items()
        for eye in rig.eyes_seen_by(camera)
    }
    return true_calibration(192).model_copy(update={"views": views, "rig": rig.name})
