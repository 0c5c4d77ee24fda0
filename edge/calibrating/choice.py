"""Whose calibration is in force on a running daemon, and what becomes of a new one."""

import logging

from calibration.model import Calibration
from edge.calibrating.keeper import Keeper
from edge.calibrating.wearers import Wearers, made_with_real_cameras
from edge.core.errors import describe
from edge.core.status import ProcedureResult

log = logging.getLogger(__name__)


class Choice:
    """Keeps the keeper, the folder of wearers and the result on show in step. Not thread-safe."""

    def __init__(self, keeper: Keeper, wearers: Wearers) -> None:
        self._keeper, self.wearers = keeper, wearers
        self.result: ProcedureResult | None = None
        self._results: dict[str, ProcedureResult] = {}  # each wearer's last

    def note(self, result: ProcedureResult) -> None:
        self.result = self._results[result["wearer"]] = result

    def select(self, wearer: str) -> None:
        name = self.wearers.find(wearer)
        self._switch(name, self._stored(name))

    def calibration_of(self, wearer: str) -> Calibration | None:
        return self._keeper.chosen if wearer == self._keeper.wearer else self._stored(wearer)

    def require(self, wearer: str) -> Calibration:
        """Puts theirs in force. If it cannot be, raises ValueError and changes nothing."""
        if wearer != self._keeper.wearer:
            self._check_usable(wearer, calibration := self._stored(wearer))
            self._switch(wearer, calibration)
        return self._keeper.require()

    def restore(self) -> None:
        name = self._keeper.wearer
        self._check_usable(name, calibration := self.wearers.previous(name))
        try:
            self.wearers.restore(name)
        except OSError as error:
            log.warning("The restored calibration will not survive a restart: %s", error)
            self.wearers.hold(name, calibration)
        self.result = None
        self._results.pop(name, None)
        self._keeper.choose(name, calibration)

    def adopt(self, wearer: str, calibration: Calibration) -> str | None:
        """Puts a new one in force and stores it. Returns what prevented that, if anything did."""
        self._keeper.choose(wearer, calibration, just_made=True)
        real = made_with_real_cameras(self._keeper.cameras)
        try:
            if real or not self.wearers.has_worn_a_headset(wearer):
                self.wearers.save(wearer, calibration)
                return None
            obstacle = f"it would replace the one that {wearer} made with real cameras"
        except OSError as error:
            obstacle = describe(error)
        self.wearers.hold(wearer, calibration)
        return obstacle

    def _stored(self, wearer: str) -> Calibration | None:
        try:
            return self.wearers.load(wearer)
        except OSError as error:
            raise ValueError(f"cannot switch to {wearer}: {error}") from error

    def _check_usable(self, wearer: str, calibration: Calibration | None) -> None:
        if calibration is None:
            raise ValueError(f"the wearer {wearer!r} has no calibration; calibrate first")
        try:
            self._keeper.adapted(calibration)
        except ValueError as error:
            raise ValueError(f"that calibration of {wearer} cannot be used: {error}") from None

    def _switch(self, wearer: str, calibration: Calibration | None) -> None:
        self.result = self._results.get(wearer)
        self._keeper.choose(wearer, calibration)
        self.wearers.remember(wearer)
