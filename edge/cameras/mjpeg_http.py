"""MJPEG over HTTP, as OpenIris and most network cameras serve it."""

import re
import socket
from urllib.parse import quote, urlsplit

import h11

from edge.cameras.pixels import Layout
from edge.cameras.settings import CameraSettings
from edge.cameras.stream import Payload, StreamCamera

CONNECT_TIMEOUT_S = 3.0
MAX_FRAME_BYTES = 16_000_000
MAX_HEADER_BYTES = 1024

_BLANK_LINE, _JPEG_START, _JPEG_END = b"\r\n\r\n", b"\xff\xd8", b"\xff\xd9"
_LENGTH = re.compile(rb"content-length: *(\d{1,18})", re.IGNORECASE)
_STAMP = re.compile(rb"x-timestamp: *(\d{1,10}\.\d{1,9})", re.IGNORECASE)


class MultipartSplitter:
    """Ignores boundaries, which cameras get wrong, and which only come with the next frame."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._header: bytes | None = None  # of the frame that the buffer begins with
        self._searched = 0

    def feed(self, data: bytes) -> list[Payload]:
        self._buffer += data
        payloads = []
        while (header := self._read_header()) is not None and (end := self._find_end(header)):
            stamp = _STAMP.search(header)
            stamp_ns = round(float(stamp[1]) * 1e9) if stamp else 0
            payloads.append(Payload(bytes(self._buffer[:end]), stamp_ns))
            del self._buffer[:end]
            self._header, self._searched = None, 0
        return payloads

    def _read_header(self) -> bytes | None:
        if self._header is None:
            end = self._buffer.find(_BLANK_LINE + _JPEG_START)
            if end < 0:
                del self._buffer[:-MAX_HEADER_BYTES]
                return None
            self._header = bytes(self._buffer[:end]).rpartition(_BLANK_LINE)[2]
            del self._buffer[: end + len(_BLANK_LINE)]
        return self._header

    def _find_end(self, header: bytes) -> int | None:
        if length := _LENGTH.search(header):
            end = max(int(length[1]), len(_JPEG_START))
        elif (found := self._buffer.find(_JPEG_END + b"\r\n", self._searched)) >= 0:
            end = found + len(_JPEG_END)
        else:
            end, self._searched = len(self._buffer) + 1, max(len(self._buffer) - 3, 0)
        if end > MAX_FRAME_BYTES:
            raise OSError(
                f"the camera sent a frame over the limit of {MAX_FRAME_BYTES // 10**6} MB; "
                "lower its resolution"
            )
        return end if end <= len(self._buffer) else None


class HttpCamera(StreamCamera):
    def __init__(self, settings: CameraSettings, colour: bool) -> None:
        self._url = settings.source
        self._http = h11.Connection(h11.CLIENT)
        self._splitter = MultipartSplitter()
        self._plain, self._first_bytes = False, b""
        address, request = _parse_url(self._url)
        try:
            self._socket = socket.create_connection(address, CONNECT_TIMEOUT_S)
        except OSError as error:
            raise OSError(
                f"cannot reach {self._url}: {error.strerror or error}; "
                "check the address, and that the camera is on this network"
            ) from error
        try:
            self._start(request)
        except BaseException:
            self.close()
            raise
        super().__init__(self._socket.fileno(), Layout("mjpeg"), colour)

    def split(self, data: bytes) -> list[Payload]:
        if self._plain:  # the body is the bytes themselves, and h11 would only add its time
            data, self._first_bytes = self._first_bytes + data, b""
            return self._splitter.feed(data)
        if data:
            self._http.receive_data(data)
        payloads = []
        try:
            while isinstance(event := self._http.next_event(), h11.Data):
                payloads += self._splitter.feed(event.data)
        except h11.ProtocolError as error:
            raise OSError(self.why_ended()) from error
        if event is not h11.NEED_DATA:
            raise OSError(self.why_ended())
        return payloads

    def why_ended(self) -> str:
        return f"{self._url} has ended its stream; check the camera's power and signal"

    def close(self) -> None:
        self._socket.close()

    def _start(self, request: h11.Request) -> None:
        try:
            self._socket.sendall(self._http.send(request) + self._http.send(h11.EndOfMessage()))
            while not isinstance(response := self._http.next_event(), h11.Response):
                self._http.receive_data(self._socket.recv(MAX_HEADER_BYTES))
        except (OSError, h11.ProtocolError) as error:
            raise OSError(
                f"{self._url} gave no HTTP answer; check the port, and close other viewers"
            ) from error
        headers = dict(response.headers)
        self._plain = b"transfer-encoding" not in headers
        self._first_bytes = self._http.trailing_data[0]
        kind = headers.get(b"content-type", b"no content type").decode("latin-1")
        if response.status_code != 200 or not kind.lower().startswith("multipart/"):
            raise OSError(
                f"{self._url} is not an MJPEG stream (status {response.status_code}, {kind}); "
                "give the stream's own address, which often ends in /stream"
            )


def _parse_url(url: str) -> tuple[tuple[str, int], h11.Request]:
    try:
        parts = urlsplit(url)
        if not parts.hostname or parts.username:
            raise ValueError
        path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        headers = [(b"Host", parts.netloc.encode("idna")), (b"Connection", b"close")]
        request = h11.Request(method="GET", target=quote(path, safe="/?&=%:+,;@"), headers=headers)
        return (parts.hostname, parts.port or 80), request
    except (ValueError, h11.ProtocolError) as error:
        raise ValueError(
            "bad camera address: write http://HOST[:PORT]/PATH, with no user name or password"
        ) from error
