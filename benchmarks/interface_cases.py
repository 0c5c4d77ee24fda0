"""Every command and Python entry point, as `benchmarks.interfaces` runs it."""

SIZES = {  # small, and usual
    "frames": (108, 1080),
    "images": (40, 200),
    "pairs": (300, 2000),
    "boards": (9, 30),
    "seconds": (1, 30),
    "eye_seconds": (1, 12),
    "samples": (100, 1000),
    "megabytes": (1, 40),
    "face_frames": (60, 300),
    "faces": (20, 100),
}

WITHOUT_INPUT = [
    "--help",
    "cameras",
    "doctor",
    "marker",
    "control status",
    "control health",
    "control annotate here",
    "demo --seconds 1",
    "GazeClient.samples",
]
# The input's size, and a command. `flash` reads what `bundle` wrote.
WITH_INPUT = [
    ("{frames} frames", "track eye.mp4 --calibration ana.json --out gaze.csv"),
    ("{frames} frames", "track eye.mp4 --backend onnxruntime:fp32 --out pupils.csv"),
    ("{frames} frames", "track eye.mp4 --backend onnxruntime:int8 --out pupils.csv"),
    ("{images} images", "track eyes --stills --out pupils.csv"),
    ("{eye_seconds} s", "process two-eyes --out processed"),
    ("{frames} frames", "calibrate --eye eye.mp4 --targets targets.csv --out new.json"),
    ("{pairs} pairs", "calibrate --pairs pairs.csv --intrinsics scene.json --out new.json"),
    ("{pairs} pairs", "calibrate --pairs pairs.csv --validate ana.json"),
    ("{boards} frames", "intrinsics board.avi --out lens.json"),
    ("{frames} frames", "run --eye eye.mp4 --seconds 0.5 --udp 127.0.0.1:{port}"),
    ("{samples} samples", "listen --udp 127.0.0.1:{port} --count {samples}"),
    ("{seconds} s", "convert recording --out tables"),
    ("{seconds} s", "convert recording --bids --out bids"),
    ("{seconds} s", "report recording --out report.html"),
    ("{images} images", "collect eyes --port 0"),
    ("{frames} frames", "collect gathered --from eye.mp4 --port 0"),
    ("{images} images", "train eyes --fine-tune --steps 3 --device cpu --out trained"),
    ("{images} images", "evaluate eyes"),
    ("{images} images", "export --precision fp16 --images eyes --out fp16"),
    ("{images} images", "export --precision int8 --images eyes --out int8"),
    ("{frames} frames", "bench --eye eye.mp4 --seconds 0.2 --backend onnxruntime"),
    ("{megabytes} MB", "bundle"),
    ("{megabytes} MB", "flash --rootfs rootfs --bundle headset.tar"),
    ("{frames} frames", "EyeTracker.track"),
    ("{samples} samples", "GazeReader.udp"),
    ("{frames} samples", "GazeMapper.map"),
    ("{seconds} s", "Recording.samples"),
    ("{eye_seconds} s", "Recording.footage"),
    ("{seconds} s", "find_events"),
    ("{images} frames", "VirtualHeadset.pixels"),
    ("{images} images", "random_eye"),
]
_FACE = "--face --face-detector yunet.onnx"
WITH_FACES = [
    ("{face_frames} frames", f"track face.mp4 {_FACE} --out face.csv"),
    ("{faces} images", f"track faces/images --stills {_FACE} --out faces.csv"),
    ("{face_frames} frames", f"run --eye face.mp4 {_FACE} --seconds 0.5 --udp 127.0.0.1:{{port}}"),
    ("{faces} images", "evaluate faces --face-detector yunet.onnx"),
    (
        "{faces} images",
        "export face-models --precision int8 --images faces/images --face-detector yunet.onnx "
        "--out face-int8",
    ),
    ("{face_frames} frames", f"bench --eye face.mp4 {_FACE} --seconds 0.2 --backend onnxruntime"),
    ("{face_frames} frames", "FaceTracker.track"),
]
_FOOTAGE = "from edge.sources.footage import open_footage"
_RECORDING = "from edge.recording.reader import open_recording"
# What stands for a name above, as imports and work.
PYTHON = {
    "bundle": (
        "from export import archive, bundle, targets, wheels",
        "bundle.add_models(folder := Path('parts'), None)\n"
        "wheels.write_own_wheel(folder / 'wheels')\n"
        "archive.pack(archive.seal(folder, targets.TARGETS['6']), Path('headset.tar'))",
    ),
    "EyeTracker.track": (
        f"from edge import EyeTracker; {_FOOTAGE}",
        "tracker = EyeTracker()\nfor it in open_footage('eye.mp4'): tracker.track(it.pixels)",
    ),
    "FaceTracker.track": (
        f"from edge.tracking.trackers import open_face_tracker; {_FOOTAGE}",
        "tracker = open_face_tracker(detector=Path('yunet.onnx'))\n"
        "for it in open_footage('face.mp4'): tracker.track(it.pixels)",
    ),
    "GazeReader.udp": (
        "from firmware_bridge import GazeReader",
        "for _ in zip(range({samples}), GazeReader.udp({port}, '127.0.0.1')): pass",
    ),
    "GazeClient.samples": (
        "from firmware_bridge import GazeClient",
        "next(GazeClient('127.0.0.1:{port}').samples())",
    ),
    "GazeMapper.map": (
        "from calibration.mapper import GazeMapper; from edge.calibrating import files\n"
        "from firmware_bridge.sample import EyeSample, EyeState",
        "mapper = GazeMapper(files.load_calibration(Path('ana.json')))\n"
        "eye = EyeSample(EyeState.OPEN, 96, 96, confidence=1)\n"
        "for _ in range({frames}): mapper.map(eye, eye)",
    ),
    "Recording.samples": (_RECORDING, "for _ in open_recording(Path('recording')).samples(): pass"),
    "Recording.footage": (
        _RECORDING,
        "for _ in open_recording(Path('two-eyes')).footage('left'): pass",
    ),
    "find_events": (_RECORDING, "list(open_recording(Path('recording')).find_events())"),
    "VirtualHeadset.pixels": (
        "from edge.simulator.headset import VirtualHeadset",
        "headset = VirtualHeadset()\nfor n in range({images}): headset.pixels('right', n / 60)",
    ),
    "random_eye": (
        "import numpy as np; from edge.simulator.stills import random_eye",
        "for n in range({images}): random_eye(np.random.default_rng(n))",
    ),
}
