"""How one wearer's eye looks to one camera. Lengths are in iris radii, and tones run 0 to 1."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Lids:
    half_width: float = 2.2
    upper: float = 0.95  # above the line between the corners, at openness 1
    lower: float = 0.85
    meeting: float = 0.45  # below that line, when closed
    skew: float = 0.15
    roundness: float = 0.9
    bow: float = 0.0  # both lids bend this far down: the camera looks from above, or from below
    softness: float = 0.02
    crease_gap: float = 0.5
    crease: float = 0.25
    liner: float = 0.3
    liner_width: float = 0.08
    lower_liner: float = 0.1
    rim: float = 0.15  # the lids' moist edge, brighter or darker than skin
    rim_width: float = 0.08
    upper_rim: float = 0.0  # the width of the upper lid's, which shows from below
    tears: float = 0.0  # a line of light along the lower lid
    caruncle: float = 0.0  # the length of the flesh in the inner corner
    wrinkles: int = 0
    shadow: float = 0.25  # cast on the eyeball
    cheek: float = 9.0  # where a cheek rises in front of the lower lid
    cheek_slope: float = 0.0
    cheek_curve: float = 0.06
    cheek_tone: float = 1.1
    brow: float = 0.3
    brow_gap: float = 2.6


@dataclass(frozen=True)
class Lashes:
    count: int = 60
    length: float = 0.55
    thickness: float = 0.02
    opacity: float = 0.6
    tone: float = 0.15
    droop: float = 0.0  # 0 points away from the eye, 1 hangs across it
    sweep: float = 0.1
    scatter: float = 0.2
    blur: float = 0.01


@dataclass(frozen=True)
class Sensor:
    blur_px: float = 0.7
    gain: float = 1.0
    gamma: float = 1.0
    veil: float = 0.03
    noise: float = 0.006
    jpeg_quality: int = 0  # 0 for none


@dataclass(frozen=True)
class Appearance:
    """The defaults are a well-lit eye without make-up or spectacles."""

    seed: int = 0  # of textures, lashes, light and reflections
    lids: Lids = Lids()
    lashes: Lashes = Lashes()
    sensor: Sensor = Sensor()
    skin: float = 0.62
    skin_texture: float = 0.04
    sclera: float = 0.66
    veins: float = 0.0
    iris: float = 0.36
    iris_texture: float = 0.1
    crypts: float = 0.0  # blotches, which only a sharp camera shows
    contact_lens: float = 0.0  # how strongly its edge shows
    iris_shading: float = 0.0  # one side lies in shadow
    limbus: float = 0.2  # a dark ring at the iris's edge
    limbus_softness: float = 0.08
    collar: float = 0.1  # a lighter or darker ring around the pupil
    pupil: float = 0.06
    pupil_softness: float = 0.01
    pupil_shading: float = 0.0
    glints: int = 2
    glint_radius: float = 0.05
    sparkles: int = 6  # on wet lids and skin
    moles: int = 0
    uneven_light: float = 0.15
    vignette: float = 0.2
    reflections: int = 0  # on spectacles or the cornea
    obstacles: int = 0  # spectacle frames, hair and parts of the headset


def random_appearance(rng: np.random.Generator) -> Appearance:
    """Varies further than real eyes do, so that real eyes fall inside the range."""
    between = rng.uniform

    def often(chance: float, usual: tuple[float, float], rare: tuple[float, float]) -> float:
        return between(*(usual if rng.random() < chance else rare))

    def some(chance: float, most: int) -> int:
        return int(rng.integers(1, most + 1)) if rng.random() < chance else 0

    make_up = rng.random() < 0.22
    lower = between(0.35, 1.3)
    lids = Lids(
        half_width=between(1.6, 3.0),
        upper=between(0.55, 1.45),
        lower=lower,
        meeting=lower - between(0.0, 0.9) ** 2,
        skew=between(-0.45, 0.45),
        roundness=between(0.55, 1.3),
        bow=often(0.5, (-0.1, 0.1), (-0.9, 0.45)),
        softness=often(0.8, (0.005, 0.04), (0.04, 0.12)),
        crease_gap=between(0.2, 0.9),
        crease=between(0, 0.75) ** 2,
        liner=between(0.55, 0.97) if make_up else between(0, 0.6),
        liner_width=between(0.08, 0.45) if make_up else between(0.03, 0.18),
        lower_liner=between(0, 0.9) if make_up else between(0, 0.3),
        rim=between(-0.25, 0.4),
        rim_width=between(0.04, 0.26),
        upper_rim=often(0.5, (0, 0), (0.04, 0.25)),
        tears=often(0.6, (0, 0), (0, 0.6)),
        caruncle=often(0.3, (0, 0), (0.2, 0.8)),
        wrinkles=some(0.6, 5),
        shadow=between(0, 0.85) ** 2,
        cheek=often(0.87, (9, 9), (0.1, 1.1)),
        cheek_slope=between(-0.35, 0.35),
        cheek_curve=between(0, 0.12),
        cheek_tone=between(0.8, 1.9),
        brow=between(0, 0.9),
        brow_gap=between(1.9, 3.6),
    )
    skin = between(0.35, 0.85)
    lashes = Lashes(
        count=int(between(20, 170)),
        length=between(0.3, 1.3),
        thickness=between(0.025, 0.08) if make_up else between(0.01, 0.04),
        opacity=between(0.75, 1) if make_up else between(0.25, 0.95),
        tone=between(0.01, 0.12) if make_up else skin * often(0.6, (0.1, 0.6), (0.6, 1.3)),
        droop=often(0.6, (0, 0.3), (0.4, 1)),
        sweep=between(-0.7, 0.7),
        scatter=between(0.08, 0.45),
        blur=often(0.7, (0, 0.02), (0.02, 0.07)),
    )
    iris = skin * often(0.72, (0.35, 0.95), (0.12, 0.4))
    gain = often(0.68, (0.65, 1.25), (1.3, 2.0) if rng.random() < 0.5 else (0.2, 0.6))
    sensor = Sensor(
        blur_px=often(0.75, (0.55, 1.05), (1.05, 2.1)) ** 2,
        gain=min(gain, 0.85 / iris),  # skin may burn out, but not the iris
        gamma=float(np.exp(between(-0.45, 0.4))),
        veil=often(0.75, (0, 0.1), (0.1, 0.5)),
        noise=often(0.8, (0.001, 0.008), (0.008, 0.03)),
        jpeg_quality=int(often(0.6, (0, 0), (20, 90))),
    )
    return Appearance(
        seed=int(rng.integers(2**31)),
        lids=lids,
        lashes=lashes,
        sensor=sensor,
        skin=skin,
        skin_texture=between(0.08, 0.32) ** 2,
        sclera=max(skin * often(0.88, (0.55, 1.15), (1.15, 1.8)), iris * between(0.95, 1.4)),
        veins=often(0.6, (0, 0.02), (0.02, 0.1)),
        iris=iris,
        iris_texture=between(0.1, 0.45) ** 2,
        crypts=often(0.65, (0, 0.04), (0.04, 0.22)),
        contact_lens=often(0.9, (0, 0), (-0.2, 0.35)),
        iris_shading=between(-0.75, 0.75) ** 3,
        limbus=between(-0.08, 0.42),
        limbus_softness=between(0.03, 0.26),
        collar=between(-0.25, 0.35),
        pupil=iris * often(0.65, (0.03, 0.45), (0.45, 0.86)),
        pupil_softness=often(0.8, (0, 0.02), (0.02, 0.06)),
        pupil_shading=often(0.7, (0, 0.08), (0.08, 0.35)),
        glints=some(0.9, 2 if rng.random() < 0.65 else 9),
        glint_radius=often(0.75, (0.015, 0.06), (0.06, 0.15)),
        sparkles=some(0.6, 90),
        moles=some(0.25, 3),
        uneven_light=between(0.2, 0.65) ** 2,
        vignette=often(0.8, (0, 0.4), (0.4, 1.1)),
        reflections=some(0.28, 4),
        obstacles=some(0.15, 2),
    )
