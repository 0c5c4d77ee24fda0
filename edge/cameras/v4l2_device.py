"""A V4L2 device, with the modes and controls that it offers."""

import ctypes
import errno
import fcntl
import itertools
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import videodev2 as v4l2

from edge.cameras.modes import Mode

CAPTURE = v4l2.V4L2_BUF_TYPE_VIDEO_CAPTURE
# In order of preference: MJPEG reaches the highest rates over USB.
FORMATS = {
    "mjpeg": v4l2.V4L2_PIX_FMT_MJPEG,
    "grey": v4l2.V4L2_PIX_FMT_GREY,
    "yuyv": v4l2.V4L2_PIX_FMT_YUYV,
    "y10": v4l2.V4L2_PIX_FMT_Y10,
    "y16": v4l2.V4L2_PIX_FMT_Y16,
}
_NUMBERS = (
    v4l2.V4L2_CTRL_TYPE_INTEGER,
    v4l2.V4L2_CTRL_TYPE_INTEGER64,
    v4l2.V4L2_CTRL_TYPE_BOOLEAN,
    v4l2.V4L2_CTRL_TYPE_MENU,
    v4l2.V4L2_CTRL_TYPE_INTEGER_MENU,
)
_UNUSABLE = v4l2.V4L2_CTRL_FLAG_DISABLED | v4l2.V4L2_CTRL_FLAG_HAS_PAYLOAD
_USB_CONTROLS = [
    first + index
    for first in (v4l2.V4L2_CID_BASE, v4l2.V4L2_CID_CAMERA_CLASS_BASE)
    for index in range(44)
]
_PI_DRIVERS = ("unicam", "bcm2835-isp", "rp1-cfe")

REMEDIES = {
    errno.ENOENT: "check the cable; `gazed cameras` lists what is connected",
    errno.ENODEV: "check the cable",
    errno.EACCES: "join its group (sudo usermod -aG video $USER) and log in again",
    errno.EBUSY: "stop the program that uses it (fuser -v names it)",
    errno.ENOTTY: "it is not a V4L2 camera; `gazed cameras` lists those that are",
    errno.ENOMEM: "choose a smaller mode",
    errno.ENOSPC: "its USB bus is full; give the cameras on it the uvc: sources that "
    "`gazed cameras` lists, which reserve less",
}


# Two requests that videodev2 lacks. Their unions are given as the numbers that they hold.
ENUM_FRAMESIZES, ENUM_FRAMEINTERVALS = 0xC02C564A, 0xC034564B


class _FrameSize(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint32) for name in ("index", "pixel_format", "type")),
        ("numbers", ctypes.c_uint32 * 8),  # width, height; or min, max and step of each
    )


class _FrameInterval(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint32) for name in ("index", "pixel_format", "width", "height", "type")),
        ("shortest", v4l2.v4l2_fract),
        ("rest", ctypes.c_uint32 * 6),
    )


@dataclass(frozen=True)
class Control:
    code: int
    name: str  # as v4l2-ctl writes it
    minimum: int
    maximum: int
    default: int
    is_wide: bool  # of 64 bits


