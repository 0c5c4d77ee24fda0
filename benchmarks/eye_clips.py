"""Tracked clips of one eye, and what gazed's and pye3d's eye models make of them."""

import json
import subprocess
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from calibration.lens import angles_deg
from edge.core.view import View
from edge.pipeline.eye_model import EyeModel, Hindsight, described, optics_of, pupil_of
from edge.tracking.trackers import open_tracker
from firmware_bridge.sample import EyeSample

SURE = 0.8  # pye3d is given these pupils, and both are scored on them


class Clip(NamedTuple):
    times_s: list[float]
    eyes: list[EyeSample]
    size: tuple[int, int]
    focal_px: float  # only pye3d is told

    @property
    def sure(self) -> np.ndarray:
        return np.array([eye.major is not None and eye.confidence >= SURE for eye in self.eyes])


class Reading(NamedTuple):
    """For each frame; NaN is unknown."""

    axes: np.ndarray
    pupil_mm: np.ndarray
    frame_s: float  # of CPU


def tracked(
    frames: Iterable[tuple[float, np.ndarray]], focal_px: float, models: Path | None
) -> Clip:
    times_s, eyes = [], []
    with closing(open_tracker(models)) as tracker:
        for time_s, pixels in frames:
            times_s.append(time_s)
            eyes.append(tracker.track(pixels))
    return Clip(times_s, eyes, (pixels.shape[1], pixels.shape[0]), focal_px)


def by_gazed(clip: Clip, hindsight: bool) -> Reading:
    model, past = EyeModel(optics_of(View(), clip.size)), Hindsight()
    frames = list(zip(clip.eyes, [round(time_s * 1e9) for time_s in clip.times_s], strict=True))
    rows: list[tuple] = []
    started_s = time.thread_time()
    for eye, time_ns in frames:
        live = described(eye, model, time_ns, None)
        rows.append((live.yaw_deg, live.pitch_deg, live.pupil_mm))
        past.note(model, time_ns)
    seconds = time.thread_time() - started_s
    if hindsight:
        past.finish()
        rows = [past.read(pupil_of(eye), time_ns)[:3] for eye, time_ns in frames]
    values = np.where(clip.sure[:, None], np.array(rows, float), np.nan)
    yaw, pitch = np.radians(values[:, :2]).T
    axes = np.column_stack(
        [np.cos(pitch) * np.sin(yaw), np.sin(pitch), np.cos(pitch) * np.cos(yaw)]
    )
    return Reading(axes, values[:, 2], seconds / clip.sure.sum())


def by_pye3d(python: Path, clip: Clip, hindsight: bool) -> Reading:
    rows = np.flatnonzero(clip.sure)
    pupils = [(clip.times_s[n], *pupil_of(clip.eyes[n]), clip.eyes[n].confidence) for n in rows]
    job = {"pupils": pupils, "size": clip.size, "focal_px": clip.focal_px, "hindsight": hindsight}
    command = [str(python), "-I", str(Path(__file__).with_name("pye3d_peer.py"))]
    done = subprocess.run(command, input=json.dumps(job), capture_output=True, text=True)
    if done.returncode:
        raise click.ClickException(f"pye3d failed: {done.stderr.strip().splitlines()[-1]}")
    reply, values = json.loads(done.stdout), np.full((len(clip.eyes), 4), np.nan)
    values[rows] = reply["answers"]
    values[~(values[:, 3] > 0)] = np.nan
    return Reading(values[:, :3], values[:, 3], reply["seconds"] / len(rows))


def rigid_error_deg(axes: np.ndarray, true_axes: np.ndarray) -> float:
    """The mean angle after the best rotation or mirroring, where both are known."""
    known = np.isfinite(axes + true_axes).all(axis=1)
    if not known.any():
        return np.nan
    left, _, right = np.linalg.svd(axes[known].T @ true_axes[known])
    return float(angles_deg(axes[known] @ left @ right, true_axes[known]).mean())


def change_percent(sizes: np.ndarray, axes: np.ndarray) -> float:
    """The furthest that any fifth of the gaze's range, across or down, lies from the whole."""
    known = np.isfinite(sizes + axes[:, 0])
    sizes, medians = sizes[known], []
    for along in axes[known, :2].T:
        medians += [np.median(part) for part in np.array_split(sizes[along.argsort()], 5)]
    return 100 * float(abs(np.array(medians) / np.median(sizes) - 1).max())
