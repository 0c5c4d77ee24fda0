import math
import shutil
from functools import cache

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge import EyeTracker
from edge.inference.onnx_runner import OnnxRunner
from edge.labels.eye_scores import error_px
from edge.models.manifest import EYE_MODELS, network_path, read_manifest, write_manifest
from edge.simulator.stills import random_clutter
from edge.sources.footage import open_footage
from edge.tracking.eye.tracker import FRAMES_BETWEEN_SEARCHES
from edge.tracking.eye.views import close_up
from edge.tracking.tracker import track_together
from tests.eyes import eye


def watched_tracker(launches, **options):
    class Watched(OnnxRunner):
        def __init__(self, model):
            super().__init__(model)
            self.role = model.stem

        def run(self, images):
            launches.append((self.role, len(images)))
            return super().run(images)

    open_runner = cache(Watched)
    return lambda: EyeTracker(open_runner=open_runner, **options)


@pytest.mark.parametrize("size", [(96, 96), (192, 192), (401, 299), (240, 400), (1280, 800)])
def test_finds_the_ellipse_at_any_size(size):
    pixels, pupil = eye(size=size)
    found = EyeTracker().track(pixels)
    assert found.state == "open"
    assert found.confidence > 0.8
    assert error_px(found, pupil, pixels.shape) < 1.5
    assert (found.major, found.minor) == pytest.approx(pupil[2:4], rel=0.1)
    assert found.angle_deg == pytest.approx(pupil.angle_deg, abs=12)


@pytest.mark.parametrize("major", [10, 96])
def test_tiny_and_huge_pupils(major):
    pixels, pupil = eye(major=major)
    assert error_px(EyeTracker().track(pixels), pupil, pixels.shape) < 4


def test_a_sharpened_glint_is_not_a_pupil(real_data):
    tracker, found = EyeTracker(), []
    for shot in open_footage(real_data / "videos/diy-7.mp4"):
        if (pupil := tracker.track(shot.pixels)).x is not None:
            found.append(cv2.getRectSubPix(shot.pixels, (3, 3), (pupil.x, pupil.y)).mean())
    assert len(found) > 100
    assert np.mean(np.array(found) > 150) < 0.1


def test_upside_down_stretched_and_magenta():
    pixels, pupil = eye()
    stretched = cv2.resize(pixels[::-1, ::-1], (384, 192))
    magenta = (stretched[..., None] * (0.4, 0.25, 0.4) + (150, 110, 150)).astype(np.uint8)
    state, x, y, *_ = EyeTracker().track(magenta)
    assert state == "open"
    assert (x, y) == pytest.approx(((191.5 - pupil.x) * 2 - 0.5, 191 - pupil.y), abs=1.5)


def test_a_real_pupil_that_is_seen_from_the_side_is_no_blink(real_data):
    tracker = EyeTracker()
    with open_footage(real_data / "pupil-core/reading") as footage:
        assert np.mean([tracker.track(shot.pixels).confidence > 0.6 for shot in footage]) > 0.97


def test_every_layout_gives_the_same_result():
    pixels, _ = eye()
    layouts = [pixels[..., None], np.dstack([pixels] * 3), np.dstack([pixels] * 4)]
    layouts += [np.asfortranarray(pixels), np.repeat(pixels, 2, axis=1)[:, ::2]]
    tracker = EyeTracker(stills=True)
    assert {tracker.track(layout) for layout in layouts} == {tracker.track(pixels)}


def test_a_closed_eye_skips_the_regressor():
    launches = []
    found = watched_tracker(launches)().track(eye(openness=0.0)[0])
    assert (found.state, found.x, found.confidence) == ("closed", None, 0)
    assert {role for role, _ in launches} == {"classifier", "lids"}


def test_a_lid_over_the_pupil_is_medium():
    pixels, pupil = eye(openness=0.45)
    found = EyeTracker().track(pixels)
    assert found.state == "medium"
    assert error_px(found, pupil, pixels.shape) < 5


@pytest.mark.parametrize("shape", [(96, 96), (192, 192), (480, 640)])
@pytest.mark.parametrize(
    "tone, noise", [(0, 0), (255, 0), (128, 0), (10, 2), (128, 10), (128, 200)]
)
def test_blank_and_noise_frames_have_no_pupil(shape, tone, noise):
    rng, tracker = np.random.default_rng(0), EyeTracker()
    for _ in range(10):
        assert tracker.track(rng.normal(tone, noise, shape).clip(0, 255).astype(np.uint8)).x is None


def test_clutter_has_no_pupil():
    rng, tracker = np.random.default_rng(1), EyeTracker(stills=True)
    assert sum(tracker.track(random_clutter(rng)).x is not None for _ in range(100)) <= 2


