import time
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest

from edge.recording.reader import open_recording
from edge.simulator.headset import VirtualHeadset
from tests.edge.recording.running import calibration_file, running_daemon


@pytest.fixture
def live(tmp_path, monkeypatch):
    """A calibrated daemon that blinks often, records, and has both outputs on."""
    pytest.importorskip("zmq")
    monkeypatch.setenv("LSLAPICFG", str(Path(__file__).with_name("lsl_loopback.cfg")))
    pytest.importorskip("pylsl")
    source = f"sim:blink_s=1,task=explore,start_ns={time.monotonic_ns()}"
    folder, settings = tmp_path / "recordings", tmp_path / "gazed.toml"
    lsl_name = str(uuid.uuid4())  # other daemons may be running
    settings.write_text(f'[lsl]\nname = "{lsl_name}"\n')
    inputs = "--eye", source, "--eye", source, "--calibration", calibration_file(tmp_path)
    outputs = "--config", settings, "--record", folder, "--pupil-api", 0
    with running_daemon(*inputs, *outputs) as daemon:

        def finish():
            daemon.process.terminate()
            assert daemon.process.wait() == 0
            return open_recording(folder)

        yield SimpleNamespace(
            headset=VirtualHeadset(source),
            ask=daemon.ask,
            folder=folder,
            lsl_name=lsl_name,
            port=daemon.ask("status")["pupil_api"],
            finish=finish,
        )
