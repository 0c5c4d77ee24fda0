"""What the eye networks' values mean. Training and tracking share this."""

CELL_PX = 8  # of a map over the network's input
PUPIL_PX = 18  # the major axis, in a close-up that fits
IRIS_PX = 20  # the iris's width, in a window on the eye that fits
WINDOW_PX = 64

# The classifier gives the logit that no pupil shows, and then maps. The lid network gives that
# logit, those of shut lids and of an eye at all, the maps, and then the depths.
HIDDEN, SHUT, PRESENT = range(3)
LOGITS = 3

# The maps. Offsets are in cells from the cell's middle, and sizes are logarithms of cells.
SCORE, PUPIL_OFFSET, PUPIL_SIZE = 0, slice(1, 3), slice(3, 5)
IRIS_SIZE = 5
CLASSIFIER_MAPS = 6
IRIS_OFFSET, IRIS_STRETCH = slice(6, 8), slice(8, 10)
CORNER_SCORE, CORNER_OFFSET = 10, slice(11, 13)
LID_MAPS = 13

# A depth is how far inside the lids a point lies, in cells. They come as four interleaved grids.
DEPTH_GRID = WINDOW_PX // 4
DEPTHS = 4 * DEPTH_GRID**2
DEPTH_POINTS_PX = [  # from the window's middle
    (4 * column + right - WINDOW_PX / 2, 4 * row + down - WINDOW_PX / 2)
    for down in (1, 3)
    for right in (1, 3)
    for row in range(DEPTH_GRID)
    for column in range(DEPTH_GRID)
]
