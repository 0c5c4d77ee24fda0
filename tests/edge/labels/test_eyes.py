import math

import pytest

from edge.labels.eye_scores import error_px, hit_percent, jitter_px
from edge.labels.eyes import Label, read_labels, write_labels
from firmware_bridge.sample import EyeState


def test_labels_survive_a_round_trip_and_stay_text(tmp_path):
    labels = [
        Label("=a.png", "@é", "s", 3, EyeState.MEDIUM, 1.5, -2.0, 9.0, 8.0, 10.0, "model"),
        Label("b.png"),
    ]
    write_labels(tmp_path, labels)
    assert read_labels(tmp_path) == labels
    assert "\n'=a.png" in (tmp_path / "labels.csv").read_text()


def test_a_spreadsheet_file_reads_as_a_clean_one(tmp_path):
    text = "My eyes\r\n\r\nFile;State;X;Y\r\nin\\a.png;OPEN;1,5;2\r\n;;;\r\n"
    (tmp_path / "labels.csv").write_text(text, "utf-8-sig")
    assert read_labels(tmp_path) == [Label("in/a.png", state=EyeState.OPEN, x=1.5, y=2)]


@pytest.mark.parametrize(
    "text, cause",
    [
        ("file,x,y\na.png,1,", "line 2: y .* half"),
        ("file,state\na.png,shut", "line 2: state 'shut'"),
        ("file,x,y,major\na.png,1,1,0", "major '0' must be above 0"),
        ("file,cx,cy\na.png,1,1", "labels nothing"),
    ],
)
def test_a_bad_label_is_named(tmp_path, text, cause):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(ValueError, match=cause):
        read_labels(tmp_path)


def test_errors_are_scaled_and_no_answer_is_a_miss():
    truth = Label("", x=10, y=10)
    errors = [error_px(Label("", x=x, y=10), truth, (576, 768)) for x in (20, 21, None)]
    assert errors == [5, 5.5, math.inf]
    assert hit_percent(errors) == pytest.approx(100 / 3)


def test_jitter_does_not_bridge_gaps():
    assert jitter_px([Label("", x=x, y=0) for x in (0, 1, None, 50, 51)]) == 1


def test_lids_are_stored_as_a_polygon_whose_gap_is_its_largest_circle(tmp_path):
    lids = ((10.0, 20.0), (90.0, 20.0), (90.0, 50.0), (10.0, 50.0))
    write_labels(tmp_path, [Label("a.png", iris_px=31.5, lids=lids)])
    (label,) = read_labels(tmp_path)
    assert (label.lids, label.iris_px) == (lids, 31.5)
    assert label.gap_px((100, 100)) == pytest.approx(30)


@pytest.mark.parametrize("lids", ["1 2 3 4", "1 2 3 4 5 6 7", "1 2 3 4 5 nan", "wide"])
def test_lids_that_are_no_polygon_are_named(tmp_path, lids):
    (tmp_path / "labels.csv").write_text(f"file,lids\na.png,{lids}\n")
    with pytest.raises(ValueError, match="three or more points"):
        read_labels(tmp_path)
