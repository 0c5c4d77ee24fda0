"""A shift, turn and change of size of an image. Points are complex numbers, x + iy."""

import cmath
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from calibration.stored import Number, Size

Quad = tuple[Number, Number, Number, Number]  # a move, in a file or a message


class Move(NamedTuple):
    """Takes each point to `factor * point + offset`.

    >>> Move(2j, 1).undone()(Move(2j, 1)(3 + 4j))
    (3+4j)
    """

    factor: complex = 1 + 0j
    offset: complex = 0j

    @classmethod
    def about(cls, pivot: complex, factor: complex, shift: complex) -> "Move":
        return cls(complex(factor), complex(pivot + shift - factor * pivot))

    @classmethod
    def resizing(cls, old: Size, new: Size) -> "Move":
        """From the pixels of an image to those of the same image in another size."""
        return cls.about(-0.5 - 0.5j, math.sqrt(math.prod(new) / math.prod(old)), 0)

    @classmethod
    def of(cls, numbers: Sequence[float]) -> "Move":
        return cls(complex(*numbers[:2]), complex(*numbers[2:]))

    @property
    def numbers(self) -> Quad:
        factor, offset = complex(self.factor), complex(self.offset)
        return factor.real, factor.imag, offset.real, offset.imag

    def __call__(self, points: Any) -> Any:
        return self.factor * points + self.offset

    def then(self, later: "Move") -> "Move":
        return Move(later.factor * self.factor, later(self.offset))

    def undone(self) -> "Move":
        return Move(1 / self.factor, -self.offset / self.factor)

    @property
    def scale(self) -> float:
        return abs(self.factor)

    @property
    def turn_deg(self) -> float:
        """From +x towards +y."""
        return math.degrees(cmath.phase(self.factor))

    @property
    def matrix(self) -> np.ndarray:
        """(2, 3), as `cv2.warpAffine` takes it."""
        factor, offset = self
        return np.array(
            [[factor.real, -factor.imag, offset.real], [factor.imag, factor.real, offset.imag]]
        )


STILL = Move()
