"""Exercises on tests, propagation, profiles and the bootstrap."""

import numpy as np
from numpy.random import Generator
from scipy import stats

from lsqlearn.core.types import Floats, Ints
from lsqlearn.course.exercises.authoring import Close, Sheet, body, edit, numbers, points, positive

sheet = Sheet(
    "21-what-a-fit-can-claim",
    "What a fit can claim",
    r"""
    You will test a model in two ways, once with known noise and once without. Then you will carry
    errors backwards through a calibration, profile a decay, and compare two kinds of bootstrap.

    As in the chapter, a residual is the prediction minus the measurement. Vectors are flat arrays,
    such as shape `(m,)`.
    """,
    imports="""
    import matplotlib.pyplot as plt
    from scipy import stats

    import lsqlearn as lsq
    from lsqlearn import datasets
    """,
)


def known_noise(rng: Generator, size: int) -> tuple[Floats, Floats, int]:
    m, n = [(3, 1), (5, 2), (9, 3), (30, 4)][size - 1]
    sigma = positive(rng, size, m)
    return sigma * numbers(rng, size, m) / 2, sigma, n


@sheet.exercise(
    "Goodness of fit",
    kind="implementation",
    points=2,
    text=r"""
    A fit of `n` parameters has left the residuals `r`, and reading $i$ is known to have the
    standard deviation `sigma[i]`. Return the reduced chi-squared, and the p-value of the fit.
    SciPy's `stats.chi2` has the distribution.
    """,
    inputs=known_noise,
    compare=Close(names=("reduced χ²", "p-value")),
    hints=[
        r"Use (21.2). The reduced value is $\chi^2$ over its degrees of freedom.",
        "The p-value is the chance of a fit this bad *or worse*. `stats.chi2.sf(x, dof)` is the"
        " area to the right of `x`.",
    ],
    mistakes={
        "Each fitted parameter absorbs one part of the noise, so there are m − n degrees of "
        "freedom.": edit("len(r) - n", "len(r)"),
        "That is the cost, which is half of χ².": edit("** 2)", "** 2) / 2"),
        "That is the chance of a better fit. The p-value is the area to the right.": edit(
            "chi2.sf", "chi2.cdf"
        ),
        "The distribution is that of χ² itself, and not of the reduced χ².": edit(
            "sf(chi2, dof)", "sf(chi2 / dof, dof)"
        ),
        "You divide each square by σ. It needs the variance, σ².": edit(
            "(r / sigma) ** 2", "r**2 / sigma"
        ),
    },
    alternatives=[
        body("""
            total = r @ (r / sigma**2)
            return total / (r.size - n), 1 - stats.chi2(r.size - n).cdf(total)
        """)
    ],
)
def goodness_of_fit(r: Floats, sigma: Floats, n: int) -> tuple[float, float]:
    """The reduced χ² and its p-value. r and sigma are (m,)."""
    chi2, dof = np.sum((r / sigma) ** 2), len(r) - n
    return chi2 / dof, stats.chi2.sf(chi2, dof)


def repeated_readings(rng: Generator, size: int) -> tuple[Floats, Floats, Floats, int]:
    counts, n = [([2, 1], 1), ([2, 3, 1], 1), ([3, 1, 2, 4], 2), ([4, 5, 2, 6, 3, 4], 3)][size - 1]
    x = rng.permutation(np.repeat(np.arange(len(counts), dtype=float), counts))
    while len(set(y := numbers(rng, size, len(x)))) < len(y):
        pass  # equal repeats would leave no noise to divide by
    return x, y, np.polyval(np.polyfit(x, y, n - 1), x), n


