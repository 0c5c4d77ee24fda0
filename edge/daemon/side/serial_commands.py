"""Commands from a microcontroller, such as a button on the headset."""

from collections.abc import Callable
from typing import cast

from edge.core.notices import Notice, ProcedureEnded, ProcedureStarted
from edge.core.services import Control, Service
from edge.core.status import Procedure, ProcedureResult
from firmware_bridge.commands import Action, Command, Outcome, Reply
from firmware_bridge.sample import GazeSample

_PROCEDURES = (Action.CALIBRATE, Action.VALIDATE, Action.RECENTRE)


class SerialCommands(Service):
    """Answers each command at once, and a procedure again when it ends."""

    def __init__(
        self,
        control: Control,
        send: Callable[[Reply], object],
        on_start: Callable[[Command], object],
    ) -> None:
        self._control, self._send, self._on_start = control, send, on_start
        self._starting: Command | None = None  # the end of an earlier procedure may be told first
        self._running: Command | None = None
        self._owed: tuple[Command, ProcedureResult] | None = None

    def owe(self, command: Command | None, result: ProcedureResult) -> None:
        """The answer to a command that an earlier process accepted."""
        self._owed = (command, result) if command else None

    def on_sample(self, sample: GazeSample) -> None:
        if owed := self._owed:
            self._owed = None
            self._report(*owed)

    def on_command(self, command: Command) -> None:
        try:
            if command.action in _PROCEDURES:
                procedure = cast(Procedure, command.action.name.lower())
                self._control.start(procedure, points=command.points)
                self._starting = command
                self._on_start(command)
            elif command.action is Action.FINISH:
                self._control.finish()
            elif command.action is Action.CANCEL:
                self._control.cancel()
        except (ValueError, OSError) as error:
            self._reply(command, Outcome.REFUSED, str(error))
        else:
            self._reply(
                command, Outcome.ACCEPTED if command is self._starting else Outcome.SUCCEEDED
            )

    def on_notice(self, notice: Notice) -> None:
        if isinstance(notice, ProcedureStarted):
            self._running, self._starting = self._starting, None
        elif self._running and isinstance(notice, ProcedureEnded):
            self._report(self._running, notice.result)
            self._running = None

    def _report(self, command: Command, result: ProcedureResult) -> None:
        outcome = Outcome.SUCCEEDED if result["ok"] else Outcome.FAILED
        self._reply(command, outcome, result["message"], result["quality"])

    def _reply(
        self, command: Command, outcome: Outcome, message: str = "", quality: dict | None = None
    ) -> None:
        status = self._control.status()
        calibration = status["calibration"]
        accuracy_deg = quality["accuracy_deg"] if quality else None
        if command.action is Action.STATUS:
            fit, made = calibration["slippage"], calibration["quality"] or {}
            accuracy_deg = made.get("accuracy_deg") if fit["state"] == "off" else fit["error_deg"]
            message = calibration["problem"] or fit["message"]
        self._send(
            Reply(
                command.action,
                command.request,
                outcome,
                calibrated=calibration["calibrated"],
                busy=calibration["procedure"] is not None,
                recording=status["recording"]["active"],
                accuracy_deg=accuracy_deg,
                message=message,
            )
        )
