"""A small screen study: it shows pictures in turn, and records where on them the wearer looks.

    gazed marker --surface screen --size 1920x1080px --out tags.png    # your screen's size
    gazed run --config gazed.toml --udp 127.0.0.1:5005                 # then calibrate
    python screen_study.py tags.png cat.png dog.png

Run it on the computer that runs gazed. Escape ends it early.
"""

import argparse
import time
import tkinter
from pathlib import Path

from PIL import Image, ImageOps, ImageTk

from edge.daemon.control_socket import ask, find_socket
from firmware_bridge import GazeReader

READY_MS = 200  # a trial starts once gaze has rested on the screen for this long


class Screen:
    def __init__(self, tags: Path) -> None:
        self.tags = Image.open(tags).convert("RGBA")
        self.window = tkinter.Tk()
        self.window.attributes("-fullscreen", True)
        self.window.bind("<Escape>", lambda _: setattr(self, "quit", True))
        self.quit = False
        size = self.window.winfo_screenwidth(), self.window.winfo_screenheight()
        if size != self.tags.size:
            raise SystemExit("Make the tags for this screen, with --size {}x{}px".format(*size))
        self.label = tkinter.Label(self.window, borderwidth=0)
        self.label.pack()

    def show(self, picture: Path | None) -> None:
        shown = Image.new("RGB", self.tags.size, "gray")
        if picture:
            shown = ImageOps.pad(Image.open(picture).convert("RGB"), shown.size, color="gray")
        shown.paste(self.tags, mask=self.tags)
        self.image = ImageTk.PhotoImage(shown)  # Tk keeps no reference of its own
        self.label.configure(image=self.image)
        self.window.update()

    def watch(self, reader: GazeReader):
        """Yields gaze on the screen from now on, or None while there is none."""
        since_ns = time.monotonic_ns()
        while not self.quit:
            self.window.update()
            sample = reader.read(0.05)
            spot = sample.on("screen") if sample and sample.capture_ns >= since_ns else None
            yield spot if spot and spot.inside else None
        raise SystemExit("Stopped.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tags", type=Path)
    parser.add_argument("pictures", type=Path, nargs="+")
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--port", type=int, default=5005)
    options = parser.parse_args()
    daemon, screen = find_socket(), Screen(options.tags)

    def annotate(label: str) -> None:
        ask(daemon, "annotate", time_ns=time.monotonic_ns(), content={"label": label})

    with GazeReader.udp(options.port, "127.0.0.1") as reader:
        recording = ask(daemon, "start_recording")
        try:
            for picture in options.pictures:
                screen.show(None)
                next(spot for spot in screen.watch(reader) if spot and spot.fixation_ms >= READY_MS)
                screen.show(picture)
                annotate(f"trial {picture.stem}")
                end_s, on_the_left = time.monotonic() + options.seconds, []
                for spot in screen.watch(reader):
                    on_the_left += [spot.x < screen.tags.width / 2] if spot else []
                    if time.monotonic() >= end_s:
                        break
                annotate("trial end")
                print(
                    f"{picture.stem}: {sum(on_the_left)} of {len(on_the_left)} samples on the left"
                )
        finally:
            ask(daemon, "stop_recording")
    print(f"Next: gazed convert {recording} --areas areas.csv --out results")


if __name__ == "__main__":
    main()
