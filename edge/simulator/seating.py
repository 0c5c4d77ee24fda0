"""How the headset sits on the face at any time. Lengths are millimetres in the head's frame."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from edge.simulator.options import SimOptions
from firmware_bridge.sample import CameraName

NOSE = np.array([0.0, 20.0, -12.0])  # the headset turns about its bridge
RESEATED_MM, RESEATED_DEG = 4.0, 5.0
CREEP_STEPS = 32  # the skin is drawn afresh at each


@dataclass(frozen=True)
class Seat:
    """A rigid move of a camera away from where it first sat."""

    shift: np.ndarray
    turn: np.ndarray  # (3, 3)
    pivot: np.ndarray

    def undo(self, points: np.ndarray) -> np.ndarray:
        """Where points (..., 3) would have to be, to look the same to the camera unmoved."""
        return (points - self.pivot - self.shift) @ self.turn + self.pivot

    def move(self, points: np.ndarray) -> np.ndarray:
        return (points - self.pivot) @ self.turn.T + self.pivot + self.shift


AT_REST = Seat(np.zeros(3), np.eye(3), np.zeros(3))


def is_worn(options: SimOptions, time_s: float) -> bool:
    return not options.slip_s - options.off_s <= time_s < options.slip_s


def seat(options: SimOptions, camera: CameraName, time_s: float, aim: np.ndarray = NOSE) -> Seat:
    """An eye camera that is knocked alone turns about `aim`, the point that it looks at."""
    if time_s < options.slip_s or options.slip_part not in ("headset", camera):
        return AT_REST
    share = min(1.0, (time_s - options.slip_s) / options.slip_over_s) if options.slip_over_s else 1
    shift, turn = _slip(options, math.floor(share * CREEP_STEPS) / CREEP_STEPS)
    return Seat(shift, turn, NOSE if options.slip_part == "headset" else aim)


@lru_cache(maxsize=8)
def _slip(options: SimOptions, share: float) -> tuple[np.ndarray, np.ndarray]:
    way = math.radians(options.slip_deg)
    shift = np.array([math.cos(way), math.sin(way), 0]) * options.slip_mm
    shift[2] = options.slip_out_mm
    turn_deg = np.array([-options.slip_pitch_deg, options.slip_yaw_deg, options.slip_roll_deg])
    if options.seat:
        rng = np.random.default_rng([options.wearer, 4, options.seat])
        ways = rng.normal(size=(2, 3))
        ways *= rng.uniform(0.5, 1, (2, 1)) / np.linalg.norm(ways, axis=1, keepdims=True)
        shift, turn_deg = shift + RESEATED_MM * ways[0], turn_deg + RESEATED_DEG * ways[1]
    return share * shift, cv2.Rodrigues(np.radians(share * turn_deg))[0]
