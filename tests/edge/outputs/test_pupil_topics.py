"""The Pupil API's 3D topics and images, who gets them, and what it refuses."""

import cv2
import msgpack
import numpy as np
import pytest

from benchmarks.vr import ABOUT, without_scene
from calibration.lens import angles_deg
from edge.core.frame import Frame
from edge.core.view import View
from edge.outputs import pupil_3d, pupil_sockets
from edge.pipeline.eye_model import optics_of
from edge.simulator.headset import VirtualHeadset
from firmware_bridge import EyeSample, EyeState, GazeSample
from tests.edge.daemon.conftest import wait_for
from tests.edge.outputs.test_pupil_api import api, request, zmq  # noqa: F401

# ruff: noqa: F811
EYE = EyeSample(EyeState.OPEN, 90, 90, 30, 28, 0, 1, pupil_mm=4)
SAMPLE = GazeSample(0, 10**9, gaze_x=100, gaze_y=50, confidence=1, right=EYE)
FRAME = Frame(np.tile(np.arange(64, dtype=np.uint8), (48, 1)), 10**9, 10**9, 7)


def subscriber(api, *prefixes):
    socket = zmq.Context.instance().socket(zmq.SUB)
    socket.linger, socket.rcvtimeo = 0, 30_000
    socket.connect(f"tcp://127.0.0.1:{request(api.address, b'SUB_PORT')}")
    for prefix in (*prefixes, "end"):
        socket.subscribe(prefix)
    wait_for(lambda: request(api.address, b"end", b"early") and socket.poll(50))
    return socket


def received(api, *sockets):
    """What each gets of one frame and its sample."""
    if api.wants_frames("right"):
        api.on_frame("right", FRAME)
    api.on_sample(SAMPLE)
    request(api.address, b"end", b"now")
    return [
        {
            it[0].decode(): it[1:]
            for it in iter(s.recv_multipart, [b"end", b"now"])
            if it[0] != b"end"
        }
        for s in sockets
    ]


def notify(api, subject, **fields):
    datum = msgpack.packb({"subject": subject, **fields})
    return request(api.address, f"notify.{subject}".encode(), datum)


def test_twins_and_images_come_only_to_those_who_name_them(api):
    assert not api.wants_frames("right")
    with (
        subscriber(api, "pupil.", "gaze") as old,
        subscriber(api, "pupil.0.3d", "gaze.3d.", "frame.") as new,
        subscriber(api, "") as all_,
    ):
        flat, solid, everything = received(api, old, new, all_)
    assert set(flat) == {"pupil.0.2d", "gaze.2d.0."}
    assert set(solid) == {"pupil.0.3d", "gaze.3d.0.", "frame.eye.0"}
    assert set(everything) == {*flat, *solid} - {"frame.eye.0"}
    assert msgpack.unpackb(flat["pupil.0.2d"][0])["diameter_3d"] == 4
    gaze = msgpack.unpackb(solid["gaze.3d.0."][0])
    assert gaze["base_data"] == [msgpack.unpackb(solid["pupil.0.3d"][0])]
    pixel = api._keeper.in_force.lens.pixels(np.array([gaze["gaze_point_3d"]]) / 1000)[0]
    assert pixel == pytest.approx([100, 50], abs=0.1)
    wait_for(lambda: api.on_sample(SAMPLE) or not api.wants_frames("right"))


def test_images_come_in_the_format_that_is_asked_for(api):
    with subscriber(api, "frame.eye.0") as socket:
        datum, jpeg = received(api, socket)[0]["frame.eye.0"]
        size = {"width": 64, "height": 48, "index": 7, "timestamp": 1.0}
        assert msgpack.unpackb(datum) == {"topic": "frame.eye.0", "format": "jpeg", **size}
        assert cv2.imdecode(np.frombuffer(jpeg, np.uint8), 0) == pytest.approx(FRAME.pixels, abs=3)
        notify(api, "start_plugin", name="Frame_Publisher", args={"format": "gray"})
        assert received(api, socket)[0]["frame.eye.0"][1] == FRAME.pixels.tobytes()
        notify(api, "frame_publishing.set_format", format="bgr")
        assert received(api, socket)[0]["frame.eye.0"][1] == FRAME.pixels.repeat(3).tobytes()


def test_images_stay_on_this_machine(api):
    api._sockets.on_loopback = pupil_sockets._is_loopback("0.0.0.0")
    with subscriber(api, "frame.", "logging.") as socket:
        (messages,) = received(api, socket)
    assert set(messages) == {"logging.warning"}
    assert b"beyond loopback" in messages["logging.warning"][0]


def test_a_stalled_subscriber_cannot_fill_the_memory_with_images(api):
    large = Frame(FRAME.pixels, 0, 0, 0, jpeg=bytes(2**20))
    with subscriber(api, "frame.", "logging.") as stalled:
        stalled.rcvhwm = 1
        for _ in range(500):
            api.on_frame("right", large)
        assert api._sockets._image_bytes <= pupil_sockets.QUEUED_IMAGE_BYTES
    wait_for(lambda: api.on_sample(SAMPLE) or api._sockets.has_room_for_images())


@pytest.mark.parametrize(
    ("subject", "fields", "cause"),
    [
        ("start_plugin", {"name": "Head_Pose_Tracker"}, "no plugin"),
        ("start_eye_plugin", {"name": "UVC_Source"}, "does not do"),
        ("eye_process.should_stop.0", {}, "does not do"),
        ("frame_publishing.set_format", {"format": "yuv"}, "use jpeg"),
        ("calibration.add_ref_data", {"ref_data": [{"norm_pos": [0, 0]}]}, "mm_pos"),
    ],
)
def test_what_cannot_be_done_is_refused_visibly(api, subject, fields, cause):
    with subscriber(api, "logging.") as socket:
        assert cause in notify(api, subject, **fields)
        assert cause.encode() in received(api, socket)[0]["logging.warning"][0]
    assert notify(api, "my_experiment.trial_ended") == "Message forwarded."
    assert not api.control.method_calls


def test_the_3d_pupil_lies_in_the_eye_cameras_frame(tmp_path):
    headset = VirtualHeadset(f"sim:eye_hz=30,{ABOUT}")
    samples = without_scene(headset, tmp_path, true_pupils=True).play(10)
    sample = [it for it in samples if it.right.x][-1]
    truth = headset.eye_truth("right", headset.time_s(sample.capture_ns))
    view = View(focal_px=headset.eye_lens("right").camera_matrix[0][0])
    fields = pupil_3d.pupil_fields(sample.right, optics_of(view, (192, 192)))
    theta, phi, normal = fields["theta"], fields["phi"], np.array(fields["circle_3d"]["normal"])
    assert angles_deg(normal, truth.axis * (1, 1, -1)) < 3
    assert normal == pytest.approx(
        [np.sin(theta) * np.cos(phi), np.cos(theta), np.sin(theta) * np.sin(phi)]
    )
    assert fields["sphere"]["center"] == pytest.approx(truth.centre_mm, rel=0.1, abs=1)
    assert fields["diameter_3d"] == pytest.approx(truth.pupil_mm, rel=0.08)
