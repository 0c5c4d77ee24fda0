"""What every tracker shares: its networks, and how it is driven alone or beside another."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

import cv2
import numpy as np

from edge.inference.onnx_runner import OnnxRunner
from edge.inference.precisions import best_on_cpu, precisions_of
from edge.inference.runner import OpenRunner, Runner
from edge.models.manifest import network_path, read_manifest

Result = TypeVar("Result")
# Yields a network with its (1, channels, height, width) input, and is sent that network's values.
Steps = Generator[tuple[Runner, np.ndarray], np.ndarray, Result]


class Tracker(ABC, Generic[Result]):
    """Follows one camera. With `stills`, every frame is searched afresh.

    `models` run as they are stored. The shipped ones run in the precision that suits this CPU.
    """

    METHODS: ClassVar[tuple[str, ...]]
    SHIPPED: ClassVar[Path]

    def __init__(
        self,
        threads: int = 1,
        *,
        models: Path | str | None = None,
        open_runner: OpenRunner | None = None,
        stills: bool = False,
    ) -> None:
        folder = Path(models or (self.SHIPPED if open_runner else _fastest_on_cpu(self.SHIPPED)))
        self.manifest = read_manifest(folder)
        if self.manifest.method not in self.METHODS:
            raise ValueError(
                f"{folder} holds {self.manifest.method} models, which {type(self).__name__} "
                "does not run; open them with edge.tracking.trackers.open_tracker"
            )
        # Waking OpenCV's pool for a close-up costs more than the work, and keeps every core busy.
        cv2.setNumThreads(threads)
        open_runner = open_runner or partial(OnnxRunner, threads=threads)
        self.runners = {
            role: open_runner(network_path(folder, role)) for role in self.manifest.sha256
        }
        self.stills = stills
        self.reset()

    @abstractmethod
    def steps(self, pixels: np.ndarray) -> Steps[Result]: ...

    @abstractmethod
    def reset(self) -> None:
        """Forgets earlier frames."""

    def track(self, pixels: np.ndarray) -> Result:
        """`pixels` is uint8 of any size: grey, BGR or BGRA."""
        found = run_alone(self.steps(checked(pixels)))
        self.catch_up()
        return found

    @property
    def two_eyes(self) -> bool:
        """Whether a video that should show one eye shows a second."""
        return False

    def catch_up(self) -> None:
        """Does now what the next frame would begin with. It changes no result."""

    def close(self) -> None:
        for runner in self.runners.values():
            runner.close()


@cache
def _fastest_on_cpu(models: Path) -> Path:
    folders = precisions_of(models)
    return folders[best_on_cpu(folders)]


def run_alone(steps: Steps[Result]) -> Result:
    try:
        runner, image = next(steps)
        while True:
            runner, image = steps.send(runner.run(image)[0])
    except StopIteration as done:
        return done.value


def track_together(
    trackers: Sequence[Tracker[Result]], frames: Sequence[np.ndarray]
) -> list[Result]:
    """As `track` on each, but trackers that need the same runner share its launch.

    They are left to `catch_up` later.
    """
    if len(trackers) == 1:
        return [run_alone(trackers[0].steps(checked(frames[0])))]
    steps = [each.steps(checked(pixels)) for each, pixels in zip(trackers, frames, strict=True)]
    results: dict[int, Result] = {}
    replies: dict = dict.fromkeys(range(len(steps)))
    while replies:
        waiting: dict[Runner, dict[int, np.ndarray]] = {}
        for index, values in replies.items():
            try:
                runner, image = steps[index].send(values)
                waiting.setdefault(runner, {})[index] = image
            except StopIteration as done:
                results[index] = done.value
        replies = {}
        for runner, images in waiting.items():
            batch = np.concatenate(list(images.values()))
            replies.update(zip(images, runner.run(batch), strict=True))
    return [results[index] for index in range(len(steps))]


def checked(pixels: np.ndarray) -> np.ndarray:
    if not isinstance(pixels, np.ndarray) or pixels.dtype != np.uint8:
        kind = getattr(pixels, "dtype", type(pixels).__name__)
        raise ValueError(f"a frame must be a numpy array of uint8, not {kind}")
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)) or not pixels.size:
        raise ValueError(
            f"a frame's shape must be (height, width) or (height, width, 3), not {pixels.shape}"
        )
    return pixels
