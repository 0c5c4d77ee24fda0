import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would every command that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)

GAZED = [sys.executable, "-m", "edge"]


@pytest.fixture(autouse=True)
def private_user_folders(tmp_path_factory, monkeypatch):
    """No test reads or writes the user's own calibrations, caches or sockets."""
    for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path_factory.mktemp("xdg")))


@pytest.fixture(scope="session")
def real_data():
    """Other people's recordings, which the project cannot ship."""
    folder = Path(os.environ.get("GAZED_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no real recordings; set GAZED_DATA")
    return folder


@pytest.fixture
def gazed():
    """Runs the command. With `fails=True` it must exit non-zero, and never with a traceback."""

    def run(*arguments, fails=False, **options):
        command = [*GAZED, *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, **options)
        assert "Traceback" not in result.stderr, result.stderr
        assert (result.returncode != 0) == fails, result.stdout + result.stderr
        return result

    return run
