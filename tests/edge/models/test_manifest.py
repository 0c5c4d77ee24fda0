import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from edge import EyeTracker
from edge.models.manifest import MANIFEST, read_manifest
from firmware_bridge.sample import EyeState

# Networks of the real shapes that call every eye closed.
FIXTURE = Path(__file__).parents[2] / "fixtures/models-v1"


def test_a_folder_of_version_1_opens():
    assert read_manifest(FIXTURE).provenance == {"steps": 0}
    assert EyeTracker(models=FIXTURE).track(np.zeros((96, 96), np.uint8)).state is EyeState.CLOSED


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "upgrade gazed"),
        ({"method": []}, "is damaged"),
        ({"sha256": {}}, "is damaged"),
        ({"sha256": {"classifier": "0"}}, "does not match its checksum"),
    ],
)
def test_a_changed_manifest_is_named(tmp_path, change, message):
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)
    fields = json.loads((FIXTURE / MANIFEST).read_text())
    (tmp_path / MANIFEST).write_text(json.dumps(fields | change))
    with pytest.raises(ValueError, match=message):
        read_manifest(tmp_path)
