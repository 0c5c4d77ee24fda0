import csv
import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import cv2
import numpy as np
import pytest

from calibration.mapper import MIN_CONFIDENCE
from edge.files.images import read_grey
from edge.labels.face_scores import THRESHOLDS, accuracy_percent, e_max, score_faces
from edge.labels.faces import read_face_labels
from edge.models.manifest import EYE_MODELS, FACE_MODELS
from edge.tracking.face.detector import YUNET, FaceDetector
from edge.tracking.face.sample import COLUMNS, NO_FACE, eye_centres
from edge.tracking.face.tracker import FaceTracker
from edge.tracking.face.views import Cut
from edge.tracking.trackers import open_face_tracker, open_tracker
from firmware_bridge.sample import EyeState
from training.face import strips
from training.face.portraits import read_portrait
from training.face.retouching import Glance, change_eye
from training.face.scenes import draw_face


@pytest.fixture
def yunet(real_data):
    return real_data / "faces/detector/face_detection_yunet_2023mar.onnx"


@pytest.fixture
def sitter(real_data):
    return read_face_labels(real_data / "faces/london")[4]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Where a hub on loopback keeps YuNet."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        (tmp_path / YUNET).parent.mkdir(parents=True)
        yield tmp_path / YUNET
        server.shutdown()


def glancing(label, right, down, closing):
    """The photograph with its eyes repainted."""
    portrait, pixels = read_portrait(label), read_grey(label.path)
    strip = strips.Strip(portrait.colours[..., 1] / np.float32(255), portrait.points_px.copy())
    for eye, lids in enumerate(portrait.lids):
        change_eye(strip, eye, lids, Glance(right, down, closing, 0, seed=3), repaint=True)
    eyes_px = eye_centres(label.points_px)
    cut = Cut.along(eyes_px, strips.APART_PX, eyes_px.mean(axis=0))
    back = np.column_stack([cut.axes, cut.to_frame(-strips.MIDDLE_PX)])
    painted = cv2.convertScaleAbs(strip.light, alpha=255)
    cv2.warpAffine(painted, back, pixels.shape[::-1], pixels, borderMode=cv2.BORDER_TRANSPARENT)
    return pixels[:640, :640]


def test_the_shipped_model_is_small_and_reads_rendered_faces():
    assert sum(path.stat().st_size for path in FACE_MODELS.glob("*.onnx")) < 2_000_000
    tracker, rng = FaceTracker(), np.random.default_rng(8)
    errors, shut, empty = [], [], []
    for _ in range(500):
        (pixels,), label = draw_face(rng)
        face = tracker.measure(pixels, strips.EYES_PX)
        blind = max(face.left.confidence, face.right.confidence) < MIN_CONFIDENCE  # so no gaze
        if label[strips.ABSENT].all():
            empty.append(blind)
        elif (label[strips.CLOSED] == 1).all():
            shut.append(blind)
        elif not label[strips.COVERED].any():
            truth_px = label[strips.POINTS].reshape(6, 2) + strips.MIDDLE_PX
            errors.append(e_max(face.points_px, truth_px))
    assert accuracy_percent(np.array(errors), 0.05) > 85
    assert np.mean(shut) > 0.8
    assert np.mean(empty) > 0.8


def test_accuracy_on_real_webcam_faces_stays_at_its_documented_level(real_data, yunet):
    errors = score_faces(real_data / "faces/bioid", detector=yunet)
    reached = [accuracy_percent(errors, threshold) for threshold in THRESHOLDS]
    assert np.all(np.array(reached) >= (77, 96, 99.5)), reached


def test_a_face_is_followed_lost_and_found_again(yunet, sitter, monkeypatch):
    tracker, pixels, searches = open_face_tracker(detector=yunet), read_grey(sitter.path), []
    find_eyes = tracker.detector.find_eyes
    monkeypatch.setattr(
        tracker.detector, "find_eyes", lambda it: searches.append(1) or find_eyes(it)
    )

    def error_at(right):
        face = tracker.track(np.roll(pixels, right, axis=1))
        return e_max(face.points_px, sitter.points_px + np.array([right, 0]))

    assert max(map(error_at, range(0, 100, 10))) < 0.04
    assert len(searches) == 1
    assert error_at(-130) < 0.04  # a jump is caught in the same frame
    assert tracker.track(np.full_like(pixels, 90)) is NO_FACE
    assert error_at(0) < 0.04


def test_a_cut_never_leaves_the_tracker_on_another_part_of_the_face(real_data, yunet):
    tracker, rng = open_face_tracker(detector=yunet), np.random.default_rng(0)
    for path, _, truth_px in read_face_labels(real_data / "faces/bioid")[::4]:
        shift = rng.integers(-30, 30, 2)
        face = tracker.track(np.roll(read_grey(path), shift, axis=(1, 0)))
        assert e_max(face.points_px, truth_px + shift) < 0.25


@pytest.mark.parametrize("angle_deg", [-30, 30])
def test_a_tilted_face_is_found(real_data, yunet, angle_deg):
    tracker, errors = open_face_tracker(detector=yunet, stills=True), []
    for path, _, truth_px in read_face_labels(real_data / "faces/london")[:10]:
        turn = cv2.getRotationMatrix2D((337, 337), angle_deg, 1)
        face = tracker.track(cv2.warpAffine(read_grey(path), turn, (675, 675)))
        errors.append(e_max(face.points_px, cv2.transform(truth_px[None], turn)[0]))
    assert max(errors) < 0.05


