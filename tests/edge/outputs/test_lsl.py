import json
import time
from math import nan

import numpy as np
import pytest


def test_pylsl_receives_what_was_recorded(live):
    import pylsl  # only now that `live` has held it to loopback

    def inlet(name):
        (info,) = pylsl.resolve_byprop("name", name, timeout=30)
        opened = pylsl.StreamInlet(info, recover=False)
        opened.open_stream(timeout=30)
        return opened

    gaze, markers = inlet(live.lsl_name), inlet(f"{live.lsl_name}-events")
    info = gaze.info()
    labels = info.get_channel_labels()
    channel = info.desc().child("channels").child("channel").next_sibling()
    described = [channel.child_value(key) for key in ("label", "eye", "type", "unit")]
    assert (info.type(), described) == ("Gaze", ["gaze_y", "both", "ScreenY", "pixels"])
    assert time.monotonic() <= pylsl.local_clock() <= time.monotonic()

    marked_s = round(time.monotonic()) - 5
    live.ask("annotate", time_ns=marked_s * 10**9, content={"label": "go"})
    marked = {}
    while not {"annotation", "blink", "fixation"} <= marked.keys():
        (text,), timestamp = markers.pull_sample(timeout=30)
        marked[json.loads(text)["kind"]] = json.loads(text), timestamp
    told = {"kind": "annotation", "label": "go", "duration_s": 0}
    assert marked["annotation"] == (told, marked_s)
    rows, timestamps = gaze.pull_chunk(timeout=0.5, max_samples=10_000)

    recorded = {sample.capture_ns / 1e9: sample for sample in live.finish().samples()}
    for row, timestamp in zip(rows, timestamps, strict=True):
        got, sample = dict(zip(labels, row, strict=True)), recorded[timestamp]
        expected = {"gaze_x": sample.gaze_x, "gaze_y": sample.gaze_y}
        for name in ("left", "right"):
            eye = getattr(sample, name)
            expected[f"{name}_pupil_x"], expected[f"{name}_pupil_y"] = eye and eye.x, eye and eye.y
            expected[f"{name}_state"] = eye and ["open", "medium", "closed"].index(eye.state)
        for label, value in expected.items():
            assert got[label] == pytest.approx(nan if value is None else value, nan_ok=True)
    table = dict(zip(labels, np.transpose(rows), strict=True))
    closed = (table["left_state"] == 2) & (table["right_state"] == 2)
    assert closed.any() and np.isnan(table["gaze_x"][closed]).all()
    assert np.isfinite(table["gaze_x"]).any()
