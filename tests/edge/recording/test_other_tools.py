"""Our tables in the tools that people analyse them with."""

import gzip
import json
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest

from edge.recording import layout
from tests.edge.recording.test_convert import drop_lines, folder  # noqa: F401

VALIDATOR = shutil.which("bids-validator-deno", path=sysconfig.get_path("scripts"))
MANUAL = Path(__file__).parents[3] / "docs" / "recording.md"


@pytest.fixture
def data_set(gazed, folder, tmp_path):  # noqa: F811
    drop_lines(folder / layout.SAMPLES, 100, 150)
    for run in (1, 2):
        gazed(
            "convert", folder, "--bids", "--task", "walk", "--run", run, "--out", tmp_path / "set"
        )
    return tmp_path / "set"


def test_bids_rows_are_evenly_spaced_and_never_overwritten(gazed, folder, data_set):  # noqa: F811
    stem = data_set / "sub-01/beh/sub-01_task-walk_run-1_recording-eye1_physio"
    about, rows = json.loads(Path(f"{stem}.json").read_text()), np.genfromtxt(f"{stem}.tsv.gz")
    even_s = about["StartTime"] + np.arange(len(rows)) / about["SamplingFrequency"]
    assert rows[:, 0] == pytest.approx(even_s, abs=1e-4)
    assert np.isnan(rows[100:150, 1:]).all() and np.isfinite(rows[:, 1]).mean() > 0.8
    events = gzip.decompress(Path(f"{stem}events.tsv.gz").read_bytes()).decode().splitlines()
    assert {line.split("\t")[2] for line in events} >= {"annotation", "blink", "fixation"}
    again = "convert", folder, "--bids", "--out", data_set, "--task"
    assert "exists" in gazed(*again, "walk", "--run", 1, fails=True).stderr
    assert "only A to Z" in gazed(*again, "../walk", fails=True).stderr


@pytest.mark.skipif(not VALIDATOR, reason="needs bids-validator-deno")
def test_the_bids_validator_accepts_it(data_set, monkeypatch):
    monkeypatch.setenv("DENO_NO_UPDATE_CHECK", "1")
    result = subprocess.run([VALIDATOR, data_set], capture_output=True, text=True)
    assert result.returncode == 0 and "[ERROR]" not in result.stdout, result.stdout + result.stderr


@pytest.fixture
def example(gazed, folder, tmp_path, monkeypatch):  # noqa: F811
    def run(library):
        pytest.importorskip(library)
        gazed("convert", folder, "--out", tmp_path / "tables", "--no-video")
        monkeypatch.chdir(tmp_path)
        code = re.search(rf"```python\n(import {library}.*?)```", MANUAL.read_text(), re.DOTALL)
        exec(code[1], names := {})
        return names

    return run


def test_the_manuals_pandas_example(example):
    names = example("pandas")
    assert names["gaze"].gaze_x.dtype == float and names["valid"].gaze_x.notna().all()
    assert len(names["valid"]) > 500 and names["fixations"].duration_ms.min() > 50


def test_the_manuals_pymovements_example(example):
    samples = example("pymovements")["gaze"].samples
    assert len(samples) > 500 and samples["pixel"].list.get(0).max() > 100
