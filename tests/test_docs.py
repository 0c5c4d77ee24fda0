"""The README and docs/ as a reader meets them: links, commands and Python snippets."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from benchmarks import made_inputs
from benchmarks.daemon_rig import true_calibration
from edge.calibrating.files import save_calibration
from edge.cli import main
from edge.models.manifest import EYE_MODELS
from tests.conftest import GAZED
from tests.edge.daemon.conftest import wait_for
from tests.edge.recording.running import running_daemon
from tests.manual import FENCE, GUIDES, ROOT, free_ports, replaced

PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("edge/models/*/*.md")]
REFERENCE = [page for page in PAGES if page.name not in GUIDES]
# Hardware, a network, root, or other people's data.
CANNOT_RUN = re.compile(
    r"/dev/|--(engines|peers|budget-ms|face)|GAZED_DATA|gi4e|sudo"
    r"|^gazed (flash|bundle|cameras --out)"
)
EXTRAS = {"train": "torch", "--lsl": "pylsl", "--pupil-api": "zmq", "pupil_labs": "pupil_labs"}
SHORTER = {"demo": "--seconds 0.2", "run": "--seconds 0.2", "train": "--steps 2 --batch 8"}
SHORTER |= {"bench": "--seconds 0.1", "listen": "--count 3"}
SIM = "sim:eye_hz=20,scene_hz=10"


def blocks(pages, *languages):
    found = (block for page in pages for block in FENCE.findall(page.read_text()))
    return [text for language, text in found if language in languages]


def command_lines(pages):
    for block in blocks(pages, "sh", "bash", "shell", "console", ""):
        for line in block.replace("\\\n", " ").splitlines():
            line = line.removeprefix("$ ").replace('"$(which gazed)"', "gazed")
            if re.match(r"(sudo (-u \w+ )?)?(\S*/)?gazed [a-z-]", line):
                yield re.sub(r"^\S*/gazed", "gazed", re.split(r"\s+[#|&>]", line)[0])


COMMAND_LINES = list(dict.fromkeys(command_lines(PAGES)))
RUNNABLE = [it for it in dict.fromkeys(command_lines(REFERENCE)) if not CANNOT_RUN.search(it)]


def arguments_of(line):
    return shlex.split(re.sub(r"^(sudo (-u \w+ )?)?gazed ", "", line))


def prose(page):
    return FENCE.sub("", page.read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        headings = (
            re.findall(r"^#+ (.*)", prose(target), re.M) if anchor and target.exists() else []
        )
        anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
        if not target.exists() or anchor not in ("", *anchors):
            broken.append(link)
    assert not broken


def test_the_index_lists_every_page():
    listed = re.findall(r"\]\(([\w-]+\.md)\)", (ROOT / "docs/README.md").read_text())
    assert {*listed, "README.md"} == {page.name for page in ROOT.glob("docs/*.md")}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_options_in_prose_exist(page):
    for mention in re.findall(r"`gazed ([^`]+)`", prose(page)):
        command, words = main, mention.split()
        while isinstance(command, click.Group) and words and words[0].islower():
            if words[0].startswith("-"):
                break
            command = command.get_command(click.Context(command), words.pop(0))
            assert command, mention
        options = {name for each in command.params for name in each.opts} | {"--help"}
        assert set(re.findall(r"--[a-z0-9-]+", mention)) <= options, mention


@pytest.mark.parametrize("line", COMMAND_LINES)
def test_a_command_parses(line, monkeypatch):
    monkeypatch.setattr(click.Path, "convert", lambda _, value, *__: value)  # files need not exist
    command, arguments = main, arguments_of(line)
    while isinstance(command, click.Group) and not arguments[0].startswith("-"):
        command = command.get_command(click.Context(command), arguments.pop(0))
        assert command, line
    try:
        command.make_context("gazed", arguments)
    except click.exceptions.Exit as ended:  # --help or --version
        assert ended.exit_code == 0


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Every file that the pages take for granted."""
    folder, frames = tmp_path_factory.mktemp("inputs"), len(made_inputs.LOOKS_S)
    for name in ("eye.mp4", "eye.avi"):
        made_inputs.write_eye_video(folder / name, frames)
    made_inputs.write_targets(folder / "targets.csv", frames)
    made_inputs.write_pairs(folder / "pairs.csv", 3 * frames)
    made_inputs.write_lens(folder / "scene.json")
    made_inputs.write_board_video(folder / "board.mp4", 9)
    made_inputs.write_labelled_folder(folder / "images", 40)
    save_calibration(folder / "ana.json", true_calibration(192))
    (folder / "gazed.toml").write_text('[cameras.right]\nsource = "sim:"\n')
    shutil.copytree(EYE_MODELS, folder / "my-models")
    for original, *copies in [
        ("images", "my-headset", "my-eyes", "lids"),
        ("pairs.csv", "later.csv", "one-look.csv"),
        ("ana.json", "mine.json"),
        ("gazed.toml", "headset.toml"),
    ]:
        for copy in copies:
            (folder / copy).symlink_to(original)
    return folder


