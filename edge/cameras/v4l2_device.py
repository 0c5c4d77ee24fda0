"""What a V4L2 device offers, and how its mode and controls are set."""

import ctypes
import errno
import fcntl
import itertools
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import videodev2 as v4l2

from edge.cameras.pixels import Layout
from edge.cameras.settings import CameraSettings

CAPTURE = v4l2.V4L2_BUF_TYPE_VIDEO_CAPTURE
# In order of preference: MJPEG reaches the highest rates over USB.
FORMATS = {
    "mjpeg": v4l2.V4L2_PIX_FMT_MJPEG,
    "grey": v4l2.V4L2_PIX_FMT_GREY,
    "yuyv": v4l2.V4L2_PIX_FMT_YUYV,
    "y10": v4l2.V4L2_PIX_FMT_Y10,
    "y16": v4l2.V4L2_PIX_FMT_Y16,
}
# Jetson sensor drivers have controls of their own.
TEGRA_GAIN, TEGRA_EXPOSURE, TEGRA_FRAME_RATE = 0x9A2009, 0x9A200A, 0x9A200B
TEGRA_BYPASS, TEGRA_OVERRIDE = 0x9A2064, 0x9A2065
RATE_TOLERANCE = 0.05
_PI_DRIVERS = ("unicam", "bcm2835-isp", "rp1-cfe")

