import time
from contextlib import closing

import numpy as np
import pytest

from benchmarks.recording import CALIBRATION, write_recording
from edge.calibrating.keeper import Keeper
from edge.daemon.mounting import as_recorded, devices_of, first_calibration
from edge.daemon.settings import Settings
from edge.recording.writer import RecordingWriter
from edge.sources import feed, playback, replay
from tests.edge.daemon.conftest import wait_for, write_video


def test_a_hiccup_costs_two_files_no_frame_and_leaves_them_in_order(tmp_path, monkeypatch):
    for module, name in (playback, "MAX_LAG_NS"), (feed, "STALE_NS"), (replay, "PARTNER_FILE_NS"):
        monkeypatch.setattr(module, name, 10**12)  # a busy machine may hiccup for any time
    frames = [np.zeros((32, 32), np.uint8)] * 16
    sources = {
        f"cameras.{eye}.source": write_video(tmp_path / f"{eye}.avi", frames[::step], 200 / step)
        for eye, step in (("right", 1), ("left", 2))
    }
    start_ns, turns = 0, []
    with closing(
        replay.open_eyes(Settings().changed(sources).cameras.eyes, lambda: start_ns)
    ) as source:
        wait_for(lambda: source.files_are_open)
        assert source.newest_frames(0.02) == []
        start_ns = time.monotonic_ns() - 10**9
        while not source.finished:
            if turn := source.newest_frames(0.01):
                turns.append([(eye, frame.sequence) for eye, frame, _ in turn])
    assert [n for turn in turns for eye, n in turn if eye == "right"] == list(range(16))
    assert [turn for turn in turns if len(turn) == 2] == [
        [("right", 2 * n), ("left", n)] for n in range(8)
    ]


def test_a_replayed_scene_is_not_turned_twice(tmp_path):
    turned = {"source": str(tmp_path), "rotation": 90}
    settings = Settings().changed({"cameras.right": turned, "cameras.scene": turned})
    RecordingWriter(tmp_path, 0, 0, {"settings": settings.without_secrets()}).close()
    cameras = as_recorded(settings).cameras
    assert (cameras.right.rotation, cameras.scene.rotation) == (90, 0)


@pytest.mark.parametrize(("rotation", "calibrated"), [(0, True), (180, False)])
def test_a_replayed_scene_that_is_turned_anew_has_no_calibration(tmp_path, rotation, calibrated):
    write_recording(folder := tmp_path / "recording", 0.1)
    scene = {"source": str(folder), "rotation": rotation}
    settings = Settings().changed({"cameras.right.source": str(folder), "cameras.scene": scene})
    assert bool(first_calibration(as_recorded(settings))) == calibrated


@pytest.mark.parametrize("source", ["sim:", "scene.mp4", "/dev/video9"])
def test_a_recording_of_a_turned_scene_is_replayed_with_its_calibration(tmp_path, source):
    def keeper_of(settings, calibration):
        keeper = Keeper("headset", devices_of(settings), calibration)
        keeper.resize("scene", CALIBRATION.lens.resolution)
        return keeper

    turned = {"source": source, "rotation": 180}
    then = Settings().changed({"cameras.right.source": "sim:", "cameras.scene": turned})
    writer = RecordingWriter(tmp_path, 0, 0, {"settings": then.without_secrets()})
    writer.add_calibration(
        CALIBRATION.model_copy(update={"views": keeper_of(then, None).cameras}), 0
    )
    writer.close()
    sources = dict.fromkeys(("cameras.right.source", "cameras.scene.source"), str(tmp_path))
    replayed = as_recorded(Settings().changed(sources))
    assert keeper_of(replayed, first_calibration(replayed)).problem is None


@pytest.mark.parametrize("source", ["sim:", "scene.mp4"])
@pytest.mark.parametrize("view", [{"rotation": 180}, {"flip": "horizontal"}])
def test_a_virtual_or_replayed_scene_that_is_turned_sets_its_calibration_aside(source, view):
    upright = Settings().changed({"cameras.right.source": "sim:", "cameras.scene.source": source})
    turned = upright.changed({f"cameras.scene.{key}": value for key, value in view.items()})

    def keeper_of(settings, calibration):
        keeper = Keeper("headset", devices_of(settings), calibration)
        keeper.resize("scene", CALIBRATION.lens.resolution)
        return keeper

    for made, other in (upright, turned), (turned, upright):
        calibration = CALIBRATION.model_copy(update={"views": keeper_of(made, None).cameras})
        assert keeper_of(made, calibration).in_force.lens == calibration.lens
        assert keeper_of(other, calibration).in_force is None
        assert next(iter(view)) in keeper_of(other, calibration).problem
    assert keeper_of(turned, CALIBRATION).in_force is None  # from files, so it names no camera
