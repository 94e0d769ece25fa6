"""How BPRR and robust PCA split the data into a model and sparse errors."""

import numpy as np
from matplotlib.figure import Figure

from lsqlearn.core.types import Floats
from lsqlearn.course.explorers import picture
from lsqlearn.course.style import BLUE, GREY, VERMILION


@picture(height=2.5, width=6.6)
def split_residual(figure: Figure) -> None:
    """BPRR calls a residual noise up to c, and the rest a gross error. It pays Huber's loss."""
    parts, price = figure.subplots(1, 2)
    r = np.linspace(-3, 3, 121)
    noise = np.clip(r, -1, 1)
    parts.plot(r, noise, color=BLUE, label="noise, r + s")
    parts.plot(r, r - noise, "--", color=VERMILION, label="gross error, −s")
    parts.set(title="The two parts of a residual", xlabel="r, in units of c")
    parts.legend()
    price.plot(r, r**2 / 2, ":", color=GREY, label="all as noise")
    price.plot(r, np.abs(r), "--", color=GREY, linewidth=1, label="all as error")
    price.plot(r, noise**2 / 2 + np.abs(r - noise), color=BLUE, label="the best split")
    price.set(title="What it costs, in units of c²", xlabel="r, in units of c")
    price.legend(loc="upper center")


@picture(height=2.8)
def split_table(figure: Figure, M: Floats, L: Floats) -> None:
    """A ruined table is a low-rank one plus sparse errors, which had hidden its low rank."""
    *tables, spectrum = figure.subplots(1, 4, width_ratios=[1, 1, 1, 1.7])
    reach = np.quantile(np.abs(L), 0.99)
    for axes, table, title in zip(tables, [M, L, M - L], ["M", "= L", "+ E"], strict=True):
        axes.imshow(table[:50], cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto")
        axes.set(title=title, xticks=[], yticks=[])
        axes.spines[:].set_visible(True)
    for table, name, marker, colour in (M, "of M", "x", VERMILION), (L, "of L", "o", BLUE):
        values = np.linalg.svd(table, compute_uv=False)
        spectrum.plot(1 + np.arange(len(values)), values, marker, color=colour, label=name)
    spectrum.set(title="Singular values", xlabel="largest first")
    spectrum.legend()
