"""What both webcam methods share: their data."""

from functools import partial
from pathlib import Path

from training.drawing import Examples
from training.face.scenes import Source, draw_face, read_strips
from training.method import Method


class FaceMethod(Method):
    """The labelled folders also give the faces from which new ones are painted."""

    REAL_SHARE = 0.06
    REPLAYABLE = True

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._sources: tuple[Source, ...] = ()
        self.draw = draw_face

    def examples(self, dataset: Path, leave_out: frozenset[str]) -> Examples:
        self._sources += (source := Source(dataset, leave_out),)
        self.draw = partial(draw_face, sources=self._sources)
        return read_strips(source)
