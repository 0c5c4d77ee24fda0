"""`gazed doctor`."""

import json
import logging
import os
from pathlib import Path

import click

from edge.daemon.settings import Settings, load_settings
from edge.doctor.examine import examine
from edge.doctor.finding import Finding
from edge.doctor.report import gather, report_text
from edge.files.atomic import replacing
from edge.files.outputs import check_text_output

SERVICE_SETTINGS = Path("/etc/gazed/gazed.toml")
COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


def _write_report(path: Path, settings: Settings) -> list[Finding]:
    check_text_output(path)
    if path.is_file() and path.stat().st_size and b'"findings"' not in path.read_bytes()[:100]:
        raise ValueError(f"{path} is not an earlier report; choose another name")
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    with replacing(path) as scratch, scratch.open("w") as file:  # fails before the long wait
        sections = gather(settings)
        findings = list(examine(settings))  # after the trials, so that they tell of them
        file.write(report_text(sections, findings))
    return findings


@click.command(epilog="Example: gazed doctor --config headset.toml --report report.json")
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help=f"Also check the devices that these settings name. Default: {SERVICE_SETTINGS}, if any.",
)
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also try every engine, and write a file to send us. It holds no image or secret.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
def doctor(config: Path | None, report: Path | None, as_json: bool) -> None:
    """Check this machine, and name a remedy for whatever is amiss."""
    if not config and os.access(SERVICE_SETTINGS, os.R_OK):
        config = SERVICE_SETTINGS
    settings = load_settings(config) if config else Settings()
    findings = _write_report(report, settings) if report else list(examine(settings))
    if as_json:
        click.echo(json.dumps([finding._asdict() for finding in findings]))
    else:
        for check, level, detail, remedy in findings:
            click.echo(f"{click.style(f'{level:8}', COLOURS[level])} {check:13} {detail}")
            if remedy:
                click.echo(f"{'':22} Remedy: {remedy}")
    if report:
        click.echo(f"Wrote {report}.", err=True)
    if problems := [finding.check for finding in findings if finding.level == "problem"]:
        raise click.ClickException(f"gazed cannot run as set up; see {', '.join(problems)} above")
