"""Holds rows on disk until the eye model has seen enough to measure them with hindsight."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from edge.files.journal import Journal
from edge.files.shots import batches
from edge.pipeline.eye_model import Hindsight, Pupil

CATCHING_UP = 2  # batches out for each that comes in; a whole chapter would keep a tracker waiting
# A row, its time, and a pupil for each hindsight: None for an eye that has no frame.
Held = tuple[Any, int, Sequence[Pupil | None]]
Completed = tuple[Any, list[tuple | None]]  # the row, and the measures of each of those pupils


def completed(
    held: Iterable[Held], hindsights: Sequence[Hindsight], folder: Path | None = None
) -> Generator[Completed, None, None]:
    """A row comes out once its chapter has ended. An error comes after the rows before it."""

    def measured(batch: Iterable[Held]) -> Iterator[Completed]:
        for row, time_ns, pupils in batch:
            pairs = zip(hindsights, pupils, strict=True)
            yield row, [hindsight.read(it, time_ns) if it else None for hindsight, it in pairs]

    with TemporaryDirectory(dir=folder) as scratch:  # the open file needs no name
        journal = Journal(Path(scratch, "rows"))
    with closing(journal):
        failure, oldest = None, None
        source = batches(held, lambda _: 0)
        while not failure:
            try:
                if (batch := next(source, None)) is None:
                    break
                journal.append(batch)
            except (ValueError, OSError, KeyboardInterrupt) as error:
                failure = error
            settled_ns = min((it.settled_ns for it in hindsights), default=inf)
            for _ in range(CATCHING_UP):
                oldest = oldest or next(journal.batches(), None)
                if oldest and max(time_ns for _, time_ns, _ in oldest) < settled_ns:
                    yield from measured(oldest)
                    oldest = None
        for hindsight in hindsights:
            hindsight.finish()
        yield from measured(oldest or ())
        for rest in journal.batches():
            yield from measured(rest)
        if failure:
            raise failure
