"""Every request to the console and the control socket, with each of its values made odd in turn."""

import json
import random
import socket
import time
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection, HTTPResponse
from urllib.parse import quote, urlsplit

import pytest

from edge.console.crowd import MAX_CONNECTIONS, MAX_REQUESTS
from edge.core.services import Control
from edge.outputs.requests import REQUESTS
from edge.recording.reader import open_recording
from tests.edge.daemon.conftest import wait_for
from tests.edge.recording.running import calibration_file, running_daemon

ODD = [
    *("null", "true", "0", "-1", "0.5", "1e-320", "1e308", "-1e308", "1e999", "NaN"),
    *(str(2**63), str(-(2**63) - 1), "9" * 400, "9" * 5000),
    *map(json.dumps, ("", " ", "..", "a/b", "\0", "\udc80", "<b>", "ทดลอง", "x" * 5000, "0x0px")),
    *("[]", "{}", "[0, 0]", '{"": {"": null}}'),
    *("[" * depth + "]" * depth for depth in (40, 190, 900, 5000)),
]
SQUARE = [[100, 100], [200, 100], [200, 200], [100, 200]]
# Words of Python's own, which tell a user nothing.
UNHELPFUL = (
    *("a fault in gazed", "Traceback", "Errno", "codec can't", "object has no", "NoneType"),
    *("sys.set_int", "embedded null", "pydantic", "did not converge", "Singular", "cannot convert"),
)


def sound_requests():
    now_ns = time.monotonic_ns()
    content = {"label": "go", "duration_s": 1, "own": [1]}
    return {
        "status": {},
        "start": {"procedure": "calibrate", "wearer": "ada", "points": 5},
        "start_with_targets": {"procedure": "calibrate", "eyes_mm": [[30, 0, 0], [-30, 0, 0]]},
        "add_targets": {"targets": [[now_ns, [0, 0, 1000], 0.5]]},
        "finish": {},
        "cancel": {},
        "restore": {},
        "select_wearer": {"wearer": "default"},
        "start_recording": {"name": "walk"},
        "stop_recording": {},
        "annotate": {"time_ns": now_ns, "content": content},
        "add_surface": {"name": "screen", "size": "1920x1080px"},
        "mark_surface": {
            "name": "desk",
            "size": "297x210mm",
            "corners": SQUARE,
            "tags_px": {"20": SQUARE, "21": [[x + 150, y] for x, y in SQUARE]},
            "scene_size": [640, 480],
        },
        "remove_surface": {"name": "desk"},
        "prepare_download": {"name": "none", "form": "whole"},
        "delete_recording": {"name": "none"},
    }


def holed(value):
    """The value with each of its parts, and then with itself, replaced by a hole."""
    if isinstance(value, dict):
        for key, part in [*value.items(), ("extra", 0)]:
            yield from (value | {key: it} for it in holed(part))
    elif isinstance(value, list):
        for index in sorted({0, min(1, len(value) - 1), len(value) - 1}):
            yield from ([*value[:index], it, *value[index + 1 :]] for it in holed(value[index]))
    yield "HOLE"


def odd_bodies(name):
    chance = random.Random(name)
    yield json.dumps(sound_requests()[name]).encode()
    for index in range(len(list(holed(sound_requests()[name])))):
        text = json.dumps(list(holed(sound_requests()[name]))[index])  # with the time of now
        yield from (text.replace('"HOLE"', it).encode() for it in ODD)
        spoilt = bytearray(text.encode())
        spoilt[chance.randrange(len(spoilt))] = chance.randrange(11, 256)
        yield from (bytes(spoilt), text[: chance.randrange(len(text))].encode())


@pytest.fixture
def daemon(tmp_path):
    pytest.importorskip("zmq")
    cameras = "--eye", "sim:eye_hz=20", "--scene", "sim:scene_hz=2"
    outputs = "--console", 0, "--pupil-api", 0, "--record", tmp_path / "out"
    with running_daemon(*cameras, *outputs, "--calibration", calibration_file(tmp_path)) as daemon:
        daemon.port = urlsplit(daemon.ask("status")["console"]).port
        yield daemon
        status = daemon.ask("status")
        wait_for(lambda: daemon.ask("status")["samples"] > status["samples"])
        assert not (status["side_restarts"] or status["failures"] or status["recording"]["error"])
        assert "failed, and will be opened" not in daemon.log and "Warning" not in daemon.log
    for folder in (tmp_path / "out").iterdir():
        list(open_recording(folder).notices())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["both.json", "out"]


def cause_in(response):
    text = response.read()
    return None if response.status == 200 else json.loads(text)["error"]


def by_socket(daemon, line):
    with socket.socket(socket.AF_UNIX) as client, client.makefile("rb") as lines:
        client.connect(str(daemon.socket))
        client.sendall(line)
        return json.loads(lines.readline()).get("refusal")


def test_both_ways_in_offer_all_of_control():
    assert set(REQUESTS) == {name for name in vars(Control) if not name.startswith("_")}
    assert set(REQUESTS) <= set(sound_requests())


