"""Looks for a picture of skin anywhere within reach, at a few turns and sizes."""

import cmath
import itertools
import math

import cv2
import numpy as np

from calibration.move import Move
from calibration.sketch import pulled

REACH = 0.7  # in radii of the eyeball
FACTORS = [
    cmath.rect(scale, math.radians(turn_deg))
    for scale, turn_deg in itertools.product((1, 0.91, 1.1), (0, -8, 8))
]
CANDIDATES = 2


class SkinFinder:
    """It correlates through spectra, and those of the `picture` are worked out only once."""

    def __init__(self, picture: np.ndarray, centre: complex, radius: float) -> None:
        self._reach = reach = min(math.ceil(REACH * radius), min(picture.shape) // 2)
        # The spectra wrap around, so the picture needs that much room beside it.
        self._shape = tuple(cv2.getOptimalDFTSize(side + reach) for side in picture.shape)
        room = complex(*np.subtract(self._shape, picture.shape)[::-1].tolist())
        self._framing = Move(1, -room / 2)
        self._turns = [Move.about(centre, factor, 0) for factor in FACTORS]
        self._spectra = [
            cv2.dft(pulled(picture, self._framing.then(turn.undone()), self._shape))
            for turn in self._turns
        ]

    def find(self, image: np.ndarray, onto: Move) -> list[Move]:
        """The likeliest moves of the picture, which `onto` would take into the image unmoved."""
        reach, found = self._reach, []
        seen = pulled(image, self._framing.then(onto), self._shape)
        spectrum = cv2.dft(np.roll(seen, (reach, reach), (0, 1)))  # so that no shift is negative
        for turn, own in zip(self._turns, self._spectra, strict=True):
            product = cv2.mulSpectrums(spectrum, own, 0, conjB=True)
            scores = cv2.idft(product, flags=cv2.DFT_REAL_OUTPUT, nonzeroRows=2 * reach + 1)
            _, best, _, (right, down) = cv2.minMaxLoc(scores[: 2 * reach + 1, : 2 * reach + 1])
            shift = Move(1, complex(right - reach, down - reach))
            found.append((best / turn.scale**2, turn.then(shift)))
        found.sort(key=lambda it: -it[0])
        return [move for _, move in found[:CANDIDATES]]
