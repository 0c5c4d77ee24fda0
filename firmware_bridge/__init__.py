"""Gaze samples, their wire format, and serial and UDP senders and readers."""

from firmware_bridge.commands import Action, Command, Outcome, Reply
from firmware_bridge.reader import GazeReader
from firmware_bridge.sample import EyeSample, EyeState, GazeSample, NoGaze, OnSurface

__all__ = [
    "Action",
    "Command",
    "EyeSample",
    "EyeState",
    "GazeReader",
    "GazeSample",
    "NoGaze",
    "OnSurface",
    "Outcome",
    "Reply",
]
