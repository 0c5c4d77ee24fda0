import socket
import threading
from contextlib import closing, contextmanager, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.cameras.mjpeg_http import MultipartSplitter
from edge.cameras.stream import Payload
from tests.edge.cameras.frames import camera, jpeg, next_frame

HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=1234\r\n"


def part(level, length=True):
    header = b"Content-Length: %d\r\n" % len(jpeg(level)) if length else b""
    header += b"X-Timestamp: 12.%06d\r\n" % level
    return b"\r\n--1234\r\nContent-Type: image/jpeg\r\n" + header + b"\r\n" + jpeg(level)


@contextmanager
def server(first, repeated=b""):
    """Sends `repeated` until the event that it yields is set."""
    stop = threading.Event()

    def serve():
        with suppress(OSError), listener.accept()[0] as client:
            client.recv(4096)
            client.sendall(first)
            while repeated and not stop.wait(0.02):
                client.sendall(repeated)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/stream", stop
        stop.set()
        thread.join()


@pytest.mark.parametrize(
    ("head", "body"),
    [
        (b"Transfer-Encoding: chunked\r\n", b"%x\r\n%s\r\n" % (len(part(90)), part(90))),
        (b"", part(90)),
        (b"", part(90, length=False)),
    ],
    ids=["esp32", "plain", "no-length"],
)
def test_frames_flow_until_the_camera_hangs_up(head, body):
    with server(HEAD + head + b"\r\n", body) as (url, stop), closing(camera(url, True)) as source:
        first, second = next_frame(source), next_frame(source)
        assert first.jpeg == jpeg(90) and first.pixels.shape == (48, 64, 3)
        assert first.sequence < second.sequence and second.capture_ns <= second.arrival_ns
        stop.set()
        with pytest.raises(OSError, match="has ended its stream"):
            while True:
                next_frame(source)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (b"HTTP/1.1 404 No\r\n\r\n", "status 404"),
        (b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n", "not an MJPEG stream"),
        (b"SSH-2.0\r\n", "no HTTP answer"),
        (b"", "no HTTP answer"),
    ],
)
def test_other_servers_are_explained(answer, message):
    with server(answer) as (url, _), pytest.raises(OSError, match=message):
        camera(url)


def test_a_closed_port_is_explained():
    with socket.socket() as silent, pytest.raises(OSError, match="cannot reach"):
        silent.bind(("127.0.0.1", 0))
        camera(f"http://127.0.0.1:{silent.getsockname()[1]}")


@pytest.mark.parametrize("url", ["http://", "http://127.0.0.1:port", "http://me:secret@127.0.0.1"])
def test_bad_addresses_are_refused(url):
    with pytest.raises(ValueError, match="bad camera address"):
        camera(url)


def test_a_frame_over_the_limit_is_refused_from_its_header():
    with pytest.raises(OSError, match="over the limit"):
        MultipartSplitter().feed(b"Content-Length: 999999999\r\n\r\n\xff\xd8")


@given(st.binary(max_size=200), st.booleans(), st.integers(1, 2000))
def test_parts_survive_noise_and_any_chunking(noise, length, chunk):
    data, splitter = noise + part(50, length) + part(90, length) + b"\r\n", MultipartSplitter()
    found = [p for at in range(0, len(data), chunk) for p in splitter.feed(data[at : at + chunk])]
    assert found == [Payload(jpeg(50), 12_000_050_000), Payload(jpeg(90), 12_000_090_000)]
