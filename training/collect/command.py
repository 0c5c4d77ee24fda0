"""`gazed collect`."""

import shlex
import signal
import threading
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import click

from edge.cameras.claims import claim
from edge.console.server import PageServer
from edge.console.settings import ConsoleSettings
from edge.daemon.mounting import as_recorded
from edge.daemon.settings import Settings, load_settings
from edge.labels.eyes import labels_file
from edge.sources.replay import open_eyes
from edge.tracking.trackers import open_tracker
from training.collect.dataset import Dataset
from training.collect.protocol import Capture
from training.collect.routes import collection_routes


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default="collected")
@click.option("--eye", "sources", multiple=True, metavar="SOURCE", help="Right, then left.")
@click.option("--config", type=Path, metavar="FILE", help="Take the eye cameras from settings.")
@click.option("--subject", default="wearer", show_default=True, help="Who wears the headset.")
@click.option("--models", type=Path, metavar="DIR", help="The models that propose the labels.")
@click.option("--port", type=click.IntRange(0, 65535), default=8081, show_default=True)
@click.option("--host", default="127.0.0.1", show_default=True, help="Any other needs a token.")
def collect(
    folder: Path,
    sources: tuple[str, ...],
    config: Path | None,
    subject: str,
    models: Path | None,
    port: int,
    host: str,
) -> None:
    """Capture eye images into FOLDER, and correct their labels, in a browser.

    Without a camera, it opens FOLDER for correcting only.

    \b
    Example:
      gazed collect my-headset --eye /dev/video0 --subject ada
    """
    settings = load_settings(config) if config else Settings()
    settings = as_recorded(settings.with_eyes(sources, {"models": models}))
    cameras = settings.cameras.eyes
    if settings.face:
        raise ValueError(f"{config} is for a webcam; gazed collect takes eye cameras")
    if not cameras:
        try:
            labels_file(folder)
        except ValueError:
            raise ValueError(
                f"{folder} has no labels to correct; capture some with --eye"
            ) from None

    with ExitStack() as stack:
        for held in {folder, *(camera.device for camera in cameras.values() if camera.device)}:
            stack.enter_context(claim(str(held.resolve())))
        dataset, capture, eyes = Dataset(folder), None, None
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

    if images := sum(sequence["frames"] for sequence in dataset.overview()["sequences"]):
        click.echo(
            f"\n{folder} holds {images} labelled images. To fine-tune the models on them:\n"
            f"  gazed train {shlex.quote(str(folder))} --fine-tune --out my-models"
        )
