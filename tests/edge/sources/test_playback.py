import time

import pytest

from edge.cameras.settings import CameraSettings
from edge.sources import playback
from edge.sources.cameras import open_camera
from tests.edge.cameras.frames import next_frame, write_video


@pytest.fixture
def play(tmp_path):
    def start(start=None, **settings):
        source = write_video(tmp_path / "eye.avi")
        return open_camera(CameraSettings(source=source, **settings), start=start)

    return start


@pytest.mark.parametrize(("fps", "period_ns"), [(None, 20_000_000), (200, 5_000_000)])
def test_frames_come_at_their_times_and_then_end(play, monkeypatch, fps, period_ns):
    monkeypatch.setattr(playback, "MAX_LAG_NS", 10**12)
    camera = play(fps=fps)
    first = next_frame(camera)
    for index in range(1, 20):
        frame = next_frame(camera)
        assert (frame.sequence, frame.capture_ns) == (index, first.capture_ns + index * period_ns)
        assert frame.capture_ns <= frame.arrival_ns <= time.monotonic_ns()
    with pytest.raises(EOFError):
        camera.read(0.1)


def test_nothing_comes_before_the_start(play):
    assert play(lambda: 0).read(0.01) is None
    assert play(lambda: time.monotonic_ns() + 10**11).read(0.01) is None


def test_a_late_reader_skips_to_the_present(play):
    start_ns = time.monotonic_ns() - 5 * 10**9
    frame = play(lambda: start_ns, fps=1).read(10)
    assert frame.sequence >= 5
    assert frame.capture_ns == start_ns + frame.sequence * 10**9
