"""A program that streams one camera's JPEGs into a pipe, through the system's libuvc.

It has a process of its own, because libuvc can hang once its camera is pulled out. It imports
only the standard library, and so starts at once.
"""

import ctypes
import json
import os
import signal
import struct
import sys
import time
from contextlib import suppress
from ctypes import byref, c_size_t, c_uint8, c_uint16, c_uint32, c_void_p
from typing import Any, TypedDict

LIBRARY = "libuvc.so.0"
HEADER = struct.Struct("=IqI")  # before each JPEG: its length, its time, and frames missed
MISTAKE, FAULT = "Mistake: ", "Fault: "  # how its last line begins
CLOSE_TIMEOUT_S = 1

EXPOSURE_MODE, EXPOSURE = "exposure_mode", "exposure_time_absolute"
# Each one's unit, selector and number format, from section 4.2.2 of the UVC specification.
_CONTROLS = {
    EXPOSURE_MODE: ("sensor", 0x02, "<B"),
    "exposure_dynamic_framerate": ("sensor", 0x03, "<B"),
    EXPOSURE: ("sensor", 0x04, "<I"),
    "backlight_compensation": ("processing", 0x01, "<H"),
    "brightness": ("processing", 0x02, "<h"),
    "contrast": ("processing", 0x03, "<H"),
    "gain": ("processing", 0x04, "<H"),
    "power_line_frequency": ("processing", 0x05, "<B"),
    "saturation": ("processing", 0x07, "<H"),
    "sharpness": ("processing", 0x08, "<H"),
    "gamma": ("processing", 0x09, "<H"),
}
_SET_CUR, _GET_MIN, _GET_MAX = 0x01, 0x82, 0x83
_MJPEG = 7
_NO_ACCESS, _NO_DEVICE, _BUSY, _STALL, _OTHER = -3, -4, -6, -9, -99
_REMEDIES = {
    _NO_ACCESS: "permission denied; install export/device/70-gazed.rules in /etc/udev/rules.d, "
    "join the group video, and plug it in again",
    _NO_DEVICE: "it has gone; check the cable",
    _BUSY: "it is busy; stop the program that uses it",
    _OTHER: "its USB bus may be full; choose smaller modes, and uvc: sources for all on that bus",
}


class Order(TypedDict):
    bus: int
    address: int
    units: dict[str, int]
    width: int
    height: int
    fps: int
    packet_bytes: int | None  # the most to reserve
    preferred: dict[str, int]  # controls that are set if the camera takes them
    required: dict[str, int]


class _StreamControl(ctypes.Structure):
    _fields_ = (
        ("mode", c_uint32 * 2),
        ("compression", c_uint16 * 5),
        ("frame_bytes", c_uint32),
        ("packet_bytes", c_uint32),
        ("rest", c_uint8 * 64),  # with room for later versions
    )


class _Frame(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("length", c_size_t),
        ("size_and_format", c_uint32 * 3),
        ("step", c_size_t),
        ("sequence", c_uint32),
    )


_OnFrame = ctypes.CFUNCTYPE(None, ctypes.POINTER(_Frame), c_void_p)


