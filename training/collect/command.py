"""`gazed collect`."""

import shlex
import signal
import threading
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Literal

import click

from edge.cameras.claims import claim
from edge.commands.track import SIDES
from edge.console.server import PageServer
from edge.console.settings import ConsoleSettings
from edge.daemon.mounting import as_recorded
from edge.daemon.settings import Settings, load_settings
from edge.labels.eyes import LABELS, PERSON, UNCHECKED
from edge.sources.replay import open_eyes
from edge.tracking.trackers import open_tracker
from firmware_bridge.sample import Eye
from training.collect.choosing import offer_frames
from training.collect.dataset import Dataset
from training.collect.footage import Reel, open_reels
from training.collect.protocol import Capture
from training.collect.routes import collection_routes

FRAMES, MOST_FRAMES = 50, 2000


@click.command()
@click.argument("folder", type=Path, default="collected")
@click.option(
    "--from",
    "footage",
    multiple=True,
    type=Path,
    metavar="INPUT",
    help="A video, a recording, a folder of images or a labelled folder. It is only read.",
)
@click.option(
    "--frames",
    type=click.IntRange(1, MOST_FRAMES),
    help=f"How many to take from the footage.  [default: {FRAMES}]",
)
@click.option("--camera", type=SIDES, help="The only eye of a recording to use.")
@click.option("--half", type=SIDES, help="The half to use, of footage that shows two eyes.")
@click.option("--eye", "sources", multiple=True, metavar="SOURCE", help="Right, then left.")
@click.option("--config", type=Path, metavar="FILE", help="Take the eye cameras from settings.")
@click.option("--subject", default="wearer", show_default=True, help="Who wears the headset.")
@click.option("--models", type=Path, metavar="DIR", help="The models that propose the labels.")
@click.option("--port", type=click.IntRange(0, 65535), default=8081, show_default=True)
@click.option("--host", default="127.0.0.1", show_default=True, help="Any other needs a token.")
def collect(
    folder: Path,
    footage: tuple[Path, ...],
    frames: int | None,
    camera: Eye | None,
    half: Literal["left", "right"] | None,
    sources: tuple[str, ...],
    config: Path | None,
    subject: str,
    models: Path | None,
    port: int,
    host: str,
) -> None:
    """Gather eye images in FOLDER, and correct their labels in a browser.

    The images come --from existing footage, or from a camera. With neither, it opens FOLDER to go
    on correcting.

    \b
    Examples:
      gazed collect my-headset --from eye.mp4
      gazed collect my-headset --eye /dev/video0 --subject ada
    """
    if footage and (sources or config):
        raise click.UsageError("take images --from footage, or from a camera, one at a time")
    if not footage and (frames or camera or half):
        raise click.UsageError("--frames, --camera and --half go with --from")
    if folder.is_file():
        raise ValueError(f"{folder} is a file; run: gazed collect NEW-FOLDER --from {folder}")
    reels = [reel for path in footage for reel in open_reels(path, camera, half)]
    _check_apart(folder, reels)
    settings = load_settings(config) if config else Settings()
    settings = as_recorded(settings.with_eyes(sources, {"models": models}))
    cameras = settings.cameras.eyes
    if settings.face:
        raise ValueError(f"{config} is for a webcam; gazed collect takes eye cameras")
    if not (cameras or reels or (folder / LABELS).exists()):
        raise ValueError(
            f"{folder} has no labels to correct; take images from footage with "
            "`gazed collect NEW-FOLDER --from INPUT`, or from a camera with --eye"
        )

    with ExitStack() as stack:
        for held in {folder, *(it.device for it in cameras.values() if it.device)}:
            stack.enter_context(claim(str(held.resolve())))
        dataset, capture, eyes = Dataset(folder), None, None
        if reels:
            _take_frames(dataset, reels, frames or FRAMES, subject.strip(), settings.models)
        if cameras:
            tracker = stack.enter_context(closing(open_tracker(settings.models, stills=True)))
            capture = Capture(dataset, subject.strip(), cameras, tracker.track)
            eyes = stack.enter_context(closing(open_eyes(cameras)))
            while not eyes.newest_frames(0.1) and not eyes.finished:
                pass  # a camera that cannot open raises here, before an address is offered
        page, routes = Path(__file__).parent / "page", collection_routes(dataset, capture)
        server = PageServer(ConsoleSettings(host=host, port=port), page, routes)
        stack.callback(server.close)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            click.echo(f"Open {server.url}\nChanges are saved at once. Ctrl-C ends this.")
            while eyes and capture and not eyes.finished:
                for eye, frame, _ in eyes.newest_frames(0.1):
                    capture.add(eye, frame.capture_ns, cameras[eye].view.apply(frame.pixels))
            threading.Event().wait()

    _say_what_is_next(dataset, shlex.quote(str(folder)))


def _check_apart(folder: Path, reels: list[Reel]) -> None:
    for reel in reels:
        if folder.resolve().is_relative_to(reel.path.resolve()):
            raise ValueError(f"writing to {folder} would alter {reel.path}; name one outside it")


def _take_frames(
    dataset: Dataset, reels: list[Reel], count: int, subject: str, models: Path | None
) -> None:
    """An input gives no new frames while some of its own still wait, so a restart goes on."""
    waiting = [it.file.partition("/")[0] for it in dataset.labels() if dataset.waits(it)]
    if begun := {reel.path for reel in reels if reel.name in waiting}:
        click.echo(f"Going on with the {len(waiting)} frames that wait to be checked.", err=True)
    if new := list({it.name: it for it in reels if it.path not in begun}.values()):
        taken = offer_frames(dataset, new, count, subject, models)
        fewer = " The footage has no others that differ from these." if taken < count else ""
        click.echo(f"Took {taken} frames.{fewer}", err=True)


def _say_what_is_next(dataset: Dataset, folder: str) -> None:
    authors = [label.labelled_by for label in dataset.labels()]
    click.echo(f"\nA person has checked {authors.count(PERSON)} of {len(authors)} images.")
    if set(authors) - {PERSON}:
        click.echo(f"To go on checking:\n  gazed collect {folder}")
    if set(authors) - {UNCHECKED}:
        click.echo(f"To fine-tune the models:\n  gazed train {folder} --fine-tune --out my-models")
