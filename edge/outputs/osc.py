"""Gaze and eyelids over OSC: VRChat's own eye tracking, and EyeTrackVR's avatar parameters."""

import struct
from collections.abc import Iterator
from math import atan2, degrees, hypot
from statistics import fmean

from calibration.depth import Vector
from edge.outputs.output import Host, Output
from edge.outputs.sights import Aim
from edge.outputs.table import OscSettings
from firmware_bridge.sample import Eye, EyeSample, EyeState, GazeSample
from firmware_bridge.udp import UdpSender

LEAST_GAP_NS = 7_500_000  # no display is faster, and VRChat queues what it has not read
HOLD_NS = 200_000_000  # an eye that misses a sample keeps its lid
SMALLEST_PUPIL_MM, LARGEST_PUPIL_MM = 2.0, 8.0
SIDES: tuple[Eye, Eye] = ("left", "right")  # in the order of the arguments
_OPENNESS = {EyeState.OPEN: 1.0, EyeState.MEDIUM: 0.6, EyeState.CLOSED: 0.0}
# Under /avatar/parameters/. A name without a side gets the mean of the eyes.
_PARAMETERS = {
    "v1": {
        "x": "{}EyeX",
        "y": "EyesY",
        "lid": "{}EyeLidExpandedSqueeze",
        "pupil": "EyesDilation",
    },
    "v2": {"x": "v2/Eye{}X", "y": "v2/Eye{}Y", "lid": "v2/EyeLid{}", "pupil": "v2/PupilDilation"},
}


class OscSender(Output):
    """Lids need no calibration. Without gaze no look is sent, and the avatar keeps its last."""

    def __init__(self, settings: OscSettings, host: Host) -> None:
        self.address = settings.address
        self._keeper, self._udp = host.keeper, UdpSender([settings.address])
        self._names = _PARAMETERS.get(settings.parameters or "", {})
        self._seen: dict[Eye, tuple[int, EyeSample]] = {}
        self._sent_ns = -LEAST_GAP_NS

    def on_sample(self, sample: GazeSample) -> None:
        now_ns = sample.capture_ns
        self._seen |= {side: (now_ns, eye) for side in SIDES if (eye := getattr(sample, side))}
        eyes = [
            eye
            for seen_ns, eye in (self._seen[side] for side in SIDES if side in self._seen)
            if now_ns - seen_ns < HOLD_NS
        ]
        if eyes and abs(now_ns - self._sent_ns) >= LEAST_GAP_NS:
            self._sent_ns = now_ns
            aim = Aim.of(sample, self._keeper.in_force)
            rays = [aim.sight(side).ray for side in SIDES] if aim else []
            for packet in self._packets([eyes[0], eyes[-1]], rays):  # a lone eye stands for both
                self._udp.send(packet)

    def close(self) -> None:
        self._udp.close()

    def _packets(self, eyes: list[EyeSample], rays: list[Vector]) -> Iterator[bytes]:
        lids = [_openness(eye) for eye in eyes]
        yield _message("/tracking/eye/EyesClosedAmount", 1 - fmean(lids))
        if rays:
            angles = (angle for ray in rays for angle in _pitch_and_yaw_deg(*ray))
            yield _message("/tracking/eye/LeftRightPitchYaw", *angles)
        values = {
            "x": [_tangent(x, z) for x, _, z in rays],
            "y": [_tangent(-y, z) for _, y, z in rays],
            "lid": lids,
            "pupil": [_dilation(eye.pupil_mm) for eye in eyes if eye.pupil_mm],
        }
        for kind, name in self._names.items():
            if "{}" in name:
                for side, value in zip(SIDES, values[kind], strict=False):
                    yield _message(f"/avatar/parameters/{name.format(side.title())}", value)
            elif values[kind]:
                yield _message(f"/avatar/parameters/{name}", fmean(values[kind]))


def _openness(eye: EyeSample) -> float:
    if eye.openness is None or eye.state is EyeState.CLOSED:
        return _OPENNESS[eye.state]
    return min(max(eye.openness, 0), 1)


def _pitch_and_yaw_deg(x: float, y: float, z: float) -> tuple[float, float]:
    """Downwards and rightwards."""
    return degrees(atan2(y, hypot(x, z))), degrees(atan2(x, z))


def _tangent(across: float, forward: float) -> float:
    return across / max(forward, abs(across), 1e-9)


def _dilation(pupil_mm: float) -> float:
    return min(max((pupil_mm - SMALLEST_PUPIL_MM) / (LARGEST_PUPIL_MM - SMALLEST_PUPIL_MM), 0), 1)


def _message(address: str, *values: float) -> bytes:
    texts = (text.encode() for text in (address, "," + "f" * len(values)))
    padded = b"".join(text + bytes(4 - len(text) % 4) for text in texts)
    return padded + struct.pack(f">{len(values)}f", *values)
