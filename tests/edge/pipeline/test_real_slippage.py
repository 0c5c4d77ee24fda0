"""Real skin, whose images are knocked digitally."""

import csv
from functools import cache

import cv2
import numpy as np
import pytest

from benchmarks.fit_cases import Player, Sitting, frames_of, knocked
from edge.calibrating.files import load_calibration, save_calibration
from firmware_bridge.sample import NoGaze

STEP, RATE_HZ = 3, 20
FIRST, LAST = 1150, 1950  # three targets of the first recording
read = cache(Sitting.read)


@pytest.fixture
def sitting(real_data):
    return read(real_data / "nine-point" / "1")


def errors_deg(sitting, samples, first):
    """Of the frames that have a target."""
    thinned = Sitting([], sitting.targets_px[first::STEP], sitting.calibration)
    return thinned.errors_deg(samples)[thinned.on_target[: len(samples)]]


def test_an_undisturbed_recording_is_as_good_as_with_no_check(sitting):
    frames = sitting.frames[::STEP]
    checked, plain = (Player(sitting.calibration, rate_hz=RATE_HZ) for _ in range(2))
    errors = errors_deg(sitting, checked.play(frames), 0)
    plain_errors = errors_deg(sitting, plain.without_check().play(frames), 0)
    assert np.isfinite(errors).mean() > 0.97
    assert np.nanmean(errors) < np.nanmean(plain_errors) + 0.05


@pytest.mark.parametrize("before", [0, 120], ids=["at the start", "midway"])
@pytest.mark.parametrize(
    "knock", [(10j, 0, 1), (0, 0, 0.95), (15j, -10, 0.9)], ids=["lower", "further", "askew"]
)
def test_a_knock_is_corrected(sitting, knock, before):
    player = Player(sitting.calibration, rate_hz=RATE_HZ)
    player.play(sitting.frames[FIRST - before : FIRST : STEP])
    samples = player.play(knocked(sitting.frames[FIRST:LAST:STEP], *knock))
    errors = errors_deg(sitting, samples, FIRST)
    assert np.isfinite(errors).mean() > 0.85 and (errors > 3).mean() < 0.05
    assert np.nanmean(errors) < 1.5


def test_another_days_calibration_is_better_with_the_check(sitting, real_data):
    other = read(real_data / "nine-point" / "2")
    frames = other.frames[::STEP]
    samples = Player(sitting.calibration, rate_hz=RATE_HZ).play(frames)
    errors = errors_deg(other, samples, 0)
    assert np.isfinite(errors).mean() > 0.85 and np.nanmean(errors) < 2.3  # 3.8 with none


def test_a_squint_is_no_slip(sitting):
    rows, columns = np.indices((192, 192), np.float32)
    narrowed = rows - np.interp(rows, (5, 25, 48, 70), (5, 0, 0, -5)).astype(np.float32)
    player = Player(sitting.calibration, rate_hz=RATE_HZ)
    player.play(sitting.frames[840:FIRST:STEP])
    squinting = sitting.frames[FIRST : FIRST + 180 : STEP]
    samples = player.play(cv2.remap(it, columns, narrowed, cv2.INTER_LINEAR) for it in squinting)
    assert player.slippage.status()["shift_deg"] < 1
    assert not (errors_deg(sitting, samples, FIRST) > 3).any()


@pytest.mark.parametrize("lift_px", [6, 8])
def test_a_raised_cheek_is_no_slip(sitting, lift_px):
    at, (rows, columns) = 1771, np.indices((192, 192), np.float32)
    player = Player(sitting.calibration, rate_hz=30)
    y = player.play(sitting.frames[at - 160 : at : 2])[-1].right.y
    lifted = rows + np.interp(rows, (y + 16, y + 40), (0, lift_px)).astype(np.float32)
    samples = player.play(
        cv2.remap(it, columns, lifted, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        for it in sitting.frames[at : at + 100 : 2]
    )
    errors = Sitting([], sitting.targets_px[at::2], sitting.calibration).errors_deg(samples)
    assert np.isfinite(errors).mean() > 0.8 and not (errors > 3).any()


def test_track_says_why_another_persons_eye_has_no_gaze(gazed, sitting, real_data, tmp_path):
    other = frames_of(real_data / "pupil-core" / "reading" / "eye0.mp4")[:90]
    (folder := tmp_path / "eyes").mkdir()
    for number, pixels in enumerate(sitting.frames[FIRST : FIRST + 10] + other):
        cv2.imwrite(str(folder / f"{number}.png"), cv2.resize(pixels, (192, 192)))
    save_calibration(file := tmp_path / "ana.json", sitting.calibration)
    gazed("track", folder, "--calibration", file, "--out", tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert rows[5]["reason"] == "" and rows[5]["gaze_x"] and float(rows[5]["error_deg"]) < 2
    assert not any(row["gaze_x"] or row["error_deg"] for row in rows[10:])
    assert {NoGaze.UNCHECKED, NoGaze.MISFIT} <= {row["reason"] for row in rows[10:]}


def test_calibrate_remembers_and_a_validation_completes(gazed, sitting, real_data, tmp_path):
    folder, old, new = real_data / "nine-point" / "1", tmp_path / "old.json", tmp_path / "new.json"
    save_calibration(old, sitting.calibration.model_copy(update={"memories": {}}))
    files = "--eye", folder / "eye.avi", "--targets", folder / "targets.csv"
    gazed("calibrate", *files, "--validate", old, "--out", new)
    assert load_calibration(new).memories == sitting.calibration.memories != {}


def test_a_dim_and_noisy_picture_is_no_slip(sitting):
    first, noise = int(sitting.on_target.argmax()), np.random.default_rng(0)
    frames = sitting.frames[first : first + 120 : STEP]
    player = Player(sitting.calibration, rate_hz=RATE_HZ)
    player.play(cv2.convertScaleAbs(0.4 * it + noise.normal(0, 1, it.shape)) for it in frames)
    status = player.slippage.status()
    assert status["error_deg"] and status["shift_deg"] < 0.25


@pytest.mark.parametrize(
    ("folder", "at", "knock"),
    [(1, 876, (0.5 - 10j, -5, 0.95)), (3, 421, (0.7 + 4.9j, 2.9, 1.024))],
    ids=["along the nose's shadow", "too small for the guard"],
)
def test_a_knock_that_is_hard_to_see_gives_no_lasting_wrong_gaze(real_data, folder, at, knock):
    sitting = read(real_data / "nine-point" / str(folder))
    player = Player(sitting.calibration)
    player.play(sitting.frames[at - 90 : at])
    errors = sitting.errors_deg(player.play(knocked(sitting.frames[at : at + 400], *knock)), at)
    assert np.isfinite(errors).sum() > 100 and (errors > 3).sum() < 30  # half a second
