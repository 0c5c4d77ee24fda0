"""Well-formed files with wrong values in them, which damaged bytes seldom give."""

import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import msgpack
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from edge.cli import main
from edge.recording.pupil_terms import datum_from_eye
from edge.recording.reader import open_recording
from firmware_bridge.sample import EyeSample, EyeState
from tests.edge.recording.test_native import FIXTURE
from tests.edge.recording.test_pupil_core import gaze

ODD_NUMBERS = [0, -1, 2**62 - 1, 1 - 2**62, 4e9, 1e38, 1e300, float("inf"), float("nan")]
numbers = st.sampled_from(ODD_NUMBERS)
values = numbers | st.sampled_from([None, True, "", "x", [], [1], [[], []], {}, {"x": 1}])


def places(tree):
    """Every container in it, with each of its keys."""
    keys = tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ()
    return [place for key in keys for place in ((tree, key), *places(tree[key]))]


def spoil(tree, data, wrong=values):
    found = places(tree)
    container, key = found[data.draw(st.integers(0, len(found) - 1))]
    container[key] = data.draw(wrong)


def check_results_or_messages(folder):
    shutil.rmtree(folder.with_name("tables"), ignore_errors=True)
    for command, out in (("convert", "tables"), ("report", "report.html")):
        arguments = [command, str(folder), "--out", str(folder.with_name(out))]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0 or str(folder) in result.output, result.output
    with suppress(ValueError):
        open_recording(folder).view_of("right")


@given(
    st.sampled_from(["recording.json", "notices.jsonl", "samples.csv", "right_frames.csv"]),
    st.data(),
)
def test_our_recordings(name, data):
    with tempfile.TemporaryDirectory() as scratch:
        path = shutil.copytree(FIXTURE, Path(scratch) / "copy") / name
        text = path.read_text()
        if name.endswith(".csv"):
            header, *rows = (line.split(",") for line in text.splitlines())
            spoil(data.draw(st.sampled_from(rows)), data, numbers | st.just(""))
            lines = [",".join(map(str, row)) for row in (header, *rows)]
        else:
            documents = list(map(json.loads, text.splitlines() if "jsonl" in name else [text]))
            spoil(documents, data)
            lines = map(json.dumps, documents)
        path.write_text("\n".join(lines) + "\n")
        check_results_or_messages(path.parent)


@given(st.sampled_from(["gaze", "pupil", "annotation", "info"]), st.data())
def test_pupil_core_recordings(name, data):
    eye = EyeSample(EyeState.OPEN, 10, 20, 8, 6, 120, 0.9)
    files = {
        "info": [{"start_time_synced_s": 100.0, "start_time_system_s": 1.7e9}],
        "gaze": [] if name == "pupil" else [gaze(100 + n / 50, 0, 0.9) for n in range(6)],
        "pupil": [json.loads(json.dumps(datum_from_eye(eye, 0, n, (64, 64)))) for n in (100, 101)],
        "annotation": [{"timestamp": 100.5, "label": "go", "duration": 1}],
    }
    spoil(files[name], data)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch) / "000").mkdir()
        (folder / "info.player.json").write_text(json.dumps(files.pop("info")[0]))
        for topic, datums in files.items():
            pairs = (msgpack.packb((topic, msgpack.packb(datum))) for datum in datums)
            (folder / f"{topic}.pldata").write_bytes(b"".join(pairs))
        check_results_or_messages(folder)
