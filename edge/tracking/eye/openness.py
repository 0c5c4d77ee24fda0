"""The gap between the lids, against what is usual for the wearer."""

from collections import deque
from statistics import median

USUAL_IRISES = 0.8  # most people's gap, until this wearer's is known
FIRST_FRAMES = 15
EVERY, REMEMBERED = 32, 256  # so that a squint of many seconds does not become the usual


class UsualGap:
    def __init__(self) -> None:
        self._gaps_px: deque[float] = deque(maxlen=REMEMBERED)
        self._frames, self._usual_px = 0, 0.0

    def add(self, aperture_px: float) -> None:
        """Of a frame that shows the pupil."""
        self._frames += 1
        if self._frames <= FIRST_FRAMES or self._frames % EVERY == 0:
            self._gaps_px.append(aperture_px)
            self._usual_px = median(self._gaps_px)

    def openness(self, aperture_px: float, iris_px: float) -> float:
        known = self._frames >= FIRST_FRAMES and self._usual_px > 0
        return min(1.0, aperture_px / (self._usual_px if known else USUAL_IRISES * iris_px))
