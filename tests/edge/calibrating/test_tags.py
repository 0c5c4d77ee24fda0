import cv2
import numpy as np
import pytest

from calibration.surface import transformed
from edge.calibrating import tags
from edge.calibrating.markers import MarkerFinder, tag_cells
from edge.simulator.screen import SCREEN, screen_picture

TO_FRAME = np.array([[0.4, 0.04, 150], [-0.03, 0.38, 130], [2e-5, 4e-5, 1]])


def filmed(hidden=(), zoom=1.0):
    """A frame, and the true corners."""
    to_frame = np.diag([zoom, zoom, 1]) @ TO_FRAME
    picture = cv2.GaussianBlur(screen_picture(hidden), (0, 0), 2)
    frame = cv2.warpPerspective(picture, to_frame, (round(1280 * zoom), round(720 * zoom)))
    return frame, {n: transformed(to_frame, np.subtract(it, 0.5)) for n, it in SCREEN.tags.items()}


def worst_miss_px(found, truth):
    return max(abs(found[id_] - truth[id_]).max() for id_ in truth)


@pytest.mark.parametrize("zoom", [0.4, 1, 2])
def test_a_search_finds_exact_corners(zoom):
    frame, truth = filmed(zoom=zoom)
    assert worst_miss_px(tags.search(frame), truth) < 0.15 * max(zoom, 1)
    assert set(tags.search(frame, [2, 7])) == {2}


def test_tags_are_followed_through_a_jump_and_a_blur_that_defeats_the_search():
    frame, truth = filmed()
    frame = tags.smeared(frame, np.array([20, 6]))
    assert len(tags.search(frame)) < 4
    expected = {id_: np.add(corners, (40, -25)) for id_, corners in truth.items()}
    assert worst_miss_px(tags.follow(frame, expected), truth) < 1


def test_a_search_corrects_a_wrong_cell():
    cells = tag_cells(7).copy()
    cells[4, 4] ^= 255
    picture = np.pad(cells.repeat(8, axis=0).repeat(8, axis=1), 20, constant_values=255)
    assert [id_ for id_, _ in MarkerFinder().tags(picture)] == [7]


def test_no_tag_is_found_that_is_hidden_another_or_cut_off():
    frame, truth = filmed(hidden=(1, 3))
    assert set(tags.follow(frame, truth)) == {2, 4}
    assert not tags.follow(frame, dict.fromkeys(range(5, 40), truth[2]))
    assert set(tags.follow(frame[:, : int(truth[2][:, 0].mean()) + 15], truth)) == {4}
    assert not tags.follow(frame, {2: np.zeros((4, 2)), 4: truth[4] * 1e9})


def test_a_picture_of_the_scene_on_the_screen_does_not_mislead():
    frame, truth = filmed()
    frame[200:416, 300:684] = cv2.resize(frame[100:532, 130:898], None, fx=0.5, fy=0.5)
    assert worst_miss_px(tags.search(frame), truth) < 0.2


def test_real_photos(real_data):
    photo = cv2.imread(str(real_data / "markers/headset_1.jpg"))
    found = tags.search(photo)
    assert set(found) == {2, 3, 22, 23}
    assert worst_miss_px(tags.follow(photo, {n: it + 15 for n, it in found.items()}), found) < 0.3
