"""What a microcontroller may ask over the serial line, and what it is told."""

from dataclasses import dataclass
from enum import IntEnum


class Action(IntEnum):
    STATUS = 1
    CALIBRATE = 2
    VALIDATE = 3
    RECENTRE = 4
    FINISH = 5
    CANCEL = 6


class Outcome(IntEnum):
    ACCEPTED = 1  # a procedure has begun; SUCCEEDED or FAILED follows
    REFUSED = 2
    SUCCEEDED = 3
    FAILED = 4


@dataclass(frozen=True, slots=True)
class Command:
    action: Action
    request: int = 0  # any byte; replies repeat it
    points: int = 0  # 5 or 9 for a marker that steps across a screen, 0 for a head sweep


@dataclass(frozen=True, slots=True)
class Reply:
    action: Action
    request: int
    outcome: Outcome
    calibrated: bool = False
    busy: bool = False
    recording: bool = False
    accuracy_deg: float | None = None
    message: str = ""
