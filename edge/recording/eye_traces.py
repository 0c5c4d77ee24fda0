"""Each eye's angles, speed and pupil size through a recording, for tables and plots.

They are measured afresh from the stored pupils, so the first seconds have them too, and so do
recordings of other programs.
"""

from array import array
from collections.abc import Iterable, Iterator
from math import isnan, nan
from typing import NamedTuple, TextIO

import numpy as np

from calibration.mapper import MIN_CONFIDENCE
from calibration.traces import cleaned, speeds_deg_s
from edge.core.view import View
from edge.pipeline.eye_model import LEAST_OPENNESS, EyeModel, Hindsight, optics_of, pupil_of
from edge.recording.contents import Recording
from firmware_bridge.sample import EYES, Eye, EyeSample, GazeSample

USUAL_SIZE = (192, 192)  # for a recording without eye video
CHUNK = 4096  # rows that are Python objects at once


class EyeTrace(NamedTuple):
    """One value for each of the eye's frames; NaN is unknown."""

    time_s: np.ndarray
    yaw_deg: np.ndarray
    pitch_deg: np.ndarray
    yaw_deg_s: np.ndarray
    pitch_deg_s: np.ndarray
    speed_deg_s: np.ndarray
    pupil_mm: np.ndarray
    pupil_clean_mm: np.ndarray
    major: np.ndarray
    major_clean: np.ndarray
    filled: np.ndarray  # 1 where a clean size is not this frame's own


class EyeTraces:
    """Pass the samples through `gathering`, and then call `result`."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._eyes: dict[Eye, _Gathered] = {}
        self._worn = not recording.from_webcam

    def gathering(self, samples: Iterable[GazeSample]) -> Iterator[GazeSample]:
        for sample in samples:
            for name in EYES:
                if eye := getattr(sample, name):
                    if name not in self._eyes:
                        self._eyes[name] = _Gathered(self._model(name))
                    self._eyes[name].add(eye, sample.capture_ns - self._recording.start_ns)
            yield sample

    def result(self) -> dict[Eye, EyeTrace]:
        return {name: self._eyes[name].trace() for name in sorted(self._eyes)}

    def _model(self, eye: Eye) -> EyeModel | None:
        if not self._worn:
            return None
        if (picture := self._recording.first_picture(eye)) is None:
            return EyeModel(optics_of(View(), USUAL_SIZE))
        view = View(str(self._recording.folder), **self._recording.view_of(eye))
        return EyeModel(optics_of(view, (picture.shape[1], picture.shape[0])))


class _Gathered:
    def __init__(self, model: EyeModel | None) -> None:
        self._model, self._hindsight = model, Hindsight()
        self._times_ns, self._pupils, self._clear = array("q"), array("f"), array("b")

    def add(self, eye: EyeSample, time_ns: int) -> None:
        if self._times_ns and time_ns <= self._times_ns[-1]:
            return
        if self._model:
            self._model.learn(eye, time_ns)
            self._hindsight.note(self._model, time_ns)
        self._times_ns.append(time_ns)
        self._pupils.extend([nan if value is None else value for value in pupil_of(eye)])
        wide = eye.openness is None or eye.openness >= LEAST_OPENNESS
        self._clear.append(eye.confidence >= MIN_CONFIDENCE and wide)

    def trace(self) -> EyeTrace:
        self._hindsight.finish()
        pupils, measures = np.frombuffer(self._pupils, np.float32).reshape(-1, 5), array("f")
        for time_ns, pupil in zip(self._times_ns, _rows(pupils), strict=True):
            values = self._hindsight.read([None if isnan(it) else it for it in pupil], time_ns)
            measures.extend([nan if value is None else value for value in values[:3]])
        yaw_deg, pitch_deg, pupil_mm = np.frombuffer(measures, np.float32).reshape(-1, 3).T
        time_s, clear = (
            np.frombuffer(self._times_ns, np.int64) / 1e9,
            np.frombuffer(self._clear, bool),
        )
        major = pupils[:, 2]
        (clean_mm, filled_mm), (clean_px, filled) = (
            cleaned(time_s, size, clear) for size in (pupil_mm, major)
        )
        speeds = speeds_deg_s(time_s, *np.where(clear, [yaw_deg, pitch_deg], nan))
        sizes = pupil_mm, clean_mm, major, clean_px, filled | filled_mm
        return EyeTrace(time_s, yaw_deg, pitch_deg, *speeds, *sizes)


def write_eye_table(traces: dict[Eye, EyeTrace], file: TextIO) -> None:
    """One eye's rows after the other's."""
    file.write(",".join(("eye", *EyeTrace._fields)) + "\n")
    line = ",".join(["%.6f", *["%.3f"] * (len(EyeTrace._fields) - 2), "%d\n"])
    for eye, trace in traces.items():
        for row in zip(*map(_rows, trace), strict=True):
            file.write(f"{eye},{line % row}".replace("nan", ""))


def _rows(values: np.ndarray) -> Iterator:
    for first in range(0, len(values), CHUNK):
        yield from values[first : first + CHUNK].tolist()
