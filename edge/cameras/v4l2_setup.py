"""From a camera's settings to the mode and controls of its V4L2 driver, in the driver's units."""

import math
from contextlib import suppress

import videodev2 as v4l2

from edge.cameras.modes import RATE_TOLERANCE, no_such_mode
from edge.cameras.pixels import Layout
from edge.cameras.pupil_core import usual_light
from edge.cameras.settings import CameraSettings
from edge.cameras.v4l2_device import CAPTURE, FORMATS, Control, Device, rate_of, unless_absent

# A Jetson's own controls.
TEGRA_GAIN, TEGRA_EXPOSURE = 0x9A2009, 0x9A200A
TEGRA_BYPASS, TEGRA_OVERRIDE, TEGRA_STRIDE = 0x9A2064, 0x9A2065, 0x9A206E
TEGRA_ROW_BYTES = 64
UVC_EXPOSURE_US = 100


class Setup:
    """Drivers silently pick the nearest mode, so everything is read back."""

    def __init__(self, device: Device, settings: CameraSettings) -> None:
        self._device, self._settings = device, settings
        self._controls = device.controls()
        self._written: list[tuple[Control, int]] = []
        self._rate_range = ""

    def apply(self) -> Layout:
        settings = self._settings
        layout = self._set_mode()
        usual = usual_light(self._device.name, settings.fps)
        if usual.exposure_us and not settings.exposure_us:
            with suppress(ValueError):
                self._set_exposure(usual.exposure_us, layout.width)
        for name, value in usual.controls.items():
            self._prefer(name, value)
        if settings.exposure_us:
            self._set_exposure(settings.exposure_us, layout.width)
        if settings.gain is not None:
            self._prefer(v4l2.V4L2_CID_AUTOGAIN, 0)
            gain = self._find(TEGRA_GAIN, v4l2.V4L2_CID_GAIN, v4l2.V4L2_CID_ANALOGUE_GAIN)
            self._set(gain, settings.gain, "gain")
        for name, value in (settings.controls or {}).items():
            self._set(self._find(name), value, f"controls.{name}")
        return layout

    def repeat_controls(self) -> None:
        """Once frames come: Arducam's Jetson driver resets every control as its stream starts."""
        for control, value in self._written:
            with suppress(OSError):  # others lock theirs meanwhile
                self._device.set(control, value)

    def _set_mode(self) -> Layout:
        device, settings = self._device, self._settings
        if not (formats := device.formats()):
            raise ValueError(
                f"{device.path} offers none of {', '.join(FORMATS)}. For a Bayer sensor use "
                "argus:0 or picamera:0; otherwise pick a device that `gazed cameras` lists"
            )
        self._prefer(TEGRA_BYPASS, 0)
        if settings.fps or settings.exposure_us or settings.gain is not None or settings.controls:
            self._prefer(TEGRA_OVERRIDE, 1)  # or starting the stream restores the mode's defaults
        for name, code in formats.items():
            if settings.format not in (None, name):
                continue
            layout = self._set_format(name, code)
            self._controls, self._written = device.controls(), []
            if layout and (settings.fps is None or self._set_rate(settings.fps)):
                return layout
        raise no_such_mode(f"{device.path}{self._rate_range}", settings, device.modes())

    def _set_format(self, name: str, code: int) -> Layout | None:
        device, settings = self._device, self._settings
        request = device.call(v4l2.VIDIOC_G_FMT, v4l2.v4l2_format(type=CAPTURE))
        pix = request.fmt.pix
        pix.pixelformat, pix.field = code, v4l2.V4L2_FIELD_NONE
        pix.bytesperline = pix.sizeimage = 0  # or a driver may keep those of the last mode
        pix.width, pix.height = settings.width or pix.width, settings.height or pix.height
        device.call(v4l2.VIDIOC_S_FMT, request)
        if device.is_tegra and pix.bytesperline % TEGRA_ROW_BYTES:
            # Its driver accepts rows that its hardware cannot write, which shears the picture.
            pix.bytesperline += -pix.bytesperline % TEGRA_ROW_BYTES
            self._prefer(TEGRA_STRIDE, pix.bytesperline)
            device.call(v4l2.VIDIOC_S_FMT, request)
        size_is_right = (settings.width, settings.height) in ((None, None), (pix.width, pix.height))
        if pix.pixelformat != code or not size_is_right:
            return None
        shift = settings.bit_shift
        if shift is None:  # an Orin puts 10-bit pixels at the top of their words
            shift = 2 if name == "y10" and not device.is_tegra else 8
        return Layout(name, pix.width, pix.height, pix.bytesperline, shift)

    def _set_rate(self, fps: float) -> bool:
        # Its number differs between makers, and so does its unit: microhertz, millihertz or hertz.
        if control := self._find("frame_rate"):
            scale = 10**6 if control.maximum >= 10**6 else 1000 if control.maximum > 2000 else 1
            steps = min(max(round(fps * scale), control.minimum), control.maximum)
            self._set(control, steps, "fps")
            self._rate_range = f" ({control.minimum / scale:g} to {control.maximum / scale:g} Hz)"
            return math.isclose(steps / scale, fps, rel_tol=RATE_TOLERANCE)
        request = v4l2.v4l2_streamparm(type=CAPTURE)
        interval = request.parm.capture.timeperframe
        interval.numerator, interval.denominator = 1000, round(fps * 1000)
        with unless_absent():
            self._device.call(v4l2.VIDIOC_S_PARM, request)
            self._prefer(v4l2.V4L2_CID_EXPOSURE_AUTO_PRIORITY, 0)  # or dim light slows it down
            return math.isclose(rate_of(interval), fps, rel_tol=RATE_TOLERANCE)
        raise ValueError(f"{self._device.path} has a fixed rate; leave fps out")

    def _set_exposure(self, exposure_us: int, width: int) -> None:
        control = self._find(
            TEGRA_EXPOSURE, v4l2.V4L2_CID_EXPOSURE_ABSOLUTE, v4l2.V4L2_CID_EXPOSURE
        )
        unit_us = self._exposure_unit_us(control, width) if control else 1
        self._prefer(v4l2.V4L2_CID_EXPOSURE_AUTO, v4l2.V4L2_EXPOSURE_MANUAL)
        self._set(control, exposure_us, "exposure_us", unit_us)

    def _exposure_unit_us(self, control: Control, width: int) -> float:
        if control.code != v4l2.V4L2_CID_EXPOSURE:
            return 1 if control.code == TEGRA_EXPOSURE else UVC_EXPOSURE_US
        # A bare sensor counts rows, and only some drivers tell how long one takes.
        timing = self._find(v4l2.V4L2_CID_HBLANK), self._find(v4l2.V4L2_CID_PIXEL_RATE)
        blank_px, pixels_per_s = (self._device.get(each) if each else 0 for each in timing)
        if blank_px <= 0 or pixels_per_s <= 0:
            raise ValueError(
                f"{self._device.path} does not tell the unit of its exposure; instead of "
                f"exposure_us, write controls = {{ {control.name} = {control.default} }} "
                f"with a number from {control.minimum} to {control.maximum}"
            )
        return (width + blank_px) / pixels_per_s * 1e6

    def _find(self, *keys: int | str) -> Control | None:
        """The first of these codes or names that the device has."""
        matches = (it for key in keys for it in self._controls if key in (it.code, it.name))
        return next(matches, None)

    def _prefer(self, key: int | str, value: int) -> None:
        """Sets a control that only some cameras have."""
        with suppress(OSError, ValueError):
            self._set(self._find(key), value, "control")

    def _set(self, control: Control | None, value: float, setting: str, unit: float = 1) -> None:
        path = self._device.path
        if control is None:
            raise ValueError(
                f"{path} has no control for {setting}; leave it out, "
                "and see `gazed cameras --controls` for those that it has"
            )
        lowest, highest = math.ceil(control.minimum * unit), math.floor(control.maximum * unit)
        if not lowest <= value <= highest:
            raise ValueError(
                f"{setting} = {value:g} is out of range for {path}; give {lowest} to {highest}"
            )
        self._device.set(control, round(value / unit))
        self._written.append((control, round(value / unit)))
