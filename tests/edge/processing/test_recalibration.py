import json
import shutil

import cv2
import msgpack
import numpy as np
import pytest

from benchmarks.daemon_rig import jpeg_of, true_calibration
from edge.calibrating.circles import CircleFinder
from edge.calibrating.seat import UNKNOWN_FIT_DEG
from edge.processing.process import process
from edge.processing.request import Request
from edge.processing.wearers import sittings
from edge.recording.bids import write_bids
from edge.recording.reader import open_recording
from edge.recording.report import page
from edge.recording.summary import Summary
from edge.simulator.scene import SCENE_INTRINSICS, SCENE_SIZE
from tests.edge.processing import recordings
from tests.edge.processing.recordings import SECONDS, START_NS, frames_of, headset_of, with_circle
from tests.manual import Reader

RECALIBRATE = Request(recalibrate=True)


def error_deg(folder, wearer=0, span_s=(0, SECONDS)):
    headset = headset_of(wearer)
    samples = open_recording(folder).samples()
    samples = [it for it in samples if span_s[0] <= headset.time_s(it.capture_ns) < span_s[1]]
    errors_deg = headset.errors_deg(samples)
    assert len(errors_deg) > 0.8 * len(samples)
    return errors_deg.mean()


def test_our_marker_gives_the_truth_at_the_original_times(uncalibrated, recalibrated):
    def truth(sample):
        return headset_of(0).truth((sample.capture_ns - START_NS) / 1e9)

    assert error_deg(recalibrated) <= 0.3
    before, after = open_recording(uncalibrated), open_recording(recalibrated)
    assert (after.start_ns, after.start_unix_ns) == (before.start_ns, before.start_unix_ns)
    assert list(after.annotations()) == list(before.annotations())
    samples = list(after.samples())
    assert [it.capture_ns for it in samples] == before.frame_times("right").tolist()
    assert [it.scene_frame for it in samples[:5]] == [0, 0, 1, 1, 2]
    shut_ns = [it.capture_ns for it in samples if truth(it).openness < 0.05]
    blinks = [it for it in after.find_events() if it.kind == "blink"]
    assert len(blinks) == 1 + sum(np.diff(shut_ns) > 1e8) > 1
    assert all(any(0 <= ns - it.onset_ns <= it.duration_ns for it in blinks) for ns in shut_ns)
    assert set(after.calibration_at(0).memories) == {"left", "right"}
    assert np.median([it.point_z_mm for it in samples if it.point_z_mm]) == pytest.approx(1200, 0.2)


def test_each_wearer_gets_a_calibration_of_their_own(tmp_path):
    poor = [true_calibration(192).shifted({"right": (shift, 0)}) for shift in (5, 9, 5)]
    again = [it for it in frames_of(0, 2 * SECONDS) if it[0] != "scene"]
    frames = [*frames_of(0), *frames_of(1, SECONDS), *again]
    changes = list(zip((0, SECONDS, 2 * SECONDS), poor, strict=True))
    process(recordings.write_ours(tmp_path / "in", frames, changes), tmp_path / "out", RECALIBRATE)
    made = open_recording(tmp_path / "out").calibration_changes()
    assert [time_ns for time_ns, _ in made] == [START_NS + s * 10**9 for s, _ in changes]
    for wearer, start_s in ((0, 0), (1, SECONDS), (0, 2 * SECONDS)):
        assert error_deg(tmp_path / "out", wearer, (start_s, start_s + SECONDS)) < 0.5


def test_a_marker_that_only_lay_in_view_does_not_replace_a_live_calibration(tmp_path):
    def beside_the_gaze(jpeg):
        pixels = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
        return jpeg_of(np.roll(pixels, 40, axis=1))

    later = [
        (camera, *times, beside_the_gaze(jpeg) if camera == "scene" else jpeg)
        for camera, *times, jpeg in frames_of(0, 2 * SECONDS)
    ]
    frames, live = [*frames_of(0), *later], ("started", "successful")
    notices = [(f"calibration.{it}", n * SECONDS, {}) for n, it in enumerate(live)]
    source = recordings.write_ours(tmp_path / "live", frames, (), notices)
    assert "did not follow" in process(source, tmp_path / "out", RECALIBRATE)[1]
    assert error_deg(tmp_path / "out", 0, (2 * SECONDS, 3 * SECONDS)) < 0.5
    # With nothing to tell the two apart, it is taken for a scene camera that was tilted.
    source = recordings.write_ours(tmp_path / "unasked", frames)
    assert "replaces the earlier" in process(source, tmp_path / "again", RECALIBRATE)[2]


def test_a_named_wearers_turn_begins_with_their_calibration(tmp_path):
    notices = [
        ("calibration.started", 2, {"wearer": "ben"}),
        ("calibration.successful", 5, {}),
        ("wearer.changed", 5, {"wearer": "ben"}),
        ("wearer.changed", 9, {"wearer": "ana"}),
    ]
    source = recordings.write_ours(tmp_path / "in", frames_of(0)[:9], (), notices, wearer="ana")
    process(source, tmp_path / "out", Request())
    expected = [(-np.inf, 2, "ana"), (2, 9, "ben"), (9, np.inf, "ana")]
    assert sittings(open_recording(tmp_path / "out")) == expected


