"""The views of a checkerboard that a video or a folder of photos holds."""

from pathlib import Path

import numpy as np
from tqdm import tqdm

from calibration.checkerboard import find_corners
from calibration.stored import Size
from edge.sources.footage import open_footage

MAX_SEARCHED, MAX_VIEWS = 200, 40
NEW_VIEW = 0.02  # mean movement of the corners, as a share of the image's width


def different_views(source: Path, board: Size) -> tuple[list[np.ndarray], Size]:
    views: list[np.ndarray] = []
    size = None
    with open_footage(source, name="scene") as footage:
        stride = max((footage.count or 0) // MAX_SEARCHED, 1)
        for shot in tqdm(footage, total=footage.count, unit="frame", leave=False, disable=None):
            if shot.index % stride or shot.pixels is None:
                continue
            height, width = shot.pixels.shape
            if (size := size or (width, height)) != (width, height):
                raise ValueError(f"{shot.file or source} is not {size[0]}×{size[1]} like the rest")
            corners = find_corners(shot.pixels, board)
            if corners is not None and all(
                abs(corners - view).mean() > NEW_VIEW * width for view in views
            ):
                views.append(corners)
    if size is None:
        raise ValueError(f"{source} has no readable frame")
    return views[:: len(views) // MAX_VIEWS + 1], size
