"""What a report says about a recording, gathered in one pass over its samples."""

from array import array
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from math import nan

import numpy as np

from calibration.lens import Lens, angles_deg
from calibration.model import Quality
from edge.recording.contents import Recording
from edge.recording.eye_traces import EyeTraces
from edge.recording.layout import CAMERAS
from edge.tracking.events import Event
from firmware_bridge.sample import GazeSample, NoGaze

Facts = dict[str, str]
_CHUNK = 16_384  # samples turned into rays at once
_EDGE_S = 0.5  # streams start and stop this far apart without anything being lost
_LOSSES = {
    NoGaze.CLOSED: "Eyes closed",
    NoGaze.NO_PUPIL: "No pupil found",
    NoGaze.UNCALIBRATED: "Not calibrated",
    NoGaze.CAMERA_LOST: "Camera lost",
    NoGaze.UNCHECKED: "Fit not checked yet",
    NoGaze.MISFIT: "Calibration did not fit",
}


class Summary:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self._times_s, self._values = array("d"), array("f")
        self._reasons: Counter[NoGaze | None] = Counter()
        self._lost = array("b")
        traces = EyeTraces(recording)
        self.events = recording.find_events(traces.gathering(self._gathering()))
        self.eyes = traces.result()
        self.times_s = np.maximum.accumulate(np.frombuffer(self._times_s))
        values = np.frombuffer(self._values, np.float32).reshape(-1, 4)
        self.gaze_px, self.pupils_px = values[:, :2], values[:, 2:]  # pupils: left, right
        first_s, last_s = self.times_s[[0, -1]].tolist() if len(self.times_s) else (0.0, 0.0)
        self.span_s = (
            0.0 if first_s > _EDGE_S else first_s,
            recording.stated_s if recording.stated_s > last_s + _EDGE_S else last_s,
        )
        self.duration_s = self.span_s[1] - self.span_s[0]
        self._unsampled_s = self.duration_s - (last_s - first_s)

    def events_of(self, *kinds: str) -> list[Event]:
        return [event for event in self.events if event.kind in kinds]

    def quality(self) -> Facts:
        if not len(self.times_s):
            return {"Samples": "none"}
        rate_hz, counts, missing = self._at_the_usual_rate
        expected = counts.total() + missing
        facts = {
            "Samples": f"{len(self.times_s):,} at {rate_hz:.0f} Hz",
            "Valid gaze": f"{counts[None] / expected:.1%}",
            **{name: f"{counts[why] / expected:.1%}" for why, name in _LOSSES.items()},
            "Samples missing": f"{missing / expected:.1%}",
        }
        if precision := self._precision():
            facts["Precision (RMS sample to sample)"] = precision
        calibration = self.recording.calibration_at(0)
        if calibration and calibration.quality:
            facts["Accuracy when calibrated"] = accuracy_of(calibration.quality)
            if notes := calibration.quality.notes:
                facts["About that calibration"] = " ".join(notes)
        return facts

    def event_counts(self) -> Facts:
        facts, (rate_hz, counts, _) = {}, self._at_the_usual_rate
        with_eyes = counts.total() - counts[NoGaze.CAMERA_LOST]
        for kind in ("blink", "closure", "fixation", "saccade"):
            durations_ms = [event.duration_ns / 1e6 for event in self.events_of(kind)]
            watched = counts[None] if kind in ("fixation", "saccade") else with_eyes
            watched_s = watched / rate_hz if rate_hz else 0
            facts[f"{kind.capitalize()}s"] = (
                f"{len(durations_ms):,}; {len(durations_ms) * 60 / watched_s:.0f} a minute; "
                f"median {np.median(durations_ms):.0f} ms"
                if durations_ms and watched_s
                else "none"
            )
        return facts

    def cameras(self) -> Facts:
        facts = {}
        for camera in CAMERAS:
            text = "no video"
            if camera in self.recording.cameras:
                times_s = (self.recording.frame_times(camera) - self.recording.start_ns) / 1e9
                rate_hz, missing = rate_and_missing(times_s)
                if rate_hz:  # it may also have started late, or stopped early
                    edges_s = times_s.min() - self.span_s[0], self.span_s[1] - times_s.max()
                    missing += round(rate_hz * sum(it for it in edges_s if it > _EDGE_S))
                text = f"{len(times_s):,} frames at {rate_hz:.0f} Hz; {missing:,} missing"
            facts[f"{camera.capitalize()} camera"] = text
        return facts

    @cached_property
    def _at_the_usual_rate(self) -> tuple[float, Counter[NoGaze | None], int]:
        """The rate, the samples for each reason, and those missing.

        While the cameras are lost, samples come at a rate of their own, so they count by time.
        """
        steps_s, lost = np.diff(self.times_s), np.frombuffer(self._lost, bool)[1:]
        rate_hz, missing = rate_and_missing(np.r_[0, steps_s[~lost].cumsum()])
        counts = self._reasons.copy()
        if rate_hz:
            counts[NoGaze.CAMERA_LOST] = round(steps_s[lost].sum() * rate_hz)
        return rate_hz, counts, missing + round(self._unsampled_s * rate_hz)

    def _gathering(self) -> Iterator[GazeSample]:
        for sample in self.recording.samples_with_progress():
            left, right = sample.left, sample.right
            values = sample.gaze_x, sample.gaze_y, left and left.major, right and right.major
            self._values.extend([value if isinstance(value, float) else nan for value in values])
            self._times_s.append(self.recording.seconds(sample.capture_ns))
            self._reasons[None if sample.valid else sample.reason or NoGaze.NO_PUPIL] += 1
            self._lost.append(sample.reason is NoGaze.CAMERA_LOST)
            yield sample

    def _precision(self) -> str | None:
        """The median over fixations. No step bridges a sample without gaze."""
        lens = self.recording.lens if self.recording.lens_known else None
        starts = range(0, len(self.gaze_px), _CHUNK)
        steps = np.concatenate([_steps(self.gaze_px[i : i + _CHUNK + 1], lens) for i in starts])
        rms = []
        for fixation in self.events_of("fixation"):
            ends_ns = fixation.onset_ns, fixation.onset_ns + fixation.duration_ns
            first, last = self.times_s.searchsorted([*map(self.recording.seconds, ends_ns)])
            within = steps[first : max(first, last - 1)]
            if len(within := within[np.isfinite(within)]):
                rms.append(np.sqrt(np.mean(within**2)))
        return f"{np.median(rms):.2f}{'°' if lens else ' px'}" if rms else None


