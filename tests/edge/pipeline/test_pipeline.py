import csv
from collections import Counter
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import daemon_rig as rig
from benchmarks.pipeline import TimedPipeline
from edge.calibrating.files import save_calibration
from edge.calibrating.keeper import Keeper
from edge.core.view import View
from edge.inference.backends import choose_backend
from edge.pipeline.pairing import Sighting
from edge.pipeline.pipeline import Pipeline
from edge.pipeline.rig import Headset
from edge.recording.reader import open_recording
from edge.recording.writer import RecordingWriter
from edge.simulator.headset import VirtualHeadset
from firmware_bridge.sample import EYES, EyeSample, EyeState, NoGaze

CLOSED = EyeSample(EyeState.CLOSED)


@pytest.fixture(scope="module")
def calibration():
    return rig.true_calibration(192)


def looking(eye, time_s):
    return EyeSample(EyeState.OPEN, *rig.HEADSET.pupil(eye, time_s), 1.0)


def play(calibration, script, rate_hz, **options):
    """The moments that a list of {eye: EyeSample} gives."""
    views, period_ns = dict.fromkeys(script[0], View()), round(1e9 / rate_hz)
    pipeline = Pipeline(
        Headset(), views, Keeper("headset", dict.fromkeys(views, ""), calibration), **options
    )
    moments = []
    for number, eyes in enumerate(script):
        now_ns = number * period_ns
        sightings = [Sighting(*each, now_ns, now_ns, period_ns) for each in eyes.items()]
        moments += pipeline.sample(sightings, now_ns)
    return moments


def test_ten_minutes_of_closed_eyes_carry_no_gaze_and_leave_no_trace(calibration):
    script = [looking("right", 0), *[CLOSED] * 120_000, looking("right", 2)]
    moments = play(calibration, [{"right": eye} for eye in script], 200, smoothing=True)
    first, *closed, last = (moment.sample for moment in moments)
    assert Counter((s.reason, s.gaze_x) for s in closed) == {(NoGaze.CLOSED, None): 120_000}
    assert first.valid
    assert (last.gaze_x, last.gaze_y) == pytest.approx(rig.HEADSET.truth(2).gaze_px, abs=8)


@pytest.mark.parametrize(
    ("state", "openness", "reason"),
    [
        (EyeState.MEDIUM, 0.3, NoGaze.NO_PUPIL),
        (EyeState.MEDIUM, 1.0, None),
        (EyeState.MEDIUM, None, None),
        (EyeState.OPEN, 0.5, None),
    ],
    ids=["in a blink", "a droopy lid", "lids that are not measured", "looking down"],
)
def test_a_pupil_that_half_shut_lids_cut_gives_no_gaze(calibration, state, openness, reason):
    eye = replace(looking("right", 0), state=state, openness=openness)
    (moment,) = play(calibration, [{"right": eye}], 200)
    assert (moment.sample.reason, moment.sample.right.x) == (reason, eye.x)


def test_a_wink_fades_alike_at_any_frame_rate(calibration):
    both = {"right": looking("right", 0), "left": looking("left", 0)}
    apart = calibration.shifted({"left": (4, 0)})

    def gaze_x(rate_hz, wink_s):
        script = [both] * rate_hz + [both | {"left": CLOSED}] * round(wink_s * rate_hz)
        return play(apart, script, rate_hz)[-1].sample.gaze_x

    assert abs(gaze_x(200, 2) - gaze_x(200, 0)) > 3
    assert gaze_x(30, 2) == pytest.approx(gaze_x(200, 2), abs=0.1)
    assert gaze_x(500, 2) == pytest.approx(gaze_x(200, 2), abs=0.1)


def test_each_eye_keeps_its_own_ray(calibration):
    eyes = {eye: looking(eye, 1) for eye in EYES}
    both, wink = (it.gaze for it in play(calibration, [eyes, eyes | {"left": CLOSED}], 200))
    for eye, ray in (("left", both.left_ray), ("right", both.right_ray)):
        expected = calibration.eyes[eye].rays(np.array([[eyes[eye].x, eyes[eye].y]]))[0]
        assert ray / np.linalg.norm(ray) == pytest.approx(expected)
    assert (wink.left_ray, wink.right_ray) == (None, both.right_ray)


def record(folder, headset, times_s, period_ns, settings):
    """Returns each eye's JPEGs."""
    jpegs = {eye: [rig.jpeg_of(headset.pixels(eye, t)) for t in times_s] for eye in EYES}
    folder.mkdir()
    with closing(RecordingWriter(folder, 0, 0, {"settings": settings})) as writer:
        for eye, frames in jpegs.items():
            for number, jpeg in enumerate(frames):
                writer.add_frame(eye, jpeg, number * period_ns, number)
        writer.flush()
    return jpegs


def tracked(gazed, folder, *options):
    gazed("track", folder, *options, "--out", table := folder.with_name("track.csv"))
    with table.open() as file:
        return list(csv.DictReader(file))


def test_track_the_daemon_and_bench_give_the_same_pupils_and_gaze(gazed, calibration, tmp_path):
    """On two eyes, one cropped and turned, with a blink. The rate suits a busy machine."""
    view, period_ns = {"crop": (8, 4, 180, 184), "rotation": 180}, 100_000_000
    headset, folder = VirtualHeadset("sim:task=explore,blink_s=1"), tmp_path / "eyes"
    times_s = np.arange(0, 1.5, 0.05).tolist()
    jpegs = record(folder, headset, times_s, period_ns, {"cameras": {"left": view}})
    save_calibration(file := tmp_path / "ana.json", calibration)

    backend, views = choose_backend(), {"right": View(), "left": View(**view)}
    with closing(TimedPipeline(backend, Headset(), jpegs, views, calibration, period_ns)) as bench:
        benched = [bench.process(number)[0] for number in range(len(times_s))]
    assert {sample.reason for sample in benched} >= {None, NoGaze.CLOSED}

    options = "--calibration", file, "--record", tmp_path / "streamed"
    gazed("run", "--eye", folder, "--eye", folder, *options)
    streamed = list(open_recording(tmp_path / "streamed").samples())
    assert [(s.left, s.right) for s in streamed] == [(s.left, s.right) for s in benched]
    assert [s.gaze_x for s in streamed] == pytest.approx([s.gaze_x for s in benched], abs=1e-6)
    assert [s.gaze_y for s in streamed] == pytest.approx([s.gaze_y for s in benched], abs=1e-6)

    rows = tracked(gazed, folder, "--calibration", file)
    assert [[row[name] for name in ("x", "y", "major", "gaze_x", "gaze_y")] for row in rows] == [
        [
            "" if it is None else f"{it:.3f}"
            for it in (s.right.x, s.right.y, s.right.major, s.gaze_x, s.gaze_y)
        ]
        for s in benched
    ]


def test_track_follows_a_slip_as_the_daemon_does(gazed, calibration, tmp_path):
    headset, times_s = VirtualHeadset("sim:blink_s=100,slip_mm=2,slip_s=8"), np.arange(0, 14, 0.1)
    record(folder := tmp_path / "eyes", headset, times_s.tolist(), 100_000_000, {})
    save_calibration(file := tmp_path / "ana.json", calibration)
    rows = tracked(gazed, folder, "--calibration", file)[-10:]
    gaze_px = [(float(row["gaze_x"]), float(row["gaze_y"])) for row in rows]
    true_px = [headset.truth(time_s).gaze_px for time_s in times_s[-10:]]
    assert np.linalg.norm(np.subtract(gaze_px, true_px), axis=1).mean() < 10