class Device:
    def __init__(self, path: str) -> None:
        self.path = path
        try:
            self.descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        except OSError as error:
            raise self._explain(error) from error
        try:
            about = self.call(v4l2.VIDIOC_QUERYCAP, v4l2.v4l2_capability())
        except OSError:
            self.close()
            raise
        self.name, driver = _text(about.card), _text(about.driver)
        self.is_tegra = driver.startswith("tegra")
        # A Pi's sensor and ISP nodes give frames only once libcamera has wired them up.
        needs_wiring = about.device_caps & v4l2.V4L2_CAP_IO_MC or driver in _PI_DRIVERS
        self.captures = bool(about.device_caps & v4l2.V4L2_CAP_VIDEO_CAPTURE) and not needs_wiring

    def call(self, request: int, argument: Any) -> Any:
        """Returns the argument as the driver has filled it in."""
        try:
            fcntl.ioctl(self.descriptor, request % 2**32, argument)
        except BlockingIOError:
            raise
        except OSError as error:
            raise self._explain(error) from error
        return argument

    def close(self) -> None:
        os.close(self.descriptor)

    def modes(self) -> list[Mode]:
        """Those that gazed can read. Of a range of sizes or rates, only the top is listed."""
        modes = []
        for name, code in self.formats().items():
            for size in self._enumerate(ENUM_FRAMESIZES, _FrameSize(pixel_format=code)):
                discrete = size.type == v4l2.V4L2_FRMSIZE_TYPE_DISCRETE
                width, height = size.numbers[:2] if discrete else size.numbers[1:5:3]
                modes.append(Mode(name, width, height, self._rates(code, width, height)))
        return modes

    def formats(self) -> dict[str, int]:
        entries = self._enumerate(v4l2.VIDIOC_ENUM_FMT, v4l2.v4l2_fmtdesc(type=CAPTURE))
        offered = {entry.pixelformat for entry in entries}
        return {name: code for name, code in FORMATS.items() if code in offered}

    def controls(self) -> list[Control]:
        """Those that hold one number. Their ranges can change with the mode."""
        return [
            Control(
                it.id,
                "_".join(re.findall(r"[a-z0-9]+", _text(it.name).lower())),
                it.minimum,
                it.maximum,
                it.default_value,
                it.type == v4l2.V4L2_CTRL_TYPE_INTEGER64,
            )
            for it in self._control_queries()
            if it.type in _NUMBERS and not it.flags & _UNUSABLE
        ]

    def get(self, control: Control) -> int:
        entry = self._exchange(v4l2.VIDIOC_G_EXT_CTRLS, control, 0)
        return entry.value64 if control.is_wide else entry.value

    def set(self, control: Control, value: int) -> None:
        self._exchange(v4l2.VIDIOC_S_EXT_CTRLS, control, value)

    def _control_queries(self) -> Iterator[Any]:
        def query(code: int) -> Any:
            return self.call(v4l2.VIDIOC_QUERY_EXT_CTRL, v4l2.v4l2_query_ext_ctrl(id=code))

        last = 0
        try:
            with unless_absent():
                while True:
                    yield (found := query(last | v4l2.V4L2_CTRL_FLAG_NEXT_CTRL))
                    last = found.id
        except OSError as error:
            if error.errno == errno.ENODEV:
                raise
            # The list cannot get past a control that a USB camera names but does not answer for.
            for code in _USB_CONTROLS:
                with suppress(OSError):
                    if code > last:
                        yield query(code)

    def _exchange(self, request: int, control: Control, value: int) -> Any:
        entries = (v4l2.v4l2_ext_control * 1)()
        entries[0].id, entries[0].value64 = control.code, value  # which also fills `value`
        self.call(request, v4l2.v4l2_ext_controls(count=1, controls=entries))
        return entries[0]

    def _explain(self, error: OSError) -> OSError:
        remedy = REMEDIES.get(error.errno or 0, "reconnect the camera")
        return OSError(error.errno, f"{error.strerror}; {remedy}", self.path)

    def _enumerate(self, request: int, entry: Any) -> Iterator[Any]:
        with unless_absent():  # which is how a list ends
            for index in itertools.count():
                entry.index = index
                yield self.call(request, entry)

    def _rates(self, code: int, width: int, height: int) -> tuple[float, ...]:
        query = _FrameInterval(pixel_format=code, width=width, height=height)
        entries = self._enumerate(ENUM_FRAMEINTERVALS, query)
        return tuple(sorted({rate_of(entry.shortest) for entry in entries}, reverse=True))


@contextmanager
def unless_absent() -> Iterator[None]:
    """Other errors pass, so that a camera pulled out midway is not taken for a poor one."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTTY):
            raise


def _text(field: Any) -> str:
    return bytes(field).partition(b"\0")[0].decode(errors="replace")


def rate_of(interval: Any) -> float:
    return interval.denominator / interval.numerator if interval.numerator else 0.0
