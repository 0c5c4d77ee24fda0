"""The latest samples and scene frames, which `firmware_bridge.GazeClient` fetches.

A client asks for what has come after its last one. So nothing is queued for it, and however slow
it is, it only misses what has left these buffers.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import takewhile
from typing import Generic, NamedTuple, TypeVar

from aiohttp import web

from edge.console.arguments import Arguments
from edge.core.frame import Frame
from edge.files.images import jpeg_of
from firmware_bridge.client_format import CLOCK_HEADER, PackedFrame, pack_sample
from firmware_bridge.sample import GazeSample

SAMPLES, FRAMES = 1000, 15
WAIT_S = 0.5  # for something new, after which the answer is empty
WANTED_S = 5.0
NEAR_NS = 100_000_000  # a sample further from a frame says nothing about it
PATIENCE_NS = 500_000_000  # of a frame, for a sample that follows it


class _Query(Arguments):
    after_ns: int = 0
    newest: bool = False


class _Packed(NamedTuple):
    """A sample, in a sixth of the memory."""

    capture_ns: int
    packets: bytes


class _Paired:
    def __init__(self, frame: Frame, exposure_ns: int, sample: _Packed | None) -> None:
        self.capture_ns = frame.capture_ns
        self._header = frame.capture_ns, exposure_ns, frame.sequence % 2**32, *frame.size
        self._sample = sample
        self._image = frame.jpeg or frame  # the pixels are kept only until there is a JPEG

    def packed(self) -> bytes:
        if isinstance(image := self._image, Frame):
            image = self._image = jpeg_of(image)
        sample = self._sample.packets if self._sample else b""
        return PackedFrame(*self._header, sample, image).packed()


_Item = TypeVar("_Item", bound=_Packed | _Paired)


class _Latest(Generic[_Item]):
    """The daemon's loop adds, and never waits. The server's thread takes."""

    def __init__(self, length: int) -> None:
        self.items: deque[_Item] = deque(maxlen=length)
        self._waiting: set[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = set()

    def add(self, item: _Item) -> None:
        self.items.append(item)
        for loop, news in self._waiting.copy():
            loop.call_soon_threadsafe(news.set)

    async def take(self, query: _Query) -> list[_Item]:
        # A time that is still to come is from before the headset restarted.
        fresh = not 0 < query.after_ns <= time.monotonic_ns() + PATIENCE_NS
        after_ns = query.after_ns
        if fresh:
            after_ns = next((it.capture_ns for it in reversed(self.items.copy())), 0)
        self._waiting.add(waiter := (asyncio.get_running_loop(), asyncio.Event()))
        try:
            if not (found := self._after(after_ns)):
                with suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(waiter[1].wait(), WAIT_S)
                found = self._after(after_ns)
        finally:
            self._waiting.discard(waiter)
        return found[-1:] if query.newest else found

    def _after(self, time_ns: int) -> list[_Item]:
        return [*takewhile(lambda it: it.capture_ns > time_ns, reversed(self.items.copy()))][::-1]


class Streams:
    """`scene_delay_s` tells how late the scene camera's times are against the eyes'."""

    def __init__(self, has_scene: bool, scene_delay_s: Callable[[], float]) -> None:
        self._has_scene, self._scene_delay_s = has_scene, scene_delay_s
        self._samples, self._frames = _Latest[_Packed](SAMPLES), _Latest[_Paired](FRAMES)
        self._unpaired: deque[tuple[int, Frame]] = deque()
        self._asked_s = -WANTED_S
        self._alone_since_ns: int | None = None  # of the first frame since the last sample

    @property
    def wants_scene(self) -> bool:
        return time.monotonic() - self._asked_s < WANTED_S

    def routes(self) -> list[web.RouteDef]:
        return [
            _stamped("clock", _nothing),
            _stamped("samples", self._packed_samples),
            _stamped("frames", self._packed_frames),
        ]

    def add_scene(self, frame: Frame) -> None:
        """While samples come, but late, frames are skipped and not given out without gaze."""
        if not self.wants_scene:
            return
        exposure_ns = frame.capture_ns - round(self._scene_delay_s() * 1e9)
        self._alone_since_ns = alone_ns = self._alone_since_ns or exposure_ns
        waiting_ns = self._unpaired[0][0] if self._unpaired else exposure_ns
        if not waiting_ns <= exposure_ns - PATIENCE_NS < alone_ns:
            self._unpaired.append((exposure_ns, frame))
            self._pair()

    def add_sample(self, sample: GazeSample) -> None:
        self._alone_since_ns = None
        self._samples.add(_Packed(sample.capture_ns, pack_sample(sample)))
        self._pair()
        if self._frames.items and not self.wants_scene:
            self._frames.items.clear()

    def _pair(self) -> None:
        """Which sample is nearest to an exposure is known only once a later one has come."""
        samples, unpaired = self._samples.items, self._unpaired
        while unpaired:
            exposure_ns, frame = unpaired[0]
            passed = samples and samples[-1].capture_ns >= exposure_ns
            if not passed and unpaired[-1][0] - exposure_ns < PATIENCE_NS:
                return
            unpaired.popleft()
            self._frames.add(_Paired(frame, exposure_ns, self._nearest(exposure_ns)))

    def _nearest(self, time_ns: int) -> _Packed | None:
        near = [
            sample
            for sample in takewhile(
                lambda it: it.capture_ns >= time_ns - NEAR_NS, reversed(self._samples.items)
            )
            if sample.capture_ns <= time_ns + NEAR_NS
        ]
        return min(near, key=lambda it: abs(it.capture_ns - time_ns), default=None)

    async def _packed_samples(self, query: _Query) -> bytes:
        return b"".join(it.packets for it in await self._samples.take(query))

    async def _packed_frames(self, query: _Query) -> bytes:
        if not self._has_scene:
            raise ValueError("this headset has no scene camera; add one with --scene")
        self._asked_s = time.monotonic()
        frames = await self._frames.take(query)
        return await asyncio.to_thread(b"".join, (frame.packed() for frame in frames))


async def _nothing(query: _Query) -> bytes:
    return b""


def _stamped(name: str, read: Callable[[_Query], Awaitable[bytes]]) -> web.RouteDef:
    """Every answer tells the time, so a client that streams needs no other requests for it."""

    async def handle(request: web.Request) -> web.Response:
        received_ns = time.monotonic_ns()
        response = web.Response(body=await read(_Query.model_validate(dict(request.query))))
        response.headers[CLOCK_HEADER] = f"{received_ns},{time.monotonic_ns()}"
        return response

    return web.get(f"/api/{name}", handle)
