import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibration.lens import Lens, angles_deg, unit

MATRIX = [[820, 0, 650], [0, 800, 370], [0, 0, 1]]
LENSES = {
    "pinhole": ("radial", []),
    "barrel": ("radial", [-0.43, 0.19, -0.001, 0.002, -0.039]),
    "rational": ("radial", [-0.37, 0.16, 0.0001, 0.0001, 0.03, 0.08, -0.08, 0.14]),
    "fisheye": ("fisheye", [-0.14, 0.02, -0.05, 0.02]),
}


@pytest.fixture(params=LENSES, scope="module")
def lens(request):
    kind, coefficients = LENSES[request.param]
    return Lens(
        camera_matrix=MATRIX, dist_coefs=coefficients, resolution=(1280, 720), cam_type=kind
    )


def test_projection_matches_opencv(lens):
    plane = np.random.default_rng(0).uniform([-0.7, -0.4], [0.7, 0.4], (50, 2))
    rays = unit(np.column_stack([plane, np.ones(50)]))
    project = cv2.fisheye.projectPoints if lens.cam_type == "fisheye" else cv2.projectPoints
    coefficients = np.array(lens.dist_coefs or [0.0] * 4)
    expected = project(rays[None], np.zeros(3), np.zeros(3), np.array(MATRIX, float), coefficients)
    assert lens.pixels(rays) == pytest.approx(expected[0].reshape(-1, 2), abs=1e-6)
    assert lens.projector()(*plane[0].tolist()) == pytest.approx(lens.pixels(rays)[0])


@given(x=st.floats(-200, 1480), y=st.floats(-100, 820))
def test_rays_undo_pixels(lens, x, y):
    assert lens.pixels(lens.rays(np.array([[x, y]])))[0] == pytest.approx((x, y), abs=0.1)


def test_rays_outside_the_view_never_fold_back(lens):
    angles = np.radians(np.arange(0, 88))
    x = lens.pixels(np.column_stack([np.sin(angles), 0 * angles, np.cos(angles)]))[:, 0]
    assert (np.diff(x) > 0).all()


def test_resizing_keeps_each_direction(lens):
    half = lens.rescaled((640, 360)).rays(np.array([[100.0, 50.0]]))
    assert angles_deg(half, lens.rays(np.array([[200.5, 100.5]]))) < 1e-3
    with pytest.raises(ValueError, match="measured at 1280×720, but the scene is 640×480"):
        lens.rescaled((640, 480))


def test_field_of_view_spans_the_image():
    edges = Lens.from_fov((640, 480), 100).rays(np.array([[-0.5, 239.5], [639.5, 239.5]]))
    assert angles_deg(*edges) == pytest.approx(100, abs=0.01)
