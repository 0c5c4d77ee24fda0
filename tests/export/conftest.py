import pytest

from export.targets import TARGETS
from tests.export.bundles import make_bundle


@pytest.fixture(scope="module")
def for_jetpack_6(tmp_path_factory):
    make_bundle(path := tmp_path_factory.mktemp("bundle") / "jp6.tar", target=TARGETS["6"])
    return path
