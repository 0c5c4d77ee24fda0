"""One daemon to a device.

A claim is an abstract Unix socket named after the device. The kernel releases it however its
owner ends, and tells any user who that owner is.
"""

import errno
import hashlib
import os
import pwd
import socket
import struct

_CREDENTIALS = struct.Struct("iII")  # struct ucred: pid, uid, gid


def claim(device: str) -> socket.socket:
    """Holds `device` until the result is closed."""
    name = "\0gazed-device-" + hashlib.sha256(os.fsencode(device)).hexdigest()
    held = socket.socket(socket.AF_UNIX)
    try:
        held.bind(name)
    except OSError as error:
        held.close()
        if error.errno != errno.EADDRINUSE:
            raise
        raise OSError(f"{device} is held by {_holder(name)}; stop that one first") from None
    held.listen(socket.SOMAXCONN)
    return held


def _holder(name: str) -> str:
    with socket.socket(socket.AF_UNIX) as asking:
        asking.settimeout(1)
        if asking.connect_ex(name):
            return "another gazed"
        credentials = asking.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    pid, uid, _ = _CREDENTIALS.unpack(credentials)
    try:
        user = pwd.getpwuid(uid).pw_name
    except KeyError:
        user = str(uid)
    return f"another gazed (process {pid}, user {user})"
