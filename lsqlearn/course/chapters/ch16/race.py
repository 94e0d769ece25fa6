"""The run at equal time: each method's error, against how long it takes on this computer."""

from collections.abc import Callable
from functools import partial
from time import perf_counter

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from lsqlearn.core.fit import Fit
from lsqlearn.core.types import Floats
from lsqlearn.course.chapters.ch15.echo import recording
from lsqlearn.course.chapters.ch16.occlusion import GREY_LEVELS
from lsqlearn.course.explorers import picture
from lsqlearn.course.style import BLUE, GREEN, GREY, PURPLE, VERMILION, legend_below
from lsqlearn.datasets.faces import Occlusion
from lsqlearn.robust.contestants import compete

TRIALS, SEEDS = (100, 300, 1000, 3000, 10_000), range(5)
# The triangle is large enough to show behind the diamond, where the two tie.
MARKS = {
    "SSR3": ("s", BLUE, 6),
    "M-estimator": ("^", PURPLE, 11),
    "robust_fit": ("D", VERMILION, 5),
}


def race(enter: Callable[..., Fit], error: Callable[[Floats], float]) -> dict[str, Floats]:
    """Rows of (seconds, error) by method: one row, or for RANSAC a row for each of `TRIALS`.

    The error is the median over the seeds. The time is the least, which leaves out compiling.
    """

    def measure(name: str, **options: int) -> tuple[float, float]:
        seconds, errors = [], []
        for seed in SEEDS:
            start = perf_counter()
            fit = enter(name, seed=seed, **options)
            seconds.append(perf_counter() - start)
            errors.append(error(fit.params))
        return min(seconds), float(np.median(errors))

    results = {name: [measure(name)] for name in MARKS}
    for name, refit in ("RANSAC", True), ("RANSAC, no refit", False):
        results[name] = [measure("RANSAC", trials=trials, refit=refit) for trials in TRIALS]
    return {name: np.array(rows) for name, rows in results.items()}


@picture(height=3.2)
def equal_time(figure: Figure, face: Occlusion) -> None:
    """Error against time. A refitted RANSAC beats SSR3 on the face, and is lost on the echo."""
    echo, (left, right) = recording(), figure.subplots(1, 2)
    for axes, title, X, y, epsilon, error in [
        (left, "The face", face.X, face.y, GREY_LEVELS, face.rms),
        (right, "The echo of chapter 15", echo.X, echo.y, echo.epsilon, echo.distance),
    ]:
        results = race(partial(compete, X=X, y=y, epsilon=epsilon, intercept=False), error)
        axes.axvline(results["SSR3"][0, 0], color=BLUE, linestyle=":", linewidth=1)
        axes.loglog(*results["RANSAC"].T, "o-", color=GREEN, label="RANSAC")
        axes.loglog(*results["RANSAC, no refit"].T, "o--", color=GREY, label="RANSAC, no refit")
        for name, (marker, colour, size) in MARKS.items():
            axes.loglog(*results[name].T, marker, color=colour, markersize=size, label=name)
        axes.set(title=title, xlabel="seconds", ylabel="RMS error")
        # The times may span only one power of ten, and a scale needs two labels.
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(which="minor", labelbottom=False, labelleft=False)
    legend_below(figure)
