"""One folder of FP32 models in, a verified folder in another precision out."""

import math
import shutil
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import onnx
from tqdm import tqdm

from edge.inference.onnx_runner import OnnxRunner
from edge.inference.runner import OpenRunner
from edge.models.graph import weight_share
from edge.models.manifest import network_path, read_manifest, write_manifest
from edge.tracking.face.detector import FaceDetector
from edge.tracking.tracker import Tracker
from edge.tracking.trackers import (
    face_tracker_class,
    holds_face_models,
    open_face_tracker,
    open_tracker,
)
from export.graphs import last_layers, layers, load_graph, to_fp16, to_int8
from export.quantize import RecordingRunner, int8_layers, tensor_ranges
from export.samples import MIN_IMAGES, Samples
from export.verify import Comparison, Reference, compare

INT8_SHARES = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)  # of the layers, tried in turn
RANKING_BYTES = 300_000_000  # of weights, times images
TUNING_LEEWAY = 0.5  # so that what passes on the tuning images also passes on others
STORED_LEEWAY = 1.5  # a GPU's INT8 has half as many steps as the CPU's
AS_STORED = partial(OnnxRunner, as_stored=True)

Layer = tuple[str, str]  # a role, and a name in its network


@dataclass(frozen=True)
class Report:
    precision: str  # "mixed" if too little of a network could be INT8
    requested: str
    weight_shares: dict[str, float]  # by role, in the requested precision
    layers: int
    converted_layers: int  # the others stay in FP32
    size_bytes: int
    source_size_bytes: int
    comparison: Comparison
    as_stored: Comparison | None  # of INT8 as a GPU rounds it, which is coarser


class _KnownEyes(FaceDetector):
    def __init__(self, eyes_px: np.ndarray) -> None:
        self._eyes_px = eyes_px

    def find_eyes(self, pixels: np.ndarray) -> np.ndarray:
        return self._eyes_px


class Exporter:
    def __init__(self, source: Path, samples: Samples, face_detector: Path | None = None) -> None:
        self._source, self._samples, self._detector = source, samples, face_detector
        self._manifest = read_manifest(source)
        with closing(self._tracker(source)) as tracker:
            self.held_out = Reference(tracker, samples.held_out)
        with closing(self._tracker(source, RecordingRunner)) as tracker:
            self._tuning = Reference(tracker, samples.tuning)
            recorders = cast(dict[str, RecordingRunner], tracker.runners)
        self._models = {role: load_graph(network_path(source, role)) for role in recorders}
        # A network that no image reached can be neither tuned nor verified, so it stays as it is.
        self._inputs = {role: runner.inputs for role, runner in recorders.items() if runner.inputs}

    def export(self, precision: str, folder: Path) -> Report:
        """Fills `folder`. Raises ValueError if the result does not track as the source does."""
        if precision == "int8":
            count = self._write_int8(folder)
        else:
            chosen = {
                role: self._inner_layers(role) for role in self._inputs if precision == "fp16"
            }
            converted = {role: to_fp16(self._models[role], names) for role, names in chosen.items()}
            self._write(folder, precision, converted)
            count = sum(map(len, chosen.values()))
        return Report(
            read_manifest(folder).precision,
            requested=precision,
            weight_shares=self._weight_shares(folder, precision),
            layers=sum(len(layers(model)) for model in self._models.values()),
            converted_layers=count,
            size_bytes=self._size_bytes(folder),
            source_size_bytes=self._size_bytes(self._source),
            comparison=self.verify(folder),
            as_stored=self.verify(folder, AS_STORED) if precision == "int8" else None,
        )

    def verify(self, folder: Path, open_runner: OpenRunner | None = None) -> Comparison:
        comparison = self._compare(folder, open_runner, self.held_out)
        requested = read_manifest(folder).provenance["export"]["requested"]
        is_coarse = open_runner is not None and requested == "int8"
        if faults := comparison.faults(STORED_LEEWAY if is_coarse else 1):
            raise ValueError(
                f"the {requested} export is refused, and nothing was "
                f"written: it {', and '.join(faults)}. Ask for a higher --precision, "
                "or give --images from your own headset"
            )
        return comparison

    def _write_int8(self, folder: Path) -> int:
        """Quantizes the whole, or else as many layers as the tuning images allow."""
        ranges = {
            role: tensor_ranges(self._models[role], fed) for role, fed in self._inputs.items()
        }

        def attempt(chosen: list[Layer], reference: Reference) -> Comparison:
            converted = {
                role: to_int8(self._models[role], names, ranges[role])
                for role in ranges
                if (names := {name for owner, name in chosen if owner == role})
            }
            self._write(folder, "int8", converted)
            return self._compare(folder, AS_STORED, reference)

        every = [(role, name) for role in ranges for name in int8_layers(self._models[role])]
        if not (
            attempt(every, self.held_out).faults(STORED_LEEWAY)
            or self._compare(folder, None, self.held_out).faults()
        ):
            return len(every)
        few = self._ranking_reference()
        strain = {
            layer: sum(map(abs, attempt([layer], few).strains().values()))
            for layer in tqdm(every, "Ranking layers", disable=None, leave=False)
        }
        every.sort(key=strain.__getitem__)
        for count in sorted({math.ceil(share * len(every)) for share in INT8_SHARES}, reverse=True):
            if not attempt(every[:count], self._tuning).faults(TUNING_LEEWAY):
                break
        return count

    def _compare(self, folder: Path, runner: OpenRunner | None, reference: Reference) -> Comparison:
        with closing(self._tracker(folder, runner)) as tracker:
            return compare(tracker, reference)

    def _ranking_reference(self) -> Reference:
        """Every layer is tried on it, so a large network gets fewer images."""
        images = self._tuning.images
        count = max(MIN_IMAGES, RANKING_BYTES // self._size_bytes(self._source))
        with closing(self._tracker(self._source)) as tracker:
            return Reference(tracker, images[:: math.ceil(len(images) / count)])

    def _inner_layers(self, role: str) -> set[str]:
        return layers(self._models[role]).keys() - last_layers(self._models[role])

    def _write(self, folder: Path, precision: str, converted: dict[str, onnx.ModelProto]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for role in self._models:
            if role in converted:
                onnx.save(converted[role], network_path(folder, role))
            else:
                shutil.copyfile(network_path(self._source, role), network_path(folder, role))
        export = {
            "source_sha256": self._manifest.sha256,
            "images": self._samples.origin,
            "requested": precision,
            "weight_shares": self._weight_shares(folder, precision),
        }
        provenance = {**self._manifest.provenance, "export": export}
        write_manifest(folder, self._manifest.method, list(self._models), precision, provenance)

    def _weight_shares(self, folder: Path, precision: str) -> dict[str, float]:
        return {role: weight_share(network_path(folder, role), precision) for role in self._models}

    def _size_bytes(self, folder: Path) -> int:
        return sum(network_path(folder, role).stat().st_size for role in self._models)

    def _tracker(self, folder: Path, open_runner: OpenRunner | None = None) -> Tracker:
        if (eyes_px := self._samples.eyes_px) is not None:
            tracker = face_tracker_class(folder)(
                models=folder, open_runner=open_runner, stills=True
            )
            tracker.detector = _KnownEyes(eyes_px)
            return tracker
        if holds_face_models(folder):
            return open_face_tracker(folder, open_runner, detector=self._detector, stills=True)
        return open_tracker(folder, open_runner, stills=True)
