"""A covered face, as each method rebuilds it."""

from functools import cache
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lsqlearn.core.types import Flags, Floats
from lsqlearn.course.explorers import Choice, Draw, IntSlider, Report, explorer, picture
from lsqlearn.course.style import INK
from lsqlearn.datasets.faces import Occlusion, occlusion, rendered_faces
from lsqlearn.linear.ols import ols
from lsqlearn.robust.contestants import CONTESTANTS, compete


def _show_image(axes: Axes, image: Floats, title: str = "") -> None:
    axes.imshow(image, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    axes.set_title(title, loc="center")
    axes.set_axis_off()


def _two_rows(figure: Figure, count: int) -> list[Axes]:
    """Blank panels for this many images."""
    panels = list(figure.subplots(2, (count + 1) // 2, squeeze=False).flat)
    for axes in panels:
        axes.set_axis_off()
    return panels


@cache
def _head() -> Floats:
    return rendered_faces(people=1, shape=(64, 56))["rendered 1"]


@picture(height=1.7)
def covered_face(figure: Figure) -> None:
    """A rendered head under ten white blocks, and five more pictures of it under other lights."""
    first, *others = figure.subplots(1, 6)
    _show_image(first, occlusion(_head(), which=3).covered, "covered")
    for axes, number in zip(others, (1, 7, 12, 17, 22), strict=True):
        _show_image(axes, _head()[number], f"light {number}")


@picture(height=2.8)
def gallery(figure: Figure, face: Occlusion, params: dict[str, Floats]) -> None:
    """The original face, the covered one, and the face as each method rebuilds it."""
    images = {"original": face.original, "covered": face.covered}
    images |= {name: face.rebuilt(theta) for name, theta in params.items()}
    for axes, (name, image) in zip(_two_rows(figure, len(images)), images.items(), strict=False):
        _show_image(axes, image, name)


@picture(height=4.1)
def error_maps(figure: Figure, face: Occlusion, params: dict[str, Floats]) -> None:
    """Where each rebuilt face is too light or too dark. The blocks are outlined."""
    panels = _two_rows(figure, len(params))
    for axes, (name, theta) in zip(panels, params.items(), strict=False):
        errors = face.rebuilt(theta) - face.original
        image = axes.imshow(errors, cmap="RdBu_r", vmin=-0.15, vmax=0.15, interpolation="nearest")
        axes.contour(face.hidden, [0.5], colors=INK, linewidths=0.4)
        axes.set_title(f"{name}\n{face.rms(theta):.3f}", loc="center", size=8.5)
    figure.colorbar(image, ax=panels, label="rebuilt − original", extend="both", pad=0.02)


class Rebuilt(NamedTuple):
    """``images``, ``trusted`` and ``errors`` have an entry for each of `REBUILDERS`."""

    original: Floats
    covered: Floats
    hidden_share: float
    images: Floats
    trusted: Flags
    errors: Floats


REBUILDERS = ("least squares", "SSR3", "RANSAC", "M-estimator", "robust_fit")
SHADES = {"white": 1.0, "grey": 0.5, "black": 0.0}
GREY_LEVELS = 0.05  # epsilon


def rebuild(blocks: int, shade: str, light: int, report: Report) -> Rebuilt:
    face, fits = occlusion(_head(), light, blocks, shade=SHADES[shade]), []
    for done, name in enumerate(REBUILDERS):
        report(done / len(REBUILDERS), f"fitting by {name}")
        fits.append(
            compete(name, face.X, face.y, GREY_LEVELS, intercept=False)
            if name in CONTESTANTS
            else ols(face.X, face.y, intercept=False)
        )
    report(1.0, "drawing")
    images = np.array([face.rebuilt(fit.params) for fit in fits])
    trusted = np.abs(images - face.covered) <= GREY_LEVELS * (1 + 1e-9)
    errors = np.array([face.rms(fit.params) for fit in fits])
    return Rebuilt(face.original, face.covered, face.hidden.mean(), images, trusted, errors)


@explorer(
    rebuild,
    {
        "blocks": IntSlider("blocks", 0, 50, value=10, step=2),
        "shade": Choice("their shade", list(SHADES), "white"),
        "light": IntSlider("which light", 0, 23, value=3),
    },
    height=3.6,
)
def faces(figure: Figure) -> Draw:
    """A covered, rendered head as five methods rebuild it, over the pixels that each disowns."""
    above, below = figure.subplots(2, 1 + len(REBUILDERS))
    height, width = _head().shape[1:]
    for axes, title in zip([*above, below[0]], ["covered", *REBUILDERS, "original"], strict=True):
        axes.set_title(title, loc="center")
    for axes in *above, *below:
        axes.set(xlim=(0, width), ylim=(0, height), aspect="equal")
        axes.set_axis_off()

    def paint(axes: Axes, image: Floats) -> None:
        axes.imshow(image, cmap="gray", vmin=0, vmax=1, extent=(0, width, 0, height))

    def draw(state: Rebuilt) -> str:
        paint(above[0], state.covered)
        paint(below[0], state.original)
        for k, (top, bottom) in enumerate(zip(above[1:], below[1:], strict=True)):
            paint(top, state.images[k])
            paint(bottom, np.where(state.trusted[k, ..., None], 0.87, (0.84, 0.37, 0.0)))
            label = f"RMS {state.errors[k]:.3f}"
            bottom.text(width / 2, height + 4, label, ha="center", size=9.5)
        return (
            f"{state.hidden_share:.0%} of the pixels are covered.      "
            "Orange: where a fit misses the covered picture by more than ε."
        )

    return draw
