"""Run by the installer as the service's user, before it switches to a new release.

Reads the settings, builds and times the engines, and runs the networks once.
"""

import logging
import sys
from contextlib import closing
from pathlib import Path

from edge.core.errors import describe
from edge.daemon.settings import load_settings
from edge.inference.backends import choose_backend, gpu_problem, measure_backends
from edge.inference.checks import probe_images


def prepare(settings_file: Path) -> str:
    settings = load_settings(settings_file)
    models = settings.models_in_use
    if not gpu_problem():
        measure_backends(models, again=True)
    backend = choose_backend(settings.backend, models)
    for network in backend.networks():
        with closing(backend.open_runner(network)) as runner:
            runner.run(probe_images(runner.input_shape, 1))
    return backend.description


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="  %(message)s")
    try:
        print(f"  back end: {prepare(Path(sys.argv[1]))}")
    except (ValueError, OSError, RuntimeError) as error:
        sys.exit(describe(error))
