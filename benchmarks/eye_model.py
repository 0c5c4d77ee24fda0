"""The eye model beside pye3d: python -m benchmarks.eye_model [--data FOLDER] [--pye3d PYTHON]"""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.eye_clips import (
    Clip,
    Reading,
    by_gazed,
    by_pye3d,
    change_percent,
    rigid_error_deg,
    tracked,
)
from benchmarks.table import format_table
from calibration import fit
from calibration.lens import Lens
from calibration.pairs import Pairs
from edge.calibrating.files import load_lens, read_pairs, read_targets
from edge.calibrating.settings import CalibrationSettings
from edge.simulator.headset import VirtualHeadset
from edge.simulator.rehearsal import Rehearsal
from edge.sources.footage import open_footage
from firmware_bridge.sample import EYES

Models = Mapping[str, Callable[[Clip, bool], Reading]]
Rows = Iterator[list[str]]
RATE_HZ, LEARNING_S, SCORED_S = 30, 5, 7
PUPIL_CORE_FOCAL_PX = 283.0  # at 192×192
SCALE = 0.85
WIDE_REACH_DEG = 37.5  # the wearer explores four fifths of it: ±30°
DISTANCES_M = (0.4, 0.6, 1.0, 2.0, 3.0)


def nine_point(folder: Path, models: Models, networks: Path | None) -> Rows:
    lens, errors, times, changes, left_out = load_lens(folder / "scene.json"), [], [], [], []
    for session in sorted(path for path in folder.iterdir() if path.is_dir()):
        clip = _real(session / "eye.avi", networks)
        targets_px = np.full((len(clip.eyes), 2), np.nan)
        for (first, last), target_px in zip(*read_targets(session / "targets.csv"), strict=True):
            targets_px[first : last + 1] = target_px
        rays = lens.rays(targets_px)
        left_out.append([_left_out_deg(clip, targets_px, lens)])
        readings = [read(clip, True) for read in models.values()]
        errors.append([rigid_error_deg(it.axes, rays) for it in readings])
        times.append([1e6 * it.frame_s for it in readings])
        for change in (_resized, _shrunk):
            other = by_gazed(_real(session / "eye.avi", networks, change), True)
            changes.append([100 * abs(np.nanmedian(other.pupil_mm / readings[0].pupil_mm) - 1)])
    yield _row("Nine-point videos: angles with no calibration", errors, "°")
    yield _row(f"  pupil_mm, video resized by {SCALE}", changes[::2], "%")
    yield _row(f"  pupil_mm, picture scaled by {SCALE}", changes[1::2], "%")
    yield _row("  time for a frame", times, " µs")
    yield _row("  calibrated, each target left out", left_out, "°")
    pairs = folder.parent / "pairs" / "binocular"
    made = fit.calibrate(read_pairs(pairs / "pairs.csv"), load_lens(pairs / "scene.json"))
    later = fit.validate(made, read_pairs(pairs / "validation.csv"))
    yield _row("Binocular pairs, on a later validation", [[later.accuracy_deg]], "°")


def virtual(wearers: int, models: Models, networks: Path | None) -> Rows:
    for name, options in (("usual", ""), ("realistic", "realistic=1")):
        errors, sizes = [], []
        for wearer in range(wearers):
            clip, axes, true_mm = _virtual(wearer, options, networks)
            readings = [read(clip, False) for read in models.values()]
            errors.append([rigid_error_deg(it.axes, axes) for it in readings])
            sizes.append([100 * np.nanmean(abs(it.pupil_mm / true_mm - 1)) for it in readings])
        yield _row(f"Virtual wearers, {name}: live angles from {LEARNING_S} s", errors, "°")
        yield _row("  error of pupil_mm", sizes, "%")
    changes = []
    for wearer in range(wearers):
        options = f"anatomy=varied,pupil_mm=4,reach_deg={WIDE_REACH_DEG}"
        clip, axes, _ = _virtual(wearer, options, networks)
        changes.append(
            [change_percent(read(clip, False).pupil_mm, axes) for read in models.values()]
        )
    yield _row("Virtual wearers, varied: change of pupil_mm over ±30°", changes, "%")


def depth(wearers: int) -> Rows:
    """A sweep at 1.2 m and then free viewing, with the default `eyes_mm` and `ipd_mm`."""
    errors: dict[float, list] = {distance_m: [] for distance_m in DISTANCES_M}
    for wearer in range(wearers):
        source = f"sim:wearer={wearer},anatomy=varied,eye_hz={RATE_HZ},scene_hz=15"
        with tempfile.TemporaryDirectory() as folder:
            settings = CalibrationSettings(folder=Path(folder), slippage=False)
            rig = Rehearsal(VirtualHeadset(source), settings)
            if not (result := rig.perform("calibrate"))["ok"]:
                raise click.ClickException(f"wearer {wearer} was refused: {result['message']}")
        for distance_m in DISTANCES_M:
            rig.headset = VirtualHeadset(f"{source},task=explore,distance_m={distance_m}")
            rig.play(0.2)
            errors[distance_m].append(_depth_errors(rig, 2))
    for distance_m, table in errors.items():
        gaze, distance = np.transpose(table)[..., None]
        yield _row(f"Calibrated at 1.2 m, looking at {distance_m} m: gaze", gaze, "°")
        yield _row("  distance", distance, "%")


