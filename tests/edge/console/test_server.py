import http.client
import json
import socket
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import pytest

from edge.console.server import MAX_REQUEST_BYTES, Arguments, PageServer, command, query
from edge.console.settings import ConsoleSettings
from tests.browser import open_browser

TOKEN = "sixteen-letters-long"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


class Count(Arguments):
    count: int


@contextmanager
def serving(page, **settings):
    calls = []

    def act(count):
        if count < 0:
            raise ValueError("count from 0")
        calls.append(count)

    (page / "index.html").write_text("<title>page</title>")
    routes = [query("eyes", lambda: {"private": True}), command("act", act, Count)]
    with closing(PageServer(ConsoleSettings(port=0, **settings), page, routes)) as server:
        server.calls = calls
        yield server


@pytest.fixture
def server(tmp_path):
    with serving(tmp_path) as server:
        yield server


def request(server, path, body=None, headers=()):
    with closing(http.client.HTTPConnection("127.0.0.1", urlsplit(server.url).port)) as link:
        headers = {"Content-Type": "application/json", **dict(headers)}
        link.request("GET" if body is None else "POST", path, body, headers)
        response = link.getresponse()
        return response.status, response.read().decode()


def test_by_default_it_is_on_loopback_and_needs_no_token(server):
    assert server.url.startswith("http://127.0.0.1:") and "token" not in server.url
    own = {"Origin": server.url.rstrip("/"), "Sec-Fetch-Site": "same-origin"}
    assert request(server, "/api/act", '{"count": 2}', own)[0] == 200
    assert request(server, "/api/eyes", headers={"Host": "localhost:9"})[0] == 200  # a tunnel
    assert server.calls == [2]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "other.example"},
        {"Host": "other.example", "Origin": "http://other.example"},
        {"Host": "localhost.other.example"},
        {"Host": "[unfinished"},
    ],
    ids=str,
)
def test_other_sites_can_neither_read_nor_drive_it(server, headers):
    assert request(server, "/api/eyes", headers=headers)[0] in (400, 403)
    assert request(server, "/api/act", '{"count": 2}', headers)[0] in (400, 403)
    assert not server.calls


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        ('{"count": 1}', {"Content-Type": "text/plain"}, 415, "application/json"),
        ('{"count": "many"}', {}, 400, "count: "),
        ('{"count": 1, "extra": 1}', {}, 400, "extra: "),
        ("{", {}, 400, "Invalid JSON"),
        ("[" * 50_000, {}, 400, "Invalid JSON"),
        (" " * (MAX_REQUEST_BYTES + 1), {}, 413, "size"),
        ('{"count": -1}', {}, 409, "count from 0"),
    ],
    ids=["form", "type", "key", "cut", "deep", "large", "refused"],
)
def test_a_bad_request_names_its_cause(server, body, headers, status, cause):
    answer = request(server, "/api/act", body, headers)
    assert answer[0] == status and cause in answer[1] and not server.calls


def test_a_body_that_never_comes_is_not_waited_for(server, monkeypatch):
    monkeypatch.setattr("edge.console.server.BODY_WITHIN_S", 0.1)
    status, text = request(server, "/api/act", "{", {"Content-Length": "9"})
    assert status == 408 and "within 0.1 s" in text


def test_bad_http_is_refused_without_a_traceback_in_the_log(server, caplog):
    with socket.create_connection(("127.0.0.1", urlsplit(server.url).port)) as link:
        link.sendall(b"GET / HTTP/1.1\r\nno colon\r\n\r\n")
        assert b" 400 " in link.recv(100)
    assert not caplog.records


def test_a_token_guards_the_api_but_not_the_empty_page(tmp_path):
    with serving(tmp_path, token=TOKEN) as server:
        assert server.url.endswith(f"/#token={TOKEN}")
        assert request(server, "/")[0] == 200
        for wrong in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer é"}):
            assert request(server, "/api/eyes", headers=wrong)[0] == 401
        assert json.loads(request(server, "/api/eyes", headers=BEARER)[1]) == {"private": True}
        for host, status in (
            ("192.0.2.7:8080", 200),
            (f"{socket.gethostname()}.local", 200),
            ("other.example", 403),
        ):
            assert request(server, "/api/eyes", headers={**BEARER, "Host": host})[0] == status


def test_beyond_loopback_a_token_is_made_up(tmp_path):
    with serving(tmp_path, host="0.0.0.0") as server:
        token = urlsplit(server.url).fragment.removeprefix("token=")
        assert len(token) >= 16 and request(server, "/api/eyes")[0] == 401
        assert request(server, "/api/eyes", headers={"Authorization": f"Bearer {token}"})[0] == 200


def test_a_short_token_is_refused():
    with pytest.raises(ValueError, match="16 or more"):
        ConsoleSettings(token="1234")


def test_a_taken_port_is_named(server, tmp_path):
    port = urlsplit(server.url).port
    with pytest.raises(OSError, match=f"{port}: Address already in use; choose another"):
        PageServer(ConsoleSettings(port=port), tmp_path, [])


def test_a_page_of_another_origin_gets_nothing_in_a_real_browser(server, tmp_path):
    script = """
        const [url, done] = arguments;
        const post = {method: "POST", mode: "no-cors", body: '{"count": 1}'};
        const tries = [fetch(url + "api/eyes").then((r) => r.text()), fetch(url + "api/act", post)];
        Promise.allSettled(tries).then((results) => done(results.map((r) => r.status)));
    """
    with serving(tmp_path) as other, open_browser() as browser:
        browser.execute_cdp_cmd("Page.setBypassCSP", {"enabled": True})  # another site has none
        browser.get(other.url)
        assert browser.execute_async_script(script, other.url) == ["fulfilled", "fulfilled"]
        assert browser.execute_async_script(script, server.url) == ["rejected", "rejected"]
    assert not server.calls
