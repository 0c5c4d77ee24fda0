"""Holds the rows of `gazed track` on disk until the eye model has seen the whole footage."""

import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import IO, Any, NamedTuple

import msgpack

from edge.pipeline.eye_model import Hindsight, Pupil

Row = list[Any]
_PACKING = {"unicode_errors": "surrogateescape"}  # file names may be any bytes


class Held(NamedTuple):
    row: Row
    time_ns: int
    pupil: Pupil | None  # None for a frame that could not be read


def completed(
    held: Iterable[Held], hindsight: Hindsight, complete: Callable[[Row, tuple], Row]
) -> Generator[Row, None, None]:
    """Gives `complete` each row and its measures. An error comes after the rows before it."""
    with tempfile.TemporaryFile() as file:
        pack, failure = msgpack.Packer(**_PACKING).pack, None
        try:
            for each in held:
                file.write(pack(each))
        except (ValueError, OSError, KeyboardInterrupt) as error:
            failure = error
        hindsight.finish()
        for row, time_ns, pupil in _read(file):
            yield complete(row, hindsight.read(pupil, time_ns)) if pupil else row
        if failure:
            raise failure


def _read(file: IO[bytes]) -> Iterator[Any]:
    file.seek(0)
    return msgpack.Unpacker(file, **_PACKING)