def test_a_hidden_eye_has_no_points_and_the_other_gives_no_gaze(yunet, sitter):
    tracker, pixels = open_face_tracker(detector=yunet), read_grey(sitter.path)
    cv2.circle(pixels, sitter.points_px[0].astype(int).tolist(), 45, 60, -1)
    face = tracker.track(pixels)
    assert [cell is None for cell in face.cells()[::2]] == [True, False, True, True, False, False]
    assert face.left.x is face.right.x is None


def test_one_subject_is_scored(gazed, real_data):
    arguments = ["evaluate", real_data / "faces/london", "--crops", "labels", "--json", "--subject"]
    assert json.loads(gazed(*arguments, "002").stdout)["sets"]["london"]["images"] == 1
    assert "no subject 2" in gazed(*arguments, "2", fails=True).stderr


@pytest.mark.parametrize("zoom", [0.4, 4])
@pytest.mark.parametrize("colours", [cv2.COLOR_GRAY2BGR, cv2.COLOR_GRAY2BGRA])
def test_any_size_and_colour(yunet, sitter, zoom, colours):
    pixels = cv2.cvtColor(cv2.resize(read_grey(sitter.path), None, fx=zoom, fy=zoom), colours)
    face = open_face_tracker(detector=yunet).track(pixels)
    assert e_max(face.points_px, (sitter.points_px + 0.5) * zoom - 0.5) < 0.04


@pytest.mark.parametrize("shape", [(1, 1), (3, 2000), (480, 640, 1)])
def test_frames_without_a_face(yunet, shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert open_face_tracker(detector=yunet).track(pixels) is NO_FACE


def test_a_webcam_is_calibrated_and_closed_eyes_give_no_gaze(gazed, yunet, sitter, tmp_path):
    folder, targets = tmp_path / "frames", ["first_frame,last_frame,target_x,target_y"]
    folder.mkdir()
    grid = [(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)]
    # Turns of 21° and 11° move the iris by about 0.7 and 0.4 of its radius.
    frames = [glancing(sitter, -0.7 * x, 0.4 * y, 0) for x, y in grid]
    frames = [*np.repeat(frames, 12, axis=0), glancing(sitter, 0, 0, 1), frames[0] * 0]
    for number, frame in enumerate(frames):
        cv2.imwrite(str(folder / f"{number}.bmp"), frame)
    for number, (x, y) in enumerate(grid):
        targets.append(f"{12 * number},{12 * number + 11},{960 + 800 * x},{540 + 400 * y}")
    (tmp_path / "targets.csv").write_text("\n".join(targets))

    face, calibration = ["--face", "--face-detector", yunet], tmp_path / "me.json"
    screen = ["--targets", tmp_path / "targets.csv", "--scene-size", "1920x1080", "--fov", 50]
    fit = gazed("calibrate", *face, "--eye", folder, *screen, "--out", calibration, "--json")
    assert json.loads(fit.stdout)["accuracy_deg"] < 4
    gazed("track", folder, *face, "--calibration", calibration, "--out", tmp_path / "out.csv")
    *looks, closed, dark = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert list(closed)[:15] == ["frame", "file", "time_s", *COLUMNS]
    gaze_px = np.array([(row["gaze_x"], row["gaze_y"]) for row in looks], float)
    misses_px = gaze_px - np.repeat(grid, 12, axis=0) * (800, 400) - (960, 540)
    assert np.linalg.norm(misses_px, axis=1).mean() < 145  # 4° at the middle of this screen
    assert closed["gaze_x"] == dark["gaze_x"] == dark["lp_x"] == ""
    faceless = ["track", folder, "--calibration", calibration, "--out", tmp_path / "eye.csv"]
    assert "add --face" in gazed(*faceless, fails=True).stderr
    tracker = open_face_tracker(detector=yunet)
    assert tracker.track(frames[-2]).left.state is EyeState.CLOSED


def test_the_detector_is_downloaded_once(hub, yunet, sitter):
    hub.write_bytes(yunet.read_bytes())
    FaceDetector()
    hub.unlink()
    eyes_px = FaceDetector().find_eyes(read_grey(sitter.path))
    assert e_max(eyes_px, sitter.points_px) < 0.25


def test_a_failed_or_altered_download_names_the_remedy(hub):
    with pytest.raises(OSError, match=r"cannot fetch .*404.*--face-detector"):
        FaceDetector()
    hub.write_text("<html>Please log in</html>")
    with pytest.raises(OSError, match=r"checksum.*--face-detector"):
        FaceDetector()


@pytest.mark.parametrize(
    "content", [b"", b"text", (FACE_MODELS / "landmarks.onnx").read_bytes()], ids=len
)
def test_another_file_is_not_taken_for_the_detector(tmp_path, content):
    (tmp_path / "other.onnx").write_bytes(content)
    with pytest.raises(ValueError, match="is not a YuNet face detector"):
        FaceDetector(tmp_path / "other.onnx")


def test_eye_and_face_models_are_not_mixed_up():
    with pytest.raises(ValueError, match="add --face"):
        open_tracker(FACE_MODELS)
    with pytest.raises(ValueError, match="for an eye camera"):
        open_face_tracker(EYE_MODELS)
