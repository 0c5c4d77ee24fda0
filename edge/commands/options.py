"""Option types that commands share."""

import re
import signal
from collections.abc import Callable
from pathlib import Path

import click

PATH = click.Path(path_type=Path)


def with_study(command: Callable[..., None]) -> Callable[..., None]:
    areas = "A table of areas of interest on the surfaces, to give dwell times for."
    surfaces = "Find these surfaces in the scene video, in place of those of the run."
    command = click.option("--areas", type=PATH, metavar="FILE.csv", help=areas)(command)
    return click.option("--surfaces", type=PATH, metavar="FILE", help=surfaces)(command)


def interrupt_on_ending() -> None:
    """A `kill` or a closed terminal then stops the command as Ctrl-C does."""
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) is signal.SIG_DFL:  # nohup keeps its word
            signal.signal(ending, signal.default_int_handler)


def parse_size(
    context: click.Context, option: click.Parameter, text: str | None
) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"([1-9]\d{0,4}) ?[xX×] ?([1-9]\d{0,4})", text)):
        raise click.BadParameter(f"{text!r} is not two whole numbers with an x between them")
    return int(match[1]), int(match[2])
