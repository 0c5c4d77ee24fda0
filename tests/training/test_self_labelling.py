import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from edge.labels.eyes import read_labels
from tests.eyes import eye
from training.self_labelling import main


def test_only_frames_that_the_copies_agree_on_are_labelled(tmp_path):
    (frames := tmp_path / "frames").mkdir()
    pixels, pupil = eye(x=85)
    cv2.imwrite(str(frames / "0.png"), pixels)
    cv2.imwrite(str(frames / "1.png"), np.random.default_rng(0).integers(0, 255, (192, 192), "u1"))
    assert CliRunner().invoke(main, [str(frames), "--out", str(tmp_path / "out")]).exit_code == 0
    (label,) = read_labels(tmp_path / "out")
    assert (label.state, label.labelled_by) == ("open", "model")
    assert (label.x, label.y, label.major, label.minor) == pytest.approx(pupil[:4], abs=0.7)
    assert label.angle_deg == pytest.approx(pupil.angle_deg, abs=5)
