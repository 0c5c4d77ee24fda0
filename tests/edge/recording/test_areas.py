from pathlib import Path

import pytest

from edge.core.notices import Event
from edge.recording.areas import Trial, dwell_in, find_trials, read_areas
from edge.recording.layout import StoredNotice
from edge.simulator.screen import SCREEN

EXAMPLE = Path(__file__).parents[3] / "examples/areas.csv"
SURFACES = {"screen": SCREEN}
MS = 1_000_000


def fixation(onset_ms, duration_ms, x, y):
    return Event("fixation", onset_ms * MS, duration_ms * MS, x, y)


def note(time_ms, label, **details):
    return StoredNotice("annotation", time_ms * MS, {"label": label, **details})


def test_dwell_count_and_first_fixation_in_rectangles_and_polygons():
    left, right, diamond = read_areas(EXAMPLE, SURFACES)
    fixations = [
        fixation(0, 500, 900, 540),
        fixation(900, 300, 700, 400),  # within the diamond's bounds, but not within the diamond
        fixation(1300, 200, 900, 540),
        fixation(1900, 400, 100, 100),
        fixation(2400, 100, 1500, 100),
    ]
    trial = Trial("a", 1000 * MS, 2000 * MS)
    assert dwell_in(left, trial, fixations) == (500, 3, 0)
    assert dwell_in(diamond, trial, fixations) == (200, 1, 300)
    assert dwell_in(right, trial, fixations) == (0, 0, None)


def test_trials_from_annotations():
    notes = [
        note(100, "trial cat"),
        note(150, "key press"),
        note(160, "trials are fun"),
        note(200, "Trial 2"),
        note(300, "trial end"),
        note(400, "trial_legend", duration_s=0.05),
        note(500, "trial start 4", duration_s="soon"),
        note(550, "trial 4 end"),
        note(600, "trial"),
    ]
    spans = [
        ("cat", 100, 200),
        ("2", 200, 300),
        ("legend", 400, 450),
        ("4", 500, 550),
        ("", 600, 900),
    ]
    expected = [(name, start * MS, end * MS) for name, start, end in spans]
    assert find_trials(notes[::-1], 0, 900 * MS) == expected
    assert find_trials(notes[1:3], 5, 900) == [("", 5, 900)]


def test_a_spreadsheets_areas_with_surfaces_and_trials(tmp_path):
    (tmp_path / "a.csv").write_text(
        "\ufeffMy areas\nName;Surface;Trial;X;Y;Width;Height\n"
        "face;Screen;cat;10,5;20;100;50\nface;Screen;cat;500;20;10;10\nface;desk;;5;5;10;10\n"
    )
    on_screen, on_desk = read_areas(tmp_path / "a.csv", SURFACES | {"desk": SCREEN})
    assert (on_screen.surface, on_screen.trial, on_desk.trial) == ("screen", "cat", "")
    assert [on_screen.holds(fixation(0, 1, x, 25)) for x in (10, 11, 300, 505)] == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a,10,10,,,", "needs a width and a height, or three corners"),
        ("a,10,10,5,,", "line 2: height '' is not above 0"),
        ("a,10,10,-5,5,", "width '-5' is not above 0"),
        (",10,10,5,5,", "name '' is empty"),
        ("a,0.1,0.1,0.5,0.5,", "give it in px, within 1920×1080"),
        ("a,2000,10,5,5,", "is not on screen"),
        ("a,10,10,5,5,desk", "surface 'desk' is not one of screen"),
    ],
)
def test_bad_areas_are_named(tmp_path, rows, cause):
    (tmp_path / "a.csv").write_text(f"name,x,y,width,height,surface\n{rows}\n")
    with pytest.raises(ValueError, match=cause):
        read_areas(tmp_path / "a.csv", SURFACES)
