"""`gazed calibrate`: fit, validate or recentre a calibration from files."""

import json
from pathlib import Path

import click

from calibration.eyeball import FARTHEST_MM, NEAREST_MM
from calibration.lens import Lens
from calibration.model import MountedCamera
from calibration.placing import placed
from calibration.refusal import Refused
from calibration.stored import Size
from edge.calibrating import jobs
from edge.calibrating.files import (
    check_not_a_lens,
    load_calibration,
    load_lens,
    read_pairs,
    save_calibration,
)
from edge.calibrating.settings import MAX_FOV_DEG, MIN_FOV_DEG
from edge.commands.options import PATH, parse_size
from edge.files.atomic import write_atomically
from edge.files.outputs import check_text_output
from edge.pipeline.rig import rig_of

EXAMPLES = """\b
Examples:
  gazed calibrate --pairs pairs.csv --intrinsics scene.json --out ana.json
  gazed calibrate --eye eye.avi --targets targets.csv --out ana.json --picture errors.png
  gazed calibrate --pairs later.csv --validate ana.json
  gazed calibrate --pairs one-look.csv --recentre ana.json --out ana.json"""


@click.command(epilog=EXAMPLES)
@click.option("--pairs", type=PATH, help="CSV of pupil and target positions.")
@click.option("--eye", "eyes", type=PATH, multiple=True, help="Eye video: right, then left.")
@click.option("--targets", type=PATH, help="CSV of each target's frames and position.")
@click.option("--intrinsics", type=PATH, help="The scene lens: our JSON or a Pupil .intrinsics.")
@click.option(
    "--fov",
    type=click.FloatRange(MIN_FOV_DEG, MAX_FOV_DEG),
    help="Or its horizontal field of view in degrees, with --scene-size.",
)
@click.option("--scene-size", metavar="WxH", callback=parse_size, help="Of the targets' image.")
@click.option("--eye-size", metavar="WxH", callback=parse_size, help="Of the --pairs eye images.")
@click.option(
    "--distance-mm",
    type=click.FloatRange(NEAREST_MM, FARTHEST_MM),
    help="Of the targets, for rays, depth and parallax.",
)
@click.option("--face", is_flag=True, help="--eye, or --pairs, is from a webcam.")
@click.option("--face-detector", type=PATH, help="YuNet's ONNX file, instead of downloading it.")
@click.option("--models", type=PATH, help="Folder of models for --eye.")
@click.option(
    "--tolerance",
    type=click.FloatRange(0.5, 20),
    help="Degrees by which a target may be missed and still count as followed.  "
    "[default: {headset}; with --face, {webcam}]".format(**jobs.TOLERANCES_DEG),
)
@click.option("--validate", type=PATH, help="Score this calibration instead of fitting one.")
@click.option("--recentre", type=PATH, help="Shift this calibration onto the targets instead.")
@click.option("--out", type=PATH, help="Where to save the calibration.")
@click.option("--picture", type=PATH, help="Save a PNG of the errors.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def calibrate(
    pairs: Path | None,
    eyes: tuple[Path, ...],
    targets: Path | None,
    intrinsics: Path | None,
    fov: float | None,
    scene_size: Size | None,
    eye_size: Size | None,
    distance_mm: float | None,
    face: bool,
    face_detector: Path | None,
    models: Path | None,
    tolerance: float | None,
    validate: Path | None,
    recentre: Path | None,
    out: Path | None,
    picture: Path | None,
    as_json: bool,
) -> None:
    """Fit a calibration from files, and report its error with each target left out in turn.

    A poor calibration is refused with its cause, and nothing is written. A failed validation
    prints its figures, and then ends with status 1.
    """
    if bool(pairs) == bool(eyes or targets) or bool(eyes) != bool(targets) or len(eyes) > 2:
        raise click.UsageError("give --pairs, or --targets with one or two --eye")
    if (face and len(eyes) > 1) or (face_detector and not face):
        raise click.UsageError("--face takes one --eye video, and --face-detector needs --face")
    if not (out or validate) or (validate and (recentre or (out and not eyes))):
        raise click.UsageError(
            "give --out to fit or to --recentre, or --validate alone; with --eye, it may take --out"
        )
    if distance_mm and (face or validate):
        raise click.UsageError("--distance-mm goes with neither --face nor --validate")
    if picture and picture.suffix.lower() != ".png":
        raise click.UsageError("--picture must name a .png file")
    inputs = {path.resolve() for path in (pairs, *eyes, targets, intrinsics) if path}
    if out and out.resolve() in inputs:
        raise click.UsageError(f"--out would overwrite the input {out}")
    if out:
        check_text_output(out)
        check_not_a_lens(out)

    earlier = load_calibration(path) if (path := validate or recentre) else None
    lens = _lens(intrinsics, fov, scene_size)
    rig = rig_of(face, face_detector)
    if pairs:
        size = rig.eye_size(eye_size) if eye_size else None
        samples = read_pairs(pairs, size)
        cameras = dict.fromkeys(samples, MountedCamera(size=size)) if size else {}
        evidence = jobs.Evidence(samples, cameras, rig.name)
    elif targets:
        from edge.sources.target_pairs import track_targets  # only videos need the networks

        evidence = track_targets(rig, eyes, targets, models)
    evidence = evidence._replace(lenses=[lens] if lens else [])
    if scene_size := scene_size or (lens.resolution if lens else None):
        evidence.cameras["scene"] = MountedCamera(size=scene_size)
    tolerance = tolerance or jobs.TOLERANCES_DEG[rig.name]
    try:
        if earlier is None:
            calibration, quality, fault = jobs.make(evidence, lens, tolerance)
            calibration = placed(calibration, distance_mm) if distance_mm else calibration
        elif recentre:
            calibration, quality, fault = jobs.recentre(evidence, earlier, tolerance, distance_mm)
        else:
            calibration, quality, fault = jobs.validate(evidence, earlier, tolerance)
    except Refused as refusal:
        if as_json:
            fields = {"accepted": False, "cause": refusal.cause, "message": str(refusal)}
            click.echo(json.dumps(fields | {"accuracy_deg": None}))
        raise ValueError(f"refused, {refusal}{jobs.beyond_the_scene(evidence)}") from None

    if out := None if fault else out:
        save_calibration(out, calibration)
    if picture:
        import cv2

        from edge.calibrating.picture import error_picture

        write_atomically(picture, cv2.imencode(".png", error_picture(quality))[1].tobytes())
    if as_json:
        verdict = {"cause": fault.cause, "message": str(fault)} if fault else {}
        figures = {"eyes": list(calibration.eyes), **quality.model_dump()}
        click.echo(json.dumps({"accepted": not fault, **verdict, **figures}))
    else:
        click.echo(quality.summary() + (f"\nSaved {out}" if out else ""))
    if fault:
        raise ValueError(f"the validation failed, {fault}")


def _lens(intrinsics: Path | None, fov_deg: float | None, size: Size | None) -> Lens | None:
    if fov_deg is None:
        return load_lens(intrinsics, size) if intrinsics else None
    if intrinsics or size is None:
        raise click.UsageError("--fov needs --scene-size, and takes the place of --intrinsics")
    return Lens.from_fov(size, fov_deg)
