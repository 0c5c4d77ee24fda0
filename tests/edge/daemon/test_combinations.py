"""A short run of `python -m benchmarks.combinations`, and that its rules can fail."""

import subprocess
import sys
from dataclasses import replace

import pytest

pytest.importorskip("zmq")

from benchmarks.combinations import rules
from benchmarks.combinations.world import Situation
from firmware_bridge import GazeSample, NoGaze

STEPS = "slip,record,hand_over,lose_a_camera,resize_the_eyes,kill_the_side_process,fill_the_disk"


def test_features_in_combination():
    pytest.importorskip("pylsl")
    options = "--seeds", "3", "3", "--pause", "0.5", "--each", f"{STEPS},slip,record,recentre"
    command = sys.executable, "-m", "benchmarks.combinations", *options
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "Seed 3: " in result.stdout, result.stdout + result.stderr


@pytest.fixture
def truthful():
    now = Situation("wearer=0", task="sweep")
    shown = [(50_000 * number, now) for number in range(40)]
    samples = {}
    for number, (time_us, _) in enumerate(shown):
        x, y = now.headset.truth(time_us / 1e6).gaze_px
        samples[time_us] = GazeSample(number, 1000 * time_us, gaze_x=x, gaze_y=y, error_deg=0.5)
    return shown, samples


@pytest.mark.parametrize(("count", "off_px", "faults"), [(40, 5, 0), (1, 90, 1), (15, 40, 1)])
def test_gaze_that_is_far_off_or_stays_off_is_a_fault(truthful, count, off_px, faults):
    shown, samples = truthful
    for time_us, _ in shown[-count:]:
        samples[time_us] = replace(samples[time_us], gaze_y=samples[time_us].gaze_y + off_px)
    assert len(list(rules.gaze_is_right(rules.judged(shown, samples)))) == faults


def test_an_output_that_differs_is_a_fault(truthful):
    shown, samples = truthful
    first, withheld = samples[0], GazeSample(0, 0, reason=NoGaze.MISFIT)
    for output, right, wrong in [
        ("serial", first, withheld),
        ("lsl", (first.gaze_x, first.gaze_y), None),
        ("the recording", first, replace(first, gaze_x=first.gaze_x + 1)),
    ]:
        assert not list(rules.outputs_agree({"udp": samples, output: {0: right}}, shown))
        assert list(rules.outputs_agree({"udp": samples, output: {0: wrong}}, shown))
