from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from edge.calibrating import tags
from edge.calibrating.surfaces import SurfaceStore, load_surfaces
from edge.cli import main
from edge.simulator.screen import SCREEN

FIXTURE = Path(__file__).parents[2] / "fixtures/surfaces-v1.json"


def marker(*arguments):
    return CliRunner().invoke(main, ["marker", *map(str, arguments)])


def test_the_first_format_opens():
    screen, desk = load_surfaces(FIXTURE)
    assert screen == SCREEN
    assert (desk.size, desk.unit, desk.tags[5][0]) == ((297, 210), "mm", (3.36, 3.36))


@pytest.mark.parametrize(("size", "scale"), [("1280x720px", 1), ("300 × 200 MM", 10)])
def test_the_picture_shows_the_tags_where_they_are_stored(tmp_path, size, scale):
    assert marker("--surface", "a", "--size", size, "--out", tmp_path / "a.png").exit_code == 0
    image = cv2.imread(str(tmp_path / "a.png"), cv2.IMREAD_UNCHANGED)
    (surface,) = SurfaceStore().surfaces
    assert image.shape[1::-1] == tuple(scale * side for side in surface.size)
    assert image[0, 0, 3] == image[-1, -1, 3] == 255 and image[len(image) // 2, 0, 3] == 0
    found = tags.search(image[..., :3].copy())
    for id_, corners in surface.tags.items():
        assert (found[id_] + 0.5) / scale == pytest.approx(np.array(corners), abs=0.3)


def test_surfaces_take_free_tags_and_keep_their_own(tmp_path):
    store, other = SurfaceStore(), SurfaceStore()
    assert list(store.add_framed("a", (800, 600), "px").tags) == [1, 2, 3, 4]
    assert list(other.add_framed("b", (800, 600), "px").tags) == [5, 6, 7, 8]
    store.remove("a")
    assert list(store.add_framed("b", (400, 300), "mm").tags) == [5, 6, 7, 8]
    other.refresh()
    assert [(it.name, it.size) for it in other.surfaces] == [("b", (400, 300))]
    assert marker("--surface", "b", "--out", tmp_path / "b.svg").exit_code == 0
    assert 'width="400mm"' in (tmp_path / "b.svg").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--surface a --size 1920x1080", "write it as 1920x1080px"),
        ("--surface a --size 0x10mm", "above 0"),
        ("--surface a --size 8x8px", "too small"),
        ("--surface a --size 20000x900px", "at most"),
        ("--surface ../a --size 800x600px", "cannot name a surface"),
        ("--surface a", "there is no surface 'a'"),
        ("--size 800x600px", "--surface NAME"),
    ],
)
def test_refusals_store_nothing(tmp_path, options, cause):
    result = marker(*options.split(), "--out", tmp_path / "a.png")
    assert result.exit_code and cause in result.output
    assert not SurfaceStore().surfaces


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format_version": 1', '"format_version": 2', "upgrade gazed"),
        ('"desk"', '"screen"', "same name"),
        ("[17.0,17.0]", "[900.0,900.0]", "go round a square"),
        ("{", "", "not a file of surfaces"),
    ],
)
def test_a_damaged_file_is_told_of_and_never_overwritten(caplog, old, new, cause):
    path = SurfaceStore().path
    path.parent.mkdir(parents=True)
    path.write_text(damaged := FIXTURE.read_text().replace(old, new, 1))
    store = SurfaceStore()
    assert not store.surfaces and cause in caplog.text
    for refused in (lambda: SurfaceStore(path), lambda: store.add_framed("a", (80, 60), "mm")):
        with pytest.raises(ValueError, match=cause):
            refused()
    assert path.read_text() == damaged
