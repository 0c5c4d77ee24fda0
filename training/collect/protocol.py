"""The capture protocol of Chinsatit and Saitoh 2017, section 4.1.

A marker visits 49 screen positions in shuffled order. At each, the wearer blinks a few times and
presses the key of the small arrow inside it. A right answer shows that they were looking, and
keeps the second of video before it.
"""

import random
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable
from typing import Any, Literal, get_args

import numpy as np

from firmware_bridge.sample import Eye, EyeSample
from training.collect.dataset import Dataset

Arrow = Literal["up", "right", "down", "left"]

GRID = 7
FRAMES = 20
SPACING_NS = 50_000_000  # a fast camera's last 20 frames would be too brief to hold a blink
FRESH_NS = 1_000_000_000


class Capture:
    """`add` may be called from another thread than the other methods."""

    def __init__(
        self,
        dataset: Dataset,
        subject: str,
        eyes: Iterable[Eye],
        propose: Callable[[np.ndarray], EyeSample],
    ) -> None:
        self._dataset, self._subject, self._propose = dataset, subject, propose
        self._recent: dict[Eye, deque[tuple[int, np.ndarray]]] = {
            eye: deque(maxlen=FRAMES) for eye in eyes
        }
        self._lock = threading.Lock()
        self._shown_ns = time.monotonic_ns()
        self._waiting = _positions_left(dataset, subject, self._recent)
        self._arrow = random.choice(get_args(Arrow))

    def add(self, eye: Eye, capture_ns: int, pixels: np.ndarray) -> None:
        with self._lock:
            recent = self._recent[eye]
            if recent and capture_ns - recent[-1][0] > FRESH_NS:
                recent.clear()  # a sequence has no gaps
            if not recent or capture_ns // SPACING_NS > recent[-1][0] // SPACING_NS:
                recent.append((capture_ns, pixels))

    def target(self) -> dict[str, Any]:
        """`place` runs from 0 to 1 across and down the screen, and is None after the last."""
        place = None
        if self._waiting:
            row, column = divmod(self._waiting[0], GRID)
            place = (column + 0.5) / GRID, (row + 0.5) / GRID
        done = GRID**2 - len(self._waiting)
        return {"place": place, "arrow": self._arrow, "done": done, "total": GRID**2}

    def show(self) -> dict[str, Any]:
        """The marker is about to appear: frames until now were looking elsewhere."""
        with self._lock:
            self._shown_ns = time.monotonic_ns()
            for recent in self._recent.values():
                recent.clear()
        return self.target()

    def answer(self, arrow: Arrow) -> dict[str, Any]:
        if not self._waiting:
            raise ValueError("every position is done; run gazed collect again for another round")
        if arrow != self._arrow:
            self._arrow = random.choice(get_args(Arrow))
            raise ValueError("that was another arrow's key. Here is a new one")
        for eye, images in self._last_second().items():
            proposed = [self._propose(pixels) for pixels in images]
            self._dataset.add(_name(eye, self._waiting[0]), self._subject, images, proposed)
        del self._waiting[0]
        self._arrow = random.choice(get_args(Arrow))
        return self.show()

    def _last_second(self) -> dict[Eye, list[np.ndarray]]:
        with self._lock:
            for eye, recent in self._recent.items():
                if time.monotonic_ns() - (recent[-1][0] if recent else self._shown_ns) > FRESH_NS:
                    raise ValueError(f"no new frames from the {eye} eye; check its camera")
                if len(recent) < FRAMES:
                    raise ValueError("too quick. Blink about five times, then press the key")
            return {eye: [pixels for _, pixels in each] for eye, each in self._recent.items()}


def _name(eye: Eye, position: int) -> str:
    row, column = divmod(position, GRID)
    return f"{eye}-row{row + 1}-col{column + 1}"


def _positions_left(dataset: Dataset, subject: str, eyes: Collection[Eye]) -> list[int]:
    """Of the subject's unfinished round, or else of a new one. The sequences' names tell which."""
    sequences = {label.sequence for label in dataset.labels() if label.subject == subject}
    names = Counter(sequence.partition("-")[2] for sequence in sequences)
    visits = [max(names[_name(eye, position)] for eye in eyes) for position in range(GRID**2)]
    left = [position for position, count in enumerate(visits) if count == min(visits)]
    return random.sample(left, len(left))
