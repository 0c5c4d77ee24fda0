"""Installs the unpacked bundle that this file lies in: sudo python3 install.py install

It runs before anything else is on the headset, so it needs only the standard library.
"""

from __future__ import annotations

import argparse
import contextlib
import fcntl
import hashlib
import json
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

CHECKSUMS = "SHA256SUMS"
USER, GROUPS = "gazed", ("video", "render", "dialout")
FREE_BYTES = 1_500_000_000
HEALTH_WAIT_S = 60
CUDA_BIN = "/usr/local/cuda/bin"
NEVER_IMPORTED = r"/site-packages/(sympy|mpmath|onnxruntime/transformers|.*/tests?)/"


def release_name(bundle: Path) -> str:
    """The version and a digest of the contents. Raises if any file differs from its checksum."""
    listing = (bundle / CHECKSUMS).read_text(encoding="utf-8")
    if differing := set(listing.splitlines()) ^ set(checksums(bundle).splitlines()):
        name = min(differing).partition("  ")[2]
        raise ValueError(f"{name} does not match the bundle's checksums; make or copy it again")
    version = json.loads((bundle / "bundle.json").read_bytes())["version"]
    return f"{version}-{hashlib.sha256(listing.encode()).hexdigest()[:8]}"


def checksums(bundle: Path) -> str:
    files = sorted(set(filter(Path.is_file, bundle.rglob("*"))) - {bundle / CHECKSUMS})
    return "".join(f"{_sha256(path)}  {path.relative_to(bundle)}\n" for path in files)


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def l4t_major(root: Path) -> int | None:
    with contextlib.suppress(OSError):
        if found := re.match(r"# R(\d+) ", (root / "etc/nv_tegra_release").read_text()):
            return int(found[1])
    return None


def check_fit(target: dict[str, Any], facts: dict[str, Any]) -> None:
    """Whether a bundle made for `target` can be installed on the machine that gave `facts`."""
    wanted, found = (f"{each['machine']} with Python {each['python']}" for each in (target, facts))
    if wanted != found or (target["l4t"] and facts["l4t"] not in target["l4t"]):
        system = f"L4T R{facts['l4t']}" if facts["l4t"] else "no JetPack"
        raise ValueError(
            f"the bundle is for {target['name']} ({wanted}), but the target has {system} "
            f"({found}); make another with `gazed bundle --jetpack`"
        )
    if facts["free_bytes"] < FREE_BYTES:
        raise ValueError(f"the target has under {FREE_BYTES / 1e9} GB of free disk; make room")


def say(text: str) -> None:
    with contextlib.suppress(OSError):  # with the connection gone, the work must still end well
        os.write(1, f"{text}\n".encode())


