"""Recordings of the virtual headset, as gazed and as Pupil Capture would leave them."""

import json
from contextlib import closing
from functools import cache

import cv2
import msgpack
import numpy as np

from benchmarks.daemon_rig import jpeg_of
from edge.recording.layout import StoredNotice
from edge.recording.pupil_terms import norm_from_px
from edge.recording.writer import RecordingWriter
from edge.simulator.headset import VirtualHeadset
from edge.simulator.scene import SCENE_INTRINSICS, SCENE_SIZE
from firmware_bridge.sample import EYES
from tests.edge.recording.test_pupil_core import write_data

START_NS, UNIX_NS, PUPIL_START_S = 5_000 * 10**9, 1_800_000_000 * 10**9, 5_000.0
SECONDS = 7


@cache
def headset_of(wearer):
    return VirtualHeadset(
        f"sim:wearer={wearer},eye_hz=40,scene_hz=20,blink_s=3,start_ns={START_NS}"
    )


@cache
def frames_of(wearer, start_s=0):
    """The camera, time, number and JPEG of each."""
    frames = headset_of(wearer).frames(start_s, start_s + SECONDS)
    return [(name, it.capture_ns, it.sequence, jpeg_of(it.pixels)) for name, it in frames]


def write_ours(folder, frames, calibrations=(), notices=(), **about):
    """It has no samples, since nothing may be taken from them."""
    folder.mkdir(parents=True)
    about |= {"settings": {"cameras": {name: {"source": "sim:"} for name in (*EYES, "scene")}}}
    with closing(RecordingWriter(folder, START_NS, UNIX_NS, about)) as writer:
        for camera, capture_ns, sequence, jpeg in frames:
            writer.add_frame(camera, jpeg, capture_ns, sequence)
        writer.add_notice(
            StoredNotice("annotation", START_NS + 12_345_678, {"label": "go", "n": 1})
        )
        for time_s, calibration in calibrations:
            writer.add_calibration(calibration, START_NS + time_s * 10**9)
        for subject, time_s, details in notices:
            writer.add_notice(StoredNotice(subject, START_NS + time_s * 10**9, details))
        writer.flush()
    return folder


def with_circle(pixels, centre_px, radius_px, squeeze=1.0, shades=(0, 255)):
    """Pupil's marker on its white ground, drawn at eight times the size."""
    large = np.full((int(24 * radius_px) // 8 * 8,) * 2, shades[1], np.uint8)
    side_px = len(large) // 8
    left, top = np.rint(np.subtract(centre_px, side_px / 2)).astype(int)
    centre = np.rint(16 * ((np.subtract(centre_px, (left, top)) + 0.5) * 8 - 0.5)).astype(int)
    for share, shade in ((1, shades[0]), (38 / 60, shades[1]), (19 / 60, shades[0])):
        axes = round(128 * radius_px * share), round(128 * radius_px * share * squeeze)
        cv2.ellipse(large, centre.tolist(), axes, 30, 0, 360, shade, cv2.FILLED, cv2.LINE_8, 4)
    small = cv2.resize(large, (side_px, side_px), interpolation=cv2.INTER_AREA)
    pixels = pixels.copy()
    pixels[top : top + side_px, left : left + side_px].T[:] = small.T
    return pixels


def write_pupils(folder):
    """The scene shows Pupil's marker in place of ours."""
    folder.mkdir(parents=True)
    headset = headset_of(0)
    info = {"start_time_synced_s": PUPIL_START_S - 0.02, "start_time_system_s": 1.7e9}
    (folder / "info.player.json").write_text(json.dumps(info | {"duration_s": SECONDS}))
    lenses = {"version": 1, str(SCENE_SIZE): SCENE_INTRINSICS}
    (folder / "world.intrinsics").write_bytes(msgpack.packb(lenses))
    for camera, stem in (("right", "eye0"), ("left", "eye1"), ("scene", "world")):
        own, video = [it for it in frames_of(0) if it[0] == camera], None
        for _, capture_ns, _, jpeg in own:
            pixels = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
            if camera == "scene":
                pixels = with_circle(
                    pixels, headset.truth(headset.time_s(capture_ns)).marker_px, 24
                )
            codec = cv2.VideoWriter.fourcc(*("mp4v" if camera == "scene" else "MJPG"))
            name = str(folder / f"{stem}.{'mp4' if camera == 'scene' else 'avi'}")
            video = video or cv2.VideoWriter(name, codec, 30, pixels.shape[1::-1])
            video.write(pixels)
        video.release()
        np.save(folder / f"{stem}_timestamps.npy", [it[1] / 1e9 for it in own])
    note = {"topic": "annotation", "timestamp": PUPIL_START_S + 2.5, "label": "go"}
    write_data(folder / "annotation.pldata", [note])
    return folder


def marker_path():
    """Seconds from the first frame, x and y."""
    return [(time_s, *headset_of(0).truth(time_s).marker_px) for time_s in np.arange(0, 4.4, 0.05)]


def store_captures_points(folder, earlier_s=0, slip_px=(0, 0)):
    """With the true pupils of that time, when the eyes lay `slip_px` away in their images."""

    def pupils(shift_px):
        return [
            {
                "topic": f"pupil.{id_}",
                "id": id_,
                "timestamp": start_s + time_s,
                "confidence": 1.0,
                "ellipse": {"center": (at := np.add(pupil(eye, time_s)[:2], shift_px).tolist())},
                "norm_pos": norm_from_px(*at, (192, 192)),
                "projected_sphere": {"center": np.add(96, shift_px).tolist()},
            }
            for id_, eye in enumerate(EYES)
            for time_s in np.arange(0, 4.4, 0.025).tolist()
        ]

    pupil, start_s = headset_of(0).pupil, PUPIL_START_S - earlier_s
    references = [
        {"timestamp": start_s + time_s, "norm_pos": norm_from_px(x, y, SCENE_SIZE)}
        for time_s, x, y in marker_path()
    ]
    data = {"ref_list": references, "pupil_list": pupils(slip_px)}
    setup = {"topic": "notify.calibration.setup.v2", "timestamp": start_s + 5, "calib_data": data}
    write_data(folder / "notify.pldata", [setup])
    write_data(folder / "pupil.pldata", pupils((0, 0)))
