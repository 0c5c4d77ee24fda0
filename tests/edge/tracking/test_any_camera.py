"""What real rigs do to an eye's picture must not change what is found in it."""

import math
from dataclasses import replace
from functools import cache
from itertools import islice

import cv2
import numpy as np
import pytest

from edge import EyeTracker
from edge.files.images import read_grey
from edge.labels.eye_scores import error_px, hit_percent
from edge.labels.eyes import read_labels
from edge.simulator import paint
from edge.sources.footage import open_footage
from tests.eyes import eye


@cache
def frames_of(video):
    with open_footage(video) as shots:
        return [shot.pixels.copy() for shot in shots]


def tracked(frames):
    tracker = EyeTracker()
    return [tracker.track(pixels) for pixels in frames]


def labelled(folder, every):
    return [(read_grey(folder / it.file), it) for it in read_labels(folder)[::every] if it.x]


def as_bytes(image):
    return np.clip(image + 0.5, 0, 255).astype(np.uint8)


def outline_of(label):
    return paint.Ellipse(label.x, label.y, label.major, label.minor, label.angle_deg)


@pytest.fixture(params=["drawn", "real"])
def large_pupils(request):
    if request.param == "real":
        return labelled(request.getfixturevalue("real_data") / "hard/goggles", 7)
    return [eye(80 + 2 * seed, major=36 + seed, seed=seed) for seed in range(20)]


@pytest.fixture(params=["drawn", "real"])
def open_eyes(request):
    if request.param == "drawn":
        return [eye(80 + 4 * seed, seed=seed)[0] for seed in range(10)]
    frames = frames_of(request.getfixturevalue("real_data") / "nine-point/2/eye.avi")[::90]
    return [it for it, found in zip(frames, tracked(frames), strict=True) if found.state == "open"]


def ring_of_lamps(pixels, pupil):
    image, size = pixels.astype(np.float32), 0.11 * pupil.minor
    for turn in np.exp(2j * np.pi * np.arange(8) / 8) * 0.22 * pupil.minor:
        lamp = paint.Ellipse(pupil.x + turn.real - size / 2, pupil.y + turn.imag, size, size, 0)
        paint.spot(image, lamp, 300, 1.5, 1)
    return as_bytes(image)


def shining_pupil(pixels, pupil):
    image = pixels * np.float32(0.6)
    paint.spot(image, outline_of(pupil), 215, 1.5, 1)
    return as_bytes(image)


@pytest.mark.parametrize("light", [ring_of_lamps, shining_pupil])
def test_the_whole_pupil_is_found_in_other_light(large_pupils, light):
    tracker, errors, sizes = EyeTracker(stills=True), [], []
    for pixels, pupil in large_pupils:
        found = tracker.track(light(pixels, pupil))
        # The real set's labels are rough, so a ring is scored against the same eye without it.
        truth = pupil if light is shining_pupil else tracker.track(pixels)
        errors.append(error_px(found, truth, pixels.shape))
        sizes.append((found.major or 0) / pupil.major)
    assert hit_percent(errors) >= 95
    assert np.median(sizes) == pytest.approx(1, abs=0.06)


def moved(matrix, size=None):
    def change(pixels):
        shape = size or pixels.shape[::-1]
        return cv2.warpAffine(pixels, matrix, shape, borderMode=cv2.BORDER_REPLICATE), matrix

    return change


def padded(shade, across, down):
    def change(pixels):
        frame = np.pad(pixels, ((down, down), (across, across)), constant_values=shade)
        return frame, np.array([[1, 0, across], [0, 1, down]])

    return change


def toned(curve):
    return lambda pixels: (as_bytes(255 * curve(pixels / 255)), np.eye(2, 3))


