"""The headset from the user's own computer: frames with their gaze, annotations and controls."""

import json
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar

from firmware_bridge.client_format import PackedFrame, unpack_frames, unpack_samples
from firmware_bridge.connection import RETRY_S, Console
from firmware_bridge.sample import GazeSample

POLL_S = 0.1
HOLD_S, LOOK_S = 1.5, 2.5  # at each target, and at the only one of a recentring

Procedure = Literal["calibrate", "validate", "recentre"]
Point = Sequence[float]  # x right, y down and z forward, in millimetres
Report = dict[str, Any]
_Item = TypeVar("_Item", GazeSample, PackedFrame)


class ProcedureFailed(ValueError):
    """`report` has a fixed word as its `cause`, and the `quality` if any was measured."""

    def __init__(self, report: Report) -> None:
        super().__init__(report["message"])
        self.report = report


class TimedSample(NamedTuple):
    time_s: float  # of the exposure, on the user's clock
    sample: GazeSample


@dataclass(frozen=True)
class SceneFrame:
    time_s: float  # of the exposure, on the user's clock
    number: int  # a gap means frames that the client was too slow for
    size: tuple[int, int]
    sample: GazeSample | None  # the nearest in time, unless the eyes gave none near it
    jpeg: bytes = field(repr=False)

    @property
    def gaze(self) -> tuple[float, float] | None:
        """In this frame's pixels."""
        x, y = (self.sample.gaze_x, self.sample.gaze_y) if self.sample else (None, None)
        return None if x is None or y is None else (x, y)

    @cached_property
    def pixels(self) -> Any:
        """A BGR array. Only this needs numpy and OpenCV."""
        import cv2
        import numpy as np

        return cv2.imdecode(np.frombuffer(self.jpeg, np.uint8), cv2.IMREAD_COLOR)


