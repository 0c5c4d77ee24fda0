"""Follows a page of the manual as its reader would: step by step, in one folder."""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import AbstractContextManager, ExitStack
from itertools import islice
from pathlib import Path

from tests.conftest import GAZED
from tests.edge.recording.running import running_daemon

ROOT = Path(__file__).parents[1]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)
ADD_TO = "# Add to "  # and a file's name, as the first line of a block
# Their steps build on each other, so each has a test with a `Reader`. tests/test_docs.py runs
# the commands of every other page, each by itself.
GUIDES = {"getting-started.md", "screen-study.md", "vr.md", "pupil-core-recordings.md"}


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def free_ports():
    """A free port for each that the manual names."""
    usual = {"5005": socket.SOCK_DGRAM, "9000": socket.SOCK_DGRAM}
    usual |= {"8080": socket.SOCK_STREAM, "50020": socket.SOCK_STREAM}
    return {port: str(free_port(kind)) for port, kind in usual.items()}


def replaced(text, replacements):
    words = "|".join(rf"(?<!\w){re.escape(it)}(?!\w)" for it in replacements)
    return re.sub(words, lambda found: replacements[found[0]], text)


def steps_of(page):
    """Each shell command, Python snippet and addition to a file, in order, with its language."""
    for language, text in FENCE.findall(page.read_text()):
        if language == "python" or text.startswith(ADD_TO):
            yield language, text
        elif language == "sh":
            yield from ((language, it) for it in text.replace("\\\n", " ").splitlines() if it)


class Reader(AbstractContextManager):
    """Every step must succeed, and those that are left are taken when the `with` block ends.

    `instead` stands in for absent hardware. It maps words of the page to other words, or to a
    function that takes each step that has them. `gazed run` stays in the background, as in a
    terminal of its own, until the next one.
    """

    def __init__(self, page, folder, instead=None):
        self.folder, self.daemon, self.ports = folder, None, free_ports()
        self._steps, self._instead = list(steps_of(ROOT / "docs" / page)), instead or {}
        for words in self._instead:
            assert any(words in step for _, step in self._steps), f"{page} has no {words}"
        self._terminal = ExitStack()
        self.environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")])),
            "PYTHONUNBUFFERED": "1",
            "LSLAPICFG": str(ROOT / "tests/edge/outputs/lsl_loopback.cfg"),
        }

    def get_started(self, cameras, more=""):
        """Writes `headset.toml` as getting-started.md leaves it, for a guide that goes on."""
        sources = "".join(f'cameras.{name}.source = "{it}"\n' for name, it in cameras.items())
        (self.folder / "headset.toml").write_text(sources + more)
        for language, step in steps_of(ROOT / "docs/getting-started.md"):
            if step.startswith(ADD_TO):
                self._take(language, step)
        (self.folder / "examples").symlink_to(ROOT / "examples")

    def until(self, words, lines=None, watch=str):
        """Goes on through the next step that has these words, and returns what that printed.

        A step that never ends by itself gets Ctrl-C once it has printed `lines`. `watch` sees
        each line as it comes.
        """
        assert any(words in step for _, step in self._steps), f"no step left has {words}"
        while words not in self._steps[0][1]:
            self._take(*self._steps.pop(0))
        return self._take(*self._steps.pop(0), lines, watch)

    def __exit__(self, failure, *_):
        with self._terminal:
            while self._steps and not failure:
                self._take(*self._steps.pop(0))

    def _take(self, language, step, lines=None, watch=str):
        for words, stand_in in self._instead.items():
            if callable(stand_in) and words in step:
                return stand_in(step)
        others = {words: it for words, it in self._instead.items() if not callable(it)}
        step = replaced(step, others | self.ports)
        if step.startswith(ADD_TO):
            with (self.folder / step.splitlines()[0].removeprefix(ADD_TO)).open("a") as file:
                return file.write(step)
        if language == "python":
            return self._run([sys.executable, "-c", step], lines, watch)
        if step.startswith("gazed run "):
            self._terminal.close()
            options = shlex.split(step, comments=True)[2:]
            daemon = running_daemon(*options, cwd=self.folder, env=self.environment)
            self.daemon = self._terminal.enter_context(daemon)
            return self.daemon.log
        programs = {"gazed": shlex.join(GAZED), "python": shlex.quote(sys.executable)}
        defined = "".join(f'{name}() {{ {it} "$@"; }}; ' for name, it in programs.items())
        return self._run(["bash", "-eo", "pipefail", "-c", defined + step], lines, watch)

    def _run(self, command, lines, watch):
        options = {"stdout": subprocess.PIPE, "text": True, "start_new_session": True}
        printed = []
        with subprocess.Popen(command, cwd=self.folder, env=self.environment, **options) as process:
            try:
                for line in islice(process.stdout, lines):
                    watch(line)
                    printed.append(line)
                assert len(printed) == lines if lines else process.wait() == 0, command[-1]
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGINT)
        return "".join(printed)
