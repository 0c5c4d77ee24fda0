"""A lens from views of a checkerboard, after Zhang 2000, with OpenCV's solvers."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import cv2
import numpy as np

from calibration.lens import Lens
from calibration.stored import Size

MIN_VIEWS = 6
MIN_SPAN = 0.6  # of the image's width and height, that the corners must cover between them
MAX_ERROR = 1.5e-3  # root mean square, as a share of the image's width
MAX_FOCAL_DOUBT = 0.02  # standard deviation over value
MIN_TILT_DEG = 10.0  # between two views; parallel views fit any focal length
MIN_DEPTH_SHARE = 0.04  # by which a tilted board's far edge is further than its near one


def find_corners(grey: np.ndarray, board: Size) -> np.ndarray | None:
    """The (n, 2) inner corners of a board with that many across and down, if it is all in view."""
    flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE | cv2.CALIB_CB_FAST_CHECK
    found, corners = cv2.findChessboardCorners(grey, board, flags=flags)
    if not found:
        return None
    grid = corners.reshape(board[1], board[0], 2)
    spacing_px = min(np.linalg.norm(np.diff(grid, axis=axis), axis=2).min() for axis in (0, 1))
    reach = int(np.clip(spacing_px / 3, 2, 11))
    criteria = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 30, 0.01)
    return cv2.cornerSubPix(grey, corners, (reach, reach), (-1, -1), criteria).reshape(-1, 2)


def fit_lens(views: Sequence[np.ndarray], board: Size, size: Size) -> tuple[Lens, float]:
    """The radial or the fisheye lens, whichever fits better, and its error in pixels."""
    if len(views) < MIN_VIEWS:
        raise ValueError(
            f"a board with {board[0]}×{board[1]} inner corners was seen in {len(views)} different "
            f"places, and {MIN_VIEWS} are needed; check --board, and keep all of it in view"
        )
    if (np.ptp(np.concatenate(views), axis=0) < np.multiply(size, MIN_SPAN)).any():
        raise ValueError("the board stayed in one part of the image; take it to every corner")
    flat = np.array([(x, y, 0) for y in range(board[1]) for x in range(board[0])], np.float32)
    error_px, matrix, coefficients, turns, places, doubts, *_ = cv2.calibrateCameraExtended(
        [flat] * len(views),
        [view.astype(np.float32) for view in views],
        size,
        np.eye(3),
        np.zeros(5),
    )
    rotations = np.array([cv2.Rodrigues(turn)[0] for turn in turns])
    normals, depths = rotations[:, :, 2], rotations[:, 2] @ flat.T + np.array(places)[:, 2]
    foreshortened = np.ptp(depths, axis=1) > MIN_DEPTH_SHARE * depths.mean(axis=1)
    parallel = abs(normals @ normals.T).min() > np.cos(np.radians(MIN_TILT_DEG))
    if parallel or foreshortened.sum() < 2 or not doubts.flat[0] < MAX_FOCAL_DOUBT * matrix[0, 0]:
        raise ValueError("the views leave the focal length open; tilt the board in several ways")
    fits = [(error_px, matrix, coefficients, "radial")]
    with suppress(cv2.error):  # the fisheye solver gives up on lenses that are far from its model
        fits.append((*_fit_fisheye(flat, views, size, matrix), "fisheye"))
    error_px, matrix, coefficients, kind = min(fits, key=lambda fit: fit[0])
    if error_px > MAX_ERROR * size[0]:
        raise ValueError(
            f"the best lens misses the corners by {error_px:.1f} px; "
            "keep the board flat, and move it slowly"
        )
    fields = {"camera_matrix": matrix.tolist(), "dist_coefs": coefficients, "cam_type": kind}
    return Lens(resolution=size, **fields), error_px


def _fit_fisheye(
    flat: np.ndarray, views: Sequence[np.ndarray], size: Size, guess: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    names: Any = cv2.fisheye if hasattr(cv2.fisheye, "CALIB_FIX_SKEW") else cv2  # as in OpenCV 5.0
    flags = names.CALIB_USE_INTRINSIC_GUESS | names.CALIB_RECOMPUTE_EXTRINSIC | names.CALIB_FIX_SKEW
    boards = [flat[None].astype(float)] * len(views)
    corners = [view[None].astype(float) for view in views]
    return cv2.fisheye.calibrate(boards, corners, size, guess.copy(), np.zeros(4), flags=flags)[:3]