class GazeClient:
    """Talks to `gazed run --console`. Every time that it gives or takes is on `clock`.

    A command waits for up to `patience_s` for a daemon that is away, and then raises
    ConnectionError. A refusal is a ValueError. Any thread may use it.
    """

    def __init__(
        self,
        address: str = "127.0.0.1:8080",
        token: str | None = None,
        clock: Callable[[], float] = time.perf_counter,
        patience_s: float = 10.0,
    ) -> None:
        self._console, self._patience_s = Console(address, token, clock), patience_s
        self._result_before: Report | None = None
        with self._console.connected(patience_s) as connection:
            self._console.settle(connection)

    @property
    def clock_error_s(self) -> float:
        """The most by which the delays of the network can have put times off."""
        return self._console.offset.error_s

    def to_own_time(self, headset_ns: int) -> float:
        self._synchronise()
        return self._own_s(headset_ns)

    def to_headset_ns(self, time_s: float | None = None) -> int:
        """With no time, that of this call."""
        time_s = self._console.clock() if time_s is None else time_s
        if not math.isfinite(time_s * 1e9):
            raise ValueError(f"{time_s} is not a time; give seconds on the client's clock")
        self._synchronise()
        return round((time_s + self._console.offset.offset_s) * 1e9)

    def frames(self, newest: bool = False, timeout_s: float | None = None) -> Iterator[SceneFrame]:
        """Each scene frame from now on or, for work that is slower than they come, the `newest`.

        It reconnects, and ends only after `timeout_s` without a frame.
        """
        for it in self._follow(f"frames?newest={int(newest)}&", unpack_frames, timeout_s):
            sample = next(iter(unpack_samples(it.samples)), None)
            size = it.width, it.height
            yield SceneFrame(self._own_s(it.exposure_ns), it.number, size, sample, it.jpeg)

    def samples(self, timeout_s: float | None = None) -> Iterator[TimedSample]:
        """Each sample from now on, at the eyes' rate. It reconnects and ends as `frames` does."""
        for sample in self._follow("samples?", unpack_samples, timeout_s):
            yield TimedSample(self._own_s(sample.capture_ns), sample)

    def status(self) -> dict[str, Any]:
        return self._ask("status")

    def annotate(
        self, label: str, time_s: float | None = None, duration_s: float = 0.0, **details: Any
    ) -> None:
        """Marks now, or the given time, in the recording. `details` are plain JSON values."""
        content = {**details, "label": label, "duration_s": duration_s}
        self._ask("annotate", {"time_ns": self.to_headset_ns(time_s), "content": content})

    def start_recording(self, name: str | None = None) -> str:
        """Returns its folder on the headset."""
        return self._ask("start_recording", {"name": name})["path"]

    def stop_recording(self) -> None:
        self._ask("stop_recording", {})

    def select_wearer(self, wearer: str) -> None:
        self._ask("select_wearer", {"wearer": wearer})

    def calibrate(
        self, targets: Iterable[Point] | None = None, wearer: str | None = None
    ) -> Report:
        """With the marker, or with `targets`, which shows each point and then yields it.

        Returns the report, or raises ProcedureFailed.
        """
        return self._perform("calibrate", targets, wearer)

    def validate(self, targets: Iterable[Point] | None = None) -> Report:
        return self._perform("validate", targets)

    def recentre(self, target: Point | None = None) -> Report:
        """On a target that is shown, or else on the marker or, with no scene, straight ahead."""
        return self._perform("recentre", None if target is None else [target])

    def start_with_targets(self, procedure: Procedure, wearer: str | None = None) -> None:
        """For a program with a loop of its own, which then calls `add_target` and `finish`."""
        self._start("start_with_targets", procedure, wearer)

    def add_target(
        self, point_mm: Point, time_s: float | None = None, duration_s: float = 0.0
    ) -> None:
        """Where the target is now or at the given time, and for how long it stays there."""
        target = self.to_headset_ns(time_s), [*map(float, point_mm)], duration_s
        self._ask("add_targets", {"targets": [target]})

    def finish(self) -> Report:
        """Ends the procedure that this client started, and waits for its report."""
        with suppress(ValueError):  # it has ended already, and the report says why
            self._ask("finish", {})
        return self._report()

    def cancel(self) -> None:
        self._ask("cancel", {})

    def _perform(
        self, procedure: Procedure, targets: Iterable[Point] | None, wearer: str | None = None
    ) -> Report:
        self._start("start" if targets is None else "start_with_targets", procedure, wearer)
        try:
            if targets is None:
                return self._report()
            hold_s = LOOK_S if procedure == "recentre" else HOLD_S
            for point_mm in targets:
                shown_s = time.monotonic()
                self.add_target(point_mm, duration_s=hold_s)
                time.sleep(max(shown_s + hold_s - time.monotonic(), 0))
            return self.finish()
        except (ProcedureFailed, ConnectionError):
            raise
        except BaseException:  # a half-shown calibration must not come into force later
            with suppress(ValueError, ConnectionError):
                self.cancel()
            raise

    def _start(self, name: str, procedure: Procedure, wearer: str | None) -> None:
        self._result_before = self.status()["calibration"]["result"]
        self._ask(name, {"procedure": procedure, "wearer": wearer})

    def _report(self) -> Report:
        while (now := self.status()["calibration"])["procedure"]:
            time.sleep(POLL_S)
        if (report := now["result"]) in (None, self._result_before):
            raise ConnectionError("the daemon stopped before the procedure could end; try again")
        if not report["ok"]:
            raise ProcedureFailed(report)
        return report

    def _own_s(self, headset_ns: int) -> float:
        return headset_ns / 1e9 - self._console.offset.offset_s

    def _synchronise(self) -> None:
        if self._console.offset.lacking(self._console.clock()):
            with self._console.connected(self._patience_s) as connection:
                self._console.synchronise(connection)

    def _ask(self, name: str, body: Any = None) -> Any:
        with self._console.connected(self._patience_s) as connection:
            answer = self._console.request(connection, name, body)
        try:
            return json.loads(answer)
        except (ValueError, RecursionError):
            raise self._console.stranger() from None

    def _follow(
        self, query: str, unpack: Callable[[bytes], Iterable[_Item]], timeout_s: float | None
    ) -> Iterator[_Item]:
        """Asks for what has come after the last item, so nothing queues up for a slow reader."""
        console, after_ns = self._console, 0
        patience_s = math.inf if timeout_s is None else timeout_s
        deadline_s = time.monotonic() + patience_s
        while time.monotonic() < deadline_s:
            try:
                with console.connected(0) as connection:
                    while time.monotonic() < deadline_s:
                        data = console.request(connection, f"{query}after_ns={after_ns}")
                        console.synchronise(connection)
                        for item in unpack(data):
                            after_ns = item.capture_ns
                            yield item
                            deadline_s = time.monotonic() + patience_s
            except ConnectionError:
                time.sleep(RETRY_S)
