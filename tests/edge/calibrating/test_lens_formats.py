import json

import cv2
import numpy as np
import pytest

from calibration.lens import Lens
from edge.calibrating.files import load_lens

MATRIX = np.array([[800.0, 0, 630], [0, 805, 370], [0, 0, 1]])
DISTORTION = np.array([[-0.25, 0.125, 0.001, 0.002, 0.0]])
LENS = Lens(camera_matrix=MATRIX.tolist(), dist_coefs=DISTORTION, resolution=(1280, 720))
ROS_FILE = f"""image_width: 1280
image_height: 720
camera_name: narrow_stereo/left
camera_matrix:
  rows: 3
  cols: 3
  data: [ 800.     ,    0.     ,  630.     ,
            0.     ,  805.     ,  370.     ,
            0.     ,    0.     ,    1.     ]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: {DISTORTION[0].tolist()}
"""
ROS_MESSAGE = (
    "header:\n  stamp:\n    sec: 1\n  frame_id: camera\nheight: 720\nwidth: 1280\n"
    "distortion_model: plumb_bob\n"
    + "".join(
        f"{name}:\n" + "".join(f"- {value}\n" for value in values.flat)
        for name, values in (("d", DISTORTION), ("k", MATRIX))
    )
    + "roi:\n  width: 0\n  do_rectify: false\n---\n"
)


@pytest.mark.parametrize("suffix", ["yml", "json", "xml"])
def test_opencv(tmp_path, suffix):
    path = tmp_path / f"lens.{suffix}"
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    storage.write("image_width", 1280)
    storage.write("image_height", 720)
    storage.write("camera_matrix", MATRIX)
    storage.write("distortion_coefficients", DISTORTION.T)
    storage.release()
    assert load_lens(path) == LENS


@pytest.mark.parametrize("text", [ROS_FILE, ROS_MESSAGE], ids=["file", "message"])
def test_ros(tmp_path, text):
    (path := tmp_path / "ost.yaml").write_text(text)
    assert load_lens(path) == LENS
    path.write_text(text.replace("plumb_bob", "equidistant"))
    assert load_lens(path).cam_type == "fisheye"


@pytest.mark.parametrize("name", ["lens.npz", "scene_camera.json"])
def test_a_lens_without_a_size_takes_the_scenes_if_that_can_be_right(tmp_path, name):
    np.savez(tmp_path / "lens.npz", mtx=MATRIX, dist=DISTORTION, rvecs=np.array([None]))
    invisible = {"camera_matrix": MATRIX.tolist(), "dist_coefs": DISTORTION.tolist(), "version": 1}
    (tmp_path / "scene_camera.json").write_text(json.dumps(invisible))
    assert load_lens(tmp_path / name, (1280, 720)) == LENS
    with pytest.raises(ValueError, match="--scene-size"):
        load_lens(tmp_path / name)
    with pytest.raises(ValueError, match="not measured at 1920×1080"):
        load_lens(tmp_path / name, (1920, 1080))


@pytest.mark.parametrize("name", ["lens.yaml", "lens.xml", "lens.npz"])
@pytest.mark.parametrize("text", ["", "k: [1, 2", "<a>", "k: " + "[" * 90_000], ids=len)
def test_damage_is_named(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match="does not hold usable intrinsics"):
        load_lens(tmp_path / name)
