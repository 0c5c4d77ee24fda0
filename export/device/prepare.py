"""Run by the installer as the service's user, before it switches to a new release.

Reads the settings, tries the engines unless the settings name the CPU,
and runs the networks once.
"""

import logging
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from edge.core.errors import describe
from edge.daemon.settings import load_settings
from edge.inference.backends import CPU, settled_backend
from edge.inference.checks import probe_images


def prepare(settings_file: Path) -> str:
    settings = load_settings(settings_file)
    backend = settled_backend(settings.backend, settings.models_in_use, again=True)
    # Under "auto", a GPU that passed its trials may yet fail, and must not fail the installation.
    checked = replace(backend, runtime=CPU) if settings.backend.lower() == "auto" else backend
    for network in checked.networks():
        with closing(checked.open_runner(network)) as runner:
            runner.run(probe_images(runner.input_shape, 1))
    return backend.description


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="  %(message)s")
    try:
        print(f"  back end: {prepare(Path(sys.argv[1]))}")
    except (ValueError, OSError, RuntimeError) as error:
        sys.exit(describe(error))
