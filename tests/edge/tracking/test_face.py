import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.core.view import View
from edge.labels.face_scores import accuracy_percent, e_max
from edge.labels.faces import is_face_dataset, read_face_labels
from edge.tracking.face.sample import COLUMNS, EYE_SIZE, NO_FACE, as_delivered, face_sample
from edge.tracking.face.views import Cut
from firmware_bridge.sample import EyeState

FACE_PX = np.array([[105, 98], [200, 100], [80, 100], [120, 100], [180, 100], [220, 100]], float)
BOTH_OPEN = [EyeState.OPEN] * 2


@given(st.floats(-1, 1), st.floats(0.3, 5), st.floats(-500, 500))
def test_pupils_are_relative_to_the_head(angle, zoom, shift):
    turn = zoom * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    face = face_sample((5000, 5000), FACE_PX @ turn + 2000 + shift, BOTH_OPEN, [0.9, 0.7])
    middle = np.array(EYE_SIZE) / 2
    # The person's right eye is on the left of the image.
    assert (face.right.x, face.right.y) == pytest.approx(middle + np.array([20, -8]))
    assert (face.left.x, face.left.y) == pytest.approx(middle)
    assert (face.right.confidence, face.left.confidence) == (0.9, 0.7)


def test_a_shut_eye_keeps_its_points_and_the_other_carries_on():
    face = face_sample((200, 300), FACE_PX, [EyeState.OPEN, EyeState.CLOSED], [1, 1])
    assert face.left.state is EyeState.CLOSED and face.right.x is not None
    assert face.left.x is NO_FACE.left.x is NO_FACE.right.x is None
    assert dict(zip(COLUMNS, face.cells(), strict=True))["ri_x"] == 180
    assert NO_FACE.cells() == [None] * 12


@pytest.mark.parametrize(("right", "pupils"), [(0, 2), (-60, 1), (100, 1), (300, 0)])
def test_an_eye_outside_the_frame_is_hidden(right, pupils):
    points_px = np.array([(x + right, 50.0) for x in (50, 150, 30, 70, 130, 170)])
    face = face_sample((100, 200), points_px, [EyeState.OPEN] * 2, [1, 1])
    assert sum(cell is not None for cell in face.cells()) == 6 * pupils
    assert (face.left.x is not None) == (face.right.x is not None) == (pupils == 2)


@pytest.mark.parametrize(
    "view", [View(flip="horizontal"), View(crop=(20, 10, 160, 80), rotation=180, flip="vertical")]
)
def test_a_mirrored_view_changes_neither_points_nor_gaze(view):
    states, shape = [EyeState.OPEN, EyeState.MEDIUM], (100, 200)
    points_px = np.array([(55, 48), (157, 53), (30, 50), (70, 51), (130, 54), (170, 55.0)])
    left, top, width, _ = view.crop or (0, 0, 200, 100)
    seen_px = ((points_px - (left, top)) * (-1, 1) + (width - 1, 0))[[1, 0, 5, 4, 3, 2]]
    face = as_delivered(face_sample(shape, seen_px, states[::-1], [1, 1]), view, shape)
    plain = face_sample(shape, points_px, states, [1, 1])
    assert face.points_px == pytest.approx(points_px)
    for eye, expected in ((face.left, plain.left), (face.right, plain.right)):
        assert eye.state is expected.state
        assert (eye.x, eye.y) == pytest.approx((expected.x, expected.y))


@pytest.mark.parametrize("apart_px", [50, 90, 170, 260])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_cut_shows_a_point_where_it_says(apart_px, mirrored):
    y, x = np.mgrid[:400, :500]
    spot_px = np.array([203.3, 188.6])
    spot = np.exp(-((x - spot_px[0]) ** 2 + (y - spot_px[1]) ** 2) / 20).astype(np.float32)
    eyes_px = np.array([[200, 190], [200 + apart_px, 170]], float)
    cut = Cut.along(eyes_px, 80, eyes_px[0])
    cut = cut.mirrored() if mirrored else cut
    view = cut.sample(spot, 64, 48)
    seen = np.array([view.sum(0) @ (np.arange(64) - 31.5), view.sum(1) @ (np.arange(48) - 23.5)])
    assert cut.to_frame(seen / view.sum()) == pytest.approx(spot_px, abs=0.05)
    assert cut.to_frame(cut.from_frame(spot_px)) == pytest.approx(spot_px)


def test_e_max_takes_the_worse_pupil_and_fails_a_missed_face():
    truth = np.array([[0.0, 0], [100, 0]])
    errors = np.array([e_max(truth + np.array([[1, 0], [3, 4]]), truth), e_max(None, truth)])
    assert errors.tolist() == [0.05, np.inf]
    assert [accuracy_percent(errors, limit) for limit in (0.025, 0.05, 1000)] == [0, 50, 50]


def test_our_labels_may_leave_the_corners_out(tmp_path):
    text = "\ufeffFile;lp_x;lp_y;rp_x;rp_y\r\n\r\nimages\\a.png;1,5;2;30;4\r\n"
    (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
    (label,) = read_face_labels(tmp_path)
    assert is_face_dataset(tmp_path)
    assert label.path == tmp_path / "images/a.png"
    assert label.points_px[:2].tolist() == [[1.5, 2], [30, 4]]
    assert np.isnan(label.points_px[2:]).all()


def test_swapped_eyes_are_refused(tmp_path):
    (tmp_path / "labels.csv").write_text("file,lp_x,lp_y,rp_x,rp_y\na.png,30,2,1,4\n")
    with pytest.raises(ValueError, match=r"line 2: lp_x .* not left of rp_x"):
        read_face_labels(tmp_path)


@pytest.mark.parametrize("order", [[2, 0, 3, 4, 1, 5], [5, 1, 4, 3, 0, 2]])
def test_gi4e_is_read_from_either_side_and_each_image_once(tmp_path, order):
    line = "\t".join(["007_01.png", *map(str, (FACE_PX[order] + 1).flat)]) + "\t\r\n"
    (tmp_path / "labels").mkdir()
    for name in ("image_labels.txt", "007_image_labels.txt"):
        (tmp_path / "labels" / name).write_text(line)
    (label,) = read_face_labels(tmp_path)
    assert is_face_dataset(tmp_path)
    assert (label.path, label.subject) == (tmp_path / "images/007_01.png", "007")
    assert label.points_px.tolist() == FACE_PX.tolist()


@given(st.binary(max_size=80).filter(lambda junk: junk.decode("utf-8-sig", "replace").strip()))
def test_damaged_gi4e_labels_name_their_line(tmp_path_factory, junk):
    folder = tmp_path_factory.mktemp("gi4e")
    (folder / "labels").mkdir()
    (folder / "labels/image_labels.txt").write_bytes(junk)
    with pytest.raises(ValueError, match=r"line \d+: expected an image's name and six points"):
        read_face_labels(folder)