REMEDIES = {
    errno.ENOENT: "check the cable; `gazed cameras` lists what is connected",
    errno.ENODEV: "check the cable",
    errno.EACCES: "join its group (sudo usermod -aG video $USER) and log in again",
    errno.EBUSY: "stop the program that uses it (fuser -v names it)",
    errno.ENOTTY: "it is not a V4L2 camera; `gazed cameras` lists those that are",
    errno.ENOMEM: "choose a smaller mode",
    errno.ENOSPC: "its USB bus is full; choose a smaller mode, or another bus",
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
class Mode:
    format: str
    width: int
    height: int
    rates: tuple[float, ...]  # fastest first; empty if the driver does not say

    def __str__(self) -> str:
        rates = f" at {', '.join(f'{rate:.4g}' for rate in self.rates)} Hz" if self.rates else ""
        return f"{self.format} {self.width}×{self.height}{rates}"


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
        for name, code in self._formats().items():
            for size in self._enumerate(ENUM_FRAMESIZES, _FrameSize(pixel_format=code)):
                discrete = size.type == v4l2.V4L2_FRMSIZE_TYPE_DISCRETE
                width, height = size.numbers[:2] if discrete else size.numbers[1:5:3]
                modes.append(Mode(name, width, height, self._rates(code, width, height)))
        return modes

    def configure(self, settings: CameraSettings) -> Layout:
        """Drivers silently pick the nearest mode, so everything is read back."""
        formats = self._formats()
        if not formats:
            raise ValueError(
                f"{self.path} offers none of {', '.join(FORMATS)}. For a Bayer sensor use "
                "argus:0 or picamera:0; otherwise pick a device that `gazed cameras` lists"
            )
        self._prefer(TEGRA_BYPASS, 0)
        if settings.fps or settings.exposure_us or settings.gain is not None:
            self._prefer(TEGRA_OVERRIDE, 1)  # or starting the stream restores the mode's defaults
        for name, code in formats.items():
            if settings.format not in (None, name):
                continue
            layout = self._set_format(name, code, settings)
            if layout and (settings.fps is None or self._set_rate(settings.fps)):
                self._set_exposure(settings.exposure_us)
                self._set_gain(settings.gain)
                return layout
        wanted = settings.model_dump(
            include={"format", "width", "height", "fps"}, exclude_none=True
        )
        raise ValueError(
            f"{self.path} has no mode with {', '.join(f'{k} = {v}' for k, v in wanted.items())}. "
            f"It offers: {'; '.join(map(str, self.modes()))}"
        )

    def _explain(self, error: OSError) -> OSError:
        remedy = REMEDIES.get(error.errno or 0, "reconnect the camera")
        return OSError(error.errno, f"{error.strerror}; {remedy}", self.path)

    def _enumerate(self, request: int, entry: Any) -> Iterator[Any]:
        with _unless_absent():  # which is how a list ends
            for index in itertools.count():
                entry.index = index
                yield self.call(request, entry)

    def _formats(self) -> dict[str, int]:
        entries = self._enumerate(v4l2.VIDIOC_ENUM_FMT, v4l2.v4l2_fmtdesc(type=CAPTURE))
        offered = {entry.pixelformat for entry in entries}
        return {name: code for name, code in FORMATS.items() if code in offered}

    def _rates(self, code: int, width: int, height: int) -> tuple[float, ...]:
        query = _FrameInterval(pixel_format=code, width=width, height=height)
        entries = self._enumerate(ENUM_FRAMEINTERVALS, query)
        return tuple(sorted({_rate(entry.shortest) for entry in entries}, reverse=True))

    def _set_format(self, name: str, code: int, settings: CameraSettings) -> Layout | None:
        request = self.call(v4l2.VIDIOC_G_FMT, v4l2.v4l2_format(type=CAPTURE))
        pix = request.fmt.pix
        pix.pixelformat, pix.field = code, v4l2.V4L2_FIELD_NONE
        pix.bytesperline = pix.sizeimage = 0  # or a driver may keep those of the last mode
        pix.width, pix.height = settings.width or pix.width, settings.height or pix.height
        self.call(v4l2.VIDIOC_S_FMT, request)
        size_is_right = (settings.width, settings.height) in ((None, None), (pix.width, pix.height))
        if pix.pixelformat != code or not size_is_right:
            return None
        shift = settings.bit_shift
        if shift is None:  # an Orin puts 10-bit pixels at the top of their words
            shift = 2 if name == "y10" and not self.is_tegra else 8
        return Layout(name, pix.width, pix.height, pix.bytesperline, shift)

    def _set_rate(self, fps: float) -> bool:
        if control := self._find_control(TEGRA_FRAME_RATE):
            # NVIDIA's drivers count microhertz, some vendors' millihertz or hertz.
            scale = 10**6 if control.maximum >= 10**6 else 1000 if control.maximum > 2000 else 1
            steps = min(max(round(fps * scale), control.minimum), control.maximum)
            self._set(control, steps, "fps")
            return math.isclose(steps / scale, fps, rel_tol=RATE_TOLERANCE)
        request = v4l2.v4l2_streamparm(type=CAPTURE)
        interval = request.parm.capture.timeperframe
        interval.numerator, interval.denominator = 1000, round(fps * 1000)
        with _unless_absent():
            self.call(v4l2.VIDIOC_S_PARM, request)
            self._prefer(v4l2.V4L2_CID_EXPOSURE_AUTO_PRIORITY, 0)  # or dim light slows it down
            return math.isclose(_rate(interval), fps, rel_tol=RATE_TOLERANCE)
        raise ValueError(f"{self.path} has a fixed rate; leave fps out")

    def _set_exposure(self, exposure_us: int | None) -> None:
        if exposure_us is None:
            return
        if control := self._find_control(TEGRA_EXPOSURE):
            self._set(control, exposure_us, "exposure_us")
        else:
            self._prefer(v4l2.V4L2_CID_EXPOSURE_AUTO, v4l2.V4L2_EXPOSURE_MANUAL)
            control = self._find_control(v4l2.V4L2_CID_EXPOSURE_ABSOLUTE)
            self._set(control, exposure_us, "exposure_us", unit=100)

    def _set_gain(self, gain: float | None) -> None:
        if gain is not None:
            self._prefer(v4l2.V4L2_CID_AUTOGAIN, 0)
            codes = (TEGRA_GAIN, v4l2.V4L2_CID_GAIN, v4l2.V4L2_CID_ANALOGUE_GAIN)
            self._set(next(filter(None, map(self._find_control, codes)), None), gain, "gain")

    def _find_control(self, code: int) -> Any:
        with _unless_absent():
            control = self.call(v4l2.VIDIOC_QUERY_EXT_CTRL, v4l2.v4l2_query_ext_ctrl(id=code))
            return None if control.flags & v4l2.V4L2_CTRL_FLAG_DISABLED else control
        return None

    def _prefer(self, code: int, value: int) -> None:
        """Sets a control that only some cameras have."""
        with suppress(OSError, ValueError):
            self._set(self._find_control(code), value, "control")

    def _set(self, control: Any, value: float, setting: str, unit: int = 1) -> None:
        if control is None:
            raise ValueError(
                f"{self.path} has no control for {setting}; leave it out, "
                "and see v4l2-ctl --list-ctrls for the driver's own"
            )
        if not control.minimum * unit <= value <= control.maximum * unit:
            raise ValueError(
                f"{setting} = {value:g} is out of range for {self.path}; "
                f"give {control.minimum * unit} to {control.maximum * unit}"
            )
        entries = (v4l2.v4l2_ext_control * 1)()
        entries[0].id, entries[0].value64 = control.id, round(value / unit)  # also fills `value`
        self.call(v4l2.VIDIOC_S_EXT_CTRLS, v4l2.v4l2_ext_controls(count=1, controls=entries))


@contextmanager
def _unless_absent() -> Iterator[None]:
    """Other errors pass, so that a camera pulled out midway is not taken for a poor one."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTTY):
            raise


def _text(field: Any) -> str:
    return bytes(field).partition(b"\0")[0].decode(errors="replace")


def _rate(interval: Any) -> float:
    return interval.denominator / interval.numerator if interval.numerator else 0.0