CHANGES = {
    "black bars": padded(0, 74, 0),
    "black surround": padded(0, 64, 24),
    "grey surround": padded(128, 40, 40),
    "white surround": padded(255, 30, 60),
    "cropped": moved(np.array([[1.0, 0, -30], [0, 1, -2]]), (162, 150)),
    "shrunk": moved(np.eye(2, 3) * 0.7, (134, 134)),
    "enlarged": moved(np.eye(2, 3) * 2.5, (480, 480)),
    "tilted": moved(cv2.getRotationMatrix2D((120, 70), 25, 1)),
    "on its side": moved(cv2.getRotationMatrix2D((95.5, 95.5), 90, 1)),
    "upside down": moved(cv2.getRotationMatrix2D((95.5, 95.5), 180, 1)),
    "low gamma": toned(lambda light: light**0.55),
    "high gamma": toned(lambda light: light**1.8),
    "washed out": toned(lambda light: 0.5 + 0.35 * light),
    "dim": toned(lambda light: 0.3 * light),
    "noisy": toned(lambda light: np.random.default_rng(0).normal(light, 0.03)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_picture_has_the_same_state_and_centre(open_eyes, change):
    tracker = EyeTracker(stills=True)
    assert len(open_eyes) >= 10
    for pixels in open_eyes:
        before, (changed, matrix) = tracker.track(pixels), CHANGES[change](pixels)
        after = tracker.track(changed)
        assert after.state == before.state
        back = cv2.invertAffineTransform(matrix.astype(float)) @ (after.x, after.y, 1)
        assert math.dist(back, (before.x, before.y)) < 1


def test_a_small_eye_in_a_wide_view_is_found(real_data):
    tracker, errors = EyeTracker(stills=True), []
    for pixels, label in labelled(real_data / "dev/dikablis", 30):
        found = tracker.track(np.pad(pixels, ((250, 400), (500, 400)), "edge"))
        truth = replace(label, x=label.x + 500, y=label.y + 250)
        errors.append(error_px(found, truth, pixels.shape))
    assert hit_percent(errors) >= 90


def test_a_crisp_pupil_outlasts_harsh_local_contrast(real_data):
    tracker, harsh = EyeTracker(stills=True), cv2.createCLAHE(6)
    for pixels in frames_of(real_data / "videos/large-pupil.mp4")[30:1050:50]:
        plain = tracker.track(pixels)
        assert plain.confidence > 0.9
        assert error_px(tracker.track(harsh.apply(pixels)), plain, pixels.shape) < 5


def test_a_dark_rim_and_glare_do_not_close_an_eye(open_eyes):
    for pixels in open_eyes:
        image = pixels * np.float32(0.8) + 25
        cv2.ellipse(image, ((104, 75), (196, 160), 0), 8, 12)
        for x, y in ((112, 55), (152, 46)):
            paint.spot(image, paint.Ellipse(x, y, 13, 13, 0), 330, 7, 1)
        assert EyeTracker().track(as_bytes(paint.blur(image, 0.8))).state != "closed"


def test_a_pupil_that_is_mostly_under_a_lid_is_placed_or_doubted(real_data):
    tracker, errors = EyeTracker(stills=True), []
    for share in (0.3, 0.5, 0.7):
        for pixels, pupil in labelled(real_data / "dev/dikablis", 12):
            rows, columns = np.indices(pixels.shape)
            edge = pupil.y + (share - 0.5) * pupil.major + (columns - pupil.x) ** 2 / 400
            image = pixels.astype(np.float32)
            lid = np.median(pixels) * (1 - 0.4 * paint.bell(rows - edge, 3))
            paint.blend(image, lid, paint.ramp(edge - rows, 1.5))
            if (found := tracker.track(as_bytes(image))).confidence >= 0.8:
                errors.append(error_px(found, pupil, pixels.shape))
    assert len(errors) > 30
    assert hit_percent(errors) >= 98


def test_washed_out_eyes_are_open(real_data):
    tracker, eyes = EyeTracker(stills=True), labelled(real_data / "hard/no-ir-filter", 1)
    found = [tracker.track(pixels) for pixels, _ in eyes]
    errors = [
        error_px(it, label, pixels.shape) for it, (pixels, label) in zip(found, eyes, strict=True)
    ]
    assert hit_percent(errors) >= 93
    assert np.mean([it.state == "closed" for it in found]) <= 0.02


def test_a_far_glance_is_no_closure(real_data):
    found = tracked(frames_of(real_data / "videos/diy-3.mp4")[880:986])[25:]
    assert not [it for it in found if it.state == "closed"]


@pytest.mark.parametrize(
    "video, numbers", [("diy-7.mp4", (160, 174, 187, 188)), ("diy-6.avi", (285, 899))]
)
def test_a_glint_is_not_trusted(real_data, video, numbers):
    frames = frames_of(real_data / "videos" / video)[:900]
    found = tracked(frames)
    for pixels, it in ((frames[number], found[number]) for number in numbers):
        assert it.confidence < 0.5 or cv2.getRectSubPix(pixels, (5, 5), (it.x, it.y)).max() < 150


def test_a_phone_is_no_pupil_and_no_closed_eye(real_data):
    with open_footage(real_data / "videos/neon-scene.mp4") as shots:
        frames = [
            cv2.resize(shot.pixels, (200, 150), interpolation=cv2.INTER_AREA)
            for shot in islice(shots, 0, None, 2)
        ]
    assert {(it.x, it.state == "closed") for it in tracked(frames)} == {(None, False)}


def test_two_drawn_eyes_are_noticed_and_one_is_kept_through_its_wink():
    tracker, found = EyeTracker(), []
    for one, other in [(1.0, 1.0)] * 4 + [(0.0, 1.0), (1.0, 0.0), (0.0, 0.0), (1.0, 1.0)] * 12:
        found.append(tracker.track(np.hstack([eye(openness=one)[0], eye(openness=other)[0]])))
    assert tracker.two_eyes
    assert len({it.x < 192 for it in found if it.x}) == 1
    assert sum(it.state == "closed" for it in found) == 24


def test_stills_of_two_eyes_are_noticed():
    tracker = EyeTracker(stills=True)
    tracker.track(eye()[0])
    assert not tracker.two_eyes
    tracker.reset()
    tracker.track(np.hstack([eye()[0], eye(seed=1)[0]]))
    assert tracker.two_eyes


@pytest.mark.parametrize("name", ["dikablis", "dark"])
@pytest.mark.parametrize("joined", [np.hstack, np.vstack])
def test_one_frame_tells_two_real_eyes_from_one(real_data, name, joined):
    def shows_two(pixels):
        tracker.reset()
        tracker.track(pixels)
        return tracker.two_eyes

    tracker, eyes = EyeTracker(stills=True), labelled(real_data / "dev" / name, 20)
    assert not any(shows_two(pixels) for pixels, _ in eyes)
    assert np.mean([shows_two(joined([pixels, pixels])) for pixels, _ in eyes]) >= 0.85


def test_a_real_eye_that_fills_the_frame_keeps_its_pupil(real_data):
    found = tracked(frames_of(real_data / "videos/large-pupil.mp4"))
    behind_lashes = {1082, 1083, 1084}  # the depth of a partial blink
    assert {number for number, it in enumerate(found) if number > 22 and not it.x} <= behind_lashes
    assert "closed" not in {it.state for it in found}


@pytest.mark.parametrize("video", ["side-by-side.avi", "neon-eyes.mp4"])
def test_two_real_eyes_never_become_one_trace(real_data, gazed, tmp_path, video):
    path = real_data / "videos" / video
    frames = frames_of(path)
    sides = [2 * it.x < frames[0].shape[1] for it in tracked(frames) if it.x]
    assert len(set(sides)) == 1
    assert len(sides) > 0.9 * len(frames)
    tracker = EyeTracker()
    for pixels in frames[30:40]:
        tracker.track(pixels)
    assert tracker.two_eyes
    assert "--half" in gazed("track", path, "--out", tmp_path / "a.csv", fails=True).stderr
    gazed("track", path, "--half", "left", "--out", tmp_path / "a.csv")
