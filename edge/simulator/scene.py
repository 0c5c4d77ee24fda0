"""A wall with the printed marker on it, and the scene camera that films it.

Lengths are millimetres. The wall's frame is the head's while the head faces the marker.
"""

from functools import cache

import cv2
import numpy as np

from edge.calibrating.markers import marker_image

SCENE_SIZE = (640, 480)
CAMERA_MATRIX = np.array([[420.0, 0, 319.5], [0, 420.0, 239.5], [0, 0, 1]])
SCENE_INTRINSICS = {
    "camera_matrix": CAMERA_MATRIX.tolist(),
    "dist_coefs": [0.0] * 5,
    "resolution": list(SCENE_SIZE),
    "cam_type": "radial",
}
WALL_MM = 1200.0
WALL_SIZE = (1600, 1200)
WALL_MM_PER_PX = 2.5
MARKER_PX = 80
_WALL_FROM_PICTURE = np.array(
    [
        [WALL_MM_PER_PX, 0, -WALL_MM_PER_PX * (WALL_SIZE[0] - 1) / 2],
        [0, WALL_MM_PER_PX, -WALL_MM_PER_PX * (WALL_SIZE[1] - 1) / 2],
        [0, 0, WALL_MM],
    ]
)


def wall_point(direction_deg: np.ndarray) -> np.ndarray:
    return WALL_MM * np.append(np.tan(np.radians(direction_deg)), 1)


def scene_px(point: np.ndarray) -> tuple[float, float]:
    """Projects a point that is given in the scene camera's frame."""
    x, y, depth = (CAMERA_MATRIX @ point).tolist()
    return x / depth, y / depth


def film_wall(head_axes: np.ndarray, slip: np.ndarray) -> np.ndarray:
    camera_from_picture = head_axes @ _WALL_FROM_PICTURE
    camera_from_picture[:, 2] -= slip
    # OpenCV warps four channels faster than three.
    view = cv2.warpPerspective(
        _wall(), CAMERA_MATRIX @ camera_from_picture, SCENE_SIZE, borderMode=cv2.BORDER_REPLICATE
    )
    return cv2.cvtColor(view, cv2.COLOR_BGRA2BGR)


@cache
def _wall() -> np.ndarray:
    width, height = WALL_SIZE
    wall = np.full((height, width, 3), (206, 218, 226), np.uint8)
    _furnish(wall)
    top, left = (height - MARKER_PX) // 2, (width - MARKER_PX) // 2
    wall[top : top + MARKER_PX, left : left + MARKER_PX] = marker_image(MARKER_PX)[..., None]
    return cv2.cvtColor(cv2.GaussianBlur(wall, (0, 0), 0.7), cv2.COLOR_BGR2BGRA)


def _furnish(wall: np.ndarray) -> None:
    """A window, a picture, a clock and a shelf of books, to have something to look at."""
    wood, ink, white = (70, 108, 150), (60, 52, 48), (246, 246, 246)
    spines = [(84, 92, 196), (150, 112, 54), (96, 146, 88), (88, 186, 232), (132, 92, 120)]

    def box(left: int, top: int, right: int, bottom: int, colour: tuple[int, int, int]) -> None:
        cv2.rectangle(wall, (left, top), (right, bottom), colour, cv2.FILLED)

    box(0, 940, 1600, 1200, (104, 134, 166))
    box(0, 922, 1600, 940, white)

    box(420, 380, 660, 660, white)
    box(432, 392, 648, 648, (238, 206, 160))
    box(432, 590, 648, 648, (118, 172, 128))
    cv2.circle(wall, (600, 450), 24, (170, 236, 252), cv2.FILLED, cv2.LINE_AA)
    box(536, 380, 544, 660, white)
    box(420, 516, 660, 524, white)

    box(950, 470, 1150, 620, wood)
    box(958, 478, 1142, 612, (196, 226, 246))
    peaks = np.array([(958, 612), (1020, 510), (1060, 570), (1090, 535), (1142, 612)])
    cv2.fillPoly(wall, [peaks], (128, 102, 84), cv2.LINE_AA)

    cv2.circle(wall, (830, 410), 44, ink, cv2.FILLED, cv2.LINE_AA)
    cv2.circle(wall, (830, 410), 39, white, cv2.FILLED, cv2.LINE_AA)
    cv2.polylines(wall, [np.array([(812, 396), (830, 410), (856, 390)])], False, ink, 3)

    box(690, 790, 1130, 802, wood)
    for index, left in enumerate(range(710, 1090, 22)):
        box(left, 712 + index * 7 % 23, left + 19, 789, spines[index * 3 % len(spines)])