def test_a_refusal_names_its_cause_and_costs_no_second_tracking(uncalibrated, tmp_path, caplog):
    out, points = tmp_path / "out", tmp_path / "points.csv"
    looks = [(time_s - 0.03, x, y, 0.06) for time_s, x, y in recordings.marker_path()[::6]]
    header = "time_s,target_x,target_y,duration_s"
    np.savetxt(points, looks[:3], delimiter=",", header=header, comments="")
    with pytest.raises(ValueError, match=r"refused, the points in points\.csv .* too few targets"):
        process(uncalibrated, out, Request(recalibrate=True, points=points))
    for in_ms, cause in (((1e3, 1, 1, 1), "time_s .* up to 7.0"), ((1, 1, 1, 1e3), "duration_s")):
        np.savetxt(points, np.multiply(looks[1:], in_ms), delimiter=",", header=header, comments="")
        with pytest.raises(ValueError, match=f"line 2: {cause}"):
            process(uncalibrated, out, Request(recalibrate=True, points=points))
    np.savetxt(points, looks, delimiter=",", header=header, comments="")
    assert "Accuracy" in process(uncalibrated, out, Request(recalibrate=True, points=points))[0]
    assert "tracked already" in caplog.text and error_deg(out) < 0.5


def test_the_walk_through_for_pupil_core_works_from_the_circular_marker(pupils, tmp_path):
    with Reader("pupil-core-recordings.md", tmp_path) as reader:
        assert "circular marker" in reader.until("--recalibrate")
        assert error_deg(tmp_path / "walk") < 0.5
    before, after = open_recording(pupils), open_recording(tmp_path / "walk")
    assert (after.start_ns, after.start_unix_ns) == (before.start_ns, before.start_unix_ns)
    assert list(after.annotations()) == list(before.annotations())
    shutil.rmtree(pupils)
    with after.footage("scene") as shots:
        assert sum(shot.pixels is not None for shot in shots) == 20 * SECONDS
    assert (tmp_path / "tables/scene_gaze.mp4").stat().st_size


def test_pupils_stored_points_are_used_in_order_of_trust(pupils, tmp_path):
    def told(source, name):
        return process(source, tmp_path / name, RECALIBRATE)[0]

    for unused in ("world.mp4", "eye1.avi"):
        (pupils / unused).unlink()
    recordings.store_captures_points(pupils, earlier_s=600, slip_px=(14, -9))
    assert "10 minutes older" in (said := told(pupils, "old")) and "has moved since, by" in said
    assert error_deg(tmp_path / "old") < 0.6
    recordings.store_captures_points(pupils)
    assert "Capture's reference points between" in told(pupils, "capture")
    assert "Not checked" not in told(tmp_path / "capture", "twice")
    assert error_deg(tmp_path / "twice") < 0.6
    (pupils / "world.intrinsics").unlink()
    (lens := tmp_path / "lens.json").write_text(json.dumps(SCENE_INTRINSICS))
    process(pupils, tmp_path / "no-size", Request(recalibrate=True, intrinsics=lens))
    assert open_recording(tmp_path / "no-size").scene_size == SCENE_SIZE
    assert error_deg(tmp_path / "no-size") < 0.6
    start_s = recordings.PUPIL_START_S
    data = [((x, y), 0, start_s + time_s, None) for time_s, x, y in recordings.marker_path()]
    (pupils / "offline_data").mkdir()
    stored = msgpack.packb({"version": 1, "data": data})
    (pupils / "offline_data/reference_locations.msgpack").write_bytes(stored)
    said = process(pupils, tmp_path / "player", Request(recalibrate=True, intrinsics=lens))[0]
    assert "Player's" in said and error_deg(tmp_path / "player") < 0.6


def test_real_points_that_are_older_than_the_video_never_count_as_checked(real_data, tmp_path):
    source = shutil.copytree(real_data / "pupil-core/reading", tmp_path / "reading")
    notes = " ".join(process(source, tmp_path / "out", RECALIBRATE))
    after = open_recording(tmp_path / "out")
    write_bids(after, tmp_path / "bids", "01", "reading", None)
    files = tmp_path / "out/calibration.json", *tmp_path.glob("bids/**/*_physio.json")
    calibration, sidecar = (path.read_text() for path in files)
    for text in (notes, page(Summary(after)), calibration, sidecar):
        assert "Not checked for this recording: the points are 69 minutes older" in text
        assert "the headset has moved since, by about 12" in text
    assert not after.calibration_at(0).memories
    ours = [it for it in after.samples() if it.valid]
    assert len(ours) > 160 and min(it.error_deg for it in ours) >= UNKNOWN_FIT_DEG


@pytest.mark.parametrize(
    ("radius_px", "squeeze", "blur_px", "shades"),
    [
        (9, 1, 0.7, (0, 255)),
        (20, 0.6, 1.5, (40, 200)),
        (30, 1, 2, (70, 130)),
        (110, 0.8, 1, (9, 240)),
    ],
)
def test_the_circular_marker_is_found_and_its_stop_marker_is_not(
    radius_px, squeeze, blur_px, shades
):
    def filmed(shades):
        sharp = with_circle(wall, centre_px, radius_px, squeeze, shades)
        noise = np.random.default_rng(0).normal(0, 3, wall.shape)
        return (cv2.GaussianBlur(sharp, (0, 0), blur_px) + noise).clip(0, 255).astype(np.uint8)

    wall, centre_px = headset_of(0).pixels("scene", 1)[..., 1], (400.3, 250.6)
    assert CircleFinder().find(filmed(shades)) == pytest.approx(centre_px, abs=0.4)
    assert CircleFinder().find(filmed(shades[::-1])) is None
    assert CircleFinder().find(wall) is None
