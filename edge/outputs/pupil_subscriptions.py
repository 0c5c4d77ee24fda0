"""What a subscription to Pupil's Network API brings, which can be less than its prefix matches.

A program that subscribes to `pupil.` or `gaze.` expects one datum for each frame, and one that
subscribes to everything expects messages of two parts. So 3D twins and images come only by name.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

IMAGES = b"frame."
_TWINS = (b"pupil.0.3", b"pupil.1.3", b"gaze.3")


class Subscriptions:
    def __init__(self, prefixes_bring_3d: bool) -> None:
        self._twins = () if prefixes_bring_3d else _TWINS
        self._counts: Counter[bytes] = Counter()
        self._wanted: dict[str, bool] = {}

    def __bool__(self) -> bool:
        return bool(self._counts)

    def change(self, prefix: bytes, added: bool) -> Iterator[bytes]:
        """Gives the prefixes that stand for this one."""
        self._counts[prefix] += 1 if added else -1
        if self._counts[prefix] <= 0:
            del self._counts[prefix]
        self._wanted = {}
        return _all_but(prefix, self._withheld(prefix))

    def want(self, topic: str) -> bool:
        if topic not in self._wanted:
            name = topic.encode()
            self._wanted[topic] = any(
                name.startswith(prefix) and not name.startswith(self._withheld(prefix))
                for prefix in self._counts
            )
        return self._wanted[topic]

    def _withheld(self, prefix: bytes) -> tuple[bytes, ...]:
        twins = tuple(it for it in self._twins if prefix and it[:-1].startswith(prefix))
        return twins if prefix.startswith(IMAGES[:-1]) else (*twins, IMAGES)


def _all_but(prefix: bytes, withheld: Sequence[bytes]) -> Iterator[bytes]:
    """ZeroMQ has only prefixes, so an exception is made by listing all its siblings."""
    below = [it for it in withheld if it.startswith(prefix)]
    if not below:
        yield prefix
    elif prefix not in below:
        for byte in range(256):
            yield from _all_but(prefix + bytes([byte]), below)
