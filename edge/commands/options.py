"""Option types that the calibration commands share."""

import re
from pathlib import Path

import click

PATH = click.Path(path_type=Path)


def parse_size(
    context: click.Context, option: click.Parameter, text: str | None
) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"([1-9]\d{0,4}) ?[xX×] ?([1-9]\d{0,4})", text)):
        raise click.BadParameter(f"{text!r} is not two whole numbers with an x between them")
    return int(match[1]), int(match[2])
