"""A small screen study: it shows pictures in turn, and records where on them the wearer looks.

Start `gazed run` with `--console 8080`, and calibrate. Then, with your screen's size:

    gazed marker --surface screen --size 1920x1080px --out tags.png
    python screen_study.py tags.png cat.png dog.png

Escape ends it early.
"""

import argparse
import time
import tkinter
from collections.abc import Iterator
from pathlib import Path

from PIL import Image, ImageOps, ImageTk

from firmware_bridge import GazeClient, OnSurface

READY_MS = 200  # a trial starts once gaze has rested on the screen for this long


class Screen:
    def __init__(self, tags: Path) -> None:
        self.tags, self.escaped = Image.open(tags).convert("RGBA"), False
        self.window = tkinter.Tk()
        self.window.attributes("-fullscreen", True)
        self.window.bind("<Escape>", lambda _: setattr(self, "escaped", True))
        size = self.window.winfo_screenwidth(), self.window.winfo_screenheight()
        if size != self.tags.size:
            raise SystemExit("Make the tags for this screen, with --size {}x{}px".format(*size))
        self.label = tkinter.Label(self.window, borderwidth=0, padx=0, pady=0)
        self.label.pack()

    def show(self, picture: Path | None) -> None:
        shown = Image.new("RGB", self.tags.size, "gray")
        if picture:
            shown = ImageOps.pad(Image.open(picture).convert("RGB"), shown.size, color="gray")
        shown.paste(self.tags, mask=self.tags)
        self.image = ImageTk.PhotoImage(shown)  # Tk keeps no reference of its own
        self.label.configure(image=self.image)
        self.window.update()

    def gaze(self, client: GazeClient, seconds: float = float("inf")) -> Iterator[OnSurface]:
        """Each position on the screen, for this long."""
        end_s = time.perf_counter() + seconds
        for time_s, sample in client.samples(timeout_s=10):
            self.window.update()
            if self.escaped:
                raise SystemExit("Stopped.")
            if time_s > end_s:
                return
            if (spot := sample.on("screen")) and spot.inside:
                yield spot
        raise SystemExit("The headset has stopped sending samples.")


def main() -> None:
    parser = argparse.ArgumentParser(description="Shows pictures, and records gaze on them.")
    parser.add_argument("tags", type=Path)
    parser.add_argument("pictures", type=Path, nargs="+")
    parser.add_argument("--seconds", type=float, default=3, help="for each picture")
    parser.add_argument("--console", default="127.0.0.1:8080", help="the address of gazed")
    options = parser.parse_args()
    client, screen = GazeClient(options.console), Screen(options.tags)

    recording = client.start_recording()
    try:
        for picture in options.pictures:
            screen.show(None)
            next(spot for spot in screen.gaze(client) if spot.fixation_ms >= READY_MS)
            screen.show(picture)
            client.annotate(f"trial {picture.stem}", duration_s=options.seconds)
            left = [it.x < screen.tags.width / 2 for it in screen.gaze(client, options.seconds)]
            print(f"{picture.stem}: {sum(left)} of {len(left)} samples on the left")
    finally:
        client.stop_recording()
    print(f"Next: gazed convert {recording} --areas areas.csv --out results")


if __name__ == "__main__":
    main()
