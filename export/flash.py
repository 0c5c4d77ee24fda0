"""`gazed flash`."""

import functools
import json
import re
import shlex
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from edge.core.errors import describe
from export.archive import DEVICE, Bundle, pack, unpack
from export.bundle import FILE, assemble, config_option, models_option
from export.device.install import check_fit
from export.packages import argus_gap, check_libuvc, read_package, uses_argus
from export.rootfs import FLASHERS, find_rootfs, flashing_advice, stage
from export.ssh import Connection
from export.targets import Target, target_of

# /var/tmp, because /tmp may be a small RAM disk. A cut transfer leaves nothing behind.
UPLOAD = (
    "folder=$(mktemp -d /var/tmp/gazed.XXXXXX) && "
    '{ tar -xm -C "$folder" && echo "$folder" || { rm -rf "$folder"; false; }; }'
)

BundleFor = Callable[[dict[str, Any]], Bundle]


class Remote:
    """The installer of a headset, driven over ssh."""

    def __init__(self, connection: Connection, prefix: str | None) -> None:
        self._connection, self._prefix = connection, prefix
        self._options = shlex.quote(f"--prefix={prefix}") if prefix else ""
        probe = f"python3 -I - facts {self._options}"
        self.facts = json.loads(connection.output(probe, DEVICE / "install.py"))
        if not prefix and not self.facts["systemd"]:
            raise ValueError("it does not run systemd; use --prefix to install without a service")

    def install(self, bundle: Bundle) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            pack(bundle, archive := Path(scratch) / "bundle.tar")
            folder = self._connection.output(UPLOAD, archive, progress="Sending")
        if not re.fullmatch(r"/var/tmp/gazed\.\w+", folder):
            raise OSError(f"its shell printed {folder!r}; make it silent for ssh commands")
        installer = self._installer(f"{folder}/install.py", "install")
        self._connection.show(f"trap '' HUP; trap 'rm -rf {folder}' EXIT; {installer}")

    def rollback(self) -> None:
        script = f"{self.facts['home']}/current/install.py"
        self._connection.show(self._installer(shlex.quote(script), "rollback"))

    def _installer(self, script: str, action: str) -> str:
        sudo = "sudo" if self._connection.interactive else "sudo -n"
        privileged = self._prefix or self.facts["is_root"]
        return f"{'' if privileged else sudo} python3 -I {script} {action} {self._options}"


def install_on(remote: Remote, bundle: Bundle, dry_run: bool) -> None:
    facts = remote.facts
    check_fit(bundle.target, facts)
    if not dry_run:
        remote.install(bundle)
        return
    beside = f" beside {facts['current']}" if facts["current"] else ""
    settings = "keep its settings" if facts["has_settings"] else "give it settings"
    click.echo(f"Would install {bundle.release} in {facts['home']}{beside}, and {settings}")


def roll_back(remote: Remote, dry_run: bool) -> None:
    if not remote.facts["previous"]:
        raise ValueError("it has no earlier release to go back to")
    if dry_run:
        click.echo(f"Would go back from {remote.facts['current']} to {remote.facts['previous']}")
    else:
        remote.rollback()


def stage_in(
    folder: Path, bundle_for: BundleFor, debs: tuple[Path, ...], board: str, dry_run: bool
) -> None:
    rootfs, l4t = find_rootfs(folder)
    packages = [read_package(deb, rootfs) for deb in debs]
    bundle = bundle_for({"l4t": l4t})
    if l4t not in bundle.target["l4t"]:
        raise ValueError(
            f"the bundle is for {bundle.target['name']}, but {rootfs} is L4T R{l4t}; "
            "make another with `gazed bundle --jetpack`"
        )
    if (gap := argus_gap(rootfs, packages)) and uses_argus(bundle):
        raise ValueError(f"the settings name an Argus camera, which cannot start: {gap}")
    check_libuvc(bundle, rootfs, packages)
    if not dry_run:
        stage(bundle, rootfs, packages)
    click.echo(f"{'Would stage' if dry_run else 'Staged'} {bundle.release} in {rootfs}")
    click.echo(flashing_advice(rootfs, board))
    if gap and not (bundle.folder / "settings").exists():
        click.echo(f"An Argus camera could not start on this headset: {gap}.")


def bundle_source(
    scratch: Path, archive: Path | None, models: Path | None, config: Path | None
) -> BundleFor:
    """The user's bundle, or else one made for each kind of system that is met."""
    if archive:
        given = unpack(archive, scratch)
        return lambda facts: given

    @functools.cache
    def made_for(target: Target) -> Bundle:
        click.echo(f"Making a bundle for {target.name}")
        return assemble(Path(tempfile.mkdtemp(dir=scratch)), target, models, config)

    return lambda facts: made_for(target_of(facts))


@click.command(epilog="Example: gazed flash nvidia@192.168.55.1 --config headset.toml")
@click.argument("headsets", nargs=-1, metavar="[USER@HOST[:PORT]]...")
@click.option("--bundle", type=FILE, help="From `gazed bundle`. Default: make one now, from PyPI.")
@models_option
@config_option
@click.option("--dry-run", is_flag=True, help="Check everything and change nothing.")
@click.option("--rollback", is_flag=True, help="Go back to the release before.")
@click.option("--ssh-config", type=FILE, help="Read this instead of ~/.ssh/config.")
@click.option("--prefix", metavar="DIR", help="Install under this folder, without root or service.")
@click.option(
    "--rootfs",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Stage in this L4T root file system instead of a running headset.",
)
@click.option(
    "--deb",
    "debs",
    type=FILE,
    multiple=True,
    help="With --rootfs, a Debian package for the first boot to install; may be repeated.",
)
@click.option(
    "--board",
    type=click.Choice(list(FLASHERS)),
    default=next(iter(FLASHERS)),
    show_default=True,
    metavar="NAME",
    help=f"For the flashing command that --rootfs prints: {', '.join(FLASHERS)}.",
)
def flash(
    headsets: tuple[str, ...],
    bundle: Path | None,
    models: Path | None,
    config: Path | None,
    dry_run: bool,
    rollback: bool,
    ssh_config: Path | None,
    prefix: str | None,
    rootfs: Path | None,
    debs: tuple[Path, ...],
    board: str,
) -> None:
    """Install gazed on headsets as a service that streams after power-on.

    A release that fails its health check is undone. Settings and calibrations are kept.
    """
    if bool(headsets) == bool(rootfs) or (rootfs and (rollback or prefix)):
        raise click.UsageError("give USER@HOST, or else --rootfs without --rollback and --prefix")
    if debs and not rootfs:
        raise click.UsageError("--deb goes with --rootfs; on a running headset, use apt")
    if bundle and (models or config):
        raise click.UsageError(
            "a bundle holds its models and settings; give them to `gazed bundle`"
        )
    failed = []
    with tempfile.TemporaryDirectory() as scratch:
        bundle_for = bundle_source(Path(scratch), bundle, models, config)
        if rootfs:
            stage_in(rootfs, bundle_for, debs, board, dry_run)
        for headset in headsets:
            click.secho(headset, bold=True)
            try:
                with closing(Connection(headset, ssh_config)) as connection:
                    remote = Remote(connection, prefix)
                    if rollback:
                        roll_back(remote, dry_run)
                    else:
                        install_on(remote, bundle_for(remote.facts), dry_run)
            except (ValueError, OSError, RuntimeError) as error:
                click.echo(f"{headset}: {describe(error)}", err=True)
                failed.append(headset)
    if failed:
        raise click.ClickException(f"not done on {', '.join(failed)}")
