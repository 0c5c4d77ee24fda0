"""Whose calibration is in force, and that none is lost."""

import errno
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from benchmarks.daemon_rig import true_calibration
from calibration.model import MountedCamera
from edge.calibrating.files import save_calibration
from edge.calibrating.wearers import MAX_EARLIER, Wearers, starting_calibration, wearer_name
from edge.files import atomic
from tests.edge.calibrating.conftest import rehearse


@pytest.fixture(scope="module")
def numbered():
    """Calibrations that can be told apart."""
    calibration = true_calibration(192)
    return lambda number: calibration.model_copy(update={"scene_delay_s": number / 1000})


def number_of(calibration):
    return round(1000 * calibration.scene_delay_s)


@pytest.fixture
def rig(settings, numbered):
    wearers = Wearers(settings.folder)
    for number, name in enumerate(["Ben", "Ana", "Ana", "Ana"]):
        wearers.save(name, numbered(number))
    rig = rehearse(settings)
    rig.calibrator.select_wearer("Ana")
    return rig


@contextmanager
def full_disk():
    def refuse(path):
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(atomic, "sync", refuse)
        yield


@pytest.mark.parametrize("name", ["प्रिया", "สมศักดิ์", "ශ්\u200dරී", "Zoë O'Neil", "P_01.b"])
def test_names_in_any_script_are_kept(settings, numbered, name):
    Wearers(settings.folder).save(wearer_name(name), numbered(1))
    assert Wearers(settings.folder).names() == [name]
    assert starting_calibration(settings) == numbered(1)


@pytest.mark.parametrize("name", ["", " ", ".last", "a/b", "a\nb", "\u0301", "x" * 41])
def test_what_is_no_name_is_refused(name):
    with pytest.raises(ValueError, match="name"):
        wearer_name(name)


def test_letter_case_tells_wearers_apart_only_if_both_are_stored(rig, settings, numbered):
    rig.calibrator.select_wearer("bEN")
    assert (rig.keeper.wearer, number_of(rig.keeper.in_force)) == ("Ben", 0)
    assert starting_calibration(settings.model_copy(update={"wearer": "ana"})) == numbered(3)

    save_calibration(settings.folder / "ana.json", numbered(9))
    for name, number in [("ana", 9), ("Ana", 3)]:
        rig.calibrator.select_wearer(name)
        assert number_of(rig.keeper.in_force) == number_of(starting_calibration(settings)) == number
    with pytest.raises(ValueError, match="ANA may be Ana or ana"):
        rig.calibrator.select_wearer("ANA")


def test_restoring_goes_back_through_every_calibration_and_loses_none(rig, settings):
    for number in (2, 1, 3, 2):
        rig.calibrator.restore()
        assert number_of(rig.keeper.in_force) == number_of(starting_calibration(settings)) == number
    rig.calibrator.select_wearer("Ben")
    assert not rig.calibrator.status()["can_restore"]
    with pytest.raises(ValueError, match="Ben has no earlier calibration"):
        rig.calibrator.restore()


def test_only_so_many_are_kept_and_a_damaged_one_is_passed_over(settings, numbered):
    wearers = Wearers(settings.folder)
    for number in range(15):
        wearers.save("Ana", numbered(number))
    earlier = sorted(settings.folder.glob(".earlier/Ana/*"), key=lambda path: int(path.stem))
    assert len(earlier) == MAX_EARLIER
    earlier[-1].write_text("{")
    assert number_of(wearers.previous("Ana")) == 12


def test_a_folder_of_an_earlier_release_is_taken_up(settings):
    shutil.copytree(Path(__file__).parents[2] / "fixtures/calibration-v1/wearers", settings.folder)
    stored, wearers = starting_calibration(settings), Wearers(settings.folder)
    wearers.save("ana", true_calibration(192))
    wearers.restore("ana")
    assert stored and starting_calibration(settings) == stored


def test_a_full_disk_stops_neither_switching_nor_calibrating_nor_restoring(rig, settings):
    with full_disk():
        assert "will not survive a restart" in rig.perform("calibrate")["message"]
        made = rig.keeper.chosen
        rig.calibrator.select_wearer("Ben")
        assert number_of(rig.keeper.in_force) == 0
        rig.calibrator.select_wearer("Ana")
        assert rig.keeper.chosen == made
        for number in (3, 2):
            rig.calibrator.restore()
            assert number_of(rig.keeper.in_force) == number
    assert number_of(starting_calibration(settings)) == 3


def test_each_wearer_has_their_own_result(rig):
    result = rig.perform("validate")
    for name, shown in [("Ben", None), ("Cleo", None), ("Ana", result)]:
        rig.calibrator.select_wearer(name)
        assert rig.calibrator.status()["result"] == shown


def test_a_refused_request_changes_nothing(rig, settings, numbered):
    (settings.folder / "Damaged.json").write_text("{")
    views = {"right": MountedCamera(size=(320, 240))}
    save_calibration(settings.folder / "Dan.json", numbered(5).model_copy(update={"views": views}))
    before = rig.calibrator.status()
    for request, message in [
        (lambda: rig.calibrator.select_wearer("Damaged"), "is damaged"),
        (lambda: rig.calibrator.start("validate", "Cleo"), "no calibration"),
        (lambda: rig.calibrator.start("recentre", "Dan"), "was 320×240"),
        (lambda: rig.calibrator.start("calibrate", " "), "give the wearer a name"),
    ]:
        with pytest.raises(ValueError, match=message):
            request()
        assert rig.calibrator.status() == before
    assert number_of(starting_calibration(settings)) == 3
