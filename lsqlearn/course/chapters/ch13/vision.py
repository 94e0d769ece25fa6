"""Two simulated views of a house, and correspondences between them, most of which are false."""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from lsqlearn.core.types import Flags, Floats
from lsqlearn.course.explorers import picture
from lsqlearn.course.style import BLUE, GREEN, GREY, INK, PALE, VERMILION, legend_below

FRAME, GAP = np.array([400.0, 300.0]), 30.0
# One stroke, in pixels: the walls and the roof, then the door.
HOUSE = np.transpose(
    [
        [180.0, 90, 90, 200, 310, 310, 180, 180, 220, 220],
        [60.0, 60, 170, 250, 170, 60, 60, 130, 130, 60],
    ]
)
MOTION = np.array([[0.85, 0.22], [-0.25, 0.8], [75.0, -15.0]])


def moved(points: Floats, Theta: Floats) -> Floats:
    return points @ Theta[:2] + Theta[2]


class Views(NamedTuple):
    """Row i of ``before`` is matched with row i of ``after``, rightly where ``true``."""

    before: Floats
    after: Floats
    true: Flags

    def error(self, Theta: Floats) -> float:
        """The farthest that this transformation puts a corner of the house from its place."""
        return float(np.linalg.norm(moved(HOUSE, Theta - MOTION), axis=1).max())


def two_views(seed: int = 0) -> Views:
    rng = np.random.default_rng(seed)
    before, true = rng.uniform(0.15, 0.85, (100, 2)) * FRAME, rng.permutation(100) < 30
    after = moved(before, MOTION) + rng.normal(0, 0.6, (100, 2))
    after[~true] = rng.uniform(0.03, 0.97, (70, 2)) * FRAME
    return Views(before, after, true)


@picture(height=3.0)
def matches(
    figure: Figure, views: Views, kept: Flags | None = None, fits: dict[str, Floats] | None = None
) -> None:
    """Two views of a house, with a line for each correspondence that is believed."""
    axes, shift = figure.subplots(), np.array([FRAME[0] + GAP, 0])
    for corner, house in (0 * shift, HOUSE), (shift, moved(HOUSE, MOTION)):
        frame = corner + FRAME * [[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]
        axes.plot(*frame.T, color=GREY, linewidth=0.8)
        axes.plot(*(house + corner).T, color=PALE, linewidth=5)
    ends = np.array([views.before, views.after + shift])
    believed = ends if kept is None else ends[:, kept]
    axes.plot(believed[..., 0], believed[..., 1], color=GREEN, linewidth=0.5, alpha=0.6)
    axes.plot(*ends.reshape(-1, 2).T, "o", color=INK, markersize=2, label="a feature")
    axes.plot([], [], color=GREEN, linewidth=0.8, label="a correspondence")
    looks = [(VERMILION, "--"), (BLUE, "-")]
    for (name, Theta), (colour, dashes) in zip((fits or {}).items(), looks, strict=False):
        axes.plot(*(moved(HOUSE, Theta) + shift).T, dashes, color=colour, label=f"by {name}")
    axes.set(aspect="equal", xmargin=0.005, ymargin=0.01)
    axes.set_axis_off()
    legend_below(figure)
