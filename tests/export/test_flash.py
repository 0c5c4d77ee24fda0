"""`gazed flash` through a real sshd, into a scratch prefix."""

import fcntl
import os
import shutil
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest

from export.targets import TARGETS
from tests.conftest import GAZED
from tests.export.bundles import SETTINGS, make_bundle
from tests.export.sshd import SSHD, Server, cable

pytestmark = pytest.mark.skipif(not SSHD, reason="needs openssh-server")

OWN_SETTINGS = SETTINGS + "# the wearer's own\n"
DAEMON_DIES = "'run' in sys.orig_argv and (os.write(2, b'no eye frames'), os._exit(1))"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("sshd"))
    yield server
    server.close()


@pytest.fixture(scope="module")
def first(server, tmp_path_factory):
    """A fresh installation, which each test gets a copy of."""
    folder = tmp_path_factory.mktemp("first")
    bundle, prefix = folder / "first.tar.gz", folder / "prefix"
    release = make_bundle(bundle)
    command = [*GAZED, "flash", *server.arguments(), "--bundle", bundle, "--prefix", prefix]
    said = subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True)
    return SimpleNamespace(bundle=bundle, prefix=prefix, release=release, said=said)


@pytest.fixture
def headset(first, server, gazed, tmp_path):
    prefix = shutil.copytree(first.prefix, tmp_path / "the wearer's héadset", symlinks=True)
    settings, calibration = prefix / "etc/gazed/gazed.toml", prefix / "var/lib/gazed/ada.json"
    settings.write_text(OWN_SETTINGS)
    calibration.write_text("calibrated")
    current = prefix / "opt/gazed/current"

    def flash(*options, fails=False, **route):
        arguments = ["flash", *server.arguments(**route), "--prefix", prefix, *options]
        result = gazed(*arguments, fails=fails, stdin=subprocess.DEVNULL)
        return result.stdout + result.stderr

    def assert_working(release):
        assert current.resolve().name == release
        assert (settings.read_text(), calibration.read_text()) == (OWN_SETTINGS, "calibrated")
        track = (
            "import edge, numpy; edge.EyeTracker().track(numpy.zeros((9, 9), 'u1')); print(edge)"
        )
        used = subprocess.check_output([current / "venv/bin/python", "-Ic", track], cwd="/")
        assert str(current) in used.decode()

    return SimpleNamespace(home=current.parent, flash=flash, assert_working=assert_working)


@pytest.fixture(scope="module")
def second(tmp_path_factory):
    bundle = tmp_path_factory.mktemp("second") / "second.tar"
    return SimpleNamespace(bundle=bundle, release=make_bundle(bundle, "second = 2"))


def test_a_fresh_installation(first):
    assert f"{first.release} is installed and healthy" in first.said
    assert "back end: " in first.said
    assert (first.prefix / "etc/gazed/gazed.toml").read_text() == SETTINGS
    shared = [first.prefix / "etc/gazed", *first.prefix.glob("opt/*/releases/*/**/models/eye/*")]
    assert all(path.stat().st_mode & 0o004 for path in shared), "the service must read these"
    command = first.prefix / "opt/gazed/current/venv/bin/gazed"
    assert "version" in subprocess.check_output([command, "--version"], text=True)


def test_upgrade_again_and_roll_back(headset, first, second):
    assert "no earlier release" in headset.flash("--rollback", fails=True)
    assert "Keeping" in headset.flash("--bundle", second.bundle)
    headset.assert_working(second.release)
    assert "Installing" not in headset.flash("--bundle", second.bundle)
    assert f"to {first.release}" in headset.flash("--rollback", "--dry-run")
    headset.flash("--rollback")
    headset.assert_working(first.release)


def test_a_dry_run_changes_nothing(headset, first, second):
    before = sorted(headset.home.rglob("*"))
    said = headset.flash("--bundle", second.bundle, "--dry-run")
    assert f"Would install {second.release}" in said and f"beside {first.release}" in said
    assert sorted(headset.home.rglob("*")) == before


def test_a_connection_cut_while_sending(headset, server, first, second):
    with cable(server.port, lambda carried: carried > 500_000) as port:
        said = headset.flash("--bundle", second.bundle, port=port, fails=True)
    assert "nothing was changed" in said
    headset.assert_working(first.release)


def test_a_connection_cut_while_installing(headset, server, first, second):
    begun = headset.home / "releases" / second.release
    with cable(server.port, lambda carried: begun.exists()) as port:
        assert "by itself" in headset.flash("--bundle", second.bundle, port=port, fails=True)
    lock = os.open(headset.home, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    os.close(lock)
    headset.assert_working(second.release)
    assert (headset.home / "previous").resolve().name == first.release


def test_a_file_damaged_on_the_headset(headset, server, first, second):
    tar = server.programs / "tar"
    tar.write_text('#!/bin/sh\n/bin/tar "$@" && echo >> "$3/models/eye/regressor.onnx"\n')
    tar.chmod(0o755)
    try:
        said = headset.flash("--bundle", second.bundle, fails=True)
    finally:
        tar.unlink()
    assert "models/eye/regressor.onnx does not match the bundle's checksums" in said
    headset.assert_working(first.release)


def test_a_bundle_damaged_before_sending(headset, first, second, tmp_path):
    damaged = tmp_path / "damaged.tar"
    damaged.write_bytes(second.bundle.read_bytes().replace(b"WatchdogSec=1", b"WatchdogSec=2"))
    assert "gazed.service does not match" in headset.flash("--bundle", damaged, fails=True)
    headset.assert_working(first.release)


def test_a_failed_health_check_rolls_back(headset, first, tmp_path):
    make_bundle(bundle := tmp_path / "sick.tar", DAEMON_DIES)
    said = headset.flash("--bundle", bundle, fails=True)
    assert "not healthy: no eye frames" in said and f"{first.release} stays in use" in said
    assert not (headset.home / "previous").exists()
    headset.assert_working(first.release)


def test_one_installation_at_a_time(headset, second):
    lock = os.open(headset.home, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    assert "under way" in headset.flash("--bundle", second.bundle, fails=True)
    os.close(lock)


def test_a_bundle_for_another_machine(headset, tmp_path):
    make_bundle(bundle := tmp_path / "other.tar", target=replace(TARGETS["6"], machine="riscv64"))
    assert "is for JetPack 6 (riscv64" in headset.flash("--bundle", bundle, fails=True)


@pytest.mark.parametrize(("key", "message"), [("", "is unknown"), ("stranger", "has changed")])
def test_host_keys_are_verified(headset, first, key, message):
    said = headset.flash("--bundle", first.bundle, known_key=key, fails=True)
    assert f"host key {message}" in said


def test_one_failure_does_not_stop_the_other_headsets(server, first, gazed):
    options = ["--bundle", first.bundle, "--prefix", first.prefix, "--dry-run"]
    result = gazed("flash", "not a host", *server.arguments(), *options, fails=True)
    assert "Would install" in result.stdout and "not done on not a host" in result.stderr