def run(*command: object, show: bool = False, **options: Any) -> None:
    """On failure, raises with the command's last words."""
    last_lines: list[str] = []
    options.update(stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    # Not in the working folder, from which `python -m` would import.
    with subprocess.Popen(list(map(str, command)), cwd="/", errors="replace", **options) as process:
        for line in process.stdout or ():
            last_lines = [*last_lines[-5:], line]
            if show:
                say(line.rstrip())
    if process.returncode:
        words = "".join(last_lines[-1:] if show else last_lines).strip()
        raise RuntimeError(words or f"{command[0]} ended with status {process.returncode}")


def copy_folder(source: Path, copy: Path) -> None:
    """Drops the modes that the sender's umask gave, which could lock the service out."""
    copy.mkdir(parents=True, exist_ok=True)
    run("cp", "-rT", "--no-preserve=mode", source, copy)


class Headset:
    """Releases lie side by side; the link `current` names the one in use.

    Under a prefix nothing needs root, and a trial run takes the place of the service.
    """

    def __init__(self, prefix: str | None) -> None:
        self.root = Path(prefix or "/").expanduser().absolute()
        self.has_service = not prefix
        self.home = self.root / "opt/gazed"
        self.settings = self.root / "etc/gazed/gazed.toml"
        self.state = self.root / "var/lib/gazed"

    def facts(self) -> dict[str, Any]:
        existing = next(path for path in (self.home, *self.home.parents) if path.exists())
        return {
            "machine": platform.machine(),
            "python": "{}.{}".format(*sys.version_info),
            "l4t": l4t_major(Path("/")),
            "free_bytes": shutil.disk_usage(existing).free,
            "systemd": Path("/run/systemd/system").is_dir(),
            "is_root": os.geteuid() == 0,
            "home": str(self.home),
            "has_settings": self.settings.exists(),
            **{link: getattr(self._linked(link), "name", None) for link in ("current", "previous")},
        }

    def install(self, bundle: Path) -> None:
        release = self.home / "releases" / release_name(bundle)
        check_fit(json.loads((bundle / "bundle.json").read_bytes())["target"], self.facts())
        self._add_user()
        if not (release / CHECKSUMS).exists():
            say(f"Installing {release.name}")
            self._unpack(bundle, release)
        self._compile_pycuda(bundle, release)
        with self._settings_from(bundle, release):
            say("Preparing the models")
            self._as_service(release, "export.device.prepare", self.settings, show=True)
            self._switch(release)
        for other in set(release.parent.iterdir()) - {release, self._linked("previous")}:
            shutil.rmtree(other)
        with contextlib.suppress(RuntimeError):  # its findings are advice: gaze is streaming
            self._as_service(release, "edge", "doctor", "--config", self.settings, show=True)
        say(f"{release.name} is installed and healthy")

    def rollback(self) -> None:
        if not (release := self._linked("previous")):
            raise ValueError("there is no earlier release to go back to")
        self._switch(release)
        say(f"{release.name} is back in use and healthy")

    def _add_user(self) -> None:
        self.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.has_service:
            for group in (USER, *GROUPS):
                run("groupadd", "--system", "--force", group)
            if subprocess.run(["id", USER], capture_output=True).returncode:
                run("useradd", "-r", "-g", USER, "-d", self.state, "-s", "/bin/false", USER)
            run("usermod", "--append", "--groups", ",".join(GROUPS), USER)
            shutil.chown(self.state, USER, USER)

    def _unpack(self, bundle: Path, release: Path) -> None:
        shutil.rmtree(release, ignore_errors=True)
        # TensorRT comes from JetPack's packages. pip runs from its wheel, as JetPack may lack it.
        run(
            sys.executable,
            "-m",
            "venv",
            "--without-pip",
            "--system-site-packages",
            release / "venv",
        )
        self._pip(bundle, release, "--no-compile", *bundle.glob("wheels/*.whl"))
        packages = next(release.glob("venv/lib/python*/site-packages"))
        # The service may not write bytecode here, and pip would compile all of it on one core.
        with contextlib.suppress(RuntimeError):  # as pip does, for a file meant for another Python
            run(sys.executable, "-m", "compileall", "-qq", "-j0", "-x", NEVER_IMPORTED, packages)
        for models in bundle.glob("models/*"):
            shutil.rmtree(packages / "edge/models" / models.name, ignore_errors=True)
            copy_folder(models, packages / "edge/models" / models.name)
        copy_folder(bundle / "system", release / "system")
        shutil.copy(bundle / "install.py", release)
        os.sync()
        shutil.copy(bundle / CHECKSUMS, release)  # marks the release as complete

    def _pip(self, bundle: Path, release: Path, *arguments: object) -> None:
        pip = next(bundle.glob("wheels/pip-*.whl")) / "pip"
        offline = ["--no-index", "--no-deps", "--ignore-installed", "--no-cache-dir"]
        environment = {**os.environ, "PATH": f"{CUDA_BIN}:{os.environ.get('PATH', os.defpath)}"}
        python = release / "venv/bin/python"
        run(python, pip, "--isolated", "install", *offline, *arguments, env=environment)

    def _compile_pycuda(self, bundle: Path, release: Path) -> None:
        source = next(bundle.glob("sources/pycuda-*"), None)
        if not source or any(release.glob("venv/lib/python*/site-packages/pycuda")):
            return
        try:
            if not shutil.which("nvcc", path=CUDA_BIN):
                raise RuntimeError("CUDA's compiler is missing")
            say("Compiling pycuda, which takes some minutes")
            self._pip(bundle, release, "--no-build-isolation", source)
        except RuntimeError as error:
            say(f"No pycuda, so the models will run on the CPU: {error}")
            say("To use the GPU, install nvidia-jetpack, g++ and python3-dev, then flash again")

    @contextlib.contextmanager
    def _settings_from(self, bundle: Path, release: Path) -> Iterator[None]:
        """Existing settings are never replaced; new ones stay only if the block succeeds."""
        folder, offered = self.settings.parent, bundle / "settings"
        if self.settings.exists():
            say(f"Keeping {self.settings}" + ("; the bundle's are not used" * offered.exists()))
            yield
            return
        try:
            if offered.exists():
                copy_folder(offered, folder)
            else:
                python = release / "venv/bin/python"
                run(python, "-m", "edge", "cameras", "--out", self.settings, show=True)
            if self.has_service:
                shutil.chown(self.settings, group=USER)
            self.settings.chmod(0o640)  # it may hold the console's token
            yield
        except BaseException:
            self.settings.unlink(missing_ok=True)
            raise

    def _switch(self, release: Path) -> None:
        old, older = self._linked("current"), self._linked("previous")
        say(f"Starting {release.name}")
        try:
            if old != release:
                self._link("previous", old)
            self._activate(release)
            self._check_health(release)
        except BaseException as error:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            with contextlib.suppress(RuntimeError):  # a missing camera would stop the old one too
                self._activate(old)
            self._link("previous", older)
            outcome = f"{old.name} stays in use" if old else "Nothing is in use"
            cause = str(error) or "interrupted"
            raise RuntimeError(f"{release.name} is not healthy: {cause}\n{outcome}") from error

    def _activate(self, release: Path | None) -> None:
        self._link("current", release)
        if not self.has_service:
            return
        if not release:
            run("systemctl", "disable", "--now", "gazed.service")
            return
        shutil.copy(release / "system/gazed.service", "/etc/systemd/system")
        shutil.copy(release / "system/70-gazed.rules", "/etc/udev/rules.d")
        run("ln", "-sfn", self.home / "current/venv/bin/gazed", "/usr/local/bin/gazed")
        with contextlib.suppress(OSError, RuntimeError):  # the next boot applies them anyway
            run("udevadm", "control", "--reload")
            kinds = [f"--subsystem-match={kind}" for kind in ("tty", "usb-serial", "video4linux")]
            run("udevadm", "trigger", "--settle", *kinds)
        run("systemctl", "daemon-reload")
        run("systemctl", "enable", "gazed.service")
        os.sync()
        try:
            run("systemctl", "restart", "gazed.service")
        except RuntimeError as error:
            journal = ["journalctl", "--unit=gazed", "--identifier=python", "-n1", "--output=cat"]
            said = subprocess.run(journal, capture_output=True, text=True).stdout.strip()
            raise RuntimeError(said or error) from error

    def _check_health(self, release: Path) -> None:
        health = ["health", "--wait", HEALTH_WAIT_S]
        if self.has_service:
            self._as_service(release, "edge", "control", "--socket", "/run/gazed", *health)
        else:
            self._as_service(release, "edge", "run", "--config", self.settings, "--seconds", 2)

    def _as_service(self, release: Path, *arguments: object, show: bool = False) -> None:
        """Runs a module of a release as the service's user, with its home and so its cache."""
        user = ["runuser", "-u", USER, "--"] if self.has_service else []
        environment = {key: text for key, text in os.environ.items() if not key.startswith("XDG_")}
        environment.update(HOME=str(self.state), STATE_DIRECTORY=str(self.state))
        python = release / "venv/bin/python"
        run(*user, python, "-u", "-m", *arguments, show=show, env=environment)

    def _linked(self, name: str) -> Path | None:
        link = self.home / name
        return self.home / os.readlink(link) if link.exists() else None

    def _link(self, name: str, release: Path | None) -> None:
        """One rename, so that a power cut leaves the old link or the new one."""
        link, scratch = self.home / name, self.home / f".{name}"
        if release:
            scratch.unlink(missing_ok=True)
            scratch.symlink_to(release.relative_to(self.home))
            scratch.replace(link)
        else:
            link.unlink(missing_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["facts", "install", "rollback"])
    parser.add_argument("--prefix", help="install under this folder, with no root and no service")
    arguments = parser.parse_args()
    headset = Headset(arguments.prefix)
    if arguments.action == "facts":
        say(json.dumps(headset.facts()))
        return
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.umask(0o022)
    headset.home.mkdir(parents=True, exist_ok=True)
    try:
        fcntl.flock(os.open(headset.home, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise RuntimeError("another installation is under way; wait for it to end") from None
    if arguments.action == "install":
        headset.install(Path(__file__).resolve().parent)
    else:
        headset.rollback()


if __name__ == "__main__":
    try:
        main()
    except (ValueError, OSError, RuntimeError, KeyboardInterrupt) as failure:
        say(f"Error: {str(failure) or 'interrupted'}")
        sys.exit(1)
