from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from edge.calibrating.markers import MarkerFinder, marker_image
from edge.cli import main
from edge.files.images import list_images, read_grey


def scene(corners_px, size=(640, 480)):
    """The marker on grey with its outer corners there, and where its centre lands."""
    side = int(np.linalg.norm(corners_px[0] - corners_px[1]))
    square = np.float32([(0, 0), (side, 0), (side, side), (0, side)]) - 0.5
    warp = cv2.getPerspectiveTransform(square, np.float32(corners_px))
    image = cv2.warpPerspective(marker_image(side), warp, size, borderValue=140)
    centre = cv2.perspectiveTransform(square.mean(axis=0)[None, None], warp)[0, 0]
    return cv2.GaussianBlur(image, (0, 0), 0.7), centre


SLANTED = np.array([(0, 0), (1, 0.15), (1, 0.85), (0, 1.1)])


@pytest.mark.parametrize(
    ("side_px", "size"), [(45, (640, 480)), (250, (640, 480)), (120, (1920, 1080))]
)
def test_the_centre_is_found_in_perspective_and_after_a_jump(side_px, size):
    finder = MarkerFinder()
    for corner_px in ((5, 8), (12, 10), (370, 190)):
        image, centre = scene(SLANTED * side_px + corner_px, size)
        assert finder.find(cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)) == pytest.approx(
            centre, abs=0.6
        )
    assert finder.find(np.full_like(image, 140)) is None


def test_other_tags_are_not_the_marker():
    family = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_APRILTAG_36h11)
    image = np.pad(family.generateImageMarker(7, 80), 40, constant_values=255)
    assert [id_ for id_, _ in MarkerFinder().tags(image)] == [7]
    assert MarkerFinder().find(image) is None


def test_tags_are_found_in_real_photos(real_data):
    photos = list_images(real_data / "markers")
    assert photos and all(MarkerFinder().tags(read_grey(photo)) for photo in photos)


def test_the_command_makes_files_to_print(tmp_path):
    def status(name):
        return CliRunner().invoke(main, ["marker", "--out", str(tmp_path / name)]).exit_code

    assert [status(name) for name in ("m.PNG", "m.svg", "m.doc")] == [0, 0, 2]
    assert MarkerFinder().find(read_grey(tmp_path / "m.PNG")) == pytest.approx(
        (749.5, 749.5), abs=1
    )
    assert ElementTree.parse(tmp_path / "m.svg").getroot().get("width") == "150mm"
