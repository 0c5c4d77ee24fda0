from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calibration.eyeball import fit_eye, residuals_deg
from calibration.fit import calibrate, recentre, validate
from calibration.lens import Lens, angles_deg
from calibration.model import Calibration, MountedCamera
from calibration.refusal import Refused
from tests.calibration.wearer import FIVE, HZ, LENS, NINE, held, pairs_along, sweep_px, true_eye

EYE_VIEW = MountedCamera(size=(192, 192), device="usb-1")


@pytest.fixture(scope="module")
def calibration():
    return calibrate({"right": pairs_along(held(NINE))}, LENS, {"right": EYE_VIEW})


def right(target_px, **options):
    return {"right": pairs_along(target_px, **options)}


@settings(max_examples=25)
@given(turn_deg=st.floats(0, 360), mirrored=st.booleans(), yaw=st.floats(-0.5, 0.5))
def test_any_mounting_is_fitted_and_holds_outside_the_targets(turn_deg, mirrored, yaw):
    eye, rays = true_eye(turn_deg, mirrored, yaw), LENS.rays(np.array(NINE, float))
    fitted = fit_eye(eye.pupils_px(rays), rays, 2.5)
    wider = LENS.rays((np.array(NINE) - (640, 360)) * 1.4 + (640, 360))
    assert residuals_deg(fitted, eye.pupils_px(rays), rays).max() < 0.3
    assert residuals_deg(fitted, eye.pupils_px(wider), wider).mean() < 1


def test_pupils_past_the_rim_keep_turning_outwards():
    eye = true_eye()
    rays = eye.rays(np.column_stack([np.arange(96, 200.0), np.full(104, 96)]))
    assert (np.diff(angles_deg(rays, rays[0])) > 0).all()


def test_one_wrong_target_spoils_the_report_but_not_the_map():
    looked = held([(460, 270), *NINE[1:]])
    made = calibrate(right(held(NINE), looked_px=looked), LENS)
    assert made.quality.targets[0].error_deg > 7
    assert made.quality.accuracy_deg > 0.8
    assert validate(made, right(held(NINE))).accuracy_deg < 0.4


def test_an_eye_that_lags_far_behind_the_targets_is_refused():
    lagging = right(held(NINE), looked_px=np.roll(held(NINE), 40, 0))
    with pytest.raises(Refused, match="over 5° off"):
        calibrate(lagging, LENS)


def test_a_sweep_is_scored_in_blocks_of_time():
    quality = calibrate(right(sweep_px(np.arange(10 * HZ) / HZ), noise_px=0), LENS).quality
    assert len(quality.targets) == 10
    assert quality.accuracy_deg < 0.1
    assert quality.precision_deg < 0.01


def test_a_long_sweep_keeps_its_shape():
    quality = calibrate(right(sweep_px(np.arange(120 * HZ) / HZ)), LENS).quality
    assert len(quality.targets) == 30
    assert quality.accuracy_deg < 0.15


def test_close_targets_and_second_visits_are_told_apart():
    grid = [(x, y) for y in (320, 360, 400) for x in (600, 640, 680)]
    assert len(calibrate(right(held([*grid, grid[4]])), LENS).quality.targets) == 9


def test_quality_counts_losses_and_trims_nothing():
    rows = pairs_along(held([(640, 360)]), noise_px=0)
    rows.confidence[:20] = 0.3
    rows.pupil_px[50] = true_eye().pupils_px(LENS.rays(np.array([[1010.0, 360]])))  # 30 degrees off
    quality = validate(Calibration(eyes={"right": true_eye()}, lens=LENS), {"right": rows})
    assert (quality.samples, quality.data_loss) == (80, pytest.approx(0.2))
    assert quality.accuracy_deg == pytest.approx(30 / 80, abs=0.01)
    assert quality.precision_deg == pytest.approx(30 * (2 / 79) ** 0.5, rel=0.05)


def test_without_a_lens_errors_are_in_pixels():
    quality = calibrate(right(held(NINE)), None).quality
    assert quality.accuracy_deg is quality.precision_deg is quality.coverage_deg is None
    assert quality.accuracy_px < 5
    assert quality.coverage_px == (500, 340)


@pytest.mark.parametrize("stray_px", [-3000, 5000])
def test_without_a_lens_a_false_marker_does_not_spoil_the_map(stray_px):
    pairs = right(held(NINE))
    pairs["right"].target_px[40] = stray_px
    assert validate(calibrate(pairs, None), right(held(NINE))).accuracy_px < 5


