from itertools import islice

import cv2
import numpy as np
import pytest

from benchmarks.daemon_rig import true_calibration
from edge.calibrating.keeper import Keeper
from edge.core.frame import Arrival, Frame
from edge.core.services import Services
from edge.core.view import View
from edge.pipeline.anchor import Sketch
from edge.pipeline.slippage import EyeWatch, Slippage
from edge.simulator.headset import VirtualHeadset
from edge.sources.footage import open_footage
from edge.tracking.eye.tracker import EyeTracker
from firmware_bridge.sample import EYES, EyeSample, EyeState, GazeSample

RADIUS_PX = 62


def drawn(options, start_s, seconds):
    headset = VirtualHeadset(f"sim:blink_s=100,{options}")
    times_s = np.arange(start_s, start_s + seconds, 0.2).tolist()
    return [(headset.pixels("right", t), headset.pupil("right", t)[:2]) for t in times_s]


def largest_slip_deg(watch, views):
    slips = []
    for pixels, pupil_px in views:
        watch.add(Sketch.of(pixels, pupil_px), RADIUS_PX)
        slips.append(watch.shift_deg)
    return max(slips)


@pytest.fixture(scope="module")
def sweep():
    return drawn("wearer=0", 0, 7)


@pytest.fixture
def watch(sweep):
    watch = EyeWatch((192, 192))
    largest_slip_deg(watch, sweep)
    return watch


def test_gaze_and_exposure_are_no_slip(watch):
    darker = [(pixels // 2, pupil_px) for pixels, pupil_px in drawn("task=explore", 7, 8)]
    assert largest_slip_deg(watch, darker) == 0
    assert not watch.lost


def test_a_slip_is_followed_there_and_back(watch):
    largest_slip_deg(watch, drawn("slip_mm=1,slip_s=0,slip_deg=0", 7, 5))
    assert watch.shift_px == pytest.approx((6, 0), abs=0.7)
    largest_slip_deg(watch, drawn("wearer=0", 12, 5))
    assert watch.shift_deg == 0


def test_two_eyes_in_one_frame_slip_each_its_own_way(sweep):
    keeper = Keeper("headset", dict.fromkeys(EYES, ""), calibration := true_calibration(192))
    cuts = {"right": View(half="left"), "left": View(half="right", rotation=180)}
    slow = Services(Slippage(keeper, cuts))
    for number, (pixels, (x, y)) in enumerate(sweep + drawn("slip_mm=1,slip_s=0,slip_deg=0", 7, 5)):
        capture_ns = number * 250_000_000
        both = Frame(np.hstack([pixels, pixels[::-1, ::-1]]), capture_ns, capture_ns, number)
        right, left = (
            EyeSample(EyeState.OPEN, *at, confidence=1) for at in ((x, y), (383 - x, 191 - y))
        )
        slow.on_sample(GazeSample(number, capture_ns))
        sample = GazeSample(number, capture_ns, left=left, right=right)
        slow.share([Arrival(eye, both, 0) for eye in EYES], [sample])
    shifted = keeper.in_force
    for eye, shift_px in (("right", (6, 0)), ("left", (-6, 0))):
        moved_px = np.subtract(shifted.eyes[eye].centre_px, calibration.eyes[eye].centre_px)
        assert moved_px == pytest.approx(shift_px, abs=0.7)


def test_it_says_so_when_the_skin_cannot_be_matched(watch, sweep):
    noise = np.random.default_rng(0).integers(100, 110, (192, 192), np.uint8)
    assert largest_slip_deg(watch, [(noise, (96, 96))] * 40) == 0
    assert watch.lost
    largest_slip_deg(watch, sweep[:10])
    assert not watch.lost


@pytest.mark.parametrize("session", "123")
def test_real_skin_raises_no_false_alarm_but_shows_a_shift(real_data, session):
    tracker = EyeTracker()
    with open_footage(real_data / "nine-point" / session / "eye.avi") as footage:
        tracked = [(s.pixels, tracker.track(s.pixels)) for s in islice(footage, 0, None, 12)]
    views = [(pixels, (eye.x, eye.y)) for pixels, eye in tracked if eye.confidence > 0.6]
    watch = EyeWatch((192, 192))
    assert largest_slip_deg(watch, views) == 0

    rows, columns = np.indices((192, 192), np.float32)
    middle = np.median([y for _, (_, y) in views])
    lowered = np.interp(rows, (middle - 25, middle + 25), (5, -5)).astype(np.float32)
    squinting = [(cv2.remap(p, columns, rows - lowered, cv2.INTER_LINEAR), at) for p, at in views]
    assert largest_slip_deg(watch, squinting[:30]) == 0

    down = np.float32([[1, 0, 0], [0, 1, 12]])
    moved = [
        (cv2.warpAffine(pixels, down, (192, 192), borderMode=cv2.BORDER_REPLICATE), (x, y + 12))
        for pixels, (x, y) in views[:30]
    ]
    largest_slip_deg(watch, moved)
    assert watch.shift_px == pytest.approx((0, 12), abs=1)
