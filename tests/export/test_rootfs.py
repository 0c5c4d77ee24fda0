import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from export.packages import ARGUS_NEEDS, LIBUVC, NVIDIA_PLUGINS
from export.targets import TARGETS
from tests.export.bundles import make_bundle

DROP_IN = "etc/systemd/system/gazed-setup.service.d/packages.conf"
needs_dpkg = pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="needs dpkg")


@pytest.fixture(scope="module")
def for_argus(tmp_path_factory):
    path = tmp_path_factory.mktemp("bundle") / "argus.tar"
    make_bundle(path, target=TARGETS["6"], settings='cameras.right.source = "argus:0"')
    return path


@pytest.fixture
def rootfs(tmp_path):
    (folder := tmp_path / "Linux_for_Tegra/rootfs/etc").mkdir(parents=True)
    (folder / "nv_tegra_release").write_text("# R36 (release), REVISION: 4.3, GCID: 1\n")
    touch(folder.parent / "usr/bin/gst-launch-1.0")
    return folder.parent


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


def write_deb(folder, architecture="all", version="36.4.3-20250107174145"):
    touch(folder / "deb" / ARGUS_NEEDS[NVIDIA_PLUGINS])
    (folder / "deb/DEBIAN").mkdir(mode=0o755)
    (folder / "deb/DEBIAN/control").write_text(
        f"Package: {NVIDIA_PLUGINS}\nArchitecture: {architecture}\nVersion: {version}\n"
        "Maintainer: nobody\nDescription: a stand-in\n"
    )
    subprocess.run(["dpkg-deb", "--build", folder / "deb", folder / "a b.deb"], check=True)
    return folder / "a b.deb"


def test_staging_in_a_root_file_system(gazed, for_jetpack_6, rootfs):
    command = ["flash", "--rootfs", rootfs.parent, "--bundle", for_jetpack_6]
    assert "Would stage" in gazed(*command, "--dry-run").stdout
    assert not (rootfs / "opt").exists()
    assert "l4t_initrd_flash.sh" in gazed(*command).stdout
    said = gazed(*command, "--board", "jetson-agx-orin-devkit").stdout
    assert "sudo ./flash.sh jetson-agx-orin-devkit internal" in said and "no TensorRT" in said
    unit = rootfs / "etc/systemd/system/multi-user.target.wants/gazed-setup.service"
    assert "/opt/gazed/staged/install.py" in unit.read_text()
    installer = [sys.executable, rootfs / "opt/gazed/staged/install.py", "facts"]
    assert "python" in json.loads(subprocess.check_output(installer))


@pytest.mark.parametrize(
    ("release", "message"),
    [("", "apply_binaries.sh"), ("# R38 (release), REVISION: 2.0", "is L4T R38")],
)
def test_an_unfit_root_file_system(gazed, for_jetpack_6, rootfs, release, message):
    (rootfs / "etc/nv_tegra_release").write_text(release)
    assert (
        message in gazed("flash", "--rootfs", rootfs, "--bundle", for_jetpack_6, fails=True).stderr
    )


def test_staging_never_follows_a_link_out(gazed, for_jetpack_6, rootfs, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (rootfs / "opt").symlink_to(outside)
    gazed("flash", "--rootfs", rootfs, "--bundle", for_jetpack_6, fails=True)
    assert not any(outside.iterdir())


def test_an_argus_camera_without_its_plugin_is_refused_before_flashing(gazed, for_argus, rootfs):
    command = ["flash", "--rootfs", rootfs, "--bundle", for_argus]
    assert "add --deb nvidia-l4t-gstreamer_" in gazed(*command, fails=True).stderr
    assert not (rootfs / "opt").exists()
    touch(rootfs / ARGUS_NEEDS[NVIDIA_PLUGINS])
    assert "Staged" in gazed(*command).stdout


def test_a_pupil_core_without_libuvc_is_refused_before_flashing(gazed, rootfs, tmp_path):
    make_bundle(tmp_path / "core.tar", target=TARGETS["6"], settings='cameras.right.source="uvc:1"')
    command = ["flash", "--rootfs", rootfs, "--bundle", tmp_path / "core.tar"]
    assert "add --deb libuvc0_" in gazed(*command, fails=True).stderr
    touch(rootfs / LIBUVC)
    assert "Staged" in gazed(*command).stdout


@needs_dpkg
def test_the_first_boot_installs_the_plugin(gazed, for_argus, rootfs, tmp_path):
    command = ["flash", "--rootfs", rootfs, "--bundle", for_argus]
    gazed(*command, "--deb", write_deb(tmp_path))
    *dpkg, packages = re.search("ExecStartPre=-(.*)", (rootfs / DROP_IN).read_text())[1].split()
    touch(rootfs / "var/lib/dpkg/status")
    elsewhere = [f"--root={rootfs}", f"--log={os.devnull}", "--force-not-root", "--force-bad-path"]
    subprocess.run([*dpkg, *elsewhere, f"{rootfs}{packages}"], check=True)
    assert (rootfs / ARGUS_NEEDS[NVIDIA_PLUGINS]).exists()
    gazed(*command)
    assert not (rootfs / DROP_IN).exists(), "staging again forgets the earlier packages"


@needs_dpkg
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"architecture": "amd64"}, "the package for arm64"),
        ({"version": "36.3.0-1"}, "the one for L4T 36.4.3"),
        (None, "is no Debian package"),
    ],
)
def test_an_unfit_package(gazed, for_argus, rootfs, tmp_path, fault, message):
    deb = write_deb(tmp_path, **fault) if fault else for_argus
    command = ["flash", "--rootfs", rootfs, "--bundle", for_argus, "--deb", deb]
    assert message in gazed(*command, fails=True).stderr
