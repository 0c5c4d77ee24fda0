import subprocess
import sys
import time
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.calibrating.markers import MarkerFinder
from edge.simulator.camera import open_sim_camera
from edge.simulator.eyeball import AQUEOUS_INDEX, make_eyeball, refract
from edge.simulator.headset import VirtualHeadset
from edge.simulator.options import parse_source
from edge.simulator.scene import told_lens
from firmware_bridge.sample import EyeState


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def truths(source, seconds):
    headset = VirtualHeadset(source)
    return [headset.truth(time_s) for time_s in np.arange(0, seconds, 0.005)]


def test_another_process_draws_the_same_frames_in_any_order():
    source = "sim:wearer=2,task=explore"
    script = (
        "import zlib; from edge.simulator.headset import VirtualHeadset as V\n"
        f"for camera in 'left', 'scene': print(zlib.crc32(V('{source}').pixels(camera, 1e6)))"
    )
    theirs = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    headset = VirtualHeadset(source)
    list(headset.frames(0, 0.1))
    assert theirs == [str(zlib.crc32(headset.pixels(camera, 1e6))) for camera in ("left", "scene")]


@given(st.tuples(st.floats(-3, 3), st.floats(-3, 3)), st.floats(-30, 30), st.floats(20, 50))
def test_refraction_obeys_snells_law(across, camera_x, camera_z):
    inside, camera = np.array([[*across, 4.2]]), np.array([camera_x, 0, camera_z])
    leaving = refract(inside, camera, 7.8)[0]
    before, after = unit(leaving - inside[0]), unit(camera - leaving)
    assert np.linalg.norm(leaving) == pytest.approx(7.8)
    assert np.cross(AQUEOUS_INDEX * before - after, unit(leaving)) == pytest.approx(0, abs=1e-4)


def test_the_cornea_magnifies_the_pupil_by_about_an_eighth():
    eyeball = make_eyeball(0, "right")
    pupil, iris = eyeball.outlines(eyeball.camera, 1.0)
    magnification = pupil.major / iris.major * eyeball.iris_radius / eyeball.pupil_radius
    assert 1.07 < magnification < 1.18


@pytest.mark.parametrize("wearer", range(3))
def test_the_drawn_pupil_lies_where_the_geometry_says(wearer):
    headset = VirtualHeadset(f"sim:wearer={wearer},blink_s=1000")
    for time_s in (0.0, 1.1, 2.6, 3.5):
        pupil, drawing = headset.pupil("left", time_s), headset.draw_eye("left", time_s)
        assert drawing.state is EyeState.OPEN
        dark = (drawing.pixels < drawing.pixels.min() + 15).astype(np.uint8)
        outline = max(cv2.findContours(dark, cv2.RETR_EXTERNAL, 1)[0], key=cv2.contourArea)
        assert cv2.minEnclosingCircle(outline)[0] == pytest.approx(pupil[:2], abs=1.5)


@pytest.mark.parametrize("delay_ms", [0, 80])
def test_the_marker_is_found_where_it_was_a_delay_ago(delay_ms):
    headset = VirtualHeadset(f"sim:delay_ms={delay_ms}")
    for time_s in (0.2, 1.1, 2.6, 3.5):
        found = MarkerFinder().find(headset.pixels("scene", time_s))
        assert found == pytest.approx(headset.truth(time_s - delay_ms / 1e3).marker_px, abs=0.3)


def test_a_sweep_keeps_to_the_marker_between_glances():
    sweep = truths("sim:", 10)
    offsets = np.array([np.subtract(truth.gaze_px, truth.marker_px) for truth in sweep])
    on_marker = np.array([truth.on_marker for truth in sweep])
    assert 0.8 < on_marker.mean() < 0.95
    assert np.abs(offsets[on_marker]).max() < 1 and np.abs(offsets).max() > 40
    assert np.all(np.ptp([truth.marker_px for truth in sweep], axis=0) > (260, 190))


def test_points_rest_at_nine_places():
    headset = VirtualHeadset("sim:task=points")
    places = [headset.truth(1.5 * n + rest).marker_px for n in range(9) for rest in (0.3, 1.4)]
    assert len(set(places)) == 9


def test_gaze_is_fast_only_in_saccades():
    explored = truths("sim:task=explore", 10)
    steps_px = np.linalg.norm(np.diff([truth.gaze_px for truth in explored], axis=0), axis=1)
    moving = np.array([truth.in_saccade for truth in explored])
    assert steps_px[~moving[1:] & ~moving[:-1]].max() < 0.3
    assert 10 < steps_px.max() < 40


def test_each_blink_hides_the_pupil():
    shut = np.array([truth.openness == 0 for truth in truths("sim:blink_s=2", 10)])
    onsets = np.flatnonzero(shut[1:] & ~shut[:-1]) + 1
    assert len(onsets) == 5
    assert VirtualHeadset("sim:blink_s=2").draw_eye("right", onsets[0] * 0.005).state == "closed"


def test_a_slip_moves_the_skin_and_the_pupil_from_its_time_on():
    steady, slipping = VirtualHeadset("sim:"), VirtualHeadset("sim:slip_mm=2,slip_s=5")
    assert np.array_equal(steady.pixels("right", 4.9), slipping.pixels("right", 4.9))
    rise_px = steady.pupil("right", 5.1).y - slipping.pupil("right", 5.1).y
    assert rise_px == pytest.approx(12.5, abs=1.5)
    cheek = steady.pixels("right", 5.1)[135:185, 30:160]
    match = cv2.matchTemplate(slipping.pixels("right", 5.1), cheek, cv2.TM_CCOEFF_NORMED)
    assert 135 - cv2.minMaxLoc(match)[3][1] == pytest.approx(rise_px, abs=2)


