import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from calibration.lens import Lens, angles_deg
from edge.calibrating.files import load_lens
from edge.calibrating.markers import checkerboard_image
from edge.cli import main

SIZE = (480, 360)
PLACES = [(x, y) for y in (-0.27, 0, 0.27) for x in (-0.42, 0, 0.42)]
GRID_PX = np.indices(SIZE[::-1])[::-1].reshape(2, -1).T.astype(float)


def lens(kind, coefficients, focal_px):
    matrix = [[focal_px, 0, 244], [0, focal_px, 176], [0, 0, 1]]
    return Lens(camera_matrix=matrix, dist_coefs=coefficients, resolution=SIZE, cam_type=kind)


def photograph(folder, true, places, tilt=1.0):
    """The printed board, 12 squares wide, 22 squares away."""
    board, rays = cv2.resize(checkerboard_image(), (240, 180)), true.rays(GRID_PX)
    for index, (x, y) in enumerate(places):
        axes = cv2.Rodrigues(tilt * np.array([-y + 0.2, x + 0.3 * (-1) ** index, 0.1]))[0]
        plane = np.column_stack([axes[:, :2], 22 * np.array([x, y, 1]) / np.hypot(1, x)])
        u, v, w = np.linalg.solve(plane, rays.T).reshape(3, *SIZE[::-1]).astype(np.float32)
        w = np.maximum(w, 1e-6)
        image = cv2.remap(
            board, 20 * u / w + 120, 20 * v / w + 90, cv2.INTER_LINEAR, borderValue=255
        )
        cv2.imwrite(str(folder / f"{index}.png"), cv2.GaussianBlur(image, (0, 0), 0.8))


def measure(folder, *options):
    command = ["intrinsics", str(folder), "--out", str(folder / "lens.json"), *options]
    return CliRunner().invoke(main, command, catch_exceptions=False).output


@pytest.mark.parametrize(
    "true",
    [lens("radial", [-0.3, 0.1, 0.004, -0.004], 338), lens("fisheye", [-0.05, 0.01, 0, 0], 315)],
    ids=["radial", "fisheye"],
)
def test_a_known_lens_is_recovered(tmp_path, true):
    photograph(tmp_path, true, PLACES)
    assert "Saved" in measure(tmp_path)
    points_px = np.array([(75, 75), (405, 285), (405, 75), (240, 180.0)])
    found, expected = (one.rays(points_px) for one in (load_lens(tmp_path / "lens.json"), true))
    assert angles_deg(found, found[0]) == pytest.approx(angles_deg(expected, expected[0]), rel=0.02)


@pytest.mark.parametrize(
    ("places", "tilt", "message"),
    [
        (PLACES[:1] * 7, 0, "seen in 1 different places"),
        (np.multiply(PLACES, 0.3), 1, "one part of the image"),
        (PLACES, 0, "tilt the board"),
    ],
)
def test_poor_views_are_refused(tmp_path, places, tilt, message):
    photograph(tmp_path, lens("radial", [], 315), places, tilt)
    assert message in measure(tmp_path)
    assert not (tmp_path / "lens.json").exists()
