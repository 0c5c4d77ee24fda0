"""Drawing and finding the calibration marker: an AprilTag 36h11 with a bull's-eye to look at."""

import cv2
import numpy as np

from calibration.surface import CELLS

MARKER_ID = 0
RINGS = ((0.6, 0), (0.42, 255), (0.2, 0))  # radius in cells, and shade; the code stays readable
PRINTED_CELL_PX = 150
PRINTED_MM = 150.0
TAG_SHARE = (CELLS - 2) / CELLS  # of the width, between the corners that are found
MAX_SEARCH_PX = 1280  # wider frames are searched at a smaller size, then refined in full


def _family() -> cv2.aruco.Dictionary:
    family = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_APRILTAG_36h11)
    family.maxCorrectionBits = 5  # OpenCV 4 corrects none, and then misses half of blurred tags
    return family


def tag_cells(id_: int = MARKER_ID) -> np.ndarray:
    """One pixel a cell, margin included."""
    return np.pad(_family().generateImageMarker(id_, CELLS - 2), 1, constant_values=255)


def marker_image(side_px: int) -> np.ndarray:
    """A grey square, margin included."""
    scale = max(-(-side_px // CELLS), 40)
    image = tag_cells().repeat(scale, axis=0).repeat(scale, axis=1)
    offsets = (np.arange(len(image)) + 0.5) / scale - CELLS / 2
    distances = np.hypot(offsets, offsets[:, None])
    for radius, shade in RINGS:
        image[distances < radius] = shade
    return cv2.resize(image, (side_px, side_px), interpolation=cv2.INTER_AREA)


def marker_svg(side_mm: float = PRINTED_MM) -> str:
    squares = "".join(f"M{x} {y}h1v1h-1z" for y, x in np.argwhere(tag_cells() == 0))
    dot = "".join(
        f'<circle cx="{CELLS / 2}" cy="{CELLS / 2}" r="{radius}" fill="#{shade * 0x010101:06x}"/>'
        for radius, shade in RINGS
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{side_mm:g}mm" height="{side_mm:g}mm" '
        f'viewBox="0 0 {CELLS} {CELLS}"><rect width="{CELLS}" height="{CELLS}" fill="#fff"/>'
        f'<path d="{squares}"/>{dot}</svg>\n'
    )


class MarkerFinder:
    """Follows the marker through a video, searching the whole frame only when it is lost."""

    def __init__(self) -> None:
        parameters = cv2.aruco.DetectorParameters()
        parameters.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
        # By default, the paper's edge against a dark wall is taken for the tag's, and hides it.
        parameters.minMarkerDistanceRate = 0.03
        parameters.errorCorrectionRate = 1.0
        parameters.adaptiveThreshWinSizeMin, parameters.adaptiveThreshWinSizeStep = 7, 16
        self._detector = cv2.aruco.ArucoDetector(_family(), parameters)
        self.corners: np.ndarray | None = None  # of the marker, as last found

    def tags(self, pixels: np.ndarray) -> list[tuple[int, np.ndarray]]:
        """The id and (4, 2) corners of every tag of the family, in a grey or BGR image."""
        corners, ids, _ = self._detector.detectMarkers(pixels)
        if ids is None:
            return []
        return [(int(id_), quad.reshape(4, 2)) for id_, quad in zip(ids.flat, corners, strict=True)]

    def find(self, pixels: np.ndarray) -> tuple[float, float] | None:
        """The marker's centre. Other tags are ignored."""
        corners = None if self.corners is None else self._near(pixels, self.corners)
        if corners is None:
            corners = self._anywhere(pixels)
        self.corners = corners
        if corners is None:
            return None
        # The diagonals cross at the centre under any perspective; the corners' mean does not.
        a, b, c, d = np.column_stack([corners, np.ones(4)])
        x, y, scale = np.cross(np.cross(a, c), np.cross(b, d))
        return float(x / scale), float(y / scale)

    def _anywhere(self, pixels: np.ndarray) -> np.ndarray | None:
        scale = MAX_SEARCH_PX / max(pixels.shape)
        if scale >= 1:
            return self._largest(pixels)
        small = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        corners = self._largest(small)
        return None if corners is None else self._near(pixels, corners / scale)

    def _near(self, pixels: np.ndarray, corners: np.ndarray) -> np.ndarray | None:
        margin = np.ptp(corners, axis=0).max() / 2 + max(pixels.shape) / 40
        left, top = np.maximum(corners.min(axis=0) - margin, 0).astype(int)
        right, bottom = (corners.max(axis=0) + margin).astype(int)
        window = pixels[top:bottom, left:right]
        found = self._largest(window) if window.size else None
        return None if found is None else found + np.array([left, top])

    def _largest(self, pixels: np.ndarray) -> np.ndarray | None:
        found = [corners for id_, corners in self.tags(pixels) if id_ == MARKER_ID]
        return max(found, key=cv2.contourArea, default=None)


def checkerboard_image() -> np.ndarray:
    """With 9×6 inner corners and a white margin."""
    squares = np.pad(np.indices((7, 10)).sum(axis=0) % 2, 1, constant_values=1)
    return (
        (255 * squares)
        .astype(np.uint8)
        .repeat(PRINTED_CELL_PX, axis=0)
        .repeat(PRINTED_CELL_PX, axis=1)
    )
