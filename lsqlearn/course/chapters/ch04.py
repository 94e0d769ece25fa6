"""Figures and explorers for chapter 04, Weights and uncertainty."""

from functools import cache
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats
from scipy.special import fdtri, stdtrit

from lsqlearn import datasets
from lsqlearn.core.fit import Fit
from lsqlearn.core.types import Flags, Floats
from lsqlearn.course.explorers import Draw, ListSlider, Slider, Steps, Toggle, explorer, picture
from lsqlearn.course.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALE,
    VERMILION,
    band,
    circle,
    legend_below,
)
from lsqlearn.linear.ols import ols

# The imagined population is close to the weighted fit of the real one.
TRUTH = (0.57, 66.0)
TYPICAL_INCOME, TYPICAL_NOISE = 900.0, 80.0
SURVEYS = 1000
USUAL_REACH = 1.96  # the standard deviations within which a normal number lies 95% of the time


def _label_budgets(axes: Axes, top_income: float = 5200, top_food: float = 3200) -> None:
    axes.set(xlim=(0, top_income), ylim=(0, top_food))
    axes.set(xlabel="income (francs a year)", ylabel="food (francs a year)")


@picture(height=3.0)
def budgets(figure: Figure, fit: Fit, weighted: Fit | None = None) -> None:
    """Food against income for 235 households, and the residuals of a line."""
    x, y = datasets.engel().income, datasets.engel().food
    data, misses = figure.subplots(1, 2)
    _label_budgets(data)
    data.plot(x, y, "o", color=INK, markersize=2.5)
    data.axline((0, fit.params[1]), slope=fit.params[0], color=GREEN, ls="--", label="no weights")
    if weighted is None:
        misses.plot(x, fit.residuals, "o", color=INK, markersize=2.5)
        misses.set(ylabel="residual (francs)", ylim=(-800, 800))
    else:
        data.axline((0, weighted.params[1]), slope=weighted.params[0], color=BLUE, label="weighted")
        misses.plot(x, weighted.residuals / x, "o", color=INK, markersize=2.5)
        misses.set(ylabel="weighted fit's residual / income", ylim=(-0.3, 0.3))
    misses.axhline(0, color=GREY, linewidth=1)
    misses.set(xlim=(0, 5200), xlabel="income (francs a year)")
    data.legend(loc="upper left")


class Ratios(NamedTuple):
    noise: float
    estimated_noise: Floats
    ratios: Floats  # the slope's error over its estimated standard error, in each survey
    dof: int


def measure_errors(households: int, noise: float) -> Ratios:
    x, dof = datasets.engel().income[:households], households - 2
    X = np.column_stack([np.ones(households), 1 / x])  # the scaled rows
    A = np.linalg.pinv(X)
    e = noise * np.random.default_rng(5).normal(size=(20_000, households))
    errors = e @ A.T
    estimated = np.linalg.norm(errors @ X.T - e, axis=1) / np.sqrt(dof)
    return Ratios(noise, estimated, errors[:, 0] / (estimated * np.linalg.norm(A[0])), dof)


