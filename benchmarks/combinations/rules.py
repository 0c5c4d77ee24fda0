"""What must hold after any sequence. Each rule yields its faults, and none depends on timing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.combinations.world import EYE_HZ, Situation
from benchmarks.screens import screen_errors_deg
from calibration.lens import angles_deg, resized_px, unit
from edge.recording.pupil_terms import px_from_norm
from edge.recording.reader import open_recording
from edge.simulator.scene import SCENE_SIZE, scene_lens
from firmware_bridge import GazeSample

# No sample may be off by more than the first, nor ten in a row by more than the second, unless
# that is within twice the error which they own to.
MOST_OFF_DEG, LASTING_DEG, LASTING_SAMPLES = 6.0, 3.0, 10
ON_SURFACE_DEG = 8.0  # more, as the head's movement is carried on from ten scene frames a second
SETTLED_FRAMES = 20
SAME_PX, SAME_LOOK_DEG = 0.01, 3.0  # OSC's angles are from the eyes, not from the scene camera

Shown = Sequence[tuple[int, Situation]]


class Judged(NamedTuple):
    time_us: int
    error_deg: float
    owned_deg: float
    on_surface_deg: float  # NaN without a position there
    sample: GazeSample


@dataclass
class Take:
    """A recording that the daemon said it had begun."""

    folder: Path
    labels: list[str] = field(default_factory=list)  # of the annotations that it accepted
    whole: bool = True  # neither was its process killed, nor its disk full


def judged(shown: Shown, samples: Mapping[int, GazeSample]) -> list[Judged]:
    """Every valid sample that bears the time of a frame."""
    found = []
    for index, (time_us, now) in enumerate(shown):
        if (sample := samples.get(time_us)) is None or not sample.valid:
            continue
        gaze_px = np.array([[sample.gaze_x, sample.gaze_y]])
        rays = np.concatenate(
            [now.headset.lens.rays(resized_px(gaze_px, it, SCENE_SIZE)) for it in now.scene_sizes]
        )
        # A late eye is paired with a later frame of the other, and gaze then lies between the two.
        path = np.array([_true_ray(*it) for it in shown[_since(shown, samples, index) : index + 1]])
        steps = np.linspace(0, 1, 30)[:, None, None] * (path - path[-1])
        way = unit((path[-1] + steps).reshape(-1, 3))
        errors_deg = [angles_deg(way, ray).min() for ray in rays]
        steady = all(it == now for _, it in shown[max(index - SETTLED_FRAMES, 0) : index])
        on_surface = screen_errors_deg(now.headset, [sample])[0] if steady else np.nan
        found.append(
            Judged(
                time_us,
                min(errors_deg) if now.worn else 180.0,
                sample.error_deg or 0.0,
                on_surface - angles_deg(path, path[-1]).max(),
                sample,
            )
        )
    return found


def gaze_is_right(valid: Sequence[Judged]) -> Iterator[str]:
    if len(valid) < LASTING_SAMPLES:
        yield f"only {len(valid)} samples could be judged"
        return
    times_us, errors_deg, owned_deg, on_surface_deg = np.array([it[:4] for it in valid]).T
    off = errors_deg > np.maximum(LASTING_DEG, 2 * owned_deg)
    lasting = np.r_[sliding_window_view(off, LASTING_SAMPLES).all(axis=1), [False] * 9]
    for what, wrong, degrees in (
        ("valid gaze was", off & (errors_deg > MOST_OFF_DEG), errors_deg),
        ("valid gaze stayed", lasting, errors_deg),
        ("a place on the screen was", on_surface_deg > errors_deg + ON_SURFACE_DEG, on_surface_deg),
    ):
        if wrong.any():
            first_s, last_s = times_us[wrong][[0, -1]] / 1e6
            yield (
                f"{what} up to {degrees[wrong].max():.1f}° off, in {wrong.sum()} samples from "
                f"{first_s:.2f} to {last_s:.2f}, owning to {np.median(owned_deg[wrong]):.1f}°; the "
                f"first is {valid[wrong.argmax()].sample}"
            )


def outputs_agree(heard: Mapping[str, Mapping[int, Any]], shown: Shown) -> Iterator[str]:
    """With UDP, wherever both have a sample."""
    sizes = {size for _, now in shown for size in now.scene_sizes}
    for output, given in heard.items():
        for time_us in sorted(given.keys() & heard["udp"].keys()):
            if not _agrees(output, given[time_us], heard["udp"][time_us], sizes):
                yield f"{output} gave {given[time_us]}, and UDP {heard['udp'][time_us]}"
                break


def osc_agrees(
    looks_deg: Sequence[tuple[float, ...]], samples: Mapping[int, GazeSample], shown: Shown
) -> Iterator[str]:
    """Its messages bear no time, so each is sought among all the valid samples."""
    gaze_px = np.array([(it.gaze_x, it.gaze_y) for it in samples.values() if it.valid])
    if len(looks_deg) > len(gaze_px):
        yield f"OSC sent {len(looks_deg)} looks for {len(gaze_px)} valid samples"
        return
    sizes = {size for _, now in shown for size in now.scene_sizes}
    places_px = np.concatenate([resized_px(gaze_px, size, SCENE_SIZE) for size in sizes])
    rays = scene_lens("pinhole").rays(places_px)
    for pitch, yaw in np.radians(looks_deg).reshape(-1, 2, 2).mean(axis=1):
        look = np.array([np.cos(pitch) * np.sin(yaw), np.sin(pitch), np.cos(pitch) * np.cos(yaw)])
        if angles_deg(rays, look).min() > SAME_LOOK_DEG:
            yield f"OSC sent a look that no valid sample has: {look}"
            return


def recordings_hold(
    folder: Path, takes: Sequence[Take], samples: Mapping[int, GazeSample], dropped: bool
) -> Iterator[str]:
    """Any that holds samples opens and agrees. Unless samples were `dropped`, none is missing."""
    for take in takes:
        if take.whole and not (take.folder / "samples.csv").exists():
            yield f"the recording {take.folder.name} is gone"
    for table in sorted(folder.glob("*/samples.csv")):
        recording, name = open_recording(table.parent), table.parent.name
        stored = {round(it.capture_ns / 1e3): it for it in recording.samples()}
        yield from outputs_agree({"udp": samples, f"the recording {name}": stored}, ())
        for take in (it for it in takes if it.whole and it.folder == table.parent):
            labels = {note.details["label"] for note in recording.annotations()}
            if lost := set(take.labels) - labels:
                yield f"the recording {name} lacks the annotations {lost}"
            if not dropped and (np.diff([it.sequence for it in stored.values()]) != 1).any():
                yield f"the recording {name} lacks samples"
            for camera in recording.cameras:
                with recording.footage(camera) as footage:
                    if any(shot.pixels is None for shot in footage):
                        yield f"the recording {name} has a damaged {camera} frame"


def _since(shown: Shown, samples: Mapping[int, GazeSample], index: int) -> int:
    """The last frame before this one that gave a sample, or else that of a second earlier."""
    earlier = range(max(index - EYE_HZ, 0), index)
    return next((it for it in reversed(earlier) if shown[it][0] in samples), earlier.start)


def _true_ray(time_us: int, now: Situation) -> np.ndarray:
    return unit(np.array(now.headset.truth(time_us / 1e6).point_mm))


def _agrees(output: str, given: Any, sample: GazeSample, sizes: set[tuple[int, int]]) -> bool:
    if output in ("udp", "serial", "client", "client's frames"):
        return given == sample
    if isinstance(given, GazeSample):
        if (given.sequence, given.reason) != (sample.sequence, sample.reason):
            return False
        given = (given.gaze_x, given.gaze_y) if given.valid else None
    if given is None or not sample.valid:
        return given is None and not sample.valid
    places = [px_from_norm(given, size) for size in sizes] if output == "pupil_api" else [given]
    gaze_px = np.array([sample.gaze_x, sample.gaze_y])
    return any(np.allclose(it, gaze_px, atol=SAME_PX) for it in places)
