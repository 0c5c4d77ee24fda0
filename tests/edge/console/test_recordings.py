"""Listing, downloading and deleting recordings over HTTP."""

import io
import json
import os
import shutil
import socket
import tempfile
import zipfile
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection, IncompleteRead
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest

from benchmarks.recording import write_recording
from edge.console import packing, recordings
from edge.console.server import CONSOLE_PAGE, PageServer
from edge.console.settings import ConsoleSettings
from edge.daemon.process import children_of
from edge.recording.ending import CUT, UNFINISHED, Unfinished
from edge.recording.shelf import Shelf
from tests.edge.console.test_server import BEARER, TOKEN
from tests.edge.daemon.conftest import wait_for

NAME = "ทดลอง {1} #%2e?"


class Site:
    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        routes = recordings.RecordingsPage(Shelf(folder)).routes()
        server = PageServer(ConsoleSettings(port=0, token=TOKEN), CONSOLE_PAGE, routes)
        self.port = urlsplit(stack.enter_context(closing(server)).url).port

    def ask(self, path, body=None, headers=BEARER):
        link = self._stack.enter_context(closing(HTTPConnection("127.0.0.1", self.port)))
        headers = {"Content-Type": "application/json", **headers}
        link.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        self.link = link
        return link.getresponse()

    def fetch(self, form, name=NAME):
        return self.ask(f"/api/recordings/{quote(name, safe='')}/{form}")

    def delete(self, name=NAME):
        return json.load(self.ask("/api/delete_recording", {"name": name})).get("error")

    def listed(self, query=""):
        return json.load(self.ask(f"/api/recordings{query}"))


@pytest.fixture
def site(tmp_path):
    (tmp_path / "shelf").mkdir()
    write_recording(tmp_path / "shelf" / NAME, 2)
    with ExitStack() as stack:
        yield Site(tmp_path / "shelf", stack)


def packers():
    found = []
    for pid in children_of(os.getpid()):
        with suppress(OSError):  # it has just ended
            found += [pid] * (b"packing" in Path(f"/proc/{pid}/cmdline").read_bytes())
    return found


def make_large(recording):
    with (recording / "left.mkv").open("wb") as video:
        video.truncate(5 * 2**30)  # sparse


def test_the_list_gives_length_size_and_ending(site):
    shutil.copytree(site.folder / NAME, cut := site.folder / "cut")
    (cut / UNFINISHED).touch()
    (cut / "recording.json").write_text('{"start_unix_ns": 1900000000e9, "wearer": "Ana"}')
    samples = (cut / "samples.csv").read_bytes().splitlines(keepends=True)
    (cut / "samples.csv").write_bytes(b"".join(samples[:202]) + samples[202][:9] + bytes(999))
    (site.folder / "damaged").mkdir()
    (site.folder / "damaged/recording.json").write_text("[")
    (site.folder / "holiday pictures").mkdir()

    listing = site.listed()
    found = {it["name"]: it for it in listing["recordings"]}
    assert next(iter(found)) == "cut" and set(found) == {"cut", "damaged", NAME}
    assert [found["cut"][key] for key in ("seconds", "wearer", "reason")] == [1.0, "Ana", CUT]
    assert (found[NAME]["seconds"], found[NAME]["state"]) == (1.995, "saved")
    assert found[NAME]["bytes"] == sum(it.stat().st_size for it in (site.folder / NAME).iterdir())
    assert listing["free_bytes"] == pytest.approx(shutil.disk_usage(site.folder).free, abs=1e9)
    newest = site.listed("?count=1")
    assert (newest["total"], newest["recordings"]) == (3, [found["cut"]])


def test_a_whole_download_is_the_folder_and_nothing_else(site, tmp_path):
    folder = site.folder / NAME
    stored = {f"{NAME}/{path.name}": path.read_bytes() for path in folder.iterdir()}
    os.utime(folder / "samples.csv", (0, 0))  # a headset that has no clock
    (tmp_path / "private").write_text("not a recording's")
    (folder / "link").symlink_to(tmp_path / "private")
    answer = site.fetch("whole")
    assert answer.headers.get_filename() == f"{NAME}.zip"
    archive = zipfile.ZipFile(io.BytesIO(answer.read()))
    assert {name: archive.read(name) for name in archive.namelist()} == stored


