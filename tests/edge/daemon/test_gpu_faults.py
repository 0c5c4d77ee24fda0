"""A GPU that crashes, hangs or answers wrongly, under the installer and the real daemon."""

import json
import math
from itertools import pairwise

import pytest

from benchmarks.daemon_rig import eye_jpegs
from edge.models.manifest import EYE_MODELS, read_manifest
from export.device.prepare import prepare
from tests.edge.daemon.conftest import EYE_PX, both_eyes, times_when, wait_for

ON_CPU = "running on the CPU, not the GPU"


@pytest.fixture
def settings(tmp_path, calibration_file):
    """With the shipped networks in one precision, which is quicker to try than three."""
    (models := tmp_path / "models").mkdir()
    for name in ("manifest.json", *(f"{role}.onnx" for role in read_manifest(EYE_MODELS).sha256)):
        (models / name).symlink_to(EYE_MODELS / name)
    (path := tmp_path / "gazed.toml").write_text(
        f'models = "models"\n[calibration]\nfile = {json.dumps(str(calibration_file))}\n'
    )
    return path


@pytest.fixture(scope="module")
def still_eyes():
    """Only their noise changes, so the gaze must not."""
    return {eye: eye_jpegs(eye, times_when(1)[:1] * 3, EYE_PX) for eye in ("right", "left")}


@pytest.fixture
def stream(settings, play, start, still_eyes):
    def stream(*options):
        player = play("right", "left")
        player.frames = still_eyes
        daemon = start("--config", settings, *player.arguments(), *options)
        daemon.stream.until(both_eyes)
        return daemon

    return stream


def assert_ends_cleanly(daemon, gpu):
    assert daemon.process.pid not in gpu.pids
    daemon.process.terminate()
    assert daemon.process.wait() == 0 and "Traceback" not in daemon.log and not gpu.living()


@pytest.mark.parametrize(
    ("stage", "fault", "words"),
    [
        ("import", "segfault", "crashed while loading TensorRT (Segmentation fault)"),
        ("build", "segfault", "crashed while building"),
        ("build", "hang", "hung for 0.3 s while building"),
        ("run", "shifted", "does not answer as ONNX Runtime does"),
    ],
)
def test_a_fault_at_install_time(gpu, settings, stream, stage, fault, words):
    gpu.fail(stage, fault)
    said = prepare(settings)
    assert said.startswith("onnxruntime:fp32, fallen back to the CPU") and words in said
    daemon = stream()
    wait_for(lambda: words in daemon.ask("status")["backend"], "the reason")
    daemon.stream.until(both_eyes)
    assert_ends_cleanly(daemon, gpu)


def test_the_installer_leaves_the_gpu_alone_if_the_settings_name_the_cpu(gpu, settings):
    settings.write_text('backend = "onnxruntime"\n' + settings.read_text())
    assert prepare(settings) == "onnxruntime:fp32" and not gpu.calls


@pytest.mark.parametrize(
    ("fault", "words"),
    [("segfault", "Segmentation fault"), ("hang", "hung for"), ("shifted", "answer wrongly")],
)
def test_a_fault_while_streaming(gpu, settings, stream, fault, words):
    assert prepare(settings) == "tensorrt:fp32"
    daemon = stream()
    wait_for(lambda: daemon.ask("status")["backend"] == "tensorrt:fp32", "the GPU")
    gpu.forget_calls()
    wait_for(lambda: gpu.calls["launch"] > 10, "launches")
    before = daemon.stream.until(both_eyes)

    gpu.order(run=fault)
    samples = [before]
    while ON_CPU not in daemon.log or len(samples) < 50:
        samples += filter(None, [daemon.stream.read()])
        assert daemon.process.poll() is None
    samples += [*daemon.stream.rest(), *filter(None, (daemon.stream.read() for _ in range(20)))]
    wait_for(lambda: words in daemon.ask("status")["backend"], "the reason")
    valid = [sample for sample in samples if both_eyes(sample)]
    assert (
        max(math.dist((it.gaze_x, it.gaze_y), (before.gaze_x, before.gaze_y)) for it in valid) < 2
    )
    sent_ns = [sample.capture_ns + sample.latency_ns for sample in valid]
    assert max(late - early for early, late in pairwise(sent_ns)) < 1e9
    daemon.stream.until(both_eyes)
    wait_for(lambda: not gpu.living(), "the GPU's process to end")
    assert_ends_cleanly(daemon, gpu)


def test_gaze_does_not_wait_for_a_hung_gpu_which_ends_with_a_killed_daemon(gpu, stream):
    gpu.order(init="hang")
    daemon = stream()
    wait_for(lambda: gpu.calls["init"])
    daemon.stream.until(both_eyes)
    assert gpu.living() and "while the GPU is prepared" in daemon.log
    daemon.process.kill()
    wait_for(lambda: not gpu.living(), "the GPU's process to end")


def test_a_named_gpu_that_fails_ends_the_run_with_the_reason(gpu, stream):
    daemon = stream("--backend", "tensorrt:fp32")
    gpu.order(run="segfault")
    assert daemon.process.wait() == 1
    assert "Error: the GPU's process crashed" in daemon.log and "Traceback" not in daemon.log