@explorer(
    measure_errors,
    {
        "households": ListSlider("households", [3, 4, 5, 7, 12, 20, 32, 62], value=5),
        "noise": Slider("true noise σ", 0.05, 0.15, value=0.09, step=0.01),
    },
    height=3.4,
)
def student(figure: Figure) -> Draw:
    """With few rows the noise is poorly known, and errors in standard errors have heavy tails."""
    ruler, ratio = figure.subplots(1, 2, width_ratios=[1, 1.6])
    ruler.set(xlim=(0, 0.3), xlabel="estimated noise", ylim=(0, 1.1), yticks=[])
    ruler.set_ylabel("how often")
    ratio.set(xlim=(-6, 6), ylim=(0, 0.43), xlabel="slope's error / its standard error", yticks=[])
    sizes, edges = np.linspace(0, 0.3, 61), USUAL_REACH / 8 * np.arange(-25, 26)
    across = np.linspace(-6, 6, 241)
    ruler.plot([], [], ":", color=INK, label="true σ")
    ratio.plot([], [], "--", color=INK, linewidth=1.2, label="normal")
    ratio.plot([], [], color=BLUE, label="Student's t")
    ratio.fill_between([], [], color=VERMILION, linewidth=0, label="beyond ±1.96")
    legend_below(figure)

    def draw(state: Ratios) -> str:
        counts = np.histogram(state.estimated_noise, sizes)[0]
        ruler.stairs(counts / counts.max(), sizes, fill=True, color=PALE)
        ruler.axvline(state.noise, color=INK, linestyle=":")
        density = np.histogram(state.ratios, edges)[0] / len(state.ratios) / np.diff(edges)
        beyond = np.abs(edges[:-1] + edges[1:]) / 2 > USUAL_REACH
        ratio.stairs(density, edges, fill=True, color=PALE)
        ratio.stairs(density * beyond, edges, fill=True, color=VERMILION)
        ratio.plot(across, stats.norm.pdf(across), "--", color=INK, linewidth=1.2)
        ratio.plot(across, stats.t.pdf(across, state.dof), color=BLUE)
        return (
            f"degrees of freedom: {state.dof}      "
            f"beyond ±1.96: {np.mean(np.abs(state.ratios) > USUAL_REACH):.0%}      "
            f"t for 95%: {stdtrit(state.dof, 0.975):.2f}"
        )

    return draw


class Survey(NamedTuple):
    food: Floats
    theta: Floats
    ellipse: Floats
    estimates: Floats
    caught: Flags
    true_error: float
    reported_error: float


@cache
def _standard_noise() -> Floats:
    return np.random.default_rng(4).normal(size=(SURVEYS, len(datasets.engel())))


def repeat_survey(noise_power: float, weight_power: float, number: int) -> Survey:
    x = datasets.engel().income
    X, relative = np.column_stack([x, np.ones(len(x))]), x / TYPICAL_INCOME
    sigma, w = TYPICAL_NOISE * relative**noise_power, relative ** (-2 * weight_power)
    Y, dof = X @ TRUTH + sigma * _standard_noise(), len(x) - 2
    reach = 2 * fdtri(2, dof, 0.95)

    # One matrix takes every survey to its estimate, which is quicker than a thousand fits.
    curvature = X.T * w @ X
    A = np.linalg.solve(curvature, X.T * w)
    estimates = Y @ A.T
    variances, errors = (estimates @ X.T - Y) ** 2 @ w / dof, estimates - TRUTH
    caught = np.sum(errors @ curvature * errors, axis=1) <= reach * variances
    reported = np.sqrt(variances.mean() * np.linalg.inv(curvature)[0, 0])

    fit = ols(x, Y[number - 1], weights=w)
    assert fit.cov is not None
    ellipse = fit.params[:, None] + np.linalg.cholesky(reach * fit.cov) @ circle(100)
    true_error = float(np.linalg.norm(A[0] * sigma))
    return Survey(Y[number - 1], fit.params, ellipse, estimates, caught, true_error, reported)


