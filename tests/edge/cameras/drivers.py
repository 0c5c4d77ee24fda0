"""V4L2 drivers that vivid is not like, stood in for at their ioctls.

A plain file is the device node: it holds the buffers, and is always ready to be read.
"""

import errno
import fcntl
import os
from dataclasses import dataclass

import numpy as np
import videodev2 as v4l2

from edge.cameras.v4l2_device import ENUM_FRAMESIZES

BUFFER_BYTES = 1 << 20
TEGRA = {
    0x9A2064: ("Bypass Mode", 0, 1, 1),
    0x9A2065: ("Override Enable", 0, 1, 0),
    0x9A206E: ("Preferred Stride", 0, 65535, 0),
}
NVIDIA = TEGRA | {
    0x9A2009: ("Gain", 16, 255, 16),
    0x9A200A: ("Exposure", 13, 683_709, 2495),
    0x9A200B: ("Frame Rate", 2 * 10**6, 240 * 10**6, 60 * 10**6),
}
ARDUCAM = TEGRA | {
    0x980911: ("Exposure", 1, 65523, 681),
    0x981906: ("frame_rate", 5, 240, 50),
    0x9E0902: ("Horizontal Blanking", 0, 0, 0),
    0x9E0903: ("Analogue Gain", 100, 1590, 100),
    0x9F0902: ("Pixel Rate", 0, 0, 0),
}
UVC = {
    0x980902: ("Saturation", 0, 128, 64),
    0x980910: ("Gamma", 72, 500, 100),
    0x9A0901: ("Auto Exposure", 0, 3, 3),
    0x9A0902: ("Exposure Time, Absolute", 1, 500, 157),
}


def picture(width, height):
    return np.tile(np.arange(width, dtype=np.uint8), (height, 1))


def _fail(code):
    raise OSError(code, os.strerror(code))


@dataclass
class Driver:
    """One grey sensor. Its rows follow `__tegra_channel_set_format` in NVIDIA's kernel."""

    controls: dict
    card: str = "vi-output, sensor 9-000c"
    driver: str = "tegra-video"
    sizes: tuple = ((1280, 800), (640, 400), (400, 400))
    resets_at_start: bool = False  # as `arducam_csi2_s_stream` does
    mute_control: int | None = None

    def __post_init__(self):
        self.values = {code: about[3] for code, about in self.controls.items()}
        self.size, self.stride, self.asked = self.sizes[0], self.sizes[0][0], 0

    def value(self, name):
        return next(self.values[code] for code, it in self.controls.items() if it[0] == name)

    def ioctl(self, descriptor, request, it):
        def is_(name):
            return request == getattr(v4l2, f"VIDIOC_{name}") % 2**32

        if is_("QUERYCAP"):
            it.card[: len(self.card)] = self.card.encode()
            it.driver[: len(self.driver)] = self.driver.encode()
            it.device_caps = v4l2.V4L2_CAP_VIDEO_CAPTURE
        elif is_("ENUM_FMT"):
            it.pixelformat = _fail(errno.EINVAL) if it.index else v4l2.V4L2_PIX_FMT_GREY
        elif request == ENUM_FRAMESIZES:
            it.type = v4l2.V4L2_FRMSIZE_TYPE_DISCRETE
            it.numbers[:2] = (self.sizes[it.index :] or _fail(errno.EINVAL))[0]
        elif is_("G_FMT") or is_("S_FMT"):
            self._format(it.fmt.pix, is_("S_FMT"))
        elif is_("QUERY_EXT_CTRL"):
            self._query(it)
        elif is_("G_EXT_CTRLS"):
            it.controls[0].value = self.values[it.controls[0].id]
        elif is_("S_EXT_CTRLS"):
            self.values[it.controls[0].id] = it.controls[0].value
        elif is_("QUERYBUF"):
            it.length, it.m.offset = BUFFER_BYTES, 0
        elif is_("STREAMON"):
            self._start(descriptor)
        elif is_("DQBUF"):
            self.asked += 1
            it.bytesused = self.stride * self.size[1] if self.asked % 2 else _fail(errno.EAGAIN)
        elif not (is_("REQBUFS") or is_("QBUF")):
            _fail(errno.ENOTTY)

    def _query(self, it):
        if it.id & v4l2.V4L2_CTRL_FLAG_NEXT_CTRL:
            after = it.id & ~v4l2.V4L2_CTRL_FLAG_NEXT_CTRL
            it.id = min((code for code in self.controls if code > after), default=0)
        if it.id not in self.controls or it.id == self.mute_control:
            _fail(errno.EPIPE if it.id == self.mute_control else errno.EINVAL)
        name, it.minimum, it.maximum, it.default_value = self.controls[it.id]
        it.name, it.type = name.encode(), v4l2.V4L2_CTRL_TYPE_INTEGER

    def _format(self, pix, setting):
        if setting:
            wanted = pix.width, pix.height
            self.size = wanted if wanted in self.sizes else self.sizes[0]
            self.stride = max(self.values.get(0x9A206E) or pix.bytesperline, self.size[0])
        (pix.width, pix.height), pix.bytesperline = self.size, self.stride

    def _start(self, descriptor):
        if self.resets_at_start:
            self.values = {code: about[3] for code, about in self.controls.items()}
        rows = picture(*self.size)
        if self.driver == "tegra-video":  # the hardware writes whole blocks, whatever it is told
            rows = np.pad(rows, ((0, 0), (0, self.stride + -self.stride % 64 - self.size[0])))
        os.pwrite(descriptor, rows.tobytes(), 0)


def attach(monkeypatch, node, driver):
    """Returns the source."""
    with node.open("wb") as file:
        file.truncate(BUFFER_BYTES)
    others, inode = fcntl.ioctl, node.stat().st_ino

    def ioctl(descriptor, *arguments):
        is_ours = os.fstat(descriptor).st_ino == inode
        return (driver.ioctl if is_ours else others)(descriptor, *arguments)

    monkeypatch.setattr(fcntl, "ioctl", ioctl)
    return f"v4l2:{node}"
