import subprocess
import sys

import click
import cv2
import pytest

from edge.cli import COMMANDS, main
from tests.eyes import eye


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_shows_an_example(name):
    context = click.Context(main)
    command = main.get_command(context, name)
    text = command.get_help(click.Context(command, context, name))
    assert f"gazed {name}" in text.partition("Example")[2]


def test_help_loads_nothing_heavy():
    result = python(
        "import sys; from edge.cli import main; main(['--help'], standalone_mode=False);"
        "print({'cv2', 'numpy', 'onnxruntime'} & set(sys.modules))"
    )
    assert result.stdout.endswith("set()\n")


def test_tracking_a_plain_file_loads_no_settings_library(tmp_path):
    cv2.imwrite(image := str(tmp_path / "eye.png"), eye()[0])
    result = python(
        "import sys; from edge.cli import main;"
        f"main(['track', {image!r}, '--out', {image!r} + '.csv'], standalone_mode=False);"
        "print('pydantic' in sys.modules)"
    )
    assert result.stdout == "False\n", result.stderr


def test_a_missing_extra_is_one_line(tmp_path):
    result = python(
        "import sys; sys.modules['torch'] = None; from edge.cli import main;"
        f"main(['train', '--out', {str(tmp_path)!r}])"
    )
    assert result.stderr.count("\n") == 1
    assert 'pip install ".[training]"' in result.stderr
