"""Gaze on screens: `python -m benchmarks.screens [DATA]`. The peer is `pupil-apriltags`."""

import json
import sys
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from benchmarks.daemon_rig import jpeg_of
from benchmarks.table import format_table
from calibration.fit import ASSUMED_FOV_DEG
from calibration.lens import Lens, angles_deg, unit
from calibration.surface import SQUARE, Surface, on_plane
from edge.calibrating import tags as tag_images
from edge.calibrating.files import load_lens
from edge.calibrating.settings import CalibrationSettings
from edge.calibrating.surfaces import SurfaceStore
from edge.core.frame import Frame
from edge.core.services import Service
from edge.files.images import decode_jpeg
from edge.pipeline.surface_finder import SurfaceFinder, SurfaceLocator
from edge.simulator.behaviour import posture
from edge.simulator.headset import VirtualHeadset
from edge.simulator.rehearsal import Rehearsal
from edge.simulator.scene import MARKER_PX, wall_point
from edge.simulator.screen import SCREEN, SHRUNK, hidden_tags, reading_head_deg
from firmware_bridge.sample import CameraName, Eye, EyeSample, EyeState, GazeSample

SCENE_LATENCY_NS = 40_000_000  # from a scene frame's exposure until the eyes' process has it
FRAME_NS = 33_333_333


def against_player(folder: Path, lens: Lens | None = None) -> tuple[float, np.ndarray]:
    """The share of Player's positions on the surface that are placed, and their distances."""
    lens = lens or load_lens(folder / "scene.json")
    layout = json.loads((folder / "layout.json").read_text())
    locator = SurfaceLocator([Surface(name="it", size=(1, 1), unit="mm", tags=layout)], lens)
    frames: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
    for frame, id_, *corners in np.loadtxt(folder / "tags.csv", delimiter=",", skiprows=1):
        frames[int(frame)][int(id_)] = np.reshape(corners, (4, 2))
    placed = {frame: locator.place(frames[frame], frame * FRAME_NS) for frame in sorted(frames)}
    gaze = np.loadtxt(folder / "gaze.csv", delimiter=",", skiprows=1)
    gaze = gaze[((gaze[:, 4:] >= 0) & (gaze[:, 4:] <= 1)).all(axis=1)]
    misses = [  # Player takes each sample to be of its frame's instant
        np.hypot(*(placement.position(x, y, placement.time_ns) - row[4:]))
        for row, (x, y) in zip(gaze, on_plane(lens, gaze[:, 2:4]), strict=True)
        for placement in placed.get(int(row[0]), ())
    ]
    return len(misses) / len(gaze), np.array(misses)


class Late(Service):
    """Gives a service each scene frame as late as a daemon would."""

    def __init__(self, service: Service) -> None:
        self._service, self._waiting = service, deque[Frame]()

    def wants_frames(self, camera: CameraName) -> bool:
        return camera == "scene"

    def on_frame(self, camera: CameraName, frame: Frame) -> None:
        self._waiting.append(frame)

    def on_sample(self, sample: GazeSample) -> None:
        while self._waiting and self._waiting[0].capture_ns + SCENE_LATENCY_NS <= sample.capture_ns:
            self._service.on_frame("scene", self._waiting.popleft())
        self._service.on_sample(sample)


def screen_errors_deg(headset: VirtualHeadset, samples: list[GazeSample]) -> np.ndarray:
    """Seen from the wearer's place. NaN for a sample without a position."""
    options, errors = headset.options, []
    mm_per_px = options.marker_mm / MARKER_PX / SHRUNK
    for sample in samples:
        spot = sample.on(SCREEN.name)
        truth = wall_point(options, posture(options, headset.time_s(sample.capture_ns)).look_deg)
        point_px = (spot.x, spot.y) if spot else (np.nan, np.nan)
        point = np.append((point_px - np.divide(SCREEN.size, 2)) * mm_per_px, truth[2])
        errors.append(angles_deg(unit(point), unit(truth)))
    return np.array(errors)


class Reader(Rehearsal):
    """A wearer who has calibrated, and now reads. Unless `tracked`, the pupils are exact."""

    def __init__(self, options: str, folder: Path, tracked: bool = True) -> None:
        settings = CalibrationSettings(folder=folder)
        super().__init__(
            VirtualHeadset(f"sim:{options}"), settings, None if tracked else self._exact
        )
        self.perform("calibrate")
        self.headset = VirtualHeadset(f"sim:{options},task=read")
        store = SurfaceStore(folder / "surfaces.json")
        store.add_framed(SCREEN.name, SCREEN.size, SCREEN.unit)
        lens_of = self.calibrator.scene_lens
        self.finder = SurfaceFinder(store, self.keeper, lens_of, self.notices.append)
        self.add(Late(self.finder))

    def _exact(self, eye: Eye, time_s: float) -> EyeSample:
        return EyeSample(EyeState.OPEN, *self.headset.pupil(eye, time_s)[:2], confidence=1)


