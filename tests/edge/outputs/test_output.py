from unittest.mock import Mock

import pytest

from edge.core.services import Service, Services
from edge.outputs import output
from edge.outputs.output import Guarded, Host
from edge.outputs.table import OUTPUTS
from firmware_bridge.sample import GazeSample


class Listener(Service):
    def __init__(self):
        self.heard = []

    def on_sample(self, sample):
        self.heard.append(sample.sequence)


@pytest.mark.parametrize("retry_s", [0, 1e9])
def test_an_output_that_raises_fails_alone_and_is_opened_again(monkeypatch, retry_s):
    def fussy(self, sample):
        if sample.sequence == 1:
            raise KeyError("a fault")
        shown.append(sample.sequence)

    monkeypatch.setattr("edge.console.live.LiveView.add_sample", fussy)
    monkeypatch.setattr(output, "RETRY_S", retry_s)
    host = Host(Mock(), Mock(), {}, Mock())
    console = Guarded("console", OUTPUTS["console"].settings(port=0), host)
    shown, listener, failures = [], Listener(), []
    services = Services(console, listener)
    for sequence in range(3):
        services.on_sample(GazeSample(sequence, 0))
        failures.append(console.failure)
    services.close()
    assert listener.heard == [0, 1, 2]
    assert failures[:2] == [None, "'a fault'"]
    assert (shown, failures[2]) == (([0], "'a fault'") if retry_s else ([0, 2], None))
