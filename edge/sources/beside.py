"""Gives a worn camera's tracker a process of its own, and leaves all other work to this one.

Tracking takes about as long as decoding and the rest of the pipeline together. Threads would
spend what they gain on passing Python's lock back and forth.
"""

import os
import pickle
import sys
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, suppress
from itertools import cycle
from typing import IO, Any

import numpy as np

from edge.core.frame import Arrival, Frame
from edge.core.processes import end_with_parent, memory_file
from edge.files.shots import batches
from edge.sources.stored import Stored, arrivals_of
from edge.sources.tracked import Seen, StoredCamera, eye_from_values, values_of_eye
from edge.sources.workers import cut_short, start_child

TRAYS = 4  # each holds one batch of pixels on its way there
Sent = list[tuple[Stored, list[Arrival]]]


def tracked_beside(camera: StoredCamera) -> Generator[Seen, None, None]:
    """As `tracked`."""
    with ExitStack() as stack:
        trays = [stack.enter_context(open(memory_file(), "rb")).fileno() for _ in range(TRAYS)]
        child = stack.enter_context(start_child(__name__, camera, trays))
        stack.callback(child.kill)
        assert child.stdin and child.stdout
        frames, tray = stack.enter_context(camera.frames()), cycle(trays)
        sent: deque[Sent] = deque()
        source, failure = batches(frames, lambda stored: stored.shot.size_bytes), None
        while True:
            try:
                if (batch := next(source, None)) is None:
                    break
            except (ValueError, OSError) as error:  # it comes after the frames before it
                failure = error
                break
            sent.append([(stored, arrivals_of([stored])) for stored in batch])
            _send(sent[-1], next(tray), child.stdin)
            if len(sent) == TRAYS:
                yield from _received(camera, sent.popleft(), child.stdout)
        while sent:
            yield from _received(camera, sent.popleft(), child.stdout)
        if failure:
            raise failure


def _send(batch: Sent, tray: int, pipe: IO[bytes]) -> None:
    arrivals = [arrival for _, arrivals in batch for arrival in arrivals]
    os.pwritev(tray, [np.ascontiguousarray(it.frame.pixels).data for it in arrivals], 0)
    about = [(it.pixels.shape, it.capture_ns, it.sequence, period) for _, it, period in arrivals]
    with suppress(BrokenPipeError):  # its last reply tells why it has ended
        os.write(pipe.fileno(), pickle.dumps((tray, about)))


def _received(camera: StoredCamera, batch: Sent, pipe: IO[bytes]) -> Iterator[Seen]:
    try:
        found, failure = pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):
        raise cut_short(camera) from None
    eyes = map(eye_from_values, found)
    for stored, arrivals in batch:
        if not arrivals:
            yield Seen.of(stored)
        elif eye := next(eyes, None):
            yield Seen.of(stored, arrivals[0], (eye,), eye)
        else:
            break
    if failure:
        raise failure


def main() -> None:
    end_with_parent()
    camera: StoredCamera = pickle.loads(bytes.fromhex(sys.argv[1]))
    found: list[Any] = []
    try:
        with closing(camera.pipeline()) as pipeline:
            while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
                (tray, about), offset = pickle.load(sys.stdin.buffer), 0
                for shape, time_ns, number, period_ns in about:
                    offset += os.preadv(tray, [(pixels := np.empty(shape, np.uint8)).data], offset)
                    frame = Frame(pixels, time_ns, time_ns, number)
                    (sighting,) = pipeline.track([Arrival(camera.name, frame, period_ns)])
                    found.append(values_of_eye(sighting.found))
                    camera.check_one_eye(pipeline)
                _reply(found, None)
                found = []
    except (ValueError, OSError, RuntimeError, MemoryError) as error:
        _reply(found, error)


def _reply(found: list[Any], failure: Exception | None) -> None:
    pickle.dump((found, failure), sys.stdout.buffer)
    sys.stdout.flush()
