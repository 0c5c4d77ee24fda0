"""The classifier's reading of a whole frame: where an eye may be."""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from edge.inference.runner import Runner
from edge.tracking.eye import layout
from edge.tracking.eye.layout import CELL_PX
from edge.tracking.eye.pupil import Disc, bounded_exp
from edge.tracking.eye.regions import Region
from edge.tracking.eye.views import overview
from edge.tracking.tracker import Steps

PLACE_CELLS = 1.6  # cells nearer to each other than this point at the same thing
THUMBNAIL_PX = 24
TILE = 0.55  # of the frame's sides
TILE_CORNERS = (0.5, 0.5), (0, 0), (1, 0), (0, 1), (1, 1)  # of the room that this leaves
LEAST_SPREAD = 5.0  # in grey levels, so that the noise of a black picture is no change


class Place(NamedTuple):
    pupil: Disc
    iris_px: float  # 0 from models that see only the pupil
    handicap: float  # how far its score lies below the best one, as a logit


class Search(NamedTuple):
    hidden: float  # the logit that no pupil shows
    maps: np.ndarray  # (maps, rows, columns)
    shape: tuple[int, ...]  # of the frame

    def places(self, most_handicap: float) -> Iterator[Place]:
        """The best first."""
        _, rows, columns = self.maps.shape
        height, width = self.shape[0] / rows, self.shape[1] / columns
        scores = self.maps[layout.SCORE].copy()
        best = scores.item(scores.argmax())
        while True:
            row, column = divmod(int(scores.argmax()), columns)
            if (handicap := best - scores.item(row, column)) > most_handicap:
                return
            _, right, down, log_width, log_height, *iris = self.maps[:, row, column].tolist()
            major = max(bounded_exp(log_width) * width, bounded_exp(log_height) * height)
            x, y = column + right, row + down
            yield Place(
                Disc((x + 0.5) * width - 0.5, (y + 0.5) * height - 0.5, major),
                bounded_exp(iris[0]) * (width * height) ** 0.5 if iris else 0.0,
                handicap,
            )
            targets = _cells(rows, columns) + self.maps[layout.PUPIL_OFFSET]
            scores[~(np.hypot(targets[0] - x, targets[1] - y) > PLACE_CELLS)] = -np.inf


@cache
def _cells(rows: int, columns: int) -> np.ndarray:
    return np.indices((rows, columns), np.float32)[::-1]


class Thumbnail:
    """Of a frame, to tell whether a search of another would find the same."""

    def __init__(self, pixels: np.ndarray) -> None:
        self._view = overview(pixels, THUMBNAIL_PX, THUMBNAIL_PX)[0, 0]

    def change(self, later: "Thumbnail") -> float:
        """The root mean square of the differences, as a share of this one's own spread."""
        spread = max(cv2.meanStdDev(self._view)[1].item(), LEAST_SPREAD)
        return cv2.norm(later._view, self._view) / (THUMBNAIL_PX * spread)


def search(classifier: Runner, pixels: np.ndarray) -> Steps[Search]:
    _, height, width = classifier.input_shape
    values = yield classifier, overview(pixels, width, height)
    maps = values[1:].reshape(-1, height // CELL_PX, width // CELL_PX).copy()
    return Search(float(values[0]), maps, pixels.shape)


def search_closer(classifier: Runner, pixels: np.ndarray) -> Steps[list[tuple[float, Place]]]:
    """Parts of the frame show a small eye larger, and an unevenly lit one in its own light.

    Gives each part's logit that no pupil shows, with its best place. The likeliest come first.
    """
    rows, columns = pixels.shape[:2]
    height, width, found = math.ceil(TILE * rows), math.ceil(TILE * columns), []
    for right, down in TILE_CORNERS:
        left, top = int(right * (columns - width)), int(down * (rows - height))
        tile = Region(left, top, left + width, top + height)
        searched = yield from search(classifier, tile.of(pixels))
        best = next(searched.places(0))
        found.append((searched.hidden, best._replace(pupil=tile.in_frame(best.pupil))))
    return sorted(found)
