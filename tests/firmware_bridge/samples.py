import os
import random
import tty
from binascii import crc_hqx

from firmware_bridge import Action, EyeSample, EyeState, GazeSample, NoGaze, Outcome, Reply, wire


def sample(sequence, **changes):
    fields = {"capture_ns": 10**10 + sequence * 5_000_000, "gaze_x": 100.5, "gaze_y": 200.25}
    return GazeSample(sequence, **fields | changes)


def framed(message):
    return wire.frame(wire.encode(message))


def with_crc(body):
    return body + crc_hqx(body, 0xFFFF).to_bytes(2, "little")


def open_pty():
    """The controlling end's descriptor, and the other end's descriptor and name."""
    near, far = os.openpty()
    tty.setraw(far)
    return near, far, os.ttyname(far)


def varied_messages(count, seed=0):
    rng = random.Random(seed)

    def eye():
        numbers = [rng.uniform(-0.1, 1) * rng.choice([100, 4000]) for _ in range(5)]
        pupil = EyeSample(rng.choice(list(EyeState)), *numbers, rng.random())
        return rng.choice([pupil, pupil, EyeSample(EyeState.CLOSED), None])

    for index in range(count):
        reason = rng.choice([None, None, None, *NoGaze])
        yield GazeSample(
            2**32 - 50 + index,
            rng.getrandbits(62),
            rng.randrange(10**7),
            rng.choice([None, index]),
            *((None, None) if reason else (rng.gauss(0, 900), rng.gauss(0, 900))),
            rng.random(),
            reason,
            eye(),
            eye(),
            tuple(name for name in ("left", "right", "scene") if rng.random() < 0.2),
        )
        if index % 4 == 0:
            flags = [rng.random() < 0.5 for _ in range(3)]
            action, outcome = rng.choice(list(Action)), rng.choice(list(Outcome))
            accuracy_deg, text = rng.choice([None, 0.625]), "0.6° " * rng.randrange(25)
            yield Reply(action, index % 256, outcome, *flags, accuracy_deg, text)
