"""Tracks one stored eye camera. `beside` and `workers` bring other cores to that."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, fields
from itertools import chain, islice
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from edge.core.frame import Arrival
from edge.core.view import View
from edge.files.shots import Footage, batches, read_ahead
from edge.inference.backends import settled_backend
from edge.pipeline.pipeline import Pipeline
from edge.pipeline.rig import Rig
from edge.sources.footage import open_footage
from edge.sources.stored import Stored, arrivals_of, timed
from firmware_bridge.sample import Eye, EyeSample, EyeState

EYE_FIELDS = tuple(field.name for field in fields(EyeSample))
values_of_eye = attrgetter(*EYE_FIELDS)  # plain, to be stored or sent
_STATES = {state.value: state for state in EyeState}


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

    def pipeline(self) -> Pipeline:
        """One that only tracks."""
        backend = settled_backend(self.backend, self.models or self.rig.shipped_models)
        return Pipeline(
            self.rig,
            {self.name: self.view},
            models=backend.models,
            open_runner=backend.open_runner,
            stills=self.stills,
        )

    @contextmanager
    def frames(self, first: int = 0, ahead: bool = False) -> Iterator[Iterator[Stored]]:
        """From number `first` on. `ahead` decodes on a thread, which needs a core to spare."""
        with (
            open_footage(self.source, name=self.name, packed=True) as packed,
            Footage((it if it.index < first else it.unpacked() for it in packed), None) as footage,
        ):
            # Decoding and tracking take turns by the batch, so that each finds the cache warm.
            in_turns = chain.from_iterable(batches(footage, attrgetter("size_bytes")))
            shots = read_ahead(footage) if ahead else in_turns
            yield islice(timed(self.name, shots, self.start_ns), first, None)

    def check_one_eye(self, pipeline: Pipeline) -> None:
        if pipeline.trackers[self.name].two_eyes:
            raise ValueError(
                f"{self.source} shows two eyes; choose one with "
                "gazed track --half left or --half right"
            )


class Seen(NamedTuple):
    """A frame, once it is tracked."""

    time_ns: int
    camera: Eye
    number: int
    file: str
    time_s: float | None  # as it is stored
    arrival: Arrival | None = None  # None for a corrupt frame
    eyes: tuple[EyeSample, ...] = ()
    found: Any = None  # all that the tracker tells, of which another process passes on only an eye

    @classmethod
    def of(cls, stored: Stored, *tracking: Any) -> "Seen":
        shot = stored.shot
        return cls(stored.time_ns, stored.camera, shot.index, shot.file, shot.time_s, *tracking)


def tracked(
    camera: StoredCamera, first: int = 0, ahead: bool = True
) -> Generator[Seen, None, None]:
    with closing(camera.pipeline()) as pipeline, camera.frames(first, ahead) as frames:
        for stored in frames:
            if arrivals := arrivals_of([stored]):
                eyes = tuple([sighting.found for sighting in pipeline.track(arrivals)])
                yield Seen.of(stored, arrivals[0], eyes, pipeline.found[camera.name])
            else:
                yield Seen.of(stored)
            camera.check_one_eye(pipeline)


def eye_from_values(values: Any) -> EyeSample:
    return EyeSample(_STATES[values[0]], *values[1:])