@sheet.exercise(
    "A test of shape, with no known noise",
    kind="derivation",
    points=3,
    text=r"""
    The chapter said that a fit with unknown $\sigma$ cannot test itself. But it can if some values
    of $x$ were measured more than once, since the repeats show the noise whatever the true curve.

    The largest possible model gives each distinct $x$ a free height of its own, and every curve is
    nested in it. Work out its RSS and its number of parameters, and return the $F$ statistic
    (21.5) for testing against it a model with `n` parameters and the values `fitted`. This is the
    **lack-of-fit test**. The rows are in no order, and the groups differ in size.
    """,
    inputs=repeated_readings,
    exact_inputs=True,
    hints=[
        "The best height at one $x$ is the mean of the readings there. `y[x == value]` picks them.",
        r"With $k$ distinct values, the larger model has $k$ parameters. So $q = k - n$, and it has"
        r" $m - k$ degrees of freedom.",
    ],
    mistakes={
        "The top of (21.5) is the fall in RSS, and not all of the smaller model's RSS.": edit(
            "(smaller - larger)", "smaller"
        ),
        "The noise is estimated from the larger model, which has a parameter for each distinct x. "
        "Its degrees of freedom are m − k.": edit("len(y) - k", "len(y) - n"),
        "q counts only the parameters that the larger model adds.": edit("(k - n)", "k"),
        "You estimate the noise from the model under test. If its shape is wrong, that is too "
        "large. Use the scatter of the repeats.": edit(
            "(larger / (len(y) - k))", "(smaller / (len(y) - n))"
        ),
    },
    alternatives=[
        body("""
            _, group = np.unique(x, return_inverse=True)
            means = np.bincount(group, y) / np.bincount(group)
            gain, noise = np.sum((fitted - means[group]) ** 2), np.sum((y - means[group]) ** 2)
            return gain * (len(x) - len(means)) / (noise * (len(means) - n))
        """)
    ],
)
def lack_of_fit(x: Floats, y: Floats, fitted: Floats, n: int) -> float:
    """The F statistic. x, y and fitted are (m,), and fitted is a least-squares fit to y."""
    means = np.array([y[x == value].mean() for value in x])
    k = len(np.unique(x))
    smaller, larger = np.sum((fitted - y) ** 2), np.sum((means - y) ** 2)
    return (smaller - larger) / (k - n) / (larger / (len(y) - k))


sheet.markdown("""
    The treated enzyme was measured twice at each of six concentrations. Which shapes survive?
""")
sheet.code("""
    enzyme = datasets.puromycin()
    dose, speed = enzyme.concentration[enzyme.treated == 1], enzyme.rate[enzyme.treated == 1]
    if solved(lack_of_fit):
        hyperbola = lsq.curve_fit(lambda x, V, K: V * x / (K + x), dose, speed, p0=[200, 0.1])
        for name, fit in [("line", lsq.ols(dose, speed)), ("hyperbola", hyperbola)]:
            f = lack_of_fit(dose, speed, fit.predict(), 2)
            print(f"{name:9}  f = {f:5.2f}, p = {stats.f.sf(f, 6 - 2, 12 - 6):.4f}")
""")


def calibration(rng: Generator, size: int) -> tuple[Floats, Floats, float, float]:
    (a, b), c = positive(rng, size, 2), numbers(rng, size, 1)[0]
    theta = np.array([rng.choice([-1, 1]) * positive(rng, size, 1)[0], numbers(rng, size, 1)[0]])
    cov = np.array([[a * a, a * c], [a * c, b * b + c * c]]) / 100
    return theta, cov, float(5 + positive(rng, size, 1)[0]), float(positive(rng, size, 1)[0] / 10)


