import io
import json
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from benchmarks.made_inputs import write_lens
from edge.inference.cache import cache_path, write_entry
from edge.models.manifest import EYE_MODELS, read_manifest
from edge.tracking.face.detector import BUNDLED, YUNET_SHA256
from export import wheels
from export.archive import DEVICE, unpack
from export.bundle import add_models, add_settings
from export.rootfs import PACKAGES_FIRST, SETUP_UNIT
from export.targets import target_of
from tests.export.bundles import SETTINGS, write_wheel
from tests.export.networks import save_every_precision

VERSION_1 = Path(__file__).parents[1] / "fixtures/bundle-v1.tar.gz"


def test_contents(for_jetpack_6, tmp_path):
    bundle = unpack(for_jetpack_6, tmp_path)
    assert read_manifest(bundle.folder / "models/eye") == read_manifest(EYE_MODELS)
    assert (bundle.folder / "system/70-gazed.rules").is_file()
    subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=tmp_path, check=True)
    assert for_jetpack_6.stat().st_mode & 0o077 == 0, "settings may hold secrets"


def test_format_version_1_opens(tmp_path):
    assert unpack(VERSION_1, tmp_path).target["name"] == "JetPack 6"


def test_every_precision_travels(tmp_path):
    add_models(tmp_path / "bundle", save_every_precision(tmp_path / "mine"))
    assert read_manifest(tmp_path / "bundle/models/eye/int8").precision == "int8"


def test_files_that_settings_name_travel(tmp_path):
    (tmp_path / "lens").mkdir()
    write_lens(tmp_path / "lens/scene.json")
    (tmp_path / "diary.txt").write_text("private")
    (tmp_path / "a.toml").write_text(SETTINGS + '[calibration]\nintrinsics = "lens/scene.json"\n')
    add_settings(tmp_path / "bundle", tmp_path / "a.toml", None)
    files = sorted(path.name for path in (tmp_path / "bundle").rglob("*.*"))
    assert files == ["gazed.toml", "scene.json"]


def test_a_missing_file_is_named(tmp_path):
    (tmp_path / "a.toml").write_text(SETTINGS + '[calibration]\nfile = "ana.json"\n')
    with pytest.raises(ValueError, match=r"ana\.json, which does not exist"):
        add_settings(tmp_path / "bundle", tmp_path / "a.toml", None)


@pytest.mark.parametrize(
    ("name", "cause"), [("{}/ana.json", r"write it as ana\.json"), ("ana.json", "is damaged")]
)
def test_a_file_that_would_fail_on_the_headset_is_refused(tmp_path, name, cause):
    (tmp_path / "ana.json").write_text("{}")
    (tmp_path / "a.toml").write_text(f'{SETTINGS}[calibration]\nfile = "{name.format(tmp_path)}"')
    with pytest.raises(ValueError, match=cause):
        add_settings(tmp_path / "bundle", tmp_path / "a.toml", None)


def test_the_back_end_needs_its_precision_but_no_gpu_here(tmp_path):
    (config := tmp_path / "a.toml").write_text('backend = "tensorrt:int8"\n' + SETTINGS)
    add_settings(tmp_path / "shipped", config, None)
    with pytest.raises(ValueError, match="no precision 'int8', only fp32"):
        add_settings(tmp_path / "own", config, Path(__file__).parents[1] / "fixtures/models-v1")


def test_a_webcam_gets_its_detector(tmp_path):
    write_entry(cache_path("yunet", {"sha256": YUNET_SHA256}), b"fetched before")
    (tmp_path / "a.toml").write_text("face = true\n" + SETTINGS)
    add_settings(tmp_path / "bundle", tmp_path / "a.toml", None)
    in_package = BUNDLED.relative_to(BUNDLED.parents[2])
    assert (tmp_path / "bundle" / in_package).read_bytes() == b"fetched before"


def test_a_folder_that_the_service_could_not_write(tmp_path):
    (tmp_path / "a.toml").write_text(SETTINGS + '[recording]\nfolder = "recordings"\n')
    with pytest.raises(ValueError, match="under /var/lib/gazed"):
        add_settings(tmp_path / "bundle", tmp_path / "a.toml", None)


def test_bad_settings_are_refused_before_any_download(gazed, tmp_path):
    (tmp_path / "a.toml").write_text("[camera.right]\n")
    result = gazed("bundle", "--config", tmp_path / "a.toml", "--out", tmp_path / "b", fails=True)
    assert "did you mean cameras" in result.stderr and not (tmp_path / "b").exists()


def test_wheels_are_chosen_for_the_targets_python(tmp_path, monkeypatch):
    """pip alone would read the conditions for the Python that runs it."""
    index, bundle = tmp_path / "index", tmp_path / "bundle"
    only_there = ['old>=1; python_version < "3.11" and platform_machine == "aarch64"', "shared"]
    write_wheel(bundle / "wheels", "gazed", requires=["web", 'torch; extra == "training"'])
    write_wheel(index, "web", requires=only_there)
    write_wheel(index, "old", requires=["shared<2"])
    for name, version in (("shared", "1"), ("shared", "2"), ("pip", "1")):
        write_wheel(index, name, version=version)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(index))
    wheels.download_dependencies(bundle, wheels.Target("test", "aarch64", "3.10", 35))
    found = sorted(path.name.partition("-py3")[0] for path in (bundle / "wheels").iterdir())
    assert found == ["gazed-1", "old-1", "pip-1", "shared-1", "web-1"]

    write_wheel(bundle / "wheels", "lonely", requires=["absent"])
    with pytest.raises(OSError, match=r"pip cannot fetch.*absent"):
        wheels.download_dependencies(bundle, wheels.Target("test", "aarch64", "3.10", 35))


def test_each_l4t_release_has_its_target():
    assert [target_of({"l4t": l4t}).python for l4t in (36, 38, 39)] == ["3.10", "3.12", "3.12"]
    with pytest.raises(ValueError, match="R35 is not supported"):
        target_of({"l4t": 35})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("../escaped", b"", "not a plain file"),
        ("notes.txt", b"", "lacks bundle.json"),
        ("bundle.json", b"[", "damaged"),
        ("bundle.json", json.dumps({"format_version": 2, "target": {}}).encode(), "upgrade gazed"),
    ],
)
def test_other_archives_are_refused(tmp_path, name, content, message):
    with tarfile.open(path := tmp_path / "other.tar", "w") as archive:
        for entry in map(tarfile.TarInfo, ("SHA256SUMS", name)):
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    with pytest.raises(ValueError, match=message):
        unpack(path, tmp_path / "inside")
    assert not (tmp_path / "escaped").exists()


def test_a_truncated_bundle_is_refused(for_jetpack_6, tmp_path):
    (path := tmp_path / "short.tar").write_bytes(for_jetpack_6.read_bytes()[:200_000])
    with pytest.raises(ValueError, match="damaged"):
        unpack(path, tmp_path / "inside")


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_accepts_the_units(tmp_path):
    """The verifier wants each program to exist, so the release's Python becomes this one."""
    for unit in DEVICE.glob("*.service"):
        text = unit.read_text().replace("/opt/gazed/current/venv/bin/python", sys.executable)
        (tmp_path / unit.name).write_text(text.replace("/usr/bin/python3", sys.executable))
    command = ["systemd-analyze", "verify", "--man=no", *tmp_path.iterdir()]
    (drop_ins := tmp_path / f"{SETUP_UNIT}.d").mkdir()
    (drop_ins / "packages.conf").write_text(PACKAGES_FIRST.replace("/usr/bin/dpkg", sys.executable))
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, "gazed" in result.stderr) == (0, False), result.stderr
