"""From the bytes that cameras send to 8-bit grey or BGR."""

from dataclasses import dataclass

import cv2
import numpy as np

from edge.cameras.frame import CorruptFrame, JpegFrame, decode_frame
from edge.core.frame import Frame

_BYTES_PER_PIXEL = {"grey": 1, "yuyv": 2, "y10": 2, "y16": 2, "bgr": 3}


@dataclass(frozen=True)
class Layout:
    format: str
    width: int = 0
    height: int = 0
    stride: int = 0  # bytes from one row to the next
    bit_shift: int = 0

    def frame(
        self, data: bytes, colour: bool, capture_ns: int, arrival_ns: int, sequence: int
    ) -> Frame:
        times = capture_ns, arrival_ns, sequence
        if self.format != "mjpeg":
            return Frame(self.unpack(data, colour), *times)
        if colour:  # a scene, which is large and seldom looked at
            return JpegFrame(data, *times)
        return Frame(decode_frame(data, colour), *times, data)

    def unpack(self, data: bytes, colour: bool) -> np.ndarray:
        rows = self._rows(data)
        match self.format:
            case "bgr":
                return rows.reshape(self.height, self.width, 3).copy()
            case "yuyv":
                code = cv2.COLOR_YUV2BGR_YUYV if colour else cv2.COLOR_YUV2GRAY_YUYV
                return cv2.cvtColor(rows.reshape(self.height, self.width, 2), code)
            case "y10" | "y16":
                grey = np.minimum(rows.view("<u2") >> self.bit_shift, 255).astype(np.uint8)
            case _:
                grey = rows.copy()
        return cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR) if colour else grey

    def _rows(self, data: bytes) -> np.ndarray:
        row_bytes = self.width * _BYTES_PER_PIXEL[self.format]
        stride = max(self.stride, row_bytes)
        needed = stride * (self.height - 1) + row_bytes
        if len(data) < needed:
            raise CorruptFrame(f"a frame of {len(data)} bytes instead of {needed}")
        return np.ndarray((self.height, row_bytes), np.uint8, data, strides=(stride, 1))
