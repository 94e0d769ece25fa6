"""The solutions of a penalised problem over a range of penalties."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from lsqlearn.core.inputs.checks import finite, flat
from lsqlearn.core.types import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# How far each penalty of a default grid is from the first towards the last, in logarithms.
GRID = np.linspace(0.0, 1.0, 100)

# From the palette of Okabe and Ito, which the colour-blind can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9")
INK = "#333333"
MOST_NAMED = 2 * len(COLOURS)


@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """Ridge or lasso solutions, one for each penalty.

    lams
        The penalties: as they were given, or else in falling order.
    params, names
        A row of parameters for each penalty (slopes, then the intercept), and what they are called.
    dof
        The effective degrees of freedom of the slopes at each penalty.
    lam_max
        The least penalty at which every slope is zero. Ridge has none, so there it is infinite.
    """

    method: str
    lams: Floats
    params: Floats
    names: tuple[str, ...]
    intercept: bool
    dof: Floats
    lam_max: float

    @property
    def slopes(self) -> Floats:
        return self.params[:, :-1] if self.intercept else self.params

    def plot(self) -> "Figure":
        """Draw each slope against the penalty, over the degrees of freedom."""
        return _plot_path(self)

    def __repr__(self) -> str:
        return (
            f"{self.method} path: {len(self.lams)} penalties from {self.lams[0]:.4g} to "
            f"{self.lams[-1]:.4g}, with {self.dof[0]:.3g} to {self.dof[-1]:.3g} degrees of freedom"
        )


def checked_lams(lams: ArrayLike) -> Floats:
    lams = flat(finite(lams, "lams"), "lams").copy()
    if lams[k := lams.argmin()] < 0:
        raise ValueError(f"lams[{k}] is {lams[k]:g}, but a penalty must be at least 0.")
    return lams


def grid(largest: float, smallest: float) -> Floats:
    """Penalties in equal ratios, kept within what a float can hold."""
    largest = min(max(largest, 1e-296), 1e307)
    smallest = min(max(smallest, 1e-300), largest / 100)
    return largest ** (1 - GRID) * smallest**GRID


def _plot_path(path: Path) -> "Figure":
    import matplotlib.pyplot as plt

    figure, (above, below) = plt.subplots(
        2, sharex=True, figsize=(6.4, 4.6), height_ratios=[2.4, 1], layout="constrained"
    )
    order = np.argsort(path.lams)
    lams, slopes = path.lams[order], path.slopes[order]
    marker = "." if len(lams) < 20 else ""
    reach = np.abs(slopes).max(axis=0)
    largest = np.argsort(-reach, kind="stable")
    named, others = np.sort(largest[:MOST_NAMED]), largest[MOST_NAMED:500]
    above.plot(lams, slopes[:, others[reach[others] > 0]], color="0.8", linewidth=0.7)
    lines = []
    for k, j in enumerate(named):
        dashed, colour = divmod(k, len(COLOURS))
        style = marker + ("--" if dashed else "-")
        lines += above.plot(lams, slopes[:, j], style, color=COLOURS[colour])
    legend = figure.legend(
        lines, [path.names[j] for j in named], loc="outside right upper", frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    above.set(ylabel="slope", title=f"{path.method} path")
    below.plot(lams, path.dof[order], marker + "-", color=INK)
    below.set_ylabel("degrees of\nfreedom")
    return with_penalty_axis(figure, below, lams)


def with_penalty_axis(figure: "Figure", axes: "Axes", lams: Floats) -> "Figure":
    import matplotlib.pyplot as plt

    if lams.min() > 0:
        axes.set_xscale("log")
    elif lams.max() > 0:
        axes.set_xscale("symlog", linthresh=lams[lams > 0].min())
    axes.set_xlabel("penalty λ")
    if "inline" in plt.get_backend():
        plt.close(figure)  # or a notebook would show it twice
    return figure
