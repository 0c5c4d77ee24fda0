"""Gaze samples, their wire format, serial and UDP senders and readers, and a client."""

from typing import TYPE_CHECKING

from firmware_bridge.commands import Action, Command, Outcome, Reply
from firmware_bridge.reader import GazeReader
from firmware_bridge.sample import EyeSample, EyeState, GazeSample, NoGaze, OnSurface

if TYPE_CHECKING:
    from firmware_bridge.client import GazeClient, ProcedureFailed, SceneFrame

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


def __getattr__(name: str) -> object:
    # The client is lazy, so that the daemon and `gazed listen` load no HTTP and no TLS for it.
    if name in __all__:
        from firmware_bridge import client

        return getattr(client, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
