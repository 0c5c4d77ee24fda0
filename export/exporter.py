"""One folder of FP32 models in, a verified folder in another precision out."""

import math
import shutil
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import onnx
from tqdm import tqdm

from edge.inference.runner import OpenRunner
from edge.models.manifest import network_path, read_manifest, write_manifest
from edge.tracking.tracker import Tracker
from edge.tracking.trackers import holds_face_models, open_face_tracker, open_tracker
from export.graphs import last_layers, layers, load_graph, to_fp16, to_int8
from export.quantize import RecordingRunner, input_ranges
from export.samples import MIN_IMAGES, Samples
from export.verify import Comparison, Reference, compare

INT8_SHARES = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)  # of the layers, tried in turn
RANKING_BYTES = 300_000_000  # of weights, times images
TUNING_LEEWAY = 0.5  # so that what passes on the tuning images also passes on others

Layer = tuple[str, str]  # a role, and a name in its network


@dataclass(frozen=True)
class Report:
    precision: str
    layers: int
    converted_layers: int  # the others stay in FP32
    size_bytes: int
    source_size_bytes: int
    comparison: Comparison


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
            precision,
            layers=sum(len(layers(model)) for model in self._models.values()),
            converted_layers=count,
            size_bytes=self._size_bytes(folder),
            source_size_bytes=self._size_bytes(self._source),
            comparison=self.verify(folder),
        )

    def verify(self, folder: Path, open_runner: OpenRunner | None = None) -> Comparison:
        with closing(self._tracker(folder, open_runner)) as tracker:
            comparison = compare(tracker, self.held_out)
        if faults := comparison.faults():
            raise ValueError(
                f"the {read_manifest(folder).precision} export is refused, and nothing was "
                f"written: it {', and '.join(faults)}. Ask for a higher --precision, "
                "or give --images from your own headset"
            )
        return comparison

    def _write_int8(self, folder: Path) -> int:
        """Quantizes as many layers as the tuning images allow, the least sensitive first."""
        ranges = {role: input_ranges(self._models[role], fed) for role, fed in self._inputs.items()}

        def attempt(chosen: list[Layer], reference: Reference) -> Comparison:
            by_role: dict[str, dict[str, float]] = {}
            for role, name in chosen:
                by_role.setdefault(role, {})[name] = ranges[role][name]
            converted = {role: to_int8(self._models[role], by_role[role]) for role in by_role}
            self._write(folder, "int8", converted)
            with closing(self._tracker(folder)) as tracker:
                return compare(tracker, reference)

        every = [(role, name) for role in ranges for name in ranges[role]]
        if not attempt(every, self._tuning).faults(TUNING_LEEWAY):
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
        export = {"source_sha256": self._manifest.sha256, "images": self._samples.origin}
        provenance = {**self._manifest.provenance, "export": export}
        write_manifest(folder, self._manifest.method, list(self._models), precision, provenance)

    def _size_bytes(self, folder: Path) -> int:
        return sum(network_path(folder, role).stat().st_size for role in self._models)

    def _tracker(self, folder: Path, open_runner: OpenRunner | None = None) -> Tracker:
        if holds_face_models(folder):
            return open_face_tracker(folder, open_runner, detector=self._detector, stills=True)
        return open_tracker(folder, open_runner, stills=True)