def _left_out_deg(clip: Clip, targets_px: np.ndarray, lens: Lens) -> float | None:
    table = np.array([(eye.x, eye.y, eye.confidence) for eye in clip.eyes], float)
    rows = Pairs(np.array(clip.times_s), table[:, :2], table[:, 2], targets_px)
    quality = fit.calibrate({"right": rows[np.isfinite(targets_px[:, 0])]}, lens).quality
    return quality.accuracy_deg if quality else None


def _depth_errors(rig: Rehearsal, seconds: float) -> tuple[float, float]:
    samples, headset = rig.play(seconds), rig.headset
    ranged = [sample for sample in samples if sample.point_z_mm]
    found_mm = np.array([(it.point_x_mm, it.point_y_mm, it.point_z_mm) for it in ranged])
    true_mm = np.array([headset.truth(headset.time_s(it.capture_ns)).point_mm for it in ranged])
    ratios = np.linalg.norm(found_mm, axis=1) / np.linalg.norm(true_mm, axis=1)
    return headset.errors_deg(samples).mean(), 100 * abs(ratios - 1).mean()


def _real(video: Path, networks: Path | None, change: Callable = lambda it: it) -> Clip:
    with open_footage(video) as footage:
        frames = ((shot.time_s or 0.0, change(shot.pixels)) for shot in footage)
        return tracked(frames, PUPIL_CORE_FOCAL_PX, networks)


def _resized(pixels: np.ndarray) -> np.ndarray:
    return cv2.resize(pixels, None, fx=SCALE, fy=SCALE, interpolation=cv2.INTER_AREA)


def _shrunk(pixels: np.ndarray) -> np.ndarray:
    size = pixels.shape[::-1]
    matrix = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), 0, SCALE)
    return cv2.warpAffine(pixels, matrix, size, borderMode=cv2.BORDER_REPLICATE)


def _virtual(
    wearer: int, options: str, networks: Path | None
) -> tuple[Clip, np.ndarray, np.ndarray]:
    """The clip, with the true axes and diameters of the frames that are scored."""
    headset, eye = VirtualHeadset(f"sim:wearer={wearer},task=explore,{options}"), EYES[wearer % 2]
    times_s = np.arange(0, LEARNING_S + SCORED_S, 1 / RATE_HZ)
    frames = ((time_s, headset.pixels(eye, time_s)) for time_s in times_s.tolist())
    clip = tracked(frames, headset.eye_lens(eye).camera_matrix[0][0], networks)
    truths = [headset.eye_truth(eye, time_s) for time_s in clip.times_s]
    table = np.array([(*truth.axis, truth.pupil_mm) for truth in truths])
    table[times_s < LEARNING_S] = np.nan
    return clip, table[:, :3], table[:, 3]


def _row(name: str, table: object, unit: str) -> list[str]:
    """A column for each model: the mean over the cases, and the worst."""
    columns = np.transpose(np.array(table))
    return [name, *(f"{column.mean():.2f}{unit} ({column.max():.2f})" for column in columns)]


@click.command()
@click.option("--data", type=Path, envvar="GAZED_DATA", show_envvar=True, help="Real recordings.")
@click.option("--pye3d", type=Path, metavar="PYTHON", help="One that has pye3d and OpenCV.")
@click.option("--models", "networks", type=Path, help="[default: the shipped models]")
@click.option("--wearers", type=click.IntRange(1), default=8, show_default=True)
@click.option("--only", type=click.Choice(["real", "virtual", "depth"]), multiple=True)
def main(
    data: Path | None, pye3d: Path | None, networks: Path | None, wearers: int, only: tuple[str]
) -> None:
    """Prints each figure as its mean over the videos or wearers, and the worst of them."""
    models: dict = {"gazed": by_gazed} | ({"pye3d": partial(by_pye3d, pye3d)} if pye3d else {})
    parts = {
        "real": nine_point(data / "nine-point", models, networks) if data else iter(()),
        "virtual": virtual(wearers, models, networks),
        "depth": depth(wearers),
    }
    rows = [["", *models], *(row for name in only or parts for row in parts[name])]
    click.echo(format_table([row + [""] * (len(rows[0]) - len(row)) for row in rows]))


if __name__ == "__main__":
    main()
