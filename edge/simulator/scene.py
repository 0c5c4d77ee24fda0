"""A wall with the printed marker on it, and the scene camera that films it.

Lengths are millimetres. The wall's frame is the head's while the head faces the marker.
"""

from functools import cache

import cv2
import numpy as np

from calibration.lens import Lens
from edge.calibrating.markers import marker_image
from edge.simulator.options import SimOptions
from edge.simulator.screen import hang_screen, hidden_tags, on_the_wall, word_px
from edge.simulator.seating import Seat

SCENE_SIZE = (640, 480)
CAMERA_MATRIX = np.array([[420.0, 0, 319.5], [0, 420.0, 239.5], [0, 0, 1]])
SCENE_INTRINSICS = {
    "camera_matrix": CAMERA_MATRIX.tolist(),
    "dist_coefs": [0.0] * 5,
    "resolution": list(SCENE_SIZE),
    "cam_type": "radial",
}
WIDE_DIST_COEFS = [-0.32, 0.11, 0.001, -0.0015, -0.015]
WALL_SIZE = (1600, 1200)
MARKER_PX = 80
GRID_PX = 8  # distortion is worked out this far apart, and interpolated between


@cache
def scene_lens(kind: str) -> Lens:
    distortion = {"dist_coefs": WIDE_DIST_COEFS} if kind == "wide" else {}
    return Lens.model_validate(SCENE_INTRINSICS | distortion)


def told_lens(options: SimOptions) -> Lens | None:
    """What the scene camera says of its lens."""
    return scene_lens(options.lens) if options.intrinsics else None


def wall_point(options: SimOptions, direction_deg: np.ndarray) -> np.ndarray:
    return 1000 * options.distance_m * np.append(np.tan(np.radians(direction_deg)), 1)


def word_deg(options: SimOptions, slot: int) -> np.ndarray:
    """Where on the wall the wearer reads."""
    point_mm = on_the_wall(word_px(slot)) * options.marker_mm / MARKER_PX
    return np.degrees(np.arctan(point_mm / (1e3 * options.distance_m)))


def film_wall(
    options: SimOptions, head_axes: np.ndarray, seat: Seat, time_s: float = 0
) -> np.ndarray:
    wall = _wall(hidden_tags(time_s) if options.task == "read" else None)
    mm_per_px = options.marker_mm / MARKER_PX
    left, top = -mm_per_px * (np.array(WALL_SIZE) - 1) / 2
    wall_from_picture = [
        [mm_per_px, 0, left],
        [0, mm_per_px, top],
        [0, 0, 1e3 * options.distance_m],
    ]
    from_picture = seat.turn.T @ head_axes @ wall_from_picture
    from_picture[:, 2] += seat.undo(np.zeros(3))
    # OpenCV warps four channels faster than three.
    if options.lens == "pinhole":
        view = cv2.warpPerspective(
            wall, CAMERA_MATRIX @ from_picture, SCENE_SIZE, borderMode=cv2.BORDER_REPLICATE
        )
    else:
        coarse = cv2.perspectiveTransform(_grid(options.lens), np.linalg.inv(from_picture))
        inside = slice(GRID_PX, -GRID_PX)
        x, y = (
            cv2.resize(part, None, fx=GRID_PX, fy=GRID_PX)[inside, inside]
            for part in cv2.split(coarse)
        )
        view = cv2.remap(wall, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return cv2.cvtColor(view, cv2.COLOR_BGRA2BGR)


@cache
def _grid(kind: str) -> np.ndarray:
    """x/z and y/z at the middle of each cell, with one more cell on every side."""
    cells = (np.arange(-1, side // GRID_PX + 1) for side in SCENE_SIZE)
    pixels = (np.stack(np.meshgrid(*cells), -1) + 0.5) * GRID_PX - 0.5
    rays = scene_lens(kind).rays(pixels.reshape(-1, 2))
    return (rays[:, :2] / rays[:, 2:]).reshape(pixels.shape).astype(np.float32)


@cache
def _wall(hidden: tuple[int, ...] | None) -> np.ndarray:
    """With the marker, or else with the screen, of which some tags may be hidden."""
    width, height = WALL_SIZE
    wall = np.full((height, width, 3), (206, 218, 226), np.uint8)
    _furnish(wall)
    top, left = (height - MARKER_PX) // 2, (width - MARKER_PX) // 2
    wall[top : top + MARKER_PX, left : left + MARKER_PX] = marker_image(MARKER_PX)[..., None]
    if hidden is not None:
        hang_screen(wall, hidden)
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
