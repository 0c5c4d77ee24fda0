"""Makes a labelled folder from a list of labels: python -m training.gathering LIST DATA --out DIR

The project holds its own labels of other people's images, but not the images. A list is a label
file whose `file` is a path in DATA: an image of a labelled folder, whose other labels it takes
over, or VIDEO#FRAME, with #left or #right after it for one half.
"""

from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

import click
import cv2
import numpy as np

from edge.files.images import read_grey
from edge.labels.eyes import LABELS, read_labels, write_labels
from edge.sources.footage import open_footage


def gather(listed: Path, data: Path, out: Path) -> None:
    if (out / LABELS).exists():
        raise ValueError(f"{out} already holds labels; choose another --out")
    out.mkdir(parents=True, exist_ok=True)
    labels = read_labels(listed)
    labels_in = cache(lambda folder: {folder / it.file: it for it in read_labels(folder)})

    @cache
    def frames_of(video: str) -> dict[str, np.ndarray]:
        wanted = {it.file.split("#")[1] for it in labels if it.file.startswith(f"{video}#")}
        with open_footage(data / video) as shots:
            return {
                str(it.index): it.pixels.copy()
                for it in shots
                if str(it.index) in wanted and it.pixels is not None
            }

    gathered = []
    for number, label in enumerate(labels):
        path, *place = label.file.split("#")
        if place:
            pixels = frames_of(path)[place[0]]
            if place[1:]:
                pixels = np.hsplit(pixels, 2)[place[1] == "right"]
        else:
            pixels = read_grey(data / path)
            own = {key: it for key, it in asdict(label).items() if it not in (None, "", ())}
            label = replace(labels_in((data / path).parents[1])[data / path], **own)
        cv2.imwrite(str(out / f"{number}.png"), pixels)
        gathered.append(replace(label, file=f"{number}.png", sequence="", frame=None))
    write_labels(out, gathered)


@click.command(help=__doc__)
@click.argument("listed", metavar="LIST", type=click.Path(exists=True, path_type=Path))
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--out", required=True, type=Path, metavar="DIR")
def main(listed: Path, data: Path, out: Path) -> None:
    try:
        gather(listed, data, out)
    except (ValueError, OSError) as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
