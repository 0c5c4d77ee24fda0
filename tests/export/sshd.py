"""OpenSSH's own server on loopback, and a cable that can be pulled."""

import getpass
import os
import select
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


class Server:
    """Commands find programs in `self.programs` first."""

    def __init__(self, folder):
        self.folder, self.programs = folder, folder / "bin"
        self.programs.mkdir()
        for key in ("host", "user", "stranger"):
            subprocess.run(
                ["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / key], check=True
            )
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        path = f"{self.programs}:{Path(sys.executable).parent}:/usr/bin:/bin"
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nPidFile none\n"
            f"AuthorizedKeysFile {folder}/user.pub\nStrictModes no\nPasswordAuthentication no\n"
            f"SetEnv HOME={folder} PATH={path}\n"
        )
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        log = folder / "log"
        command = [SSHD, "-D", "-f", folder / "sshd_config", "-E", log]
        self._process = subprocess.Popen(command, umask=0o077)
        wait_for(lambda: log.exists() and "listening" in log.read_text())

    def arguments(self, port=None, known_key="host"):
        """For `gazed flash`. The client's own settings would accept any host key."""
        known = self.folder / f"known_{known_key}"
        key = (self.folder / f"{known_key}.pub").read_text() if known_key else ""
        known.write_text(key and f"headset {key}")
        config = known.with_suffix(".config")
        config.write_text(
            f"IdentityFile {self.folder}/user\nIdentitiesOnly yes\nUserKnownHostsFile {known}\n"
            "HostKeyAlias headset\nStrictHostKeyChecking no\n"
        )
        return [f"{getpass.getuser()}@127.0.0.1:{port or self.port}", "--ssh-config", config]

    def close(self):
        self._process.terminate()
        self._process.wait()


@contextmanager
def cable(port, is_pulled):
    """Yields a port that leads to `port` until `is_pulled(bytes_carried)`."""

    def carry():
        near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
        other, carried = {near: far, far: near}, 0
        with listener, near, far, suppress(OSError):
            while not is_pulled(carried):
                for end in select.select(list(other), [], [], 0.02)[0]:
                    if not (data := end.recv(1 << 16)):
                        return
                    other[end].sendall(data)
                    carried += len(data)

    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=carry, daemon=True).start()
    yield listener.getsockname()[1]
