from pathlib import Path

import pytest

from benchmarks import mending
from edge.labels.eyes import read_labels
from edge.simulator.headset import VirtualHeadset


def test_the_stand_in_corrects_the_frames_that_the_command_offers(tmp_path):
    mending.film(tmp_path / "eye.avi", mending.doubled, seconds=1)
    assert mending.correct_as_a_person(tmp_path / "out", tmp_path / "eye.avi", "--frames", 3) == 3
    labels, headset = read_labels(tmp_path / "out"), VirtualHeadset(mending.FILMED)
    assert [label.labelled_by for label in labels] == ["person"] * 3
    for label in labels:
        truth = headset.pupil("right", int(Path(label.file).name[:6]) / mending.HZ)
        assert label.state == "closed" or (label.x, label.y) == pytest.approx(truth[:2], abs=2)
