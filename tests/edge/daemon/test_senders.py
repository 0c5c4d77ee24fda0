from contextlib import closing

import pytest

from edge.daemon.fast.senders import Senders
from edge.daemon.settings import load_settings
from firmware_bridge import wire
from firmware_bridge.sample import OnSurface
from tests.firmware_bridge.samples import sample

SCREEN = OnSurface("écran", 1.0, 2.0, True)


@pytest.mark.parametrize(("channels", "spare_bytes"), [(True, 25), (True, 26), (False, 0)])
def test_surfaces_count_towards_the_baud_rate(line, tmp_path, channels, spare_bytes):
    on_screen = sample(0, surfaces=(SCREEN,))
    assert len(wire.frame(wire.encode_channels(on_screen)[-1])) == 26
    bare_bytes = wire.SERIAL_SAMPLE_BYTES + channels * wire.SERIAL_CHANNEL_BYTES
    config = tmp_path / "gazed.toml"
    config.write_text(
        f'[cameras.right]\nsource = "sim:"\nfps = 100\n[serial]\ndevice = "{line.path}"\n'
        f"baud = {1000 * (bare_bytes + spare_bytes)}\nchannels = {str(channels).lower()}"
    )
    with closing(Senders(load_settings(config))) as senders:
        senders.send(sample(0))
        assert senders.failures() == {}
        senders.send(on_screen)
        if spare_bytes == 25:
            assert f"need {1000 * (bare_bytes + 26)}; set the baud" in senders.failures()["serial"]
        else:
            assert senders.failures() == {}