@explorer(
    repeat_survey,
    {
        "noise_power": Slider("noise grows: p", 0, 1.2, value=0, step=0.1),
        "weight_power": Slider("weights assume: q", 0, 2, value=0, step=0.1),
        "number": Steps("survey", 1, 100, value=1),
    },
    height=3.7,
)
def surveys(figure: Figure) -> Draw:
    """One imagined survey and its confidence ellipse, among the estimates of a thousand."""
    x = datasets.engel().income
    data, plane = figure.subplots(1, 2, width_ratios=[1, 1.25])
    _label_budgets(data, top_food=4000)
    data.axline((0, TRUTH[1]), slope=TRUTH[0], color=VERMILION, linestyle="--", linewidth=1)
    data.set_title("One survey, and its line")
    plane.set(xlim=(0.43, 0.71), ylim=(-55, 187), xlabel="slope θ₁", ylabel="intercept θ₂")
    plane.set_title("The estimates from 1,000 surveys")
    plane.plot([], [], "+--", color=VERMILION, markersize=9, linewidth=1, label="the truth")
    plane.plot([], [], "o-", color=BLUE, label="this survey's fit, and its 95% ellipse")
    plane.plot([], [], ".", color=GREY, label="the other surveys")
    legend_below(figure)

    def draw(state: Survey) -> str:
        data.plot(x, state.food, "o", color=INK, markersize=2)
        data.axline((0, state.theta[1]), slope=state.theta[0], color=BLUE)
        plane.plot(*state.estimates.T, ".", color=GREY, markersize=1.5)
        plane.plot(*state.ellipse, color=BLUE, linewidth=1.3)
        plane.plot(*state.theta, "o", color=BLUE)
        plane.plot(*TRUTH, "+", color=VERMILION, markersize=10, markeredgewidth=1.8)
        return (
            f"slope's standard error: true {state.true_error:.4f}, "
            f"reported {state.reported_error:.4f}      "
            f"{state.caught.mean():.0%} of the ellipses hold the truth"
        )

    return draw


class Bands(NamedTuple):
    used: Flags
    incomes: Floats
    line: Floats
    confidence: Floats
    prediction: Floats
    inside: Flags
    multiplier: float


def fit_some(households: int, weighted: bool) -> Bands:
    x, y = datasets.engel().income, datasets.engel().food
    used = np.arange(len(x)) < households
    incomes, power = np.linspace(100, 3000, 59), -2.0 * weighted
    fit = ols(x, y, weights=used * x**power)
    confidence = np.array(fit.confidence_band(incomes))
    prediction = np.array(fit.prediction_band(incomes, weights=incomes**power))
    lower, upper = fit.prediction_band(x, weights=x**power)
    inside, multiplier = (lower <= y) & (y <= upper), stdtrit(households - 2, 0.975)
    return Bands(used, incomes, fit.predict(incomes), confidence, prediction, inside, multiplier)


@explorer(
    fit_some,
    {
        "households": ListSlider("households", [3, 4, 6, 10, 15, 30, 60, 120, 235], value=15),
        "weighted": Toggle("weights 1/x²", True),
    },
    height=3.9,
)
def bands(figure: Figure) -> Draw:
    """More households narrow the confidence band, and hardly change the prediction band."""
    x, y = datasets.engel().income, datasets.engel().food
    poorest, richest = np.argsort(x)[:47], np.argsort(x)[-47:]
    axes = figure.subplots()
    _label_budgets(axes, 3000, 2500)
    axes.plot(x, y, "o", color=GREY, markersize=2, label="not used")
    axes.plot([], [], "o", color=INK, markersize=3, label="used")
    band(axes, [], [], [], 0.3, label="95% confidence band")
    axes.plot([], [], "--", color=ORANGE, label="95% prediction band")
    legend_below(figure)

    def draw(state: Bands) -> str:
        band(axes, state.incomes, state.confidence[0], state.confidence[1], 0.3)
        axes.plot(state.incomes, state.prediction.T, "--", color=ORANGE)
        axes.plot(x[state.used], y[state.used], "o", color=INK, markersize=3)
        axes.plot(state.incomes, state.line, color=BLUE, linewidth=1.2)
        line, household = (
            np.interp(1000, state.incomes, upper - state.line)
            for _, upper in (state.confidence, state.prediction)
        )
        return (
            f"t = {state.multiplier:.2f}      at an income of 1,000: "
            f"confidence ±{line:.0f}, prediction ±{household:.0f}\n"
            f"inside the prediction band: {state.inside[poorest].mean():.0%} of the poorest fifth, "
            f"{state.inside[richest].mean():.0%} of the richest"
        )

    return draw
