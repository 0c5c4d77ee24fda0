"""The fields of the sample packet, which are frozen: every release reads them."""

import math
import struct

from firmware_bridge.sample import CameraName, EyeSample, EyeState, GazeSample, NoGaze

_SAMPLE = struct.Struct("<IqHIffBB11s11s")
_EYE = struct.Struct("<BhhhhBB")
SAMPLE_BYTES = _SAMPLE.size

_REASONS = (None, NoGaze.CLOSED, NoGaze.NO_PUPIL, NoGaze.UNCALIBRATED, NoGaze.CAMERA_LOST)
# Readers of 0.3.0 refuse any other reason. So these are sent as uncalibrated, and as a channel.
FINER_REASONS: dict[NoGaze, float] = {NoGaze.UNCHECKED: 5, NoGaze.MISFIT: 6}
_STATES = (None, EyeState.OPEN, EyeState.MEDIUM, EyeState.CLOSED)
_LOST_BITS: dict[CameraName, int] = {"left": 0x10, "right": 0x20, "scene": 0x40}
_HAS_CENTRE, _HAS_ELLIPSE = 0x04, 0x08
_NO_SCENE_FRAME = 0xFFFF_FFFF
_LATENCY_STEP_NS = 10_000
_FINEST_STEP_PX = 1 / 256
_MAX_PUPIL_PX = 4e6  # within 15 bits at the coarsest step
MAX_FLOAT32 = 3.4e38


def within(value: float | None, limit: float) -> float:
    """The value, or NaN if it is absent or beyond the limit."""
    return float(value) if value is not None and abs(float(value)) <= limit else math.nan


def _pack_fraction(value: float) -> int:
    return round(min(float(value), 1.0) * 255) if value > 0 else 0


def pack_sample(sample: GazeSample) -> bytes:
    x, y = within(sample.gaze_x, MAX_FLOAT32), within(sample.gaze_y, MAX_FLOAT32)
    flags = 0
    if math.isnan(x + y):
        x = y = math.nan
        reason = NoGaze.UNCALIBRATED if sample.reason in FINER_REASONS else sample.reason
        flags = _REASONS.index(reason or NoGaze.NO_PUPIL)
    for camera in sample.lost_cameras:
        flags |= _LOST_BITS[camera]
    return _SAMPLE.pack(
        sample.sequence % 2**32,
        sample.capture_ns,
        min(max(round(sample.latency_ns / _LATENCY_STEP_NS), 0), 0xFFFF),
        _NO_SCENE_FRAME if sample.scene_frame is None else sample.scene_frame % 2**32,
        x,
        y,
        _pack_fraction(sample.confidence),
        flags,
        _pack_eye(sample.left),
        _pack_eye(sample.right),
    )


def unpack_sample(fields: bytes) -> GazeSample:
    sequence, capture_ns, latency, scene, x, y, confidence, flags, *eyes = _SAMPLE.unpack(fields)
    reason = _REASONS[flags & 0x0F]
    if reason is None and not math.isfinite(x + y):
        raise ValueError("valid gaze must be finite")
    return GazeSample(
        sequence=sequence,
        capture_ns=capture_ns,
        latency_ns=latency * _LATENCY_STEP_NS,
        scene_frame=None if scene == _NO_SCENE_FRAME else scene,
        gaze_x=None if reason else x,
        gaze_y=None if reason else y,
        confidence=confidence / 255,
        reason=reason,
        left=_unpack_eye(eyes[0]),
        right=_unpack_eye(eyes[1]),
        lost_cameras=tuple(camera for camera, bit in _LOST_BITS.items() if flags & bit),
    )


def _pack_eye(eye: EyeSample | None) -> bytes:
    """Four lengths share one exponent, so that small frames keep their sub-pixel precision."""
    if eye is None:
        return bytes(_EYE.size)
    x, y = within(eye.x, _MAX_PUPIL_PX), within(eye.y, _MAX_PUPIL_PX)
    major, minor = within(eye.major, _MAX_PUPIL_PX), within(eye.minor, _MAX_PUPIL_PX)
    angle_deg = within(eye.angle_deg, MAX_FLOAT32)
    flags = _STATES.index(eye.state) | _HAS_CENTRE | _HAS_ELLIPSE
    if math.isnan(x + y + major + minor + angle_deg):
        flags &= ~_HAS_ELLIPSE
        major = minor = angle_deg = 0.0
    if math.isnan(x + y):
        flags &= ~_HAS_CENTRE
        x = y = 0.0
    largest_px = max(abs(x), abs(y), abs(major), abs(minor))
    exponent = int(largest_px / _FINEST_STEP_PX / 0x7FFF).bit_length()
    step_px = _FINEST_STEP_PX * 2**exponent
    return _EYE.pack(
        flags | exponent << 4,
        round(x / step_px),
        round(y / step_px),
        round(major / step_px),
        round(minor / step_px),
        round(angle_deg % 180 * 256 / 180) % 256,
        _pack_fraction(eye.confidence),
    )


def _unpack_eye(fields: bytes) -> EyeSample | None:
    flags, x, y, major, minor, angle, confidence = _EYE.unpack(fields)
    state = _STATES[flags & 0x03]
    if state is None:
        return None
    step_px = _FINEST_STEP_PX * 2 ** (flags >> 4)
    centre, ellipse = flags & _HAS_CENTRE, flags & _HAS_ELLIPSE
    return EyeSample(
        state,
        x=x * step_px if centre else None,
        y=y * step_px if centre else None,
        major=major * step_px if ellipse else None,
        minor=minor * step_px if ellipse else None,
        angle_deg=angle * 180 / 256 if ellipse else None,
        confidence=confidence / 255,
    )
