"""The precisions that a folder of models holds, and which of them suits this CPU."""

import json
import logging
import re
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from edge.inference.cache import cache_path, read_entry, write_entry
from edge.inference.checks import is_clearly_faster, pair_times_us
from edge.inference.onnx_runner import OnnxRunner
from edge.inference.onnx_runtime import onnxruntime
from edge.models.manifest import MANIFEST, network_path, read_manifest

log = logging.getLogger(__name__)

PRECISIONS = ("fp32", "fp16", "int8")
ROUNDS, MOST_S = 40, 0.1


def precisions_of(models: Path) -> dict[str, Path]:
    """The folder itself, then the exports inside it that were made from its present weights."""
    manifest = read_manifest(models)
    folders = {manifest.precision: models}
    for precision in PRECISIONS:
        folder = models / precision
        if precision not in folders and (folder / MANIFEST).is_file():
            exported = read_manifest(folder)
            if exported.provenance.get("export", {}).get("source_sha256") == manifest.sha256:
                folders.setdefault(exported.precision, folder)  # `int8/` may hold a mixed one
    return folders


def networks_of(folder: Path) -> list[Path]:
    return [network_path(folder, role) for role in sorted(read_manifest(folder).sha256)]


def weights_of(folders: dict[str, Path]) -> dict[str, dict[str, str]]:
    return {precision: read_manifest(folder).sha256 for precision, folder in folders.items()}


def best_on_cpu(folders: dict[str, Path]) -> str:
    """INT8 where it is clearly faster than the folder's own precision."""
    own = next(iter(folders))
    if not (times_us := cpu_times_us(folders)):
        return own
    plain, int8 = (list(times_us[precision].values()) for precision in (own, "int8"))
    return "int8" if is_clearly_faster(int8, plain) else own


def cpu_times_us(folders: dict[str, Path]) -> dict[str, dict[str, float]]:
    """By precision and role; empty if there is no choice. Kept, so every start chooses alike."""
    own = next(iter(folders))
    if own == "int8" or "int8" not in folders:
        return {}
    rivals = {precision: folders[precision] for precision in (own, "int8")}
    key = {"models": weights_of(rivals), "runtime": onnxruntime.__version__, "cpu": processor()}
    if stored := read_entry(path := cache_path("cpu", key)):
        return json.loads(stored)
    networks = [(name, each) for name, folder in rivals.items() for each in networks_of(folder)]
    with ExitStack() as stack:
        try:
            runners = [stack.enter_context(closing(OnnxRunner(each))) for _, each in networks]
        except ValueError as error:
            log.warning("INT8 cannot be compared with %s: %s", own.upper(), error)
            return {}
        least_us = pair_times_us(runners, ROUNDS, most_s=MOST_S).min(axis=0)  # load only adds
    times_us: dict[str, dict[str, float]] = {precision: {} for precision in rivals}
    for (precision, network), time_us in zip(networks, least_us.tolist(), strict=True):
        times_us[precision][network.stem] = time_us
    write_entry(path, json.dumps(times_us).encode())
    return times_us


def processor() -> list[str]:
    """Its model and instructions, since a disk may move to another machine."""
    with suppress(OSError), open("/proc/cpuinfo", errors="replace") as file:
        first = file.read(8192).partition("\n\n")[0]
        return re.findall(r"^(?:model name|flags|CPU part|Features)\s*:.*", first, re.M)
    return []
