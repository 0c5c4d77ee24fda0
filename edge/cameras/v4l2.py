"""USB and raw CSI cameras.

OpenCV's V4L2 reader will not do: it blocks for ten seconds on a stall, and hides sequence
numbers, error flags and the reason why a stream does not start.
"""

import ctypes
import logging
import mmap
import select
import time
from contextlib import ExitStack
from typing import Any

import videodev2 as v4l2

from edge.cameras.clock import DeviceClock
from edge.cameras.frame import CorruptFrame
from edge.cameras.settings import CameraSettings
from edge.cameras.v4l2_device import CAPTURE, Device
from edge.cameras.v4l2_setup import Setup
from edge.core.frame import Frame
from edge.files.images import check_size

BUFFERS, FEWEST_BUFFERS = 6, 2

log = logging.getLogger(__name__)


class V4l2Camera:
    def __init__(self, settings: CameraSettings, colour: bool) -> None:
        self._colour = colour
        self._clock = DeviceClock()
        self._clock_reported = False
        self._sequence = -1
        with ExitStack() as resources:
            self._device = device = Device(settings.target)
            resources.callback(device.close)  # which also stops the stream
            self._setup = Setup(device, settings)
            self._layout = self._setup.apply()
            check_size(self._layout.width, self._layout.height, device.path)
            request = v4l2.v4l2_requestbuffers(BUFFERS, CAPTURE, v4l2.V4L2_MEMORY_MMAP)
            count = device.call(v4l2.VIDIOC_REQBUFS, request).count
            if count < FEWEST_BUFFERS:
                raise OSError(
                    f"{device.path} has memory for only {count} frames; choose a smaller mode"
                )
            self._maps = [resources.enter_context(self._map(index)) for index in range(count)]
            device.call(v4l2.VIDIOC_STREAMON, ctypes.c_int(CAPTURE))
            self._resources = resources.pop_all()
        self._poll = select.poll()
        self._poll.register(device.descriptor, select.POLLIN)

    def read(self, timeout_s: float) -> Frame | None:
        if not self._poll.poll(timeout_s * 1000):
            return None
        filled = self._dequeue_all()
        arrival_ns = time.monotonic_ns()
        if not filled:
            raise OSError(f"{self._device.path} has stopped streaming; reconnect it")
        if self._sequence < 0:
            self._setup.repeat_controls()
        newest = filled[-1]
        data = self._maps[newest.index][: newest.bytesused]
        corrupt = newest.flags & v4l2.V4L2_BUF_FLAG_ERROR
        stamp_ns = newest.timestamp.tv_sec * 10**9 + newest.timestamp.tv_usec * 1000
        # Some drivers leave their count at zero.
        self._sequence = max(newest.sequence, self._sequence + len(filled))
        for buffer in filled:
            self._device.call(v4l2.VIDIOC_QBUF, buffer)

        if len(filled) == len(self._maps):  # the driver ran out of room, so even the last is old
            return None
        if corrupt:
            raise CorruptFrame(f"{self._device.path} marked a frame as damaged")
        capture_ns = self._capture_ns(stamp_ns, arrival_ns)
        return self._layout.frame(data, self._colour, capture_ns, arrival_ns, self._sequence)

    def close(self) -> None:
        self._resources.close()

    def _map(self, index: int) -> mmap.mmap:
        buffer = self._device.call(v4l2.VIDIOC_QUERYBUF, _buffer(index))
        length, offset = buffer.length, buffer.m.offset
        self._device.call(v4l2.VIDIOC_QBUF, buffer)
        # Writable too, which is all that drivers have to support.
        return mmap.mmap(self._device.descriptor, length, offset=offset)

    def _dequeue_all(self) -> list[Any]:
        filled = []
        try:
            while True:
                filled.append(self._device.call(v4l2.VIDIOC_DQBUF, _buffer()))
        except BlockingIOError:
            return filled

    def _capture_ns(self, stamp_ns: int, arrival_ns: int) -> int:
        capture_ns = self._clock.capture_ns(stamp_ns, arrival_ns)
        if not self._clock.is_ours and not self._clock_reported:
            self._clock_reported = True
            log.info("%s keeps another clock; capture times follow arrival", self._device.path)
        return capture_ns


def _buffer(index: int = 0) -> Any:
    return v4l2.v4l2_buffer(index=index, type=CAPTURE, memory=v4l2.V4L2_MEMORY_MMAP)
