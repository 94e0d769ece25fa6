"""One look for every figure in the course.

The colours are Okabe and Ito's, which the colour-blind can tell apart. Data are INK, a fit is
BLUE, residuals and outliers are VERMILION, a second fit is GREEN, and context is GREY. Where two
things must be told apart, give them different dashes or markers as well.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Any

import matplotlib.style
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from lsqlearn.core.types import Floats
from lsqlearn.inference.plots import BLUE, INK, VERMILION

GREEN, ORANGE, PURPLE, SKY = "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
GREY, PALE = "#8C8C8C", "#DDDDDD"
COLOURS = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY)

WIDTH = 7.2  # inches, which fills the width of a notebook on a laptop

_SETTINGS = {
    "figure.dpi": 108,
    "figure.constrained_layout.use": True,
    "figure.titlesize": 9.5,
    "font.size": 9,
    "text.color": INK,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.facecolor": "none",
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # a fixed place spares Matplotlib a slow search for one
    "axes.formatter.useoffset": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "grid.color": PALE,
    "lines.linewidth": 1.8,
    "lines.markersize": 4,
    "legend.frameon": False,
    "image.cmap": "cividis",
    "contour.linewidth": 0.8,
}

# Matplotlib's settings are global, and JupyterLab runs sliders and cells on different threads.
_DRAWING = RLock()


@contextmanager
def styled() -> Iterator[None]:
    """Draw in the course's style, and leave the reader's own settings as they were."""
    with _DRAWING, matplotlib.style.context(["default", _SETTINGS]):
        yield


def arrow(axes: Axes, start: ArrayLike, end: ArrayLike, colour: str = INK, **style: Any) -> None:
    """An arrow whose ends are exactly at two points of the data."""
    ends: Any = (start, end)
    shape = {"arrowstyle": "-|>", "color": colour, "linewidth": 1.6, "shrinkA": 0, "shrinkB": 0}
    drawn = axes.annotate("", ends[1], ends[0], arrowprops=shape | style, annotation_clip=False)
    drawn.set_in_layout(False)
    assert drawn.arrow_patch is not None
    drawn.arrow_patch.set_clip_box(axes.bbox)


def circle(points: int = 121) -> Floats:
    """The unit circle, as a row of x over a row of y. The last point is the first again."""
    turn = np.linspace(0, 2 * np.pi, points)
    return np.array([np.cos(turn), np.sin(turn)])


def band(axes: Axes, x: Any, low: Any, high: Any, alpha: float = 0.15, **style: Any) -> None:
    """Shade the region around a fit, between two curves."""
    axes.fill_between(x, low, high, color=BLUE, alpha=alpha, linewidth=0, **style)


def legend_below(figure: Figure, columns: int = 5) -> None:
    """One legend for all the panels, where it can cover nothing. Each label is listed once."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            entries.setdefault(label, handle)
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)