def unseen(rows, part):
    rows.pupil_px[part] = np.nan
    return rows


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (pairs_along(held(NINE[:1])), "too_few_targets"),
        (pairs_along(held(FIVE[:3] * 3)), "too_few_targets"),
        (pairs_along(held([(x, x / 2) for x in range(300, 1000, 100)])), "targets_in_a_line"),
        (pairs_along((held(NINE) - 500) * [0.1, 0.147] + 500), "targets_too_close"),
        (unseen(pairs_along(held(NINE)), np.arange(900) % 3 > 0), "pupil_rarely_seen"),
        (unseen(pairs_along(held(FIVE)), slice(100)), "pupil_rarely_seen"),
        (pairs_along(held(NINE), looked_px=held([NINE[4]] * 9)), "wearer_not_following"),
        (pairs_along(held(NINE), looked_px=np.roll(held(NINE), 100, 0)), "wearer_not_following"),
        (pairs_along(held(FIVE), looked_px=held([NINE[1], *FIVE[1:]])), "wearer_not_following"),
        (pairs_along(held(NINE * 120, 0.02)), "too_many_targets"),
    ],
)
def test_poor_sessions_are_refused_with_their_cause(rows, cause):
    with pytest.raises(Refused, match=cause.replace("_", " ")) as refusal:
        calibrate({"right": rows}, LENS)
    assert refusal.value.cause == cause


def test_a_bad_eye_is_left_out_and_named():
    good = pairs_along(held(NINE))
    made = calibrate({"right": good, "left": replace(good, confidence=good.confidence / 3)}, LENS)
    assert list(made.eyes) == ["right"]
    assert "left pupil was found in 0%" in made.quality.summary()


def test_one_look_undoes_a_slip(calibration):
    slipped = true_eye().shifted((5, -8))
    later = right(held(NINE), eye=slipped)
    assert validate(calibration, later).accuracy_deg > 8
    recentred = recentre(calibration, right(held([(700, 300)]), eye=slipped))
    assert validate(recentred, later).accuracy_deg < 0.2


@pytest.mark.parametrize(
    ("pairs", "cause"),
    [
        (right(held(NINE[4:5] * 9), looked_px=held(NINE)), "wearer_not_following"),
        (right(held([(300, 360)]), looked_px=held([(700, 360)])), "slipped_too_far"),
        ({"left": pairs_along(held(NINE))}, "other_eye"),
    ],
)
def test_a_poor_look_does_not_recentre(calibration, pairs, cause):
    with pytest.raises(Refused) as refusal:
        recentre(calibration, pairs)
    assert refusal.value.cause == cause


def test_recentring_leaves_no_eye_in_use_behind(calibration):
    eye = calibration.eyes["right"]
    both = calibration.model_copy(update={"eyes": {"right": eye, "left": eye}})
    look = right(held([(700, 300)]))
    with pytest.raises(Refused, match="left eye is calibrated too"):
        recentre(both, look)
    assert recentre(both, look, in_use={"right"}).eyes["left"] == eye


def test_other_resolutions_are_rescaled(calibration):
    adapted = calibration.adapted_to(
        {"right": MountedCamera(size=(384, 384)), "scene": MountedCamera(size=(640, 360))},
        lenses=[Lens.from_fov((640, 360), 90)],
    )
    rows = pairs_along(held(NINE))
    resized = replace(rows, pupil_px=rows.pupil_px * 2 + 0.5, target_px=rows.target_px / 2 - 0.25)
    expected = validate(calibration, {"right": rows}).accuracy_deg
    assert validate(adapted, {"right": resized}).accuracy_deg == pytest.approx(expected, abs=1e-3)
    assert adapted.lens == Lens.from_fov((640, 360), 90)


@pytest.mark.parametrize(
    ("views", "message"),
    [
        (
            {"right": MountedCamera(size=(320, 240))},
            "was 192×192 when calibrated and is now 320×240",
        ),
        ({"right": MountedCamera(size=(192, 192), device="usb-2")}, "was usb-1 .* is now usb-2"),
        ({"scene": MountedCamera(size=(640, 480))}, "scene camera was 1280×720"),
    ],
)
def test_other_cameras_are_refused(calibration, views, message):
    with pytest.raises(ValueError, match=message):
        calibration.adapted_to(views)


def test_an_eye_of_unknown_size_must_lie_in_the_image():
    with pytest.raises(ValueError, match="outside the 64×64 image"):
        calibrate(right(held(FIVE)), LENS).adapted_to({"right": MountedCamera(size=(64, 64))})


@pytest.mark.parametrize("target", range(5))
@pytest.mark.parametrize("way", [(1, 0), (0, 1), (-0.7, 0.7), (0.7, 0.7), (-1, 0), (0, -1)])
def test_five_points_with_one_missed_are_refused(target, way):
    rays = LENS.rays(np.array(FIVE, float))
    aside = np.cross(rays[target], [-way[1], way[0], 0])
    rays[target] += np.tan(np.radians(6.7)) * aside / np.linalg.norm(aside)
    with pytest.raises(Refused, match="wearer not following"):
        calibrate(right(held(FIVE, 0.1), looked_px=held(LENS.pixels(rays), 0.1)), LENS)


def test_a_brief_sweep_is_taken_only_if_no_glance_has_bent_it():
    time_s = np.arange(0, 3, 0.01)
    target_px = sweep_px(time_s)
    assert calibrate(right(target_px), LENS, swept=True).quality.accuracy_deg < 1
    looked_px = target_px + np.outer((time_s > 2.2) & (time_s < 3), (40, 20))
    with pytest.raises(Refused, match="too brief"):
        calibrate(right(target_px, looked_px=looked_px), LENS, swept=True)
