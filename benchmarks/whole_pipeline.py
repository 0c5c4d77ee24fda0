"""All the work for one eye, beside Detector2D and pye3d: python -m benchmarks.whole_pipeline DATA

The pipeline finds the pupil and the lids, learns the eye model, checks the fit and maps gaze. What
the daemon does between frames or in its side process is counted too. Each video is played once, at
its own rate of frames, so the time includes getting to know the eye. Times are of one thread's CPU.

pye3d is given gazed's sure pupils only, which spares it its own slow search for the others.
"""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from time import thread_time

import click
import numpy as np

from benchmarks.daemon_rig import SCENE_LENS
from benchmarks.eye_clips import Clip, by_pye3d, tracked
from benchmarks.peers import TURN_FRAMES, open_peers
from benchmarks.table import format_table
from benchmarks.tracking import TIMED
from calibration.eyeball import EyeMap, Placement
from calibration.model import Calibration, MountedCamera
from edge.calibrating.keeper import Keeper
from edge.calibrating.remembering import SKETCH_EVERY_S, remembering, sketch_of
from edge.core.frame import Arrival, Frame
from edge.core.services import Services
from edge.core.view import View
from edge.inference.backends import Backend, choose_backend
from edge.pipeline.eye_model import EyeModel, optics_of
from edge.pipeline.pipeline import Pipeline
from edge.pipeline.rig import Headset
from edge.pipeline.slippage import Slippage
from edge.sources.footage import open_footage
from edge.sources.stored import arrivals_of, timed
from firmware_bridge.sample import Eye, GazeSample

VIEWS: dict[Eye, View] = {"right": View()}
FOCAL_WIDTHS = 283 / 192  # a Pupil Core's, which pye3d is told for every video
RADIUS_IRISES = 0.87


def calibration_of(clip: Clip, frames: list[Frame]) -> Calibration:
    """Most videos have no targets. So this has the eye model's ball, or else a usual one."""
    sure = [(it.x, it.y, it.iris_px) for it, sure in zip(clip.eyes, clip.sure, strict=True) if sure]
    x, y, iris_px = np.nanmedian(np.array(sure, float), axis=0).tolist()
    model, radius_px = EyeModel(optics_of(View(), clip.size)), RADIUS_IRISES * iris_px
    for eye, frame in zip(clip.eyes, frames, strict=True):
        model.learn(eye, frame.capture_ns)
    if ball := model.learner.ball:
        x, y, radius_px = ball.centre_px.real, ball.centre_px.imag, ball.radius_px
    eye_map = EyeMap(
        centre_px=(x, y),
        to_ball=((1 / radius_px, 0), (0, 1 / radius_px)),
        perspective=0.06,
        to_scene=((1, 0, 0), (0, 1, 0), (0, 0, 1)),
        placement=Placement(origin_mm=(31, 20, -25), distance_mm=1000, error_deg=1),
    )
    views = {"right": MountedCamera(size=clip.size)}
    calibration = Calibration(eyes={"right": eye_map}, lens=SCENE_LENS, views=views)
    step = max(round(SKETCH_EVERY_S / np.median(np.diff(clip.times_s))), 1)
    shown = zip(frames[::step], clip.eyes[::step], strict=True)
    sketches = [it for frame, eye in shown if (it := sketch_of(frame.pixels, eye, View()))]
    return remembering(calibration, {"right": sketches})


@contextmanager
def whole(backend: Backend, calibration: Calibration) -> Iterator[Callable[[Arrival], GazeSample]]:
    keeper = Keeper("headset", dict.fromkeys(VIEWS, ""), calibration)
    slow = Services(Slippage(keeper, VIEWS))
    pipeline = Pipeline(
        Headset(), VIEWS, keeper, models=backend.models, open_runner=backend.open_runner
    )

    def process(arrival: Arrival) -> GazeSample:
        (moment,) = pipeline.sample(pipeline.track([arrival]), arrival.frame.capture_ns)
        slow.share([arrival], [moment.sample])
        for stage in pipeline.stages:
            stage.catch_up()
        return moment.sample

    with closing(pipeline):
        yield process


def measure(video: Path, backend: Backend, pye3d: Path) -> list[float]:
    """Milliseconds for a frame, of gazed, Detector2D and pye3d, and the percentage with gaze."""
    with open_footage(video) as footage:
        arrivals = arrivals_of(list(timed("right", iter(footage))))
    frames = [it.frame for it in arrivals]
    shown = ((it.capture_ns / 1e9, it.pixels) for it in frames)
    clip = tracked(shown, FOCAL_WIDTHS * frames[0].size[0], backend.models)
    detect, ours_s, theirs_s, valid = open_peers()["Detector2D"], 0.0, 0.0, 0
    with whole(backend, calibration_of(clip, frames)) as process:
        for start in range(0, len(frames), TURN_FRAMES):
            started_s = thread_time()
            valid += sum(process(it).valid for it in arrivals[start : start + TURN_FRAMES])
            between_s = thread_time()
            for frame in frames[start : start + TURN_FRAMES]:
                detect(frame.pixels)
            ours_s, theirs_s = ours_s + between_s - started_s, theirs_s + thread_time() - between_s
    pye3d_s = by_pye3d(pye3d, clip, hindsight=False).frame_s * int(clip.sure.sum())
    return [it / len(frames) for it in (1e3 * ours_s, 1e3 * theirs_s, 1e3 * pye3d_s, 100 * valid)]


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--pye3d", type=Path, required=True, metavar="PYTHON", help="One that has pye3d.")
@click.option("--models", type=Path)
def main(data: Path, pye3d: Path, models: Path | None) -> None:
    backend = choose_backend("auto", models)
    figures = {video: measure(data / video, backend, pye3d) for video in TIMED}
    figures["mean"] = np.mean(list(figures.values()), axis=0).tolist()
    rows: list[list[object]] = [
        [f"ms, on {backend.name}", "gazed", "Detector2D", "pye3d", "times as fast", "gaze, %"]
    ]
    for name, (ours, detector, model, valid) in figures.items():
        rows.append([name, ours, detector, model, f"{(detector + model) / ours:.1f}", round(valid)])
    click.echo(format_table(rows, decimals=3))


if __name__ == "__main__":
    main()
