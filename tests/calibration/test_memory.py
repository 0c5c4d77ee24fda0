import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from calibration import fit
from calibration.following import Follower
from calibration.mapper import GazeMapper
from calibration.memory import Memory
from calibration.model import MountedCamera
from calibration.move import STILL
from calibration.shapes import BallFinder
from calibration.sketch import Sketch, cells
from edge.calibrating.files import load_calibration, load_lens, read_pairs
from edge.calibrating.remembering import memory_of
from firmware_bridge.sample import EyeSample, EyeState
from tests.edge.pipeline.wearing import headset, remembered

STORED = Path(__file__).parents[1] / "fixtures" / "calibration-v2" / "ana.json"


def test_a_file_of_format_2_still_opens():
    calibration = load_calibration(STORED)
    gaze = GazeMapper(calibration).map(None, EyeSample(EyeState.OPEN, 96, 96, confidence=1))
    assert gaze[:2] == pytest.approx((342.3, 246.5), abs=0.1)
    memory = calibration.memories["right"]
    sketch = Sketch(
        memory.details()[3], memory.placement, memory.placement(complex(*memory.pupils[3]))
    )
    follower = Follower(memory, calibration.eyes["right"].radius_px)
    assert follower.see(sketch, 0) and follower.move == STILL
    assert BallFinder(memory.shapes).sure


@pytest.mark.parametrize(
    "damage",
    [{"skin": "AAAA"}, {"skin": "é"}, {"size": [96, 95]}, {"size": [2, 4608]}, {"cell_px": [0, 0]}],
)
def test_a_damaged_memory_is_named(tmp_path, damage):
    fields = json.loads(STORED.read_text())
    fields["memories"]["right"] |= damage
    (file := tmp_path / "ana.json").write_text(json.dumps(fields))
    with pytest.raises(ValueError, match=r"is damaged .*memories\.right"):
        load_calibration(file)


def test_the_iris_is_cut_out_and_the_file_is_small():
    drawn = headset()
    pupil, iris = (truth := drawn.eye_truth("right", 0)).pupil, truth.iris
    sketch = Sketch.of(drawn.pixels("right", 0), complex(*pupil[:2]))
    (detail,) = Memory.of([sketch], remembered().eyes["right"].radius_px).details()
    on_iris = abs(sketch.placement(cells(detail.shape)) - complex(*iris[:2])) < iris.minor / 2
    assert not detail[on_iris].any() and detail[~on_iris].any()
    assert len(remembered().model_dump_json(indent=1)) < 80_000


def test_a_camera_that_shows_no_skin_leaves_no_memory():
    noise = np.random.default_rng(0).integers(100, 110, (20, 192, 192), np.uint8)
    assert memory_of([Sketch.of(pixels, 96 + 96j) for pixels in noise], 60) is None


def test_a_memory_holds_for_frames_of_another_size():
    larger = remembered().adapted_to({"right": MountedCamera(size=(400, 400))})
    follower = Follower(memory := larger.memories["right"], larger.eyes["right"].radius_px)
    pixels = cv2.resize(headset().pixels("right", 0), (400, 400))
    assert follower.see(Sketch.of(pixels, complex(*headset().pupil("right", 0)[:2]) * 400 / 192), 0)
    assert follower.move == STILL
    before, after = (BallFinder(it.shapes).ball for it in (remembered().memories["right"], memory))
    assert after.centre_px == pytest.approx(before.centre_px * 400 / 192, abs=1)


@pytest.mark.parametrize("fault", ["swapped", "knocked"])
def test_real_pairs_of_eyes_that_disagree_give_no_gaze(real_data, fault):
    folder = real_data / "pairs" / "binocular"
    calibration = fit.calibrate(read_pairs(folder / "pairs.csv"), load_lens(folder / "scene.json"))
    right, left = map(read_pairs(folder / "validation.csv").get, ("right", "left"))
    if fault == "swapped":
        right, left = left, right
    else:
        left = replace(left, pupil_px=np.add(left.pupil_px, (0, 40)))
    assert fit.validate(calibration, {"right": right, "left": left}).data_loss > 0.99