def test_any_request_gets_a_result_or_its_cause(daemon):
    def by_http(path, body=None):
        link.request("GET" if body is None else "POST", path, body, headers)
        return cause_in(link.getresponse())

    def check(cause, request):
        if cause is not None and (not 0 < len(cause) < 400 or any(it in cause for it in UNHELPFUL)):
            unhelpful[cause[:200]] = request[:400]

    def prepare(name):
        """So that the request is not refused merely for coming at the wrong time."""
        if name in ("start", "start_with_targets", "add_targets", "select_wearer"):
            by_http("/api/cancel", "{}")
        if name in ("add_targets", "finish", "cancel"):
            by_http("/api/start_with_targets", '{"procedure": "calibrate"}')
        if "recording" in name or name == "annotate":
            wait_for(lambda: not daemon.ask("status")["recording"]["saving"])
        if name == "start_recording":
            by_http("/api/stop_recording", "{}")
        if name in ("stop_recording", "annotate"):
            by_http("/api/start_recording", "{}")

    headers, accepted, unhelpful = {"Content-Type": "application/json"}, set(), {}
    with closing(HTTPConnection("127.0.0.1", daemon.port)) as link:
        for name in sound_requests():
            prepare(name)
            for body in odd_bodies(name):
                line = b'{"method": "%s", "arguments": %s}\n' % (name.encode(), body)
                for way in (by_http, by_socket) if name in REQUESTS else (by_http,):
                    cause = way(f"/api/{name}", body) if way is by_http else way(daemon, line)
                    check(cause, line)
                    if not cause:
                        accepted.add(name)
                        prepare(name)
        assert accepted >= set(REQUESTS) - {"restore"} | {"add_surface", "mark_surface"}

        paths = ["api/{}", "page/{}", "shared/{}", "download/{}", "api/surface_tags/{}"]
        paths += ["api/recordings/{}/whole", "api/recordings/none/{}", "api/recordings?count={}"]
        paths += [f"api/{it}?{{}}" for it in ("status", "live", "scene_tags")]
        paths += ["api/clock?after_ns={}", "api/samples?after_ns=1&newest={}", "api/frames?{}=1"]
        for path in paths:
            for odd in ("%00", "%ff", "%", "..%2f..", *(quote(it.strip('"')[:2000]) for it in ODD)):
                check(by_http("/" + path.format(odd or "-")), path.format(odd))
    for odd in ODD:
        for line in (odd, f'{{"method": {odd}, "arguments": {{}}}}'):
            check(by_socket(daemon, f"{line}\n".encode()), line)
    assert not unhelpful, "\n".join(map(str, unhelpful.items()))


def test_slow_broken_and_many_clients_shut_nobody_out(daemon):
    def connect(head=b""):
        client = stack.enter_context(socket.create_connection(("127.0.0.1", daemon.port)))
        client.sendall(head)
        return client

    def answer(head):
        with closing(HTTPResponse(connect(head))) as response:
            response.begin()
            return response.status, response.read().decode()

    post = b"POST /api/cancel HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    get = b"GET /api/status HTTP/1.1\r\nHost: localhost\r\n"
    upgrade = b"Connection: upgrade\r\nUpgrade: websocket\r\n"
    with ExitStack() as stack:
        for head, status, cause in (
            (post + b"Content-Encoding: gzip\r\nContent-Length: 2\r\n\r\n{}", 400, "ncod"),
            (post + b"Content-Length: -1\r\n\r\n", 400, "Content-Length"),
            (post + b"Content-Length: 70000\r\n\r\n" + b" " * 70000, 413, "65536"),
            (get + b"X: " + b"x" * 9000 + b"\r\n\r\n", 400, "8190"),
            (get.replace(b"GET", b"PUT") + b"\r\n", 405, "use GET"),
            (get.replace(b"status", b"ws") + upgrade + b"\r\n", 404, "nothing at"),
        ):
            told = answer(head)
            assert told[0] == status and cause in told[1], (head[:200], told)

        before = daemon.usage()["descriptors"]
        for _ in range(3 * MAX_CONNECTIONS):
            connect()
        assert answer(get + b"\r\n")[0] == 200
        assert daemon.usage()["descriptors"] < before + 2 * MAX_CONNECTIONS

        slow = [connect(post + b"Content-Length: 2\r\n\r\n{") for _ in range(MAX_REQUESTS)]
        wait_for(lambda: "requests are under way" in answer(get + b"\r\n")[1])
        for client in slow:
            client.close()
        wait_for(lambda: answer(get + b"\r\n")[0] == 200)

    with socket.socket(socket.AF_UNIX) as client, client.makefile("rb") as lines:
        client.connect(str(daemon.socket))
        with suppress(BrokenPipeError):
            for _ in range(100):
                client.sendall(b" ")
                time.sleep(0.3)
        assert b"within 1 s" in lines.readline()
