"""A file with an odd value is refused by name, or else can be used to the full."""

import io
import json
import math
from functools import cache
from pathlib import Path

import cv2
import msgpack
import numpy as np
import pytest

from calibration.lens import Lens
from edge.calibrating.files import load_calibration, load_lens
from edge.calibrating.keeper import Keeper
from edge.calibrating.surfaces import load_surfaces, tags_image, tags_svg
from edge.core.frame import Arrival, Frame
from edge.core.services import Services
from edge.core.view import View
from edge.outputs.sights import Aim
from edge.pipeline.pairing import Sighting
from edge.pipeline.pipeline import Pipeline
from edge.pipeline.rig import Headset
from edge.pipeline.slippage import Slippage
from edge.pipeline.surface_finder import SurfaceLocator
from edge.simulator.headset import VirtualHeadset
from firmware_bridge.channels import as_json
from firmware_bridge.sample import EyeSample, EyeState
from tests.edge.calibrating.test_lens_formats import DISTORTION, LENS, MATRIX, ROS_FILE, ROS_MESSAGE
from tests.spoiling import damaged, fuzz, spoilt

FIXTURES = Path(__file__).parents[2] / "fixtures"
RIGHT = {"right": View()}


def loaded(load, path, content):
    path.write_bytes(content)
    try:
        return load(path)
    except ValueError as error:
        assert str(path) in str(error)
        return None


@cache
def eye_at(number):
    """It slips, so that the calibration is corrected too."""
    headset, time_s = VirtualHeadset("sim:slip_mm=1,slip_s=0.15"), number / 10
    frame = Frame(headset.pixels("right", time_s), number * 10**8, number * 10**8, number)
    return frame, EyeSample(EyeState.OPEN, *headset.pupil("right", time_s), 1.0)


def test_a_calibration_with_a_memory(tmp_path):
    sound = json.loads((FIXTURES / "calibration-v2/ana.json").read_text())
    sound["memories"]["right"]["light"] = 120
    pipeline, valid = Pipeline(Headset(), RIGHT, Keeper("headset", {"right": ""})), []

    def attempt(dice):
        part = dice.choice(["eyes", "memories", "memories", None])
        fields = sound | {part: spoilt(sound[part], dice)} if part else spoilt(sound, dice)
        calibration = loaded(load_calibration, tmp_path / "a.json", json.dumps(fields).encode())
        if calibration is None:
            return
        (keeper := pipeline._keeper).choose("ana", calibration)
        keeper.resize("right", (192, 192))
        check = Services(slippage := Slippage(keeper, RIGHT))
        for number in range(4):
            frame, eye = eye_at(number)
            pipeline.pairer.last_ns = -1
            pipeline.gate.show("right", frame)
            times_ns = frame.capture_ns, frame.capture_ns, 10**8
            ((sample, *_),) = pipeline.sample([Sighting("right", eye, *times_ns)], times_ns[0])
            check.share([Arrival("right", frame, 10**8)], [sample])
            json.dumps([as_json(sample), slippage.status()], allow_nan=False)
            Aim.of(sample, keeper.in_force)
            valid.append(sample.valid)

    fuzz(80, attempt)
    assert any(valid)


def test_surfaces(tmp_path):
    sound, lens = (
        json.loads((FIXTURES / "surfaces-v1.json").read_text()),
        Lens.from_fov((640, 480), 70),
    )
    for surface in sound["surfaces"]:  # a smaller picture is drawn sooner
        surface["unit"], surface["size"] = "px", [64, 48]
    seen = {int(id_): np.add(it, 100) / 5 for id_, it in sound["surfaces"][0]["tags"].items()}

    def attempt(dice):
        content = json.dumps(spoilt(sound, dice)).encode()
        surfaces = loaded(load_surfaces, tmp_path / "s.json", content) or ()
        locator = SurfaceLocator(surfaces, lens)
        for time_ns in (0, 10**7):
            for placement in locator.place(seen, time_ns):
                assert all(map(math.isfinite, placement.position(0, 0, time_ns) or ()))
        locator.find(np.zeros((48, 64), np.uint8), 2 * 10**7)
        for surface in surfaces:
            assert tags_svg(surface) and tags_image(surface).size

    fuzz(150, attempt)


def lens_files():
    files = {"ros.yaml": ROS_FILE.encode(), "message.yaml": ROS_MESSAGE.encode()}
    for suffix in ("yml", "xml", "json"):
        storage = cv2.FileStorage(f".{suffix}", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
        for name, value in [("width", 1280), ("height", 720), ("K", MATRIX), ("D", DISTORTION)]:
            storage.write(name, value)
        files[f"opencv.{suffix}"] = storage.releaseAndGetString().encode()
    np.savez(archive := io.BytesIO(), mtx=MATRIX, dist=DISTORTION)
    return files | {"numpy.npz": archive.getvalue()}


@pytest.mark.parametrize("name", [*lens_files(), "ours.json", "world.intrinsics"])
def test_a_lens(tmp_path, name):
    sound, fields = lens_files().get(name), json.loads(LENS.model_dump_json())

    def attempt(dice):
        if sound:
            content = damaged(sound, dice)
        elif name == "ours.json":
            content = json.dumps(spoilt(fields, dice)).encode()
        else:
            content = msgpack.packb(spoilt({"version": 1, "(1280, 720)": fields}, dice))
        try:
            lens = loaded(lambda path: load_lens(path, (1280, 720)), tmp_path / name, content)
        except AssertionError as error:
            assert "1280×720" in str(error.__context__)  # it is sound, and of another shape
            return
        if lens:
            rays = lens.rays(np.array([(0.0, 0), (640, 360), (1279, 719)]))
            assert np.isfinite(rays).all() and np.isfinite(lens.pixels(rays)).all()

    fuzz(100, attempt)
