"""The contract between trackers and back ends."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np

MAX_BATCH = 2  # a pair of eyes


class Runner(Protocol):
    """One network, with one uint8 input and one float32 output. Use it from one thread."""

    @property
    def input_shape(self) -> tuple[int, int, int]:
        """Channels, height and width."""

    def run(self, images: np.ndarray) -> np.ndarray:
        """(n, channels, height, width) to (n, values), for n up to MAX_BATCH.

        The next call may overwrite the result.
        """

    def close(self) -> None: ...


OpenRunner = Callable[[Path], Runner]
