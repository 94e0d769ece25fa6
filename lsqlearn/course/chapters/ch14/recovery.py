"""Why L1 can be exact: compressed sensing, restricted isometry and the recovery theorem."""

from itertools import combinations

import numpy as np
from matplotlib.figure import Figure

from lsqlearn.core.types import Floats
from lsqlearn.course.explorers import picture
from lsqlearn.course.style import BLUE, GREEN, GREY, INK, PALE, VERMILION, circle, legend_below


@picture(height=2.7, width=6.4)
def smallest_solution(figure: Figure) -> None:
    """A growing disc first meets the solutions off the axes, and a growing diamond on one."""
    ends, disc, diamond = np.array([-1.5, 2.6]), np.sqrt(0.8) * circle(), circle(5)
    balls = [("Least 2-norm", disc, (0.4, 0.8)), ("Least 1-norm", diamond, (0, 1))]
    for axes, (title, ball, (a, b)) in zip(figure.subplots(1, 2), balls, strict=True):
        axes.axhline(0, color=PALE, linewidth=1, zorder=0)
        axes.axvline(0, color=PALE, linewidth=1, zorder=0)
        for size in (1, 2 / 3, 1 / 3):
            axes.fill(*(size * ball), color=BLUE, alpha=0.15)
        axes.plot(ends, 1 - ends / 2, color=INK)
        axes.text(1.3, 0.5, "s₁ + 2s₂ = 2")
        axes.plot(a, b, "o", color=VERMILION, markersize=7)
        axes.text(a + 0.1, b + 0.12, f"({a}, {b})", color=VERMILION)
        axes.set(xlim=ends, ylim=(-1.2, 1.8), aspect="equal", title=title, xlabel="s₁", ylabel="s₂")


@picture(height=2.5)
def spikes(figure: Figure, truth: Floats, guesses: dict[str, Floats]) -> None:
    """From too few equations, the least 2-norm smears a sparse vector and the 1-norm finds it."""
    panels, places = figure.subplots(1, len(guesses), sharey=True), np.flatnonzero(truth)
    for axes, (title, guess) in zip(panels, guesses.items(), strict=True):
        found = axes.vlines(np.arange(len(guess)), 0, guess, BLUE, linewidth=1.4)
        axes.axhline(0, color=BLUE, linewidth=0.6)
        (true,) = axes.plot(places, truth[places], "o", color=INK, fillstyle="none", markersize=6)
        axes.set(title=title, xlabel="entry")
    figure.legend([true, found], ["the truth", "the solution"], loc="outside lower center", ncols=2)


def _divisors(X: Floats) -> dict[str, Floats]:
    return {"As given": np.ones(len(X)), "Self-scaled": np.abs(X).sum(axis=1)}


@picture(height=3.2, width=6.6)
def isometry(figure: Figure) -> None:
    """When the column space lies close to one row's axis, [Q I] squashes a circle almost flat."""
    for axes, x in zip(figure.subplots(1, 2), [(1, 1), (5, 1)], strict=True):
        q = np.array(x) / np.hypot(*x)
        axes.plot(*circle(), ":", color=GREY, linewidth=1.2, label="length 1")
        image = np.column_stack([q, [1, 0]]) @ circle()
        axes.fill(*image, color=GREEN, alpha=0.25, label="Qz + s, where z² + s₁² = 1")
        axes.axline((0, 0), (q[0], q[1]), color=BLUE, label="changes of model, Qz")
        axes.axhline(0, color=VERMILION, linestyle="--", label="errors in row 1, s")
        axes.set(xlim=(-1.6, 1.6), ylim=(-1.15, 1.15), aspect="equal")
        axes.set(xlabel="change in y₁", ylabel="change in y₂", title=f"x = {x}:  δ₁ = {q[0]:.2f}")
    legend_below(figure, 2)


def most_concentrated(design: Floats, k: int) -> Floats:
    """The unit vector of the column space whose k largest entries hold most of its squares."""
    Q = np.linalg.qr(design)[0]
    _, stretches, directions = np.linalg.svd(Q[list(combinations(range(len(Q)), k))])
    return Q @ directions[stretches[:, 0].argmax(), 0]


@picture(height=2.4)
def worst_change(figure: Figure, X: Floats, k: int) -> None:
    """As given, the far row holds nearly all of one change of the fit. Self-scaled, no few can."""
    panels = figure.subplots(1, 2, sharey=True)
    for axes, (name, divisor) in zip(panels, _divisors(X).items(), strict=True):
        shares = 100 * most_concentrated(X / divisor[:, None], k) ** 2
        top = np.argsort(shares)[-k:]
        axes.bar(np.arange(len(X)), shares, color=GREY)
        axes.bar(top, shares[top], color=VERMILION, hatch="///", edgecolor="white", linewidth=0)
        axes.set(title=f"{name}: {k} rows hold {shares[top].sum():.0f}%", xlabel="row")
        axes.set_xticks(range(0, len(X), 3))
    panels[0].set_ylabel("share of the squares, %")


@picture(height=3.0)
def good_against_bad(figure: Figure, X: Floats, y: Floats, truth: Floats) -> None:
    """Away from the true slope the good rows' cost rises. The bad rows' must fall more slowly."""
    slopes, good = np.linspace(-5, 6, 221), np.isclose(X @ truth, y)
    misses = np.abs(slopes[:, None] * X[:, 0] + truth[1] - y) - np.abs(X @ truth - y)
    for axes, (name, divisor) in zip(figure.subplots(1, 2), _divisors(X).items(), strict=True):
        rise, fall = ((misses / divisor)[:, rows].sum(axis=1) for rows in (good, ~good))
        axes.axhline(0, color=PALE, linewidth=1)
        axes.plot(slopes, rise, "--", color=INK, linewidth=1.2, label="the good rows")
        axes.plot(slopes, fall, ":", color=VERMILION, label="the bad rows")
        axes.plot(slopes, rise + fall, color=BLUE, label="all rows")
        lowest = np.argmin(rise + fall)
        axes.plot(slopes[lowest], (rise + fall)[lowest], "o", color=BLUE, markersize=7)
        axes.set(title=name, xlabel="slope", ylabel="cost, less that at the truth")
    legend_below(figure)


@picture(height=2.6)
def phase_diagram(
    figure: Figure, shares: Floats, sizes: list[int], recovered: dict[str, Floats]
) -> None:
    """How often the true plane is recovered exactly, by outlier share and number of parameters."""
    panels = figure.subplots(1, len(recovered), sharey=True)
    for axes, (title, rates) in zip(panels, recovered.items(), strict=True):
        cells = axes.pcolormesh(100 * shares, sizes, rates, vmin=0, vmax=1, edgecolors=PALE, lw=0.2)
        axes.set(title=title.replace(", ", ",\n"), xlabel="outliers (%)")
        axes.set(xticks=[10, 30, 50, 70, 90], yticks=sizes)
    panels[0].set_ylabel("parameters n")
    figure.colorbar(cells, label="share recovered")
