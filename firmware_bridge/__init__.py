"""Gaze samples, their wire format, serial and UDP senders and readers, and a client."""

from firmware_bridge.client import GazeClient, ProcedureFailed, SceneFrame
from firmware_bridge.commands import Action, Command, Outcome, Reply
from firmware_bridge.reader import GazeReader
from firmware_bridge.sample import EyeSample, EyeState, GazeSample, NoGaze, OnSurface

__all__ = [
    "Action",
    "Command",
    "EyeSample",
    "EyeState",
    "GazeClient",
    "GazeReader",
    "GazeSample",
    "NoGaze",
    "OnSurface",
    "Outcome",
    "ProcedureFailed",
    "Reply",
    "SceneFrame",
]
