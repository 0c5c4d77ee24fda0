"""One OpenSSH connection to a headset, so that a password is asked for once."""

import contextlib
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tqdm import tqdm

DESTINATION = re.compile(r"((?:\w[\w.-]*@)?)(\w[\w.-]*|\[[\w:%.]+\])(?::(\d{1,5}))?")
SSH_FAILED = 255
CHUNK_BYTES = 1 << 18


class Connection:
    def __init__(self, destination: str, ssh_config: Path | None) -> None:
        if not (parts := DESTINATION.fullmatch(destination)):
            raise ValueError(f"{destination!r} is not USER@HOST or USER@HOST:PORT")
        user, host, port = parts.groups()
        self.interactive = sys.stdin.isatty()
        self._sockets = tempfile.TemporaryDirectory(dir="/tmp")  # a socket's path must be short
        # Options given here win over any configuration file, so host keys are always verified.
        options = {
            "StrictHostKeyChecking": "ask" if self.interactive else "yes",
            "BatchMode": "no" if self.interactive else "yes",
            "ConnectTimeout": 15,
            "ServerAliveInterval": 10,
            "ControlMaster": "auto",
            "ControlPath": f"{self._sockets.name}/ssh",
            "ControlPersist": 600,
        }
        self._options = [f"-o{name}={value}" for name, value in options.items()]
        self._options += [f"-p{port}"] if port else []
        self._options += [f"-F{ssh_config}"] if ssh_config else []
        self._destination = user + host.strip("[]")

    def output(self, command: str, stdin: Path, progress: str = "") -> str:
        """Runs a shell command with a file as its input. Returns the last line that it prints."""
        with (
            stdin.open("rb") as source,
            tempfile.TemporaryFile("w+", errors="replace") as said,
            tempfile.TemporaryFile("w+", errors="replace") as complaints,
            tqdm(
                desc=progress,
                total=stdin.stat().st_size,
                unit="B",
                unit_scale=True,
                disable=None if progress else True,
            ) as bar,
        ):
            ssh = self._command("-T", command)
            with (
                contextlib.suppress(BrokenPipeError),
                subprocess.Popen(ssh, stdin=subprocess.PIPE, stdout=said, stderr=complaints) as run,
            ):
                while run.stdin and (chunk := source.read(CHUNK_BYTES)):
                    bar.update(run.stdin.write(chunk))
            said.seek(0)
            complaints.seek(0)
            if status := run.wait():
                raise OSError(_explain(status, complaints.read()))
            return said.read().strip().rpartition("\n")[2]

    def show(self, command: str) -> None:
        """Runs a shell command on the user's terminal, where sudo can ask for its password."""
        ssh = self._command("-t" if self.interactive else "-T", command)
        status = subprocess.run(ssh, stdin=None if self.interactive else subprocess.DEVNULL)
        if status.returncode == SSH_FAILED:
            raise OSError(
                "the connection broke; the headset finishes or undoes the step by itself. "
                "Run this again to see which"
            )
        if status.returncode:
            raise RuntimeError("it failed for the reason above; mend that and run this again")

    def close(self) -> None:
        subprocess.run(self._command("-Oexit"), capture_output=True)
        self._sockets.cleanup()

    def _command(self, flag: str, *remote: str) -> list[str]:
        return ["ssh", flag, "-oLogLevel=ERROR", *self._options, "--", self._destination, *remote]


def _explain(status: int, complaints: str) -> str:
    last_line = complaints.strip().rpartition("\n")[2].rstrip(".")
    if "IDENTIFICATION HAS CHANGED" in complaints:
        return (
            "its host key has changed, so it may be another machine. "
            "If it was reflashed, forget the old key with `ssh-keygen -R HOST`"
        )
    if "Host key verification failed" in complaints:
        return "its host key is unknown; connect once with ssh and compare the fingerprint"
    if "Permission denied (" in complaints:
        return f"{last_line}; check the user name, or install your key with ssh-copy-id"
    if status == SSH_FAILED:
        return f"{last_line or 'the connection broke'}; nothing was changed. Check the network"
    return last_line or f"a command there ended with status {status}"