def test_following_answers_as_a_fresh_search_does():
    launches = []
    following, fresh = watched_tracker(launches)(), EyeTracker(stills=True)
    poses = [(80, 1.0)] * 5 + [(125, 1.0), (118, 1.0), (118, 0.0), (70, 1.0), (71, 1.0)]
    for x, openness in poses:
        pixels, _ = eye(x, openness=openness)
        one, other = following.track(pixels), fresh.track(pixels)
        assert one.state == other.state
        assert one.x is other.x is None or math.dist((one.x, one.y), (other.x, other.y)) < 0.5
    assert launches.count(("classifier", 1)) <= 4


def test_a_drifting_pupil_seldom_needs_the_regressor_and_is_placed_as_well():
    launches = []
    following, fresh = watched_tracker(launches)(), EyeTracker(stills=True)
    for x in np.arange(90, 98, 0.1):
        pixels, _ = eye(x)
        one, other = following.track(pixels), fresh.track(pixels)
        assert math.dist((one.x, one.y), (other.x, other.y)) < 0.15
        assert one.major == pytest.approx(other.major, rel=0.01)
    assert launches.count(("regressor", 1)) < 15


def test_even_a_steady_pupil_is_searched_for_again():
    launches = []
    tracker, (pixels, _) = watched_tracker(launches)(), eye()
    for _ in range(FRAMES_BETWEEN_SEARCHES + 2):
        tracker.track(pixels)
    assert launches.count(("classifier", 1)) == 3  # the first search, and two checks


def test_catching_up_takes_that_search_off_the_next_frame_and_changes_nothing():
    launches = []
    idle, hurried = watched_tracker(launches)(), EyeTracker(models=EYE_MODELS)
    frames = [eye(x)[0] for x in (100, 101, 102)]
    for index in range(FRAMES_BETWEEN_SEARCHES + 3):
        launches.clear()
        assert track_together([idle], [frames[index % 3]]) == [hurried.track(frames[index % 3])]
        assert (("classifier", 1) in launches) == (index == 0)
        idle.catch_up()


def test_a_closed_eye_is_given_up_for_an_open_one_that_appears_elsewhere():
    shut, tracker = eye(openness=0.0)[0], EyeTracker()
    assert tracker.track(np.hstack([shut, np.full_like(shut, shut.mean())])).state == "closed"
    both = np.hstack([shut, eye()[0]])
    found = [tracker.track(both) for _ in range(FRAMES_BETWEEN_SEARCHES + 1)]
    assert found[-1].x == pytest.approx(292, abs=1)


def test_models_that_see_only_the_pupil_track_it_and_give_no_lids(tmp_path):
    roles = ["classifier", "regressor"]
    for role in roles:
        shutil.copy(network_path(EYE_MODELS, role), tmp_path)
    write_manifest(tmp_path, "default", roles, "fp32", {})
    tracker, (pixels, pupil) = EyeTracker(models=tmp_path), eye()
    for _ in range(3):
        found = tracker.track(pixels)
        assert error_px(found, pupil, pixels.shape) < 1.5
        assert found.aperture_px is found.openness is found.iris_px is tracker.outline is None
    assert tracker.track(eye(openness=0.0)[0]).state == "closed"


def test_two_eyes_share_each_launch():
    launches = []
    make, frames = watched_tracker(launches), [eye(85)[0], eye(110)[0]]
    together = track_together([make(), make()], frames)
    assert launches[:2] == [("classifier", 2), ("lids", 2)]
    for found, pixels in zip(together, frames, strict=True):
        assert found.x == pytest.approx(make().track(pixels).x, abs=1e-3)


@pytest.mark.parametrize(
    "frame, cause",
    [
        (None, "NoneType"),
        (np.zeros((9, 9)), "float64"),
        (np.zeros((0, 9), np.uint8), "shape"),
        (np.zeros((9, 9, 2), np.uint8), "shape"),
        (np.zeros(9, np.uint8), "shape"),
    ],
)
def test_what_is_not_a_frame_is_named(frame, cause):
    with pytest.raises(ValueError, match=cause):
        EyeTracker().track(frame)


def test_damaged_models_are_refused(tmp_path):
    models = shutil.copytree(EYE_MODELS, tmp_path / "models")
    network_path(models, "regressor").write_bytes(b"cut")
    with pytest.raises(ValueError, match=r"regressor\.onnx does not match"):
        EyeTracker(models=models)
    (models / "manifest.json").write_text("[]")
    with pytest.raises(ValueError, match="damaged"):
        EyeTracker(models=models)


def test_the_shipped_networks_are_under_2_mb():
    roles = read_manifest(EYE_MODELS).sha256
    assert sum(network_path(EYE_MODELS, role).stat().st_size for role in roles) < 2e6


@given(st.floats(100, 150), st.floats(100, 150), st.floats(0.3, 4))
def test_a_close_up_is_centred_where_it_was_asked(x, y, step_px):
    ramp = np.tile(np.arange(256, dtype=np.uint8), (256, 1))
    for rising, middle in ((ramp, x), (ramp.T, y)):
        # Halves of a grey level are rounded up on both, so the falling ramp cancels that.
        up, down = (close_up(it, x, y, step_px, 48).mean() for it in (rising, 255 - rising))
        assert (up + 255 - down) / 2 == pytest.approx(middle, abs=0.6)