def test_tables_are_those_of_convert_and_leave_nothing_behind(site, gazed, tmp_path, monkeypatch):
    gazed("convert", site.folder / NAME, "--no-video", "--out", tmp_path / "tables")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", None)
    archive = zipfile.ZipFile(io.BytesIO(first := site.fetch("tables").read()))
    assert {name: archive.read(name) for name in archive.namelist()} == {
        f"{NAME}-tables/{path.name}": path.read_bytes() for path in (tmp_path / "tables").iterdir()
    }
    assert not list(scratch.iterdir())
    assert site.fetch("tables").read() == first


def test_deleting_ends_the_making_of_tables(site, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(recordings, "POLL_S", 0)
    samples = site.folder / NAME / "samples.csv"
    header, rows = samples.read_text().split("\n", 1)
    samples.write_text(f"{header}\n{rows * 200}")
    answer = site.ask("/api/prepare_download", {"name": NAME, "form": "tables"})
    assert json.load(answer) == {"url": None}
    wait_for(lambda: list(scratch.glob("*/*")))
    assert site.delete() is None
    wait_for(lambda: not packers())
    assert not list(scratch.iterdir())


def test_a_damaged_recording_is_refused_with_the_cause(site):
    (site.folder / NAME / "recording.json").write_text("{")
    answer = site.fetch("report")
    assert answer.status == 409 and "recording.json is damaged" in json.load(answer)["error"]


def test_only_a_ticket_stands_in_for_the_token(site, monkeypatch):
    wanted = {"name": NAME, "form": "whole"}
    for path in ("/api/recordings", f"/api/recordings/{quote(NAME)}/whole"):
        assert site.ask(path, headers={}).status == 401
    for path in ("/api/prepare_download", "/api/delete_recording"):
        assert site.ask(path, wanted, headers={}).status == 401
    url = json.load(site.ask("/api/prepare_download", wanted))["url"]
    assert TOKEN not in url and site.ask(url, headers={}).read().startswith(b"PK")
    assert site.ask(url, headers={"Sec-Fetch-Site": "cross-site"}).status == 403
    assert site.ask(url, headers={"Host": "other.example"}).status == 403
    assert site.ask(url[:-1], headers={}).status == 410
    monkeypatch.setattr(recordings, "TICKET_S", -1)
    assert site.ask(json.load(site.ask("/api/prepare_download", wanted))["url"]).status == 410


def test_a_name_reaches_nothing_but_a_finished_recording(site, tmp_path):
    shutil.copytree(site.folder / NAME, tmp_path / "outside")
    (tmp_path / "recording.json").touch()
    (site.folder / "link").symlink_to(tmp_path / "outside")
    (site.folder / "pictures").mkdir()
    for name in ("..", "../outside", str(tmp_path / "outside"), "link", "pictures", f"{NAME}/"):
        assert "there is no recording" in site.delete(name)
        assert site.fetch("whole", name).status in (404, 409)
    under_way = Unfinished(site.folder / NAME)
    assert "still being recorded" in site.delete()
    assert "still being recorded" in json.load(site.fetch("whole"))["error"]
    under_way.close(None)
    (site.folder / NAME / "link").symlink_to(tmp_path / "outside")
    assert site.delete() is None
    assert site.listed()["total"] == 0 and (tmp_path / "outside/samples.csv").exists()


def test_downloads_go_at_their_readers_pace_and_end_with_them(site):
    make_large(site.folder / NAME)
    links = []
    for _ in range(recordings.MAX_DOWNLOADS):
        assert site.fetch("whole").read(2) == b"PK"
        links.append(site.link)
    assert "downloads are under way" in json.load(site.fetch("whole"))["error"]
    assert "is being downloaded" in site.delete()
    priorities = [os.getpriority(os.PRIO_PROCESS, pid) for pid in packers()]
    assert len(priorities) == len(links) and min(priorities) >= packing.NICENESS
    for link in links:
        link.sock.shutdown(socket.SHUT_RDWR)
        link.close()
    wait_for(lambda: site.delete() is None)
    assert not packers()


def test_a_download_that_fails_half_way_does_not_seem_whole(site):
    make_large(site.folder / NAME)
    answer = site.fetch("whole")
    os.kill(*packers(), 9)
    with pytest.raises((IncompleteRead, ConnectionError)):
        answer.read()


def test_a_reader_that_stalls_is_dropped(site, monkeypatch):
    monkeypatch.setattr(recordings, "STALLED_S", 0.2)
    make_large(site.folder / NAME)
    answer = site.fetch("whole")
    assert answer.status == 200
    wait_for(lambda: site.delete() is None)
    answer.close()