@pytest.fixture(scope="module")
def recordings(tmp_path_factory, inputs):
    folder = tmp_path_factory.mktemp("recordings")
    options = "--eye", SIM, "--eye", SIM, "--scene", SIM, "--calibration", inputs / "ana.json"
    with pytest.MonkeyPatch.context() as patch:
        for name in ("XDG_CACHE_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR"):
            patch.setenv(name, str(tmp_path_factory.mktemp("xdg")))
        with running_daemon(*options, "--record", folder):
            wait_for(lambda: sum(it.stat().st_size > 200 for it in folder.glob("*/*s.csv")) == 4)
    return folder


@pytest.fixture
def scratch(tmp_path, inputs, monkeypatch, request):
    """Makes the working folder ready for a command or a snippet, and gives it free ports."""
    shutil.copytree(inputs, tmp_path, symlinks=True, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LSLAPICFG", str(ROOT / "tests/edge/outputs/lsl_loopback.cfg"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    ports = free_ports()

    def prepare(text):
        if missing := [it for word, it in EXTRAS.items() if word in text and not find_spec(it)]:
            pytest.skip(f"needs {missing[0]}")
        if "recordings" in text and "--record recordings" not in text:
            Path("recordings").symlink_to(request.getfixturevalue("recordings"))
        if "--out my-models" in text:
            shutil.rmtree("my-models")
        return replaced(text, ports)

    return prepare


def streaming(scratch, *more):
    options = f"--eye {SIM} --eye {SIM} --calibration ana.json --udp 127.0.0.1:5005"
    return running_daemon(*scratch(" ".join([options, *more])).split())


@pytest.mark.parametrize("line", RUNNABLE)
def test_a_command_runs(line, scratch, gazed, monkeypatch):
    name, *_ = arguments = arguments_of(scratch(line))
    arguments += SHORTER.get(name, "").split()
    if name in ("control", "listen"):
        with streaming(scratch, f"--scene {SIM}"):
            gazed(*arguments)
    elif name == "collect":
        with subprocess.Popen([*GAZED, *arguments, "--port=0"], stdout=subprocess.PIPE) as process:
            assert process.stdout.readline().startswith(b"Open http")
            process.send_signal(signal.SIGINT)
            assert process.wait() == 0
    elif name in SHORTER:
        gazed(*arguments)
    else:  # in this process, which spares their start-up
        monkeypatch.setattr("export.samples.MAX_IMAGES", 640)  # fewer make percentiles a lottery
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
    if "--out" in arguments:
        assert Path(arguments[arguments.index("--out") + 1]).exists()


@pytest.mark.parametrize(
    "code", blocks(REFERENCE, "python"), ids=lambda code: code.splitlines()[-1][:40]
)
def test_a_snippet_runs(code, scratch):
    if "tables/" in code:
        pytest.skip("runs in tests/edge/recording/test_other_tools.py")
    if "open_face_tracker" in code:
        pytest.skip("downloads the face detector")
    command = [sys.executable, "-u", "-c", scratch(code)]
    if not re.search("5005|50020|8080", code):
        assert subprocess.run(command).returncode == 0
        return
    console = f"--console 8080 --scene {SIM}"
    with (
        streaming(scratch, "--pupil-api 50020" * ("50020" in code), console * ("8080" in code)),
        subprocess.Popen(command, stdout=subprocess.PIPE) as process,
    ):
        assert process.stdout.readline()  # a reader goes on for as long as the stream
        process.terminate()
