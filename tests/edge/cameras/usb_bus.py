"""USB devices as the kernel shows them in /sys, with descriptors by the UVC 1.0 specification."""

import struct

SENSOR_UNIT, PROCESSING_UNIT = 1, 3
PACKET_SIZES = (128, 256, 800, 800 | 1 << 11, 800 | 2 << 11, 1024 | 2 << 11)  # up to 3 of each
EYE = {(192, 192): (200, 120), (400, 400): (120, 30)}
SCENE = {(1920, 1080): (30,), (1280, 720): (60, 30)}


def _descriptor(kind, layout, *fields):
    return struct.pack(f"<BB{layout}", 2 + struct.calcsize(f"<{layout}"), kind, *fields)


def _interface(number, setting, endpoints, kind, subclass):
    return _descriptor(4, "7B", number, setting, endpoints, kind, subclass, 0, 0)


def video_function(modes, isochronous=True):
    parts = [
        _interface(0, 0, 0, 14, 1),
        _descriptor(0x24, "BHHIBB", 1, 0x100, 42, 48_000_000, 1, 1),
        _descriptor(0x24, "BBH8xB3s", 2, SENSOR_UNIT, 0x201, 3, b"\x0e\0\0"),
        _descriptor(0x24, "BBBHBHB", 5, PROCESSING_UNIT, SENSOR_UNIT, 0, 2, 0x33F, 0),
        _interface(1, 0, 0 if isochronous else 1, 14, 2),
        _descriptor(0x24, "BBHB7x", 1, 1, 0, 0x81),
        _descriptor(0x24, "5B4x", 6, 1, len(modes), 0, 1),
    ]
    for index, ((width, height), rates) in enumerate(modes.items(), 1):
        intervals = [10**7 // rate for rate in rates]
        sizes = width, height, width * height * 2, intervals[0], len(rates)
        parts.append(_descriptor(0x24, f"BBxHH8xIIB{len(rates)}I", 7, index, *sizes, *intervals))
    if not isochronous:
        return b"".join([*parts, _descriptor(5, "BBHB", 0x81, 2, 64, 0)])
    for setting, size in enumerate(PACKET_SIZES, 1):
        parts += [_interface(1, setting, 1, 14, 2), _descriptor(5, "BBHB", 0x81, 5, size, 1)]
    return b"".join(parts)


SERIAL_FUNCTION = _interface(2, 0, 0, 2, 2) + _interface(3, 0, 0, 10, 0)


def plug(sys, address, name, functions, vendor=0x0C45, nodes=()):
    """Into socket `address` of one hub. Returns the device's folder."""
    folder = sys / "bus/usb/devices" / f"1-1.{address}"
    folder.mkdir(parents=True)
    facts = {"product": name, "idVendor": f"{vendor:04x}", "busnum": 1, "devnum": address}
    for key, value in (facts | {"speed": 480}).items():
        (folder / key).write_text(f"{value}\n")
    configuration = _descriptor(2, "HBB3x", 9 + len(functions), 2, 1)
    (folder / "descriptors").write_bytes(_descriptor(1, "16x") + configuration + functions)
    for node in nodes:
        kind = "tty" if node.startswith("tty") else "video4linux"
        (folder / "interface" / kind / node).mkdir(parents=True)
        (sys / "class" / kind).mkdir(parents=True, exist_ok=True)
        (sys / "class" / kind / node).symlink_to(folder / "interface" / kind / node)
    return folder


def plug_pupil_core(sys):
    return {
        "scene": plug(sys, 1, "Pupil Cam1 ID2", video_function(SCENE)),
        "right": plug(sys, 2, "Pupil Cam2 ID0", video_function(EYE)),
        "left": plug(sys, 3, "Pupil Cam2 ID1", video_function(EYE)),
    }
