"""Bundles for this machine that borrow its packages, so that tests download nothing."""

import ensurepip
import shutil
import sysconfig
import zipfile
from pathlib import Path

from export.archive import pack, seal
from export.bundle import add_models, add_settings
from export.targets import TARGETS
from export.wheels import write_own_wheel

SETTINGS = '[cameras.right]\nsource = "sim:"\n'


def write_wheel(folder, name, files=None, requires=(), version="1"):
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in {
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/RECORD": "",
            **(files or {}),
        }.items():
            wheel.writestr(path, text)


def make_bundle(out, at_start="", target=TARGETS["none"], settings=SETTINGS):
    """`at_start` is a line of Python that the release runs first, and that sets it apart."""
    folder, config = out.with_suffix(""), out.with_suffix(".toml")
    config.write_text(settings)
    add_settings(folder, config, None)
    add_models(folder, None)
    wheels = write_own_wheel(folder / "wheels").parent
    shipped_pip = Path(sysconfig.get_config_var("WHEEL_PKG_DIR") or ensurepip.__path__[0])
    shutil.copy(next(shipped_pip.rglob("pip-*.whl")), wheels)
    borrowed = f"{sysconfig.get_path('purelib')}\nimport os, sys; {at_start}\n"
    write_wheel(wheels, "borrowed", {"borrowed.pth": borrowed})
    bundle = seal(folder, target)
    pack(bundle, out)
    return bundle.release
