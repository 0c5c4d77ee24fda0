import time
from collections import Counter
from contextlib import closing
from types import SimpleNamespace
from unittest.mock import Mock

from benchmarks import daemon_rig as rig
from edge.calibrating.files import load_calibration
from edge.daemon.fast.loop import FrameLoop
from edge.daemon.fast.systemd import Systemd
from edge.daemon.gaze import Gaze
from edge.daemon.settings import Settings
from edge.pipeline.pairing import Sighting
from firmware_bridge.sample import EyeSample, EyeState

PERIOD_NS = 5_000_000


class ScriptedEyes:
    """Stands for an eye camera and its tracker, so that ten minutes pass in seconds."""

    def __init__(self, script):
        self._script = iter(script)
        self._time_ns = time.monotonic_ns()
        self.finished, self.names = False, ("right",)
        self.feeds = {"right": SimpleNamespace(frames=0)}

    def track(self, _):
        self._time_ns += PERIOD_NS
        found = next(self._script, None)
        self.finished = found is None
        return [Sighting("right", found, self._time_ns, self._time_ns, PERIOD_NS)] if found else []

    def newest_frames(self, _):
        return []

    def catch_up(self):
        pass

    def lost(self):
        return ()

    def sizes(self):
        return {"right": (192, 192)}

    def status(self):
        return {}


def test_ten_minutes_of_closed_eyes_carry_no_gaze_and_leave_no_trace(calibration_file):
    before, after = (EyeSample(EyeState.OPEN, *rig.HEADSET.pupil("right", t), 1.0) for t in (0, 2))
    closures = 600 * 10**9 // PERIOD_NS
    eyes = ScriptedEyes([before, *[EyeSample(EyeState.CLOSED)] * closures, after])
    settings = Settings().changed({"cameras.right.source": "sim:"})
    sent = []
    senders = SimpleNamespace(send=sent.append, commands=list, dropped=dict)
    side = Mock(scene_sizes={}, replies=[], calibrations=[])
    side.scene, side.share = lambda: (None, ()), lambda *_: None

    with closing(Systemd()) as systemd:
        gaze = Gaze(settings, load_calibration(calibration_file))
        FrameLoop(eyes, gaze, senders, side, smoothing=True).run(systemd, lambda: False)

    assert Counter((s.reason, s.gaze_x) for s in sent[1:-1]) == {("closed", None): closures}
    true_x, true_y = rig.HEADSET.truth(2).gaze_px
    assert sent[0].valid
    assert abs(sent[-1].gaze_x - true_x) < 8 and abs(sent[-1].gaze_y - true_y) < 8
