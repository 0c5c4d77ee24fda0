"""Options that several benchmarks share."""

from pathlib import Path

import click

with_real_data = click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    envvar="GAZED_DATA",
    show_envvar=True,
    help="Real recordings; without them only the virtual headset is measured.",
)
