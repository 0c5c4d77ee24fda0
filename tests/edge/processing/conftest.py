import shutil

import pytest

from edge.processing.process import process
from edge.processing.request import Request
from tests.edge.processing.recordings import frames_of, write_ours, write_pupils


@pytest.fixture(scope="package")
def uncalibrated(tmp_path_factory):
    return write_ours(tmp_path_factory.mktemp("ours") / "walk", frames_of(0))


@pytest.fixture(scope="package")
def recalibrated(uncalibrated, tmp_path_factory):
    """Its own original is gone."""
    folder = tmp_path_factory.mktemp("processed")
    original = shutil.copytree(uncalibrated, folder / "walk")
    process(original, folder / "again", Request(recalibrate=True))
    shutil.rmtree(original)
    return folder / "again"


@pytest.fixture(scope="package")
def _pupils(tmp_path_factory):
    return write_pupils(tmp_path_factory.mktemp("pupil") / "000")


@pytest.fixture
def pupils(_pupils, tmp_path):
    return shutil.copytree(_pupils, tmp_path / "pupil/2021_05_04/000")
