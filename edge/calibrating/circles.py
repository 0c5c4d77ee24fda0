"""Finds Pupil's circular marker: a dark dot, in a light ring, in a dark ring, on a light ground.

Its stop marker has the shades the other way round, and is not found.
"""

import cv2
import numpy as np

from edge.calibrating.markers import MarkerFinder

# Widths of the light ring and of the dot, against the whole; screens draw 0.63 and 0.32.
HOLE_SHARES, DOT_SHARES = (0.5, 0.8), (0.15, 0.45)
LEAST_WIDTH_PX, LEAST_CONTRAST = 14, 25
MOST_OFF_CENTRE, MOST_UNEVEN, MOST_ASPECT = 0.07, 0.06, 2.5
NEIGHBOURHOODS_PX = 31, 121  # against whose mean a pixel is dark: for small and large markers


class CircleFinder(MarkerFinder):
    """`corners` are those of the box around the marker."""

    def _largest(self, pixels: np.ndarray) -> np.ndarray | None:
        grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
        for side_px in NEIGHBOURHOODS_PX:
            dark = cv2.adaptiveThreshold(
                grey, 255, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY_INV, side_px, 8
            )
            if found := _markers(grey, dark):
                width_px, centre_px = max(found, key=lambda marker: marker[0])
                return centre_px + width_px / 2 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
        return None


def _markers(grey: np.ndarray, dark: np.ndarray) -> list[tuple[float, np.ndarray]]:
    """Each with its width and its centre."""
    outlines, tree = cv2.findContours(dark, cv2.RETR_TREE, cv2.CHAIN_APPROX_NONE)
    parents, found = (tree[0, :, 3].tolist() if outlines else []), []
    for dot, hole in enumerate(parents):
        if hole < 0 or (ring := parents[hole]) < 0 or len(outlines[dot]) < 6:
            continue
        # Outlines run along dark pixels: half a pixel inside a blob, and as far outside a hole.
        ovals = [_oval(outlines[it], px) for it, px in ((ring, 1), (hole, -1), (dot, 1))]
        if not all(ovals):
            continue
        centres_px, (whole_px, hole_px, dot_px) = (np.array(it) for it in zip(*ovals, strict=True))
        if (
            whole_px >= LEAST_WIDTH_PX
            and HOLE_SHARES[0] < hole_px / whole_px < HOLE_SHARES[1]
            and DOT_SHARES[0] < dot_px / whole_px < DOT_SHARES[1]
            and np.ptp(centres_px, axis=0).max() < MOST_OFF_CENTRE * whole_px
            and _contrast(grey, outlines[ring], centres_px[0]) > LEAST_CONTRAST
        ):
            found.append((float(whole_px), centres_px[:2].mean(axis=0)))
    return found


def _oval(outline: np.ndarray, wider_px: int) -> tuple[tuple[float, float], float] | None:
    """The centre and mean width of an outline that is an ellipse."""
    if len(outline) < 6:
        return None
    (x, y), axes_px, angle_deg = cv2.fitEllipse(outline)
    if not 0 < max(axes_px) < MOST_ASPECT * min(axes_px):
        return None
    points = outline[:, 0] @ (1, 1j)
    own = (points - complex(x, y)) * np.exp(-1j * np.radians(angle_deg))
    radii = np.hypot(2 * own.real / axes_px[0], 2 * own.imag / axes_px[1])
    width_px = float(np.sqrt(axes_px[0] * axes_px[1]))
    even = radii.std() < MOST_UNEVEN + 0.8 / width_px  # pixels make small outlines rough
    return ((x, y), width_px + wider_px) if even else None


def _contrast(grey: np.ndarray, outline: np.ndarray, centre_px: np.ndarray) -> float:
    """By how much the light ring outshines the dark one and the dot."""

    def shade(share: float) -> float:
        x, y = np.rint(centre_px + share * (outline[:, 0] - centre_px)).astype(int).T
        return float(np.median(grey[y.clip(0, len(grey) - 1), x.clip(0, grey.shape[1] - 1)]))

    return shade(0.5) - max(shade(0.85), shade(0.17))