@sheet.exercise(
    "Reading a calibration backwards",
    kind="derivation",
    points=3,
    text=r"""
    An instrument has been calibrated by fitting the line $y = \theta_1 x + \theta_2$, which gave
    `theta` and its covariance `cov`. A new sample now gives the reading `y0`, with noise of
    standard deviation `sigma` that is independent of the calibration.

    Return the sample's $x$, and its standard error by the delta method. Three things are uncertain.
    """,
    inputs=calibration,
    compare=Close(rtol=1e-6, names=("x", "standard error")),
    hints=[
        r"$x = (y_0 - \theta_2) / \theta_1$. Differentiate it by $\theta_1$, $\theta_2$ and $y_0$.",
        r"The derivatives are $-x / \theta_1$, $-1 / \theta_1$ and $1 / \theta_1$. Use (21.9) for"
        r" the first two. The reading is independent, so its variance simply adds.",
    ],
    mistakes={
        "You use only the diagonal of the covariance, but the errors of a slope and its intercept "
        "are correlated.": edit("g @ cov @ g", "g**2 @ np.diag(cov)"),
        "That is the calibration's error alone. The new reading has noise too.": edit(
            " + (sigma / slope) ** 2", ""
        ),
        "σ is in the units of y. Divide it by the slope, to turn it into an error in x.": edit(
            "(sigma / slope) ** 2", "sigma**2"
        ),
        "One derivative has the wrong sign, which flips the term in the covariance.": edit(
            "-x / slope", "x / slope"
        ),
    },
    alternatives=[
        body("""
            x = (y0 - theta[1]) / theta[0]
            in_y = cov[0, 0] * x**2 + 2 * cov[0, 1] * x + cov[1, 1] + sigma**2
            return x, in_y**0.5 / abs(theta[0])
        """)
    ],
)
def read_backwards(theta: Floats, cov: Floats, y0: float, sigma: float) -> tuple[float, float]:
    """The x that gives the reading y0, and its standard error. theta is (2,) and cov is (2, 2)."""
    slope, intercept = theta
    x = (y0 - intercept) / slope
    g = np.array([-x / slope, -1 / slope])
    return x, np.sqrt(g @ cov @ g + (sigma / slope) ** 2)


def decay_and_rates(rng: Generator, size: int) -> tuple[Floats, Floats, Floats]:
    return *points(rng, size), rng.choice([0.25, 0.5, 0.75, 1.5, 2.0], size + 1, replace=False)


@sheet.exercise(
    "Profiling a decay",
    kind="implementation",
    points=3,
    text=r"""
    The model is $h = A e^{-kt} + B$, a decay towards an unknown background. Return its profile in
    $k$: the least RSS that can be had at each of the given `rates`.

    With $k$ held, the model is linear in the other two parameters, so `np.linalg.lstsq(X, y)[0]`
    will fit them.
    """,
    inputs=decay_and_rates,
    allow=["lsqlearn.ols"],
    hints=[
        "For each rate, build a design with two columns: one for $A$, and one for $B$.",
        "They are `np.exp(-rate * t)` and `np.ones(len(t))`. Fit both afresh at every rate.",
    ],
    mistakes={
        "You fit A and B once, and then change only the rate. That is a slice of the cost, which "
        "rises too fast. A profile fits them again at every rate.": edit(
            "lstsq(X, y)", "lstsq(np.column_stack([np.exp(-rates[0] * t), X[:, 1]]), y)"
        ),
        "The background B is missing. It is a parameter too, with a column of ones.": edit(
            "np.ones(len(t))", "np.zeros(len(t))"
        ),
        "That is the cost. The RSS is twice as much.": edit("r @ r", "r @ r / 2"),
    },
    alternatives=[
        body("""
            shapes = np.exp(-np.outer(rates, t))
            shapes, y = shapes - shapes.mean(axis=1, keepdims=True), y - y.mean()
            return y @ y - (shapes @ y) ** 2 / np.sum(shapes**2, axis=1)
        """)
    ],
)
def profile_of_rate(t: Floats, y: Floats, rates: Floats) -> Floats:
    """The least RSS at each rate, with the shape of rates. t and y are (m,)."""
    sums = []
    for rate in rates:
        X = np.column_stack([np.exp(-rate * t), np.ones(len(t))])
        r = X @ np.linalg.lstsq(X, y)[0] - y
        sums.append(r @ r)
    return np.array(sums)


