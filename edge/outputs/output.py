"""What an output is given, and the guard that lets it fail alone."""

import importlib
import logging
import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from edge.calibrating.keeper import Keeper
from edge.core.errors import describe
from edge.core.frame import Frame
from edge.core.notices import Notice
from edge.core.services import Control, Service
from edge.core.view import View
from edge.outputs.table import OUTPUTS
from edge.pipeline.surface_finder import SurfaceFinder
from edge.recording.shelf import Shelf
from firmware_bridge.sample import CameraName, Eye, GazeSample

RETRY_S = 2.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Host:
    control: Control
    keeper: Keeper
    cuts: Mapping[Eye, View]  # each eye's part of its frame; none for a webcam
    surfaces: SurfaceFinder
    # JSON that clients rely on, which outlives the output and the side process
    recall: Callable[[], Any] = lambda: None
    remember: Callable[[Any], object] = lambda _: None
    recordings: Shelf | None = None


class Output(Service):
    """Built as `Output(settings, host)`. The status shows its address."""

    address: str | int | bool = True


class Guarded(Service):
    """Closes an output that raises, and opens it again later. No other service is disturbed."""

    def __init__(self, name: str, settings: BaseModel, host: Host) -> None:
        self.name = name
        self.output: Output | None = None
        self.failure: str | None = None
        self._settings, self._host = settings, host
        self._retry_s = -math.inf

    def open(self) -> None:
        module = importlib.import_module(f"{__package__}.{self.name}")
        self.output = getattr(module, OUTPUTS[self.name].output)(self._settings, self._host)
        self.failure = None

    def wants_frames(self, camera: CameraName) -> bool:
        return bool(self._tell(lambda output: output.wants_frames(camera)))

    def on_frame(self, camera: CameraName, frame: Frame) -> None:
        self._tell(lambda output: output.on_frame(camera, frame))

    def on_sample(self, sample: GazeSample) -> None:
        self._tell(lambda output: output.on_sample(sample))

    def on_notice(self, notice: Notice) -> None:
        self._tell(lambda output: output.on_notice(notice))

    def close(self) -> None:
        output, self.output = self.output, None
        if output:
            with suppress(Exception):  # it may be broken already
                output.close()

    def _tell(self, call: Callable[[Output], object]) -> object:
        try:
            if not self.output and time.monotonic() >= self._retry_s:
                self.open()
            return self.output and call(self.output)
        except Exception as error:
            known, self.failure = self.failure, describe(error) or repr(error)
            if self.failure != known:
                log.error(
                    "The output %s failed, and will be opened again: %s", self.name, self.failure
                )
            self.close()
            self._retry_s = time.monotonic() + RETRY_S
            return None