def skin_motion(before, after):
    """The turn in degrees and the scale from one picture to the other."""
    warp = np.eye(2, 3, dtype=np.float32)
    for sigma in (8, 3, 1):
        blurred = (cv2.GaussianBlur(image, (0, 0), sigma) for image in (before, after))
        warp = cv2.findTransformECC(*blurred, warp, cv2.MOTION_AFFINE)[1]
    turn = complex(warp[0, 0] + warp[1, 1], warp[1, 0] - warp[0, 1]) / 2
    return np.angle(turn, deg=True), abs(turn)


def test_a_knock_turns_and_shrinks_the_picture_of_one_camera_alone():
    steady = VirtualHeadset("sim:")
    knocked = VirtualHeadset("sim:slip_part=left,slip_roll_deg=6,slip_out_mm=2,slip_s=0")
    turn_deg, scale = skin_motion(steady.pixels("left", 0), knocked.pixels("left", 0))
    assert abs(turn_deg) == pytest.approx(6, abs=1.5) and scale == pytest.approx(0.945, abs=0.02)
    for camera in ("right", "scene"):
        assert np.array_equal(steady.pixels(camera, 0), knocked.pixels(camera, 0))


def test_the_headset_lies_on_a_desk_and_is_put_back_on_differently():
    steady, headset = VirtualHeadset("sim:"), VirtualHeadset("sim:seat=1,slip_s=5,off_s=2")
    assert [headset.truth(time_s).worn for time_s in (2.9, 3, 4.9, 5)] == [True, False, False, True]
    assert headset.draw_eye("left", 4).visible_share == 0
    assert MarkerFinder().find(headset.pixels("scene", 4)) is None
    assert headset.pupil("left", 2) == steady.pupil("left", 2)
    before, after = steady.eye_truth("left", 6), headset.eye_truth("left", 6)
    assert 1 < np.linalg.norm(after.centre_mm - before.centre_mm) < 8


@pytest.mark.parametrize("distance_m", [0.4, 3])
def test_both_lines_of_sight_meet_at_the_point_that_is_looked_at(distance_m):
    headset = VirtualHeadset(f"sim:realistic=1,seat=2,slip_s=0,distance_m={distance_m}")
    truth = headset.truth(1.1)
    assert truth.marker_distance_mm == pytest.approx(1000 * distance_m, abs=8)
    for eye in ("right", "left"):
        seen = headset.eye_truth(eye, 1.1)
        assert seen.ray == pytest.approx(unit(truth.point_mm - seen.origin_mm))
        # The iris lies on the optical axis, about 10.5 mm from the centre.
        iris = unit(seen.centre_mm + 10.5 * seen.axis * (1, 1, -1))
        assert headset.eye_lens(eye).pixels(iris[None])[0] == pytest.approx(seen.iris[:2], abs=8)


def test_lids_follow_the_gaze_and_squint_while_the_pupil_stays_where_it_was():
    plain, lively = (
        VirtualHeadset(f"sim:task=points,blink_s=1000,{more}")
        for more in ("", "lids_follow=1,squint_s=3")
    )

    def shown(headset, time_s):
        return headset.draw_eye("right", time_s).pixels.astype(int)

    moved = [np.abs(shown(plain, t) - shown(lively, t)).mean() for t in np.arange(0.5, 13, 0.75)]
    assert np.median(moved) > 2
    assert plain.pupil("right", 4) == lively.pupil("right", 4)


def test_a_realistic_headset_has_a_wide_lens_that_it_does_not_tell():
    headset = VirtualHeadset("sim:realistic=1,seat=1,slip_s=0")
    assert told_lens(headset.options) is None
    assert told_lens(parse_source("sim:realistic=1,intrinsics=1")) == headset.lens
    truth = headset.truth(1.1)
    found = MarkerFinder().find(headset.pixels("scene", 1.1))
    assert found == pytest.approx(truth.marker_px, abs=0.6)
    pinhole = VirtualHeadset("sim:seat=1,slip_s=0").truth(1.1)
    assert np.linalg.norm(np.subtract(truth.marker_px, pinhole.marker_px)) > 4


def test_offline_frames_come_in_order_of_time():
    frames = list(VirtualHeadset("sim:start_ns=7").frames(1, 1.1))
    times = [frame.capture_ns for _, frame in frames]
    assert times == sorted(times) and times[0] == 1_000_000_007
    assert sorted(camera for camera, _ in frames) == ["left"] * 6 + ["right"] * 6 + ["scene"] * 3


def test_a_live_camera_is_paced_and_skips_to_the_newest_frame():
    camera, headset = open_sim_camera("sim:", "left"), VirtualHeadset("sim:")
    first, second = camera.read(1), camera.read(1)
    assert first.capture_ns < second.capture_ns <= second.arrival_ns <= time.monotonic_ns()
    assert np.array_equal(second.pixels, headset.pixels("left", headset.time_s(second.capture_ns)))
    time.sleep(0.1)
    assert camera.read(1).sequence >= second.sequence + 6


def test_a_live_slip_counts_from_the_start_of_the_process():
    frame = open_sim_camera("sim:slip_mm=5,slip_s=3600", "left").read(1)
    assert np.array_equal(frame.pixels, VirtualHeadset().pixels("left", frame.capture_ns / 1e9))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("sim:waerer=1", "waerer: no such option; choose from wearer"),
        ("sim:task=dance", "task: .*'sweep'"),
        ("sim:eye_hz=0", "eye_hz: .*greater"),
        ("sim:slip_s=nan", "slip_s: .*finite"),
        ("sim:wearer", "wearer: .*integer"),
    ],
)
def test_a_bad_option_is_named(source, cause):
    with pytest.raises(ValueError, match=cause):
        open_sim_camera(source, "right")
