"""A process that writes a recording to standard output: whole, as tables, or as its report.

It keeps that work, and the memory that it needs, out of the daemon.
"""

import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from edge.core.errors import describe
from edge.core.processes import end_with_parent

NICENESS = 10  # a tenth of a core that another program wants, so a busy machine still finishes
SPARE_BYTES = 2**27  # a recording may be under way on the same disk
TABLES_PER_SAMPLES = 3  # their size with that of their archive, against samples.csv
_COMPRESSED = ".mkv", ".mp4"


def main() -> None:
    form, folder = sys.argv[1], Path(sys.argv[2])
    _give_way()
    try:
        {"whole": _whole, "tables": _tables, "report": _report}[form](folder)
        sys.stdout.flush()
    except (ValueError, OSError, RuntimeError, MemoryError) as error:
        sys.exit(describe(error))


def _give_way() -> None:
    # A signal that can be caught, so that the scratch folder is removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("it was stopped"))
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    end_with_parent(signal.SIGTERM)
    with suppress(OSError):
        os.nice(max(NICENESS - os.nice(0), 0))
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        Path("/proc/self/oom_score_adj").write_text("1000")  # it goes first if memory runs out


def _whole(folder: Path) -> None:
    from edge.recording.shelf import files_of

    _write_archive(files_of(folder), folder.parent)


def _tables(folder: Path) -> None:
    from edge.recording import layout
    from edge.recording.convert import write_tables
    from edge.recording.reader import open_recording

    recording, samples = open_recording(folder), folder / layout.SAMPLES
    with tempfile.TemporaryDirectory(prefix="gazed-tables-") as scratch:
        needed = SPARE_BYTES + TABLES_PER_SAMPLES * (samples.exists() and samples.stat().st_size)
        if shutil.disk_usage(scratch).free < needed:
            raise OSError(
                f"they need {needed / 1e6:.0f} MB of free space in {Path(scratch).parent}; "
                "free some, or download the whole recording and give it to gazed convert"
            )
        out = Path(scratch, f"{folder.name}-tables")
        names = write_tables(recording, out, with_video=False)
        _write_archive([out / name for name in names], out.parent)


def _report(folder: Path) -> None:
    from edge.recording.reader import open_recording
    from edge.recording.report import page
    from edge.recording.summary import Summary

    sys.stdout.buffer.write(page(Summary(open_recording(folder))).encode(errors="replace"))


def _write_archive(files: Iterable[Path], root: Path) -> None:
    """Video is deflated at level 0: some phones refuse a streamed entry that is only stored."""
    # A headset with no clock battery dates its files 1970, which is before any ZIP.
    with ZipFile(sys.stdout.buffer, "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in files:
            name = os.fsencode(path.relative_to(root)).decode(errors="replace")
            archive.write(path, name, compresslevel=0 if path.suffix in _COMPRESSED else 1)
