"""`gazed export`."""

import json
import tempfile
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from edge.files.atomic import sync
from edge.inference.backends import settled_backend
from edge.inference.gpu_process import GpuProcess
from edge.inference.precisions import PRECISIONS, networks_of
from edge.inference.tensorrt_runner import SharedGpu, gpu_problem, tensorrt_facts
from edge.models.manifest import (
    EYE_MODELS,
    MANIFEST,
    MIXED,
    NAMING_SHARE,
    network_path,
    read_manifest,
)
from edge.tracking.trackers import holds_face_models
from export.exporter import Exporter, Report
from export.graphs import ceilings, load_graph
from export.samples import read_samples, rendered_faces, rendered_samples
from export.verify import Change

EXISTING = click.Path(exists=True, path_type=Path)


def check_folders(models: Path, out: Path) -> None:
    if (precision := read_manifest(models).precision) != "fp32":
        raise ValueError(f"{models} is already {precision}; export the FP32 models it came from")
    if out.resolve() == models.resolve():
        raise ValueError(f"{out} is the source itself; name another folder for --out")
    if any(out.glob("*.onnx")) or (out / MANIFEST).exists():
        is_export = (out / MANIFEST).exists() and b'"source_sha256"' in (
            out / MANIFEST
        ).read_bytes()
        if not is_export:
            raise ValueError(f"{out} holds models that are no export; name another folder")


def open_exporter(models: Path, images: Path | None, face_detector: Path | None) -> Exporter:
    if images:
        samples = read_samples(images)
    elif not holds_face_models(models):
        samples = rendered_samples()
    elif ceilings(load_graph(network_path(models, "landmarks"))):
        samples = rendered_faces()  # too unlike real ones to tune on, but training has done that
    else:
        raise ValueError(f"{models} holds face models; give --images with pictures of faces")
    exporter = Exporter(models, samples, face_detector)
    if images and not len(exporter.held_out.with_pupil):
        raise ValueError(f"the models find no pupil in {images}; give images that they can track")
    return exporter


def find_builder() -> tuple[str, str | None]:
    """TensorRT's version, and why its engines cannot run here. Only TensorRT-RTX needs no GPU."""
    with closing(GpuProcess()) as process:
        version = tensorrt_facts(process)["tensorrt"]
    if (problem := gpu_problem()) and not version.startswith("tensorrt_rtx"):
        raise RuntimeError(f"cannot compile engines: {problem}")
    return version, problem


def compile_engines(
    exporter: Exporter, folder: Path, builder: str, problem: str | None
) -> dict[str, Any]:
    """With a GPU the engines are also run, verified and cached."""
    if not problem:
        return {"builder": builder, **asdict(exporter.verify(folder, SharedGpu()))}
    with closing(GpuProcess()) as process:
        size_bytes = sum(
            process.ask("compile", f"compiling the {network.stem}", model=str(network))
            for network in networks_of(folder)
        )
    return {"builder": builder, "size_bytes": size_bytes, "not_run": problem}


def publish(staged: Path, out: Path) -> None:
    """Other files in `out` stay. Manifests go last, so no reader accepts a mixture."""
    for path in sorted(staged.rglob("*.*"), key=lambda path: path.name == MANIFEST):
        (place := out / path.relative_to(staged)).parent.mkdir(parents=True, exist_ok=True)
        sync(path)
        path.replace(place)


def brief(change: Change) -> str:
    return f"{change.state_agreement:.1%} the same state, p95 shift {change.p95_shift_px:.3f} px"


def summary(report: Report, engines: dict[str, Any] | None) -> str:
    found = report.comparison
    rows = {
        "size": f"{report.size_bytes / 1e3:,.0f} kB, from {report.source_size_bytes / 1e3:,.0f}",
        "same state": f"{found.state_agreement:.1%} of {found.images} held-out images",
    }
    if found.p95_shift_px is not None:
        rows["centre shift"] = (
            f"median {found.median_shift_px:.3f} px, p95 {found.p95_shift_px:.3f}"
        )
    if (noise := found.source_under_noise).p95_shift_px is not None:
        rows["for scale"] = f"sensor noise alone leaves the source {brief(noise)}"
    if found.jitter_px is not None and found.source_jitter_px is not None:
        rows["jitter"] = f"{found.jitter_px:.3f} px, from {found.source_jitter_px:.3f}"
    rows["CPU time"] = f"{found.time_us:,.0f} µs an image, from {found.source_time_us:,.0f}"
    if (stored := report.as_stored) and stored.p95_shift_px is not None:
        rows["GPU rounding"] = brief(stored)
    if (asked := report.requested.upper()) != "FP32":
        rows["layers"] = f"{report.converted_layers} of {report.layers} in {asked}"
        shares = (f"{role} {share:.1%}" for role, share in report.weight_shares.items())
        rows["weights"] = f"{', '.join(shares)} in {asked}"
    if report.precision == MIXED:
        rows["not INT8"] = (
            f"that takes {NAMING_SHARE:.0%} of each network, and more would spoil the tracking. "
            "`gazed train --int8-only --models DIR` prepares models from gazed 0.3.0"
        )
    if engines and "not_run" in engines:
        rows["engines"] = f"compile with {engines['builder']}, but no GPU here can run them"
    elif engines:
        rows["engines"] = (
            f"verified with {engines['builder']}, {engines['time_us']:,.0f} µs an image"
        )
    return "\n".join([report.precision, *(f"  {name:14}{text}" for name, text in rows.items())])


@click.command(epilog="Example: gazed export --precision int8 --images my-eyes --out models-int8")
@click.argument("models", type=EXISTING, required=False)
@click.option(
    "--precision",
    type=click.Choice(PRECISIONS, case_sensitive=False),
    help="Default: FP32, with FP16 and INT8 in subfolders for the headset to choose from.",
)
@click.option(
    "--images",
    type=EXISTING,
    help="A folder, video or recording to tune and verify on. Default: rendered ones.",
)
@click.option("--face-detector", type=EXISTING, help="YuNet's file, for face models.")
@click.option("--engines", is_flag=True, help="Also compile TensorRT engines for this machine.")
@click.option(
    "--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="A folder."
)
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
def export(
    models: Path | None,
    precision: str | None,
    images: Path | None,
    face_detector: Path | None,
    engines: bool,
    out: Path,
    as_json: bool,
) -> None:
    """Make FP32, FP16 or INT8 versions of MODELS, by default the shipped ones.

    Each is compared with its source on images that it was not tuned on, and refused if it differs.
    """
    models = models or EYE_MODELS
    check_folders(models, out)
    builder = find_builder() if engines else None
    exporter = open_exporter(models, images, face_detector)
    places = {precision: "."} if precision else {"fp32": ".", "fp16": "fp16", "int8": "int8"}
    results = {}
    beside = next(path for path in (out.resolve(), *out.resolve().parents) if path.is_dir())
    with tempfile.TemporaryDirectory(prefix=".", dir=beside) as staged:
        for name, place in places.items():
            report = exporter.export(name, folder := Path(staged, place))
            built = compile_engines(exporter, folder, *builder) if builder else None
            fields = asdict(report)
            results[name] = {**fields.pop("comparison"), **fields, "engines": built}
            if not as_json:
                click.echo(summary(report, built))
        publish(Path(staged), out)
    backend = settled_backend("auto", out).description if engines else None
    if as_json:
        figures = results[precision] if precision else {"exports": list(results.values())}
        click.echo(json.dumps({"out": str(out), "backend": backend, **figures}))
    else:
        click.echo(
            f"Wrote {out}" + (f". The default back end here is {backend}" if backend else "")
        )