def reading(reader: Reader, seconds: float) -> list[object]:
    headset, samples = reader.headset, [sample for sample in reader.play(seconds) if sample.valid]
    errors = screen_errors_deg(headset, samples)
    hiding = np.array([bool(hidden_tags(headset.time_s(it.capture_ns))) for it in samples])
    means = (np.nanmean(errors[part]) for part in (..., hiding))
    in_scene = headset.errors_deg(samples).mean()
    return [100 * np.isfinite(errors).mean(), *means, np.nanquantile(errors, 0.95), in_scene]


def filmed(photo: np.ndarray, frames: int, speed: float = 1) -> Iterator[np.ndarray]:
    """A photo as a turning camera would film it, with 16 ms of blur, noise and JPEG's losses."""
    size, rng = photo.shape[1::-1], np.random.default_rng(0)
    camera = np.array(Lens.from_fov(size, ASSUMED_FOV_DEG).camera_matrix)

    for time_s in np.arange(frames) / 30:
        start, end = (np.radians(reading_head_deg(speed * (time_s + it))) for it in (0, 0.016))
        (right, down), step_px = (start + end) / 2, camera[0, 0] * (end - start) * (1, -1)
        turn = camera @ cv2.Rodrigues(np.array([down, right, 0]))[0] @ np.linalg.inv(camera)
        pixels = cv2.warpPerspective(photo, turn, size, borderMode=cv2.BORDER_REPLICATE)
        pixels = tag_images.smeared(pixels, step_px)
        noisy = (pixels + rng.normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8)
        yield decode_jpeg(jpeg_of(noisy), colour=False)


def following(photo: np.ndarray, speed: float, frames: int = 90) -> list[object]:
    """Milliseconds a frame and tags found, ours and the peer's. Ours includes the pose."""
    lens, tags = Lens.from_fov(photo.shape[1::-1], ASSUMED_FOV_DEG), tag_images.search(photo)
    low, high = (edge(np.concatenate([*tags.values()]), axis=0) for edge in (np.min, np.max))
    surface = Surface.marked("it", (1, 1), "mm", low + SQUARE * (high - low), tags, lens)
    locator = SurfaceLocator([surface], lens)

    def ours(pixels: np.ndarray, time_ns: int) -> Collection[int]:
        locator.place(found := locator.find(pixels, time_ns), time_ns)
        return found

    finders: list[Callable[[np.ndarray, int], Collection[int]]] = [ours]
    if find_spec("pupil_apriltags"):
        from pupil_apriltags import Detector

        # Capture's own settings, on one thread, since time on all threads would count.
        peer = Detector("tag36h11", nthreads=1, quad_decimate=2.0, decode_sharpening=1.0)
        finders.append(lambda pixels, _: [it.tag_id for it in peer.detect(pixels)])
    spent_ms, counts = np.zeros(len(finders)), [0] * len(finders)
    for frame, pixels in enumerate(filmed(photo, frames, speed)):
        for n, find in enumerate(finders):
            started_s = time.process_time()
            counts[n] += len(find(pixels, frame * FRAME_NS))
            spent_ms[n] += 1e3 * (time.process_time() - started_s) / frames
    absent = [None] * (2 - len(finders))
    return [*spent_ms.tolist(), *absent, *counts, *absent]


def main(data: Path | None) -> None:
    cv2.setNumThreads(0)
    scene = cv2.resize(VirtualHeadset("sim:task=read").pixels("scene", 0)[60:420], (1280, 720))
    photos = {"virtual screen": cv2.cvtColor(scene, cv2.COLOR_BGR2GRAY)}
    if data:
        rows: list[list[object]] = [["Against Pupil Player", "placed", "p50", "p95"]]
        assumed = Lens.from_fov((1280, 720), ASSUMED_FOV_DEG)
        for name, lens in {"with the lens": None, "with no intrinsics": assumed}.items():
            placed, misses = against_player(data / "surface", lens)
            rows.append([name, f"{placed:.1%}", *np.quantile(misses, (0.5, 0.95))])
        print(format_table(rows, 4), end="\n\n")
        photos |= {
            it.stem: decode_jpeg(it.read_bytes(), colour=False)
            for it in sorted(data.glob("markers/headset*"))
        }
    rows = [["Following tags in 720p", "ms", "peer's ms", "tags", "peer's tags"]]
    for name, photo in photos.items():
        rows += [[f"{name}, {30 * it}°/s", *following(photo, it)] for it in (1, 3)]
    print(format_table(rows, 2), end="\n\n")
    rows = [["Reading a screen", "placed %", "mean °", "two hidden °", "p95 °", "in the scene °"]]
    for options in ("wearer=0", "wearer=1", "wearer=2,lens=wide", "wearer=3,realistic=1"):
        with tempfile.TemporaryDirectory() as folder:
            rows.append([options, *reading(Reader(options, Path(folder)), 20)])
    print(format_table(rows, 2))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
