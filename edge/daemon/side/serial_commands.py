"""Commands from a microcontroller, such as a button on the headset."""

from collections.abc import Callable
from typing import cast

from edge.core.notices import Notice, ProcedureEnded
from edge.core.services import Control, Service
from edge.core.status import Procedure
from firmware_bridge.commands import Action, Command, Outcome, Reply

_PROCEDURES = (Action.CALIBRATE, Action.VALIDATE, Action.RECENTRE)


class SerialCommands(Service):
    """Answers each command at once, and a procedure again when it ends."""

    def __init__(self, control: Control, send: Callable[[Reply], object]) -> None:
        self._control, self._send = control, send
        self._running: Command | None = None

    def on_command(self, command: Command) -> None:
        try:
            if command.action in _PROCEDURES:
                procedure = cast(Procedure, command.action.name.lower())
                self._control.start(procedure, points=command.points)
                self._running = command
            elif command.action is Action.FINISH:
                self._control.finish()
            elif command.action is Action.CANCEL:
                self._control.cancel()
        except (ValueError, OSError) as error:
            self._reply(command, Outcome.REFUSED, str(error))
        else:
            self._reply(
                command, Outcome.ACCEPTED if command is self._running else Outcome.SUCCEEDED
            )

    def on_notice(self, notice: Notice) -> None:
        if self._running and isinstance(notice, ProcedureEnded):
            result = notice.result
            outcome = Outcome.SUCCEEDED if result["ok"] else Outcome.FAILED
            self._reply(self._running, outcome, result["message"], result["quality"])
            self._running = None

    def _reply(
        self, command: Command, outcome: Outcome, message: str = "", quality: dict | None = None
    ) -> None:
        status = self._control.status()
        calibration = status["calibration"]
        if command.action is Action.STATUS:
            quality, message = calibration["quality"], calibration["problem"] or ""
        self._send(
            Reply(
                command.action,
                command.request,
                outcome,
                calibrated=calibration["calibrated"],
                busy=calibration["procedure"] is not None,
                recording=status["recording"]["active"],
                accuracy_deg=quality["accuracy_deg"] if quality else None,
                message=message,
            )
        )
