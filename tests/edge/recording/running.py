"""The real daemon, for the tests of recordings and outputs."""

from contextlib import closing, contextmanager

from benchmarks.daemon_rig import Daemon
from benchmarks.recording import CALIBRATION
from edge.calibrating.files import save_calibration
from tests.edge.daemon.conftest import wait_for


def calibration_file(folder):
    eyes = dict.fromkeys(("left", "right"), CALIBRATION.eyes["right"])
    save_calibration(folder / "both.json", CALIBRATION.model_copy(update={"eyes": eyes}))
    return folder / "both.json"


@contextmanager
def running_daemon(*options, **process):
    with closing(Daemon(*options, **process)) as daemon:
        wait_for(lambda: daemon.ask("status")["samples"])
        yield daemon
        assert "Traceback" not in daemon.log, daemon.log
