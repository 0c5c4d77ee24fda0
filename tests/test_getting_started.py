"""docs/getting-started.md from top to bottom, with the virtual headset and an unflashed board."""

import json
import re

import numpy as np
from click.testing import CliRunner

from edge.cameras.discovery import Found
from edge.cli import main
from edge.daemon.settings import load_settings
from edge.simulator.scene import SCENE_INTRINSICS
from tests.manual import ROOT, Reader

SOURCE = "sim:eye_hz=30,scene_hz=15"


def test_from_the_box_to_gaze_and_a_flashed_board(tmp_path, monkeypatch):
    def in_this_process(step):
        result = CliRunner().invoke(main, step.split()[1:], catch_exceptions=False)
        assert result.exit_code == 0, result.output

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("edge.commands.cameras.find_cameras", lambda: [Found(SOURCE, "IR")] * 3)
    monkeypatch.setattr("export.bundle.download_dependencies", lambda *_: None)
    (tmp_path / "rootfs/etc").mkdir(parents=True)
    (tmp_path / "rootfs/etc/nv_tegra_release").write_text("# R36 (release), REVISION: 4.3\n")
    instead = {
        "pip install": lambda _: None,
        "gazed cameras": in_this_process,
        "gazed bundle": in_this_process,
        "nvidia@192.168.55.1": "--rootfs rootfs",
    }
    with Reader("getting-started.md", tmp_path, instead) as reader:
        assert "Console: http" in reader.until("gazed run")
        assert "Accuracy" in reader.until("control calibrate")
        assert re.match(r"Accuracy [01]\.\d+°", reader.until("control validate"))
        assert "wearer ana, in use" in reader.until("control status")
        samples = [*map(json.loads, reader.until("gazed listen").splitlines())]
        assert len(samples) == 3 and all(it["right"] or it["left"] for it in samples)
        gaze_px = np.array(re.findall(r"^gaze (.*) (.*)", reader.until("GazeReader", 60), re.M))
        assert len(gaze_px) > 10
        assert (abs(gaze_px.astype(float) / SCENE_INTRINSICS["resolution"] - 0.5) < 0.5).all()
        assert "Staged" in reader.until("gazed flash")


def test_the_settings_for_readers_without_a_headset():
    cameras = load_settings(ROOT / "examples/virtual.toml").cameras.named
    assert [it.source for it in cameras.values()] == ["sim:"] * 3