class _Camera:
    def __init__(self, order: Order, descriptor: int) -> None:
        try:
            self._uvc = ctypes.CDLL(LIBRARY)
        except OSError:
            raise OSError("libuvc is missing; run: sudo apt install libuvc0") from None
        self._order, self._handle = order, c_void_p()
        self._pipe = open(descriptor, "wb")  # noqa: SIM115, it closes with the process
        self._sequence: int | None = None
        self._on_frame = _OnFrame(self._send)
        _check(self._uvc.uvc_open(self._find(), byref(self._handle)))

    def start(self) -> None:
        uvc, order, asked = self._uvc, self._order, _StreamControl()
        mode = _MJPEG, order["width"], order["height"], order["fps"]
        _check(uvc.uvc_get_stream_ctrl_format_size(self._handle, byref(asked), *mode))
        granted, stream = _StreamControl.from_buffer_copy(asked), c_void_p()
        if packet_bytes := order["packet_bytes"]:
            granted.packet_bytes = min(packet_bytes, asked.packet_bytes or packet_bytes)
        # libuvc reserves the bus by our figure. The camera is then told its own again.
        _check(uvc.uvc_stream_open_ctrl(self._handle, byref(stream), byref(granted)))
        _check(uvc.uvc_query_stream_ctrl(self._handle, byref(asked), 0, _SET_CUR))
        for name, value in order["preferred"].items():
            with suppress(ValueError):
                self._set(name, value)
        for name, value in order["required"].items():
            self._set(name, value)
        _check(uvc.uvc_stream_start(stream, self._on_frame, None, 0))

    def close(self) -> None:
        """Gives the camera back to the kernel's driver."""
        signal.alarm(CLOSE_TIMEOUT_S)
        self._uvc.uvc_close(self._handle)

    def _find(self) -> c_void_p:
        uvc, context, devices = self._uvc, c_void_p(), ctypes.POINTER(c_void_p)()
        _check(uvc.uvc_init(byref(context), None))
        _check(uvc.uvc_get_device_list(context, byref(devices)))
        uvc.uvc_get_bus_number.restype = uvc.uvc_get_device_address.restype = c_uint8
        wanted, index = (self._order["bus"], self._order["address"]), 0
        while device := c_void_p(devices[index]):
            if (uvc.uvc_get_bus_number(device), uvc.uvc_get_device_address(device)) == wanted:
                return device
            index += 1
        raise OSError(_REMEDIES[_NO_DEVICE])

    def _set(self, name: str, value: int) -> None:
        if name not in _CONTROLS:
            raise ValueError(f"controls.{name} is unknown; the choices are {', '.join(_CONTROLS)}")
        unit, selector, number = _CONTROLS[name]
        control = self._handle, self._order["units"].get(unit, 0), selector
        size = struct.calcsize(number)

        def limit(request: int, otherwise: int) -> int:
            data = ctypes.create_string_buffer(size)
            told = self._uvc.uvc_get_ctrl(*control, data, size, request) == size
            return struct.unpack(number, data.raw)[0] if told else otherwise

        lowest, highest = 0, 256**size // 2 - 1
        if size > 1:  # a choice has no range
            lowest, highest = limit(_GET_MIN, lowest), limit(_GET_MAX, highest)
        if not lowest <= value <= highest:
            setting, scale = ("exposure_us", 100) if name == EXPOSURE else (name, 1)
            raise ValueError(
                f"{setting} = {value * scale} is out of range; "
                f"give {lowest * scale} to {highest * scale}"
            )
        result = self._uvc.uvc_set_ctrl(*control, struct.pack(number, value), size)
        if result == _STALL:
            raise ValueError(f"it does not take {name} = {value}; leave that out")
        _check(result)

    def _send(self, pointer: Any, _: object) -> None:
        """On libuvc's thread, which gives only the newest frame."""
        stamp_ns, frame = time.monotonic_ns(), pointer.contents
        missed = 0 if self._sequence is None else max(frame.sequence - self._sequence - 1, 0)
        self._sequence = frame.sequence
        jpeg = ctypes.string_at(frame.data, frame.length)
        try:
            self._pipe.write(HEADER.pack(len(jpeg), stamp_ns, missed) + jpeg)
            self._pipe.flush()
        except BrokenPipeError:
            os.kill(os.getpid(), signal.SIGINT)


def _check(result: int) -> None:
    if result < 0:
        raise OSError(_REMEDIES.get(result, f"libuvc reports error {result}; plug it in again"))


def main() -> None:
    """Until SIGINT."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    camera = None
    try:
        camera = _Camera(json.loads(sys.argv[2]), int(sys.argv[1]))
        camera.start()
        signal.sigwait([signal.SIGINT])
    except (ValueError, OSError) as error:
        print(f"\n{MISTAKE if isinstance(error, ValueError) else FAULT}{error}", flush=True)
    if camera:
        camera.close()
    os._exit(0)  # libuvc's threads must not meet an interpreter that is ending
