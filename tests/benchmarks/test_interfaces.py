from benchmarks.interface_cases import WITH_INPUT, WITHOUT_INPUT
from edge.cli import COMMANDS


def test_every_command_is_timed():
    cases = [*WITHOUT_INPUT, *(case for _, case in WITH_INPUT)]
    assert {case.split()[0] for case in cases} >= COMMANDS.keys()