def accuracy_of(quality: Quality) -> str:
    degrees = quality.accuracy_deg
    return f"{quality.accuracy_px:.1f} px" if degrees is None else f"{degrees:.2f}°"


def _steps(gaze_px: np.ndarray, lens: Lens | None) -> np.ndarray:
    if lens is None:
        return np.hypot(*np.diff(gaze_px, axis=0).T)
    rays = lens.rays(gaze_px.astype(float))
    return angles_deg(rays[:-1], rays[1:])


def rate_and_missing(times_s: np.ndarray) -> tuple[float, int]:
    """The usual rate, and how many more readings would have filled the gaps at that rate."""
    steps_s = np.diff(times_s)
    steps_s = steps_s[steps_s > 0]
    if not len(steps_s):
        return 0.0, 0
    # Dropped frames leave whole multiples of the period, however many of them there are.
    shortest_s = np.median(steps_s[steps_s <= 1.3 * np.quantile(steps_s, 0.1)])
    near_s = steps_s[steps_s < 4.5 * shortest_s]
    periods = np.rint(near_s / shortest_s).clip(1)
    whole = (
        len(near_s) > len(steps_s) / 2 and np.mean(abs(near_s / shortest_s - periods) < 0.2) > 0.9
    )
    if whole and np.mean(periods == 3) > 0.02:  # two eyes out of step give only ones and twos
        period_s = near_s.sum() / periods.sum()
    else:  # jitter makes steps uneven; only a gap is far above most of them
        period_s = steps_s[steps_s <= 1.5 * np.quantile(steps_s, 0.6, method="lower")].mean()
    return 1 / period_s, max(round(steps_s.sum() / period_s) - len(steps_s), 0)
