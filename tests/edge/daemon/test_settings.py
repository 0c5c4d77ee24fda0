from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.core.errors import without_password
from edge.daemon.settings import Settings, load_settings

ROOT = Path(__file__).parents[3]
EYE = '[cameras.right]\nsource = "/dev/video0"\n'


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "gazed.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_settings(path)

    return load


@pytest.mark.parametrize("name", ["pupil-core", "jetson-ov9281", "raspberry-pi"])
def test_examples_name_cameras_and_an_output(name):
    settings = load_settings(ROOT / "examples" / f"{name}.toml")
    assert settings.cameras.right and settings.cameras.scene and settings.has_output


def test_a_version_1_file_opens():
    settings = load_settings(ROOT / "tests/fixtures/settings-v1.toml")
    assert settings.cameras.left.half == "left"
    assert settings.udp.destinations == ["127.0.0.1:5005", "[::1]:5006"]
    assert (settings.serial.baud, settings.console.port) == (230_400, 8081)


def test_by_default_nothing_leaves_the_process(load):
    assert not load(EYE).has_output


def test_a_file_saved_on_windows_reads_the_same(load):
    assert load("\ufeff" + EYE.replace("\n", "\r\n")) == load(EYE)


def test_paths_start_from_the_files_folder(load, tmp_path):
    settings = load(
        'models = "nets"\n[calibration]\nfile = "~/mine.json"\n[cameras.right]\nsource = "é 1.mp4"'
    )
    assert settings.models == tmp_path / "nets"
    assert settings.calibration.file == Path.home() / "mine.json"
    assert settings.cameras.right.source == str(tmp_path / "é 1.mp4")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (EYE + "rotaton = 90", "cameras.right.rotaton is not a setting; did you mean rotation?"),
        ("[UDP]", "UDP is not a setting; did you mean udp?"),
        ("[console]\nzzz = 1", "console.zzz is not a setting; the choices there are port, host"),
        (EYE + "smoothing = true", "move it above the first table"),
        (EYE + "rotation = 45", "cameras.right.rotation: it should be 0, 90, 180 or 270, not 45"),
        (EYE + "fps = -1", "cameras.right.fps: it should be greater than 0, not -1"),
        ("[serial]\nbaud = 9600", "serial.device is missing"),
        ("console = 8080", "console must be a table: write [console]"),
        ('[udp]\ndestinations = ["5005"]', "udp.destinations: bad address '5005': write HOST:PORT"),
        (EYE + EYE.replace("right", "left"), "give each its `half` or `crop`"),
        (EYE + EYE.replace("right", "scene"), "both an eye camera and the scene camera"),
        ("format_version = 2\nnew = 1", "format version 2; upgrade gazed"),
        ("\nsource = /dev/video0", "line 2"),
        (EYE.encode("utf-16"), "save it as UTF-8"),
        pytest.param("a = " + "[" * 5000, "not valid TOML", id="deep"),
        pytest.param("#" * 70_000, "over 64 KiB", id="large"),
    ],
)
def test_a_mistake_is_named_with_its_place(load, content, message):
    with pytest.raises(ValueError, match=r"gazed\.toml") as raised:
        load(content)
    assert message in str(raised.value)


def test_secrets_are_kept_out_of_recordings_and_errors(load):
    stored = load(
        '[cameras.right]\nsource = "gst:rtspsrc location=rtsp://me:hunter2@127.0.0.1/"\n'
        "width = 64\nheight = 64\n"
        '[console]\ntoken = "hunter2hunter2hunter2"'
    ).without_secrets()
    assert "hunter2" not in str(stored)
    with pytest.raises(ValueError, match=r"console\.token") as raised:
        load('[console]\ntoken = "hunter2"')
    assert "hunter2" not in str(raised.value)


keys = st.sampled_from([*Settings.model_fields, "right", "source", "crop", "port", "file", "x"])
values = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys, inner, max_size=3),
)


@given(st.dictionaries(keys, values, max_size=3))
def test_any_tables_are_taken_or_refused_with_a_message(tables):
    with suppress(ValueError):
        assert isinstance(Settings().changed(tables), Settings)


@pytest.mark.parametrize(
    "source",
    [
        "http://camera/stream?user=ada&pwd=SECRET&rate=30",
        "http://camera/stream?Access_Token=SECRET&rate=30",
        *(f"http://camera/?{key}=SECRET&rate=30" for key in ("passwd", "secret", "auth", "apiKey")),
        'gst:rtspsrc user-pw="my SECRET" ! videorate rate=30',
    ],
)
def test_a_password_in_a_query_or_a_pipeline_is_left_out(source):
    shown = without_password(source)
    assert "SECRET" not in shown and shown.startswith(source[:11]) and shown.endswith("rate=30")
