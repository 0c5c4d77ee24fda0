"""Stored eye frames for the pipeline, in order of time and as fast as they decode."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, TypeVar

from edge.core.frame import Arrival, Frame
from edge.files.shots import Shot
from firmware_bridge.sample import Eye

STILLS_FPS = 30.0  # for frames that have no times
RATE_WEIGHT = 1 / 16  # of each step, in a camera's usual time between frames
JUMP_NS = 100_000_000  # a clock that goes further back has been set; less is jitter

Timed = TypeVar("Timed")  # anything with a `time_ns`


class Stored(NamedTuple):
    time_ns: int  # always later than its camera's last, even where the file's times are not
    camera: Eye
    shot: Shot
    period_ns: int


def turns(cameras: Sequence[Iterator[Timed]]) -> Iterator[list[Timed]]:
    """The frames of each instant."""
    if len(cameras) == 1:  # nothing is grouped, so an error comes after every earlier frame
        return ([frame] for frame in cameras[0])
    time_of = attrgetter("time_ns")
    return (list(turn) for _, turn in groupby(heapq.merge(*cameras, key=time_of), time_of))


def arrivals_of(turn: list[Stored]) -> list[Arrival]:
    """Corrupt frames are left out, as a camera's are."""
    return [
        Arrival(camera, Frame(shot.pixels, time_ns, time_ns, shot.index, shot.jpeg), period_ns)
        for time_ns, camera, shot, period_ns in turn
        if shot.pixels is not None
    ]


def timed(camera: Eye, shots: Iterator[Shot], start_ns: int = 0) -> Iterator[Stored]:
    """While a clock that was set back is behind, time goes on by its steps."""
    last_ns, last_stamp_ns, period_ns = None, 0, 1e9 / STILLS_FPS
    for count, (shot, following) in enumerate(_with_next(shots)):
        stamp_ns = _stamp_ns(shot)
        if following and (next_ns := _stamp_ns(following)) < stamp_ns - JUMP_NS:
            # If its neighbours are in order, this stamp has strayed ahead and the clock is sound.
            if last_ns is None:
                stamp_ns = next_ns - round(period_ns)
            elif next_ns > last_stamp_ns:
                stamp_ns = (last_stamp_ns + next_ns) // 2
        time_ns = stamp_ns
        if last_ns is not None:
            if stamp_ns < last_ns - JUMP_NS:
                step_ns = stamp_ns - last_stamp_ns
                time_ns = last_ns + (step_ns if step_ns > 0 else round(period_ns))
            time_ns = max(time_ns, last_ns + 1)
            period_ns += max(1 / count, RATE_WEIGHT) * (time_ns - last_ns - period_ns)
        last_ns, last_stamp_ns = time_ns, stamp_ns
        yield Stored(start_ns + time_ns, camera, shot, round(period_ns))


def _stamp_ns(shot: Shot) -> int:
    return round(1e9 * (shot.index / STILLS_FPS if shot.time_s is None else shot.time_s))


def _with_next(shots: Iterator[Shot]) -> Iterator[tuple[Shot, Shot | None]]:
    """An error comes after all the shots that came before it."""
    shot = next(shots, None)
    while shot:
        try:
            following = next(shots, None)
        except Exception:
            yield shot, None
            raise
        yield shot, following
        shot = following
