"""A screen on the wall, with a page of text and four tags, and a wearer who reads it."""

import math

import cv2
import numpy as np

from calibration.surface import Surface
from edge.calibrating.surfaces import tags_image

SCREEN = Surface.framed("screen", (1920, 1080), "px", (1, 2, 3, 4))
SHRUNK = 5  # screen pixels to one of the wall's picture
LINES, WORDS = 6, 7
TEXT = "the", "eyes", "rest", "on", "each", "word", "as", "they", "read", "a", "line"
TEXT_BOX = np.array([(330, 240), (1590, 840)])
HEAD_DEG, HEAD_PERIODS_S = np.array([9.0, 4.0]), np.array([2.0, 2.7])  # at most 30° a second
HIDING_S = 2.0  # all the tags are seen for this long, and then two are hidden for as long
HIDDEN_PAIRS = (1, 4), (3, 4), (2, 3), (1, 2), (1, 3)


def word_px(slot: int) -> np.ndarray:
    """The middle of the word that is read in this slot of time."""
    line, word = divmod(slot % (LINES * WORDS), WORDS)
    share = np.array([word / (WORDS - 1), line / (LINES - 1)])
    return TEXT_BOX[0] + share * (TEXT_BOX[1] - TEXT_BOX[0])


def on_the_wall(screen_px: np.ndarray) -> np.ndarray:
    """In pixels of the wall's picture, from its middle."""
    return (screen_px - np.divide(SCREEN.size, 2)) / SHRUNK


def reading_head_deg(time_s: float) -> np.ndarray:
    return HEAD_DEG * np.sin(math.tau * time_s / HEAD_PERIODS_S)


def hidden_tags(time_s: float) -> tuple[int, ...]:
    turn, hiding = divmod(math.floor(time_s / HIDING_S), 2)
    return HIDDEN_PAIRS[turn % len(HIDDEN_PAIRS)] if hiding else ()


def screen_picture(hidden: tuple[int, ...] = ()) -> np.ndarray:
    """BGR, at the screen's own size."""
    tags = tags_image(SCREEN)
    picture = np.full((*tags.shape[:2], 3), 225, np.uint8)
    for slot in range(LINES * WORDS):
        x, y = word_px(slot).astype(int).tolist()
        word = TEXT[slot % len(TEXT)]
        (width, height), _ = cv2.getTextSize(word, cv2.FONT_HERSHEY_SIMPLEX, 2, 4)
        corner = x - width // 2, y + height // 2
        cv2.putText(picture, word, corner, cv2.FONT_HERSHEY_SIMPLEX, 2, (40, 40, 40), 4)
    np.copyto(picture, tags[..., :3], where=tags[..., 3:] > 0)
    for id_ in hidden:
        x, y = np.mean(SCREEN.tags[id_], axis=0).astype(int).tolist()
        cv2.circle(picture, (x, y), 85, (140, 170, 220), cv2.FILLED)  # a fingertip
    return picture


def hang_screen(wall: np.ndarray, hidden: tuple[int, ...]) -> None:
    small = cv2.resize(
        screen_picture(hidden), None, fx=1 / SHRUNK, fy=1 / SHRUNK, interpolation=cv2.INTER_AREA
    )
    height, width = small.shape[:2]
    top, left = (len(wall) - height) // 2, (wall.shape[1] - width) // 2
    wall[top - 8 : top + height + 8, left - 8 : left + width + 8] = 30
    wall[top : top + height, left : left + width] = small
