import json
from pathlib import Path

import pytest

from benchmarks.daemon_rig import true_calibration
from calibration.lens import Lens
from calibration.model import Calibration, MountedCamera
from edge.calibrating.files import load_calibration, save_calibration
from edge.calibrating.keeper import Keeper
from edge.calibrating.remembering import remembering
from edge.calibrating.seat import Seat
from edge.core.errors import without_password

EYES = {"right": "", "left": ""}


@pytest.fixture(scope="module")
def calibration():
    return true_calibration(192)


def test_nothing_is_in_force_until_the_scene_camera_has_been_tried(calibration):
    keeper = Keeper("headset", EYES | {"scene": ""}, calibration)
    assert (keeper.in_force, keeper.problem) == (None, None)
    keeper.resize("scene", None)
    assert keeper.in_force == calibration
    keeper.resize("scene", (1280, 720))
    assert keeper.in_force is None and "scene camera was" in keeper.problem


def test_a_slip_of_one_wearer_never_moves_the_next(calibration):
    keeper = Keeper("headset", EYES, calibration, "ana")
    sitting, moved = keeper.sitting, calibration.eyes["right"].shifted((5, 0))
    keeper.choose("ben", bens := calibration.shifted({"left": (9, 9)}))
    keeper.seat("right", Seat("checked", eye_map=moved), sitting)
    assert (keeper.wearer, keeper.wearing.calibration) == ("ben", bens)


@pytest.mark.parametrize("made_with", ["headset", "webcam"])
@pytest.mark.parametrize("rig", ["headset", "webcam"])
@pytest.mark.parametrize("sizes", [{}, {"right": MountedCamera(size=(240, 100))}])
def test_a_calibration_holds_for_its_own_rig_whatever_its_sizes(calibration, made_with, rig, sizes):
    text = calibration.model_copy(update={"rig": made_with, "views": sizes}).model_dump_json()
    keeper = Keeper(rig, EYES, Calibration.model_validate_json(text))
    assert bool(keeper.in_force) == (rig == made_with)
    assert rig == made_with or f"made with a {made_with}" in keeper.problem


@pytest.mark.parametrize(("size", "rig"), [((240, 100), "webcam"), ((192, 192), "headset")])
def test_a_file_that_names_no_rig_is_known_by_its_size(calibration, size, rig):
    fields = json.loads(calibration.model_dump_json(exclude={"rig"}))
    fields["views"]["right"]["size"] = size
    assert Calibration.model_validate(fields).rig == rig


def test_a_stored_camera_name_loses_its_password_and_still_matches(calibration, tmp_path):
    camera = MountedCamera(size=(192, 192), device="http://camera/?passwd=SECRET")
    save_calibration(
        tmp_path / "old.json", calibration.model_copy(update={"views": {"right": camera}})
    )
    devices = {"right": without_password(camera.device)}
    keeper = Keeper("headset", devices, load_calibration(tmp_path / "old.json"))
    keeper.resize("right", camera.size)
    assert keeper.in_force and "SECRET" not in keeper.in_force.model_dump_json()


def test_another_mode_of_the_scene_camera_needs_its_own_lens(calibration):
    """As on a Pupil Core, whose 1080p sees more than its 720p."""
    narrow, wide = Lens.from_fov((1280, 720), 80), Lens.from_fov((1920, 1080), 110)
    views = {"scene": MountedCamera(size=narrow.resolution)}
    calibration = calibration.model_copy(update={"lens": narrow, "views": views})
    told, untold = (
        Keeper("headset", EYES | {"scene": ""}, calibration, lenses=lenses)
        for lenses in ([narrow, wide], [narrow])
    )
    for keeper in (told, untold):
        keeper.resize("scene", wide.resolution)
    assert told.in_force.lens == wide
    assert untold.in_force is None and "intrinsics of the new size" in untold.problem


def test_an_eye_with_no_camera_keeps_its_memory_when_the_other_is_recentred(calibration):
    stored = load_calibration(Path(__file__).parents[2] / "fixtures/calibration-v2/ana.json")
    memory = next(iter(stored.memories.values()))
    both = calibration.model_copy(update={"memories": dict.fromkeys(EYES, memory)})
    keeper = Keeper("headset", {"right": ""}, both)
    moved = remembering(both.shifted({"right": (5, 0)}), {}, {}, keeper.worn(afresh=False).seats)
    assert moved.memories == {"left": memory}