sheet.markdown("""
    A cup of tea cools towards an unknown room temperature. The next cell profiles its rate from ten
    readings, spread over ten minutes or over an hour. The 95% interval is the part of each curve
    that is below the line. Which experiment cannot rule out that the tea cools in a straight line?
""")
sheet.code("""
    if solved(profile_of_rate):
        plt.figure(figsize=(6, 3))
        rates, noise = np.linspace(0.002, 0.15, 150), np.random.default_rng(5).normal(0, 1.5, 10)
        for last, dashes in [(10, "--"), (60, "-")]:
            t = np.linspace(0, last, 10)
            rss = np.asarray(profile_of_rate(t, 65 * np.exp(-0.04 * t) + 20 + noise, rates))
            plt.plot(rates, (rss / rss.min() - 1) * (10 - 3), dashes, label=f"{last} minutes")
        plt.axhline(stats.t.ppf(0.975, 10 - 3) ** 2, color="grey")
        plt.xlabel("rate (a minute)")
        plt.ylabel("rise in RSS / variance")
        plt.ylim(0, 20)
        plt.legend()
        plt.show()
""")


def rows_to_pick(rng: Generator, size: int) -> tuple[Floats, Floats, Ints]:
    x, y = points(rng, size)
    while True:
        picks = rng.integers(len(x), size=(size + 1, len(x)))
        if np.ptp(picks, axis=1).all():
            return x, y, picks


@sheet.exercise(
    "Resampling whole rows",
    kind="investigation",
    points=3,
    text=r"""
    The **pairs bootstrap** leaves the residuals alone. It draws $m$ whole rows, with replacement,
    and fits those. **Predict first:** on Engel's households, will its slopes scatter as the usual
    standard error says, or as the sandwich does? Will their histogram be a bell?

    The draws have been made for you. Each row of `picks` lists the rows of one resample, some of
    them more than once. Return the slope of the least-squares line, with an intercept, for each.
    """,
    inputs=rows_to_pick,
    hints=[
        "For one row `rows` of `picks`, the resample is `x[rows]` and `y[rows]`.",
        "`np.polyfit(x, y, 1)[0]` is a slope. A row that was drawn twice must count twice.",
    ],
    mistakes={
        "You resample y and leave x, which breaks up the pairs. Each row must stay whole.": edit(
            "x[rows]", "x"
        ),
        "You use each drawn row only once. A row that was drawn twice counts twice.": edit(
            "in picks", "in map(np.unique, picks)"
        ),
        "That is the intercept. `np.polyfit` gives the slope first.": edit("[0]", "[1]"),
    },
    alternatives=[
        body("""
            across = x[picks] - x[picks].mean(axis=1, keepdims=True)
            return np.sum(across * y[picks], axis=1) / np.sum(across**2, axis=1)
        """)
    ],
)
def resampled_slopes(x: Floats, y: Floats, picks: Ints) -> Floats:
    """The slope of each resample, of shape (k,). x and y are (m,), and picks is (k, m)."""
    return np.array([np.polyfit(x[rows], y[rows], 1)[0] for rows in picks])


sheet.code("""
    engel = datasets.engel()
    if solved(resampled_slopes):
        picks = np.random.default_rng(0).integers(235, size=(2000, 235))
        slopes = np.asarray(resampled_slopes(engel.income, engel.food, picks))
        print(f"pairs bootstrap {slopes.std():.3f}")
        for cov in ["classical", "sandwich"]:
            print(f"{cov:15} {lsq.ols(engel.income, engel.food, cov=cov).stderr[0]:.3f}")
        has_richest = (picks == engel.income.argmax()).any(axis=1)
        plt.figure(figsize=(6, 3))
        plt.hist([slopes[has_richest], slopes[~has_richest]], 50, stacked=True)
        plt.legend(["with the richest household", "without"])
        plt.xlabel("slope")
        plt.show()
""")
sheet.folded(
    "Open this once you have seen the histogram.",
    r"""
    The scatter is much nearer to the sandwich's. A row takes its own noise with it, so nothing
    assumes that all rows are alike. And the histogram is no bell. A given row is missed by all $m$
    draws with the chance $(1 - 1/m)^m \approx 1/e$, so 37% of the resamples lack the richest
    household, and they form a hump of their own. A bootstrap with humps is a sign of a row with
    great influence.
    """,
)
