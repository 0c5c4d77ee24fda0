import cv2
import numpy as np
import pytest

from benchmarks.screens import against_player
from calibration.lens import Lens, unit
from calibration.surface import SQUARE, Surface, on_plane
from calibration.surface_pose import PoseFilter

PINHOLE = Lens.from_fov((1280, 720), 80)
WIDE = PINHOLE.model_copy(update={"dist_coefs": (-0.4, 0.18, -0.001, 0.002, -0.035)})
FISHEYE = PINHOLE.model_copy(update={"dist_coefs": (-0.1, 0.05), "cam_type": "fisheye"})
SCREEN = Surface.framed("screen", (1920, 1080), "px", (1, 2, 3, 4))
POINTS = np.array([(200.0, 900), (960, 540), (1700, 150)])
MS = 1_000_000


def filmed(points, time_s, lens=WIDE):
    """The screen is tilted, and the head turns at 30° a second while it drifts sideways."""
    tilt, turn = (cv2.Rodrigues(np.radians(it))[0] for it in [(15.0, 10, 3), (0, 30 * time_s, 0)])
    in_space = np.column_stack([np.subtract(points, (960, 540)), np.zeros(len(points))]) @ tilt.T
    return lens.pixels(unit((in_space + np.array([100 * time_s - 300, 0, 2300])) @ turn.T))


def tags_at(time_s, ids=(1, 2, 3, 4), noise_px=0.0):
    noise = np.random.default_rng(round(1e3 * time_s)).normal(0, noise_px, (5, 4, 2))
    return {id_: filmed(SCREEN.tags[id_], time_s) + noise[id_] for id_ in ids}


def follow(pose, frames, tags=tags_at):
    return [pose.update(tags(frame * 0.03), frame * 30 * MS) for frame in frames][-1]


def worst_miss_px(placement, time_s, lens=WIDE):
    rays = on_plane(lens, filmed(POINTS, time_s))
    found = [placement.position(x, y, round(time_s * 1e9)) for x, y in rays]
    return np.linalg.norm(found - POINTS, axis=1).max()


@pytest.mark.parametrize("lens", [PINHOLE, WIDE, FISHEYE], ids=["pinhole", "wide", "fisheye"])
def test_one_pixel_is_unprojected_as_many_are(lens):
    pixels = np.random.default_rng(0).uniform((0, 0), (1280, 720), (200, 2))
    rays = unit(np.column_stack([on_plane(lens, pixels), np.ones(200)]))
    assert np.quantile(abs(lens.pixels(rays) - pixels), 0.95) < 0.02


def test_gaze_is_placed_through_the_lens_and_between_frames():
    placement = follow(PoseFilter(SCREEN, WIDE), range(3))
    assert worst_miss_px(placement, 0.06) < 0.5
    assert worst_miss_px(placement, 0.045) < 0.5
    assert worst_miss_px(placement, 0.13) < 3  # the head has turned by 85 px of the screen since
    assert placement.pixels(POINTS, WIDE) == pytest.approx(filmed(POINTS, 0.06), abs=0.2)


def test_the_distortion_of_an_unmeasured_lens_is_learnt_from_the_tags():
    assumed = Lens.from_fov((1280, 720), 90)
    assert worst_miss_px(follow(PoseFilter(SCREEN, assumed), range(15)), 0.42, assumed) < 4


def test_two_tags_at_one_side_carry_on():
    pose = PoseFilter(SCREEN, WIDE)
    follow(pose, range(5), lambda time_s: tags_at(time_s, noise_px=0.1))
    placement = follow(pose, range(5, 15), lambda time_s: tags_at(time_s, (1, 4), 0.1))
    assert pose.used == [1, 4] and worst_miss_px(placement, 0.42) < 10


def test_a_surface_is_placed_only_by_two_tags_in_two_frames_running():
    pose = PoseFilter(SCREEN, WIDE)
    assert follow(pose, [0]) is None
    assert follow(pose, [1])
    assert follow(pose, [2], lambda time_s: tags_at(time_s, [3])) is None
    assert follow(pose, [3]) is None
    assert follow(pose, [4])
    assert follow(pose, [20]) is None


def test_a_tag_that_was_moved_is_left_out():
    pose = PoseFilter(SCREEN, WIDE)
    follow(pose, range(2))
    placement = follow(pose, [2], lambda time_s: (it := tags_at(time_s)) | {2: it[2] - 80})
    assert pose.used == [1, 3, 4] and worst_miss_px(placement, 0.06) < 1


def test_impossible_tags_do_no_lasting_harm():
    pose, rng = PoseFilter(SCREEN, WIDE), np.random.default_rng(0)
    for frame in range(-150, -50):
        quads = rng.choice([0, 1, 50, 1e6], (2, 1, 1)) * (SQUARE + rng.normal(0, 0.3, (2, 4, 2)))
        pose.update(dict(enumerate(quads + rng.uniform(0, 700, (2, 1, 2)), 1)), frame * 30 * MS)
    assert worst_miss_px(follow(pose, range(4)), 0.09) < 2


def test_marked_corners_give_the_tags_their_places_in_any_units():
    corners = filmed(SQUARE * SCREEN.size, 0)
    far = {9: filmed(np.add(SCREEN.tags[2], (1300, 0)), 0)}
    marked = Surface.marked("it", (1, 1), "mm", corners, tags_at(0) | far, WIDE)
    assert list(marked.tags) == [1, 2, 3, 4]
    assert np.multiply(marked.tags[3], SCREEN.size) == pytest.approx(
        np.array(SCREEN.tags[3]), abs=0.2
    )
    placement = follow(PoseFilter(marked, WIDE), range(3))
    assert placement.pixels(np.array([(0.5, 0.5)]), WIDE) == pytest.approx(
        filmed(POINTS[1:2], 0.06), abs=0.2
    )
    for wrong in (corners[::-1], corners[[0, 2, 1, 3]], corners[[0, 0, 0, 0]]):
        with pytest.raises(ValueError, match="clockwise"):
            Surface.marked("it", (1, 1), "mm", wrong, tags_at(0), WIDE)
    with pytest.raises(ValueError, match="fewer than two"):
        Surface.marked("it", (1, 1), "mm", corners, tags_at(0, [1]), WIDE)


def test_it_agrees_with_pupil_player(real_data):
    placed, misses = against_player(real_data / "surface")
    assert placed > 0.98 and np.quantile(misses, 0.95) < 0.003
