"""Seeded damage, for tests of what reads other programs' data. GAZED_FUZZ multiplies the rounds."""

import copy
import math
import os
import random
import traceback
import warnings

NUMBERS = [0, -1, 1, 0.5, 1e-320, 1e-9, 9e5, 1e9, -1e9, 2**62, 1e38, -1e300, math.inf, math.nan]
OTHERS = [None, True, "", "x", "x" * 300, [], [1], [[], []], [0, 0, 0], {}, {"x": 1}]


def spoilt(tree, dice):
    """A copy with one part odd, missing or doubled. A long list is no likelier to be hit."""
    if not isinstance(tree, dict | list) or not tree or dice.random() < 0.05:
        number = isinstance(tree, int | float) and dice.random() < 0.8
        return dice.choice(NUMBERS if number else NUMBERS + OTHERS)
    tree = copy.copy(tree)
    key = dice.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
    if (way := dice.random()) < 0.04:
        del tree[key]
    elif way < 0.06 and isinstance(tree, list):
        tree.insert(key, tree[key])
    else:
        tree[key] = spoilt(tree[key], dice)
    return tree


def damaged(data, dice):
    """Bytes with a few changed, lost, repeated or added."""
    at, length = dice.randrange(len(data)), dice.choice([1, 1, 2, 4, 20])
    odd = dice.choice([b"\xff", b"\0", b"9", b"[", b"-", b"\x7f"]) * length
    middle = dice.choice([dice.randbytes(length), odd, odd, b"", 2 * data[at : at + length]])
    return data[:at] + middle + (data[at + length :] if dice.random() < 0.9 else b"")


def fuzz(rounds, attempt):
    """`attempt(dice)` may raise nothing, and numpy may not warn. Every kind of fault is shown."""
    faults = {}
    for seed in range(rounds * int(os.environ.get("GAZED_FUZZ", "1"))):
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            try:
                attempt(random.Random(seed))
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1][:2]
                faults.setdefault(place, f"seed {seed}: {traceback.format_exc(-4)}")
    assert not faults, "\n".join(faults.values())
