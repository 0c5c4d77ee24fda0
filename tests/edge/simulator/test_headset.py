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
    pupil, iris = eyeball.outlines(eyeball.camera, 1.0, np.zeros(3))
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
