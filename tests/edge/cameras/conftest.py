import pytest

from edge.cameras import usb


@pytest.fixture
def sysfs(tmp_path, monkeypatch):
    """An empty /sys, for `usb_bus.plug`."""
    monkeypatch.setattr(usb, "SYS", tmp_path / "sys")
    return usb.SYS
