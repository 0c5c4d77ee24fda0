import cv2
import numpy as np
import pytest

torch = pytest.importorskip("torch")

from safetensors.torch import save_file  # noqa: E402

from edge.labels.face_scores import score_faces  # noqa: E402
from edge.labels.faces import FaceLabel  # noqa: E402
from edge.models.manifest import EYE_MODELS  # noqa: E402
from edge.tracking.face.sample import COLUMNS  # noqa: E402
from training.drawing import draw_examples  # noqa: E402
from training.face import resnet, strips  # noqa: E402
from training.face.larumbe import LarumbeMethod, normalised_l1  # noqa: E402
from training.face.portraits import read_portrait  # noqa: E402
from training.face.scenes import Source, draw_face, read_strips  # noqa: E402
from training.saving import save_models  # noqa: E402


@pytest.fixture
def faces(tmp_path):
    """Rendered faces as a labelled folder, with a subject each."""
    images, labels = draw_examples(draw_face, (1,), 6)
    rows = [",".join(["file", "subject", *COLUMNS])]
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        points_px = label[strips.POINTS].reshape(6, 2) + strips.MIDDLE_PX
        if np.isfinite(points_px).all():
            cv2.imwrite(str(tmp_path / f"{number}.png"), image[0])
            rows.append(",".join(map(str, [f"{number}.png", number, *points_px.flat])))
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    return tmp_path


def test_painted_irises_lie_where_their_labels_say(real_data):
    sources, rng = (Source(real_data / "faces/canada", frozenset()),), np.random.default_rng(0)
    patches, glances = [], []
    for _ in range(200):
        (pixels,), label = draw_face(rng, sources)
        pupil, _, left, right, *_ = label[strips.POINTS].reshape(6, 2) + strips.MIDDLE_PX
        if label[strips.COVERED][0] == 0:
            patch = cv2.getRectSubPix(pixels, (21, 5), pupil.tolist())
            patches.append(patch.mean(axis=0) / patch.mean())
            glances.append(pupil[0] - (left[0] + right[0]) / 2)
    for side in (-1, 1):
        profile = np.mean(patches, axis=0, where=side * np.array(glances)[:, None] > 4)
        darkness = np.clip(min(profile[0], profile[-1]) - profile, 0, None)
        assert darkness @ np.arange(-10, 11) / darkness.sum() == pytest.approx(0, abs=1.5)


@pytest.mark.parametrize("stray_px", [(0, 0), (1.6, 0), (-1, -1.2)])
def test_a_stray_label_moves_to_the_middle_of_the_iris(tmp_path, stray_px):
    irises = np.array([[72.0, 70], [168, 70]])
    pixels = np.full((144, 240), 200, np.uint8)
    for centre in irises:
        cv2.circle(pixels, (16 * centre).astype(int).tolist(), 16 * 9, 60, -1, cv2.LINE_AA, 4)
    cv2.imwrite(str(path := tmp_path / "face.png"), pixels)
    corners = [[52, 70], [92, 70], [148, 70], [188, 70]]
    found = read_portrait(FaceLabel(path, "", np.vstack([irises + stray_px, corners]))).points_px
    assert np.abs(found[:2] - strips.EYES_PX).max() < 0.6


@pytest.mark.parametrize(
    ("xs", "cause"),
    [
        ([0.3, 0.7, 0.2, 0.4, 0.6, 0.8], "in pixels"),
        ([70, 30, 80, 60, 40, 20], "out of order"),
        ([30, 70, 20, 0, 60, 80], "out of order"),
        ([70, 30, 20, 40, 60, 80], "outside its eye"),
    ],
)
def test_impossible_labels_are_named(tmp_path, xs, cause):
    with pytest.raises(ValueError, match=f"face.png has .*{cause}"):
        read_portrait(FaceLabel(tmp_path / "face.png", "", np.column_stack([xs, np.ones(6)])))


def test_subjects_are_left_out(faces):
    everyone = len(read_strips(Source(faces, frozenset())).images)
    assert len(read_strips(Source(faces, frozenset("0"))).images) == everyone - 1
    with pytest.raises(ValueError, match="every subject"):
        read_strips(Source(faces, frozenset("012345")))


def test_the_small_method_trains_and_is_scored(gazed, faces, tmp_path):
    gazed("train", faces, "--method", "face", "--steps", 3, "--batch", 4, "--out", tmp_path / "m")
    assert len(score_faces(faces, tmp_path / "m", crops="labels")) > 3


def test_the_shipped_model_is_fine_tuned(gazed, faces, tmp_path):
    options = ["--method", "face", "--fine-tune", "--steps", 2, "--batch", 4]
    gazed("train", faces, *options, "--out", tmp_path / "m")
    assert np.median(score_faces(faces, tmp_path / "m", crops="labels")) < 0.03
    eye_models = gazed("train", *options, "--models", EYE_MODELS, "--out", tmp_path, fails=True)
    assert "does not hold face models" in eye_models.stderr


def test_the_papers_loss_is_the_l1_error_over_the_pupil_distance():
    truth = torch.zeros(2, 6, 2)
    truth[:, 1, 0] = torch.tensor([50.0, 100.0])
    assert normalised_l1(truth + torch.tensor([3.0, -2.0]), truth) == pytest.approx(0.075)


def test_resnet_50_is_frozen_then_trained_then_exported(faces, tmp_path):
    published = resnet.resnet50()
    assert sum(map(torch.numel, published.parameters())) == 23_508_032
    for name, weights in published.named_parameters():  # trained features are small too
        weights.data *= 0.02 if name.startswith("layer4") and weights.ndim == 1 else 1
    save_file(published.state_dict(), tmp_path / "imagenet.safetensors")
    method = LarumbeMethod("larumbe")
    method.start_from(tmp_path / "imagenet.safetensors")
    pixels = torch.rand(1, 3, 32, 32)
    features = method.eval().landmarks.backbone(pixels)
    torch.testing.assert_close(features, published.eval()(pixels))
    method.train()
    kernel = method.landmarks.backbone.conv1.weight.clone()
    (optimizer,) = method.optimizers()
    batch = [torch.from_numpy(part[:2]) for part in method.examples(faces, frozenset())]

    for progress, rate, frozen in ((0.0, 6e-4, True), (0.1, 4e-5, False)):
        assert optimizer.param_groups[0]["lr"] * method.pace(progress) == pytest.approx(rate)
        sum(method.losses(*batch).values()).backward()
        optimizer.step()
        assert method.landmarks.backbone.conv1.weight.equal(kernel) == frozen
    save_models(method, tmp_path / "m", {})
    assert np.isfinite(score_faces(faces, tmp_path / "m", crops="labels")).all()


@pytest.mark.parametrize("content", [b"junk", None])
def test_other_weights_are_refused(tmp_path, content):
    path = tmp_path / "weights"
    path.write_bytes(content) if content else save_file({"conv1.weight": torch.ones(2)}, path)
    with pytest.raises(ValueError, match="ResNet-50's ImageNet weights"):
        LarumbeMethod("larumbe").start_from(path)
