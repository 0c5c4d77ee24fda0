"""Every check in turn."""

from collections.abc import Iterator

from edge.daemon.settings import Settings
from edge.doctor.devices import check_cameras, check_serial
from edge.doctor.finding import Finding
from edge.doctor.machine import check_jetson, check_libraries
from edge.inference.jetson import read_jetson


def examine(settings: Settings) -> Iterator[Finding]:
    yield from check_jetson(read_jetson())
    yield from (libraries := list(check_libraries()))
    if all(finding.level != "problem" for finding in libraries):
        from edge.doctor.networks import check_daemon, check_networks

        yield from check_networks(settings)
        yield from check_daemon()
        yield from check_cameras(settings)
    yield from check_serial(settings)
