"""Runs a camera's program, and lets it end in good order however its reader ends.

A killed Argus client can leave nvargus-daemon unable to open any sensor until it is restarted.
So neither SIGTERM nor a broken pipe cuts the program short. When our standard input
closes, which the reader's death also does, it gets one SIGINT and time to let go of the camera.
"""

import os
import select
import signal
import subprocess
import sys


def main() -> None:
    frames_fd, patience_s, *command = sys.argv[1:]
    # The program inherits this, and hears SIGINT only once it has set a handler of its own.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGPIPE, signal.SIGABRT):
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    program = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, pass_fds=[int(frames_fd)], restore_signals=False
    )
    os.close(int(frames_fd))
    select.select([sys.stdin], [], [])
    program.send_signal(signal.SIGINT)
    try:
        program.wait(float(patience_s))
    except subprocess.TimeoutExpired:
        program.kill()
    sys.exit(program.wait())
