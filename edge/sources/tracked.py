"""Tracks one stored eye camera, in this process. `workers` does the same in another."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from edge.core.frame import Arrival
from edge.core.view import View
from edge.files.shots import Footage, read_ahead
from edge.inference.backends import settled_backend
from edge.pipeline.pipeline import Pipeline
from edge.pipeline.rig import Rig
from edge.sources.footage import open_footage
from edge.sources.stored import arrivals_of, timed
from firmware_bridge.sample import Eye, EyeSample


@dataclass(frozen=True)
class StoredCamera:
    """All that decides what is found in its frames. Their times count from `start_ns`."""

    source: Path
    name: Eye
    view: View
    rig: Rig
    models: Path | None = None
    backend: str = "auto"
    stills: bool = False
    start_ns: int = 0


class Seen(NamedTuple):
    """A frame, once it is tracked."""

    time_ns: int
    camera: Eye
    number: int
    file: str
    time_s: float | None  # as it is stored
    arrival: Arrival | None = None  # None for a corrupt frame
    eyes: tuple[EyeSample, ...] = ()
    found: Any = None  # all that the tracker tells, which a worker does not pass on


def tracked(
    camera: StoredCamera, first: int = 0, ahead: bool = True
) -> Generator[Seen, None, None]:
    """From frame number `first` on. `ahead` decodes on a thread, which needs a core to spare."""
    rig, name = camera.rig, camera.name
    backend = settled_backend(camera.backend, camera.models or rig.shipped_models)
    pipeline = Pipeline(
        rig,
        {name: camera.view},
        models=backend.models,
        open_runner=backend.open_runner,
        stills=camera.stills,
    )
    with (
        closing(pipeline),
        open_footage(camera.source, name=name, packed=True) as packed,
        Footage((it if it.index < first else it.unpacked() for it in packed), None) as footage,
    ):
        shots = read_ahead(footage) if ahead else iter(footage)
        for stored in islice(timed(name, shots, camera.start_ns), first, None):
            about = stored.time_ns, name, stored.shot.index, stored.shot.file, stored.shot.time_s
            if arrivals := arrivals_of([stored]):
                eyes = tuple([sighting.found for sighting in pipeline.track(arrivals)])
                yield Seen(*about, arrivals[0], eyes, pipeline.found[name])
            else:
                yield Seen(*about)
            if pipeline.trackers[name].two_eyes:
                raise ValueError(
                    f"{camera.source} shows two eyes; choose one with "
                    "gazed track --half left or --half right"
                )
