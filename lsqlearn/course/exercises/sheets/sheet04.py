"""Exercises on weights and uncertainty."""

import numpy as np
from numpy.random import Generator
from scipy import stats

import lsqlearn as lsq
from lsqlearn.core.types import Floats
from lsqlearn.course.exercises.authoring import (
    Close,
    Sheet,
    body,
    design,
    edit,
    numbers,
    points,
    positive,
)

sheet = Sheet(
    "04-weights-and-uncertainty",
    "Weights and uncertainty",
    r"""
    You will pool measurements of unequal quality, write a weighted fit with its intervals, and put
    an error bar on a total. Then you will meet two of the ways in which error bars go wrong, and
    mend one of them.

    As in the chapter, a weight is $w_i = \sigma^2 / \sigma_i^2$. A design `X` already has all its
    columns, so add none. Vectors are flat arrays.
    """,
    imports="""
    from scipy import stats

    import lsqlearn as lsq
    from lsqlearn import datasets
    """,
)


def readings(rng: Generator, size: int) -> tuple[Floats, Floats]:
    m = [2, 3, 6, 20][size - 1]
    return numbers(rng, size, m), positive(rng, size, m)


@sheet.exercise(
    "Pooling measurements",
    kind="derivation",
    points=2,
    text=r"""
    Several laboratories measure the same constant. Laboratory $i$ reports $y_i$, with a standard
    deviation $\sigma_i$ that is known exactly. This is the model $h = \theta$, whose design is a
    single column of ones.

    Work out what (4.5) and (4.8) become, and return the best estimate and its standard error. The
    noise is known, so do not estimate it from the residuals. As a test, $m$ laboratories with the
    same $\sigma$ should give the mean, and $\sigma / \sqrt m$.
    """,
    inputs=readings,
    compare=Close(names=("estimate", "standard error")),
    hints=[
        r"Take $w_i = 1/\sigma_i^2$. A row of weight 1 then has a noise of exactly 1.",
        r"With a column of ones, $X^\top W X = \sum w_i$ and $X^\top W y = \sum w_i y_i$.",
        r"By (4.8), the variance is $1 \big/ \sum w_i$. The standard error is its square root.",
    ],
    mistakes={
        "Your weights are 1/σ. That is the factor that scales a row; the weight in the cost is "
        "its square.": edit("1 / sigma**2", "1 / sigma"),
        "You give the most say to the noisiest laboratory. A weight is one over the "
        "variance.": edit("1 / sigma**2", "sigma**2"),
        "The estimate is right, but you return its variance. The standard error is the square "
        "root.": edit("np.sqrt(w.sum())", "w.sum()"),
        "The estimate is right, but that standard error belongs to the plain mean. Put the "
        "weights into (4.8).": edit("1 / np.sqrt(w.sum())", "np.sqrt(np.sum(sigma**2)) / len(y)"),
        "You divide the weighted sum by the number of rows. Divide by the sum of the weights, so "
        "that the shares add up to 1.": edit("w @ y / w.sum()", "w @ y / len(y)"),
    },
    alternatives=[
        body("""
            shares = sigma**-2.0 / np.sum(sigma**-2.0)
            return shares @ y, np.linalg.norm(shares * sigma)
        """)
    ],
)
def pool(y: Floats, sigma: Floats) -> tuple[float, float]:
    """The best estimate of the constant, and its standard error. y and sigma are (m,)."""
    w = 1 / sigma**2
    return w @ y / w.sum(), 1 / np.sqrt(w.sum())


def weighted_problem(rng: Generator, size: int) -> tuple[Floats, Floats, Floats, float]:
    X, y = design(rng, size)
    w = positive(rng, size, len(y))
    if size > 1:
        w[rng.choice(len(y), size - 1, replace=False)] = 0.0
    return X, y, w, [0.95, 0.9, 0.99, 0.8][size - 1]


@sheet.exercise(
    "A weighted fit, with intervals",
    kind="implementation",
    points=3,
    text=r"""
    Put the chapter's pieces together into one function that you could use at work. It takes
    weights that are known only up to a common factor, *some of which may be zero*, and a confidence
    `level` such as 0.9. Return the estimate $\hat\theta$, and the half-width of each
    parameter's confidence interval.

    `stats.t.ppf(p, dof)` is the value that Student's $t$ falls below with probability `p`.
    """,
    inputs=weighted_problem,
    compare=Close(names=("estimate", "half-width")),
    hints=[
        "You need (4.5), (4.11), (4.8) and (4.12), in that order. Which rows count in $m$?",
        "`X.T * w` is $X^\\top W$. The degrees of freedom are `np.count_nonzero(w) - X.shape[1]`.",
        "The interval leaves `(1 - level) / 2` in each tail, so ask for `p = (1 + level) / 2`.",
    ],
    mistakes={
        "You have fitted with weights w². Rows are multiplied by √w, because the cost squares "
        "them.": edit("inverse = ", "w = w**2\n    inverse = "),
        "You count rows of weight zero among the degrees of freedom. They show nothing of the "
        "noise, so your intervals are too short.": edit("np.count_nonzero(w)", "len(w)"),
        "You have not taken n off the degrees of freedom. The fit has used up one for each "
        "parameter.": edit(" - X.shape[1]", ""),
        "Your noise comes from the unweighted residuals. (4.11) has Σwr².": edit(
            "np.sum(w * r**2)", "np.sum(r**2)"
        ),
        "You leave 1 − level in each tail, which is twice too much. It must be shared between the "
        "two.": edit("(1 + level) / 2", "level"),
        "Your multiplier comes from the normal distribution. The noise is only estimated, so it "
        "must come from Student's t.": edit(
            "t.ppf((1 + level) / 2, dof)", "norm.ppf(0.5 + level / 2)"
        ),
        "Your intervals are always 95% ones. Use `level`.": edit("(1 + level) / 2", "0.975"),
        "You have left out σ̂², as if the weights were exactly 1/σᵢ². They are known only up to a "
        "factor.": edit("variance * np.diag", "np.diag"),
    },
    alternatives=[
        body("""
            root = np.sqrt(w[w > 0])
            A, b = X[w > 0] * root[:, None], y[w > 0] * root
            Q, R = np.linalg.qr(A)
            theta, dof = np.linalg.solve(R, Q.T @ b), len(b) - len(R)
            noise = np.linalg.norm(A @ theta - b) / np.sqrt(dof)
            stderr = noise * np.linalg.norm(np.linalg.inv(R), axis=1)
            return theta, stats.t.interval(level, dof)[1] * stderr
        """)
    ],
)
def weighted_fit(X: Floats, y: Floats, w: Floats, level: float) -> tuple[Floats, Floats]:
    """The estimate, and each interval's half-width: both (n,). X is (m, n); y and w are (m,)."""
    inverse = np.linalg.inv(X.T * w @ X)
    theta = inverse @ X.T @ (w * y)
    r = X @ theta - y
    dof = np.count_nonzero(w) - X.shape[1]
    variance = np.sum(w * r**2) / dof
    stderr = np.sqrt(variance * np.diag(inverse))
    return theta, stats.t.ppf((1 + level) / 2, dof) * stderr


sheet.markdown("""
    The chapter ended by doubting that one slope suits everyone. The next cell uses your weights of
    zero to fit the poorer and the richer households apart. Do the two intervals overlap?
""")
sheet.code("""
    engel = datasets.engel()
    income, food = engel.income, engel.food
    budget_design = np.column_stack([income, np.ones(len(income))])
    if solved(weighted_fit):
        for name, rows in [("below 1,000", income < 1000), ("above 1,000", income >= 1000)]:
            theta, reach = weighted_fit(budget_design, food, rows / income**2, 0.95)
            print(f"{name}: slope {theta[0]:.3f} ± {reach[0]:.3f}")
""")


def street(rng: Generator, size: int) -> tuple[Floats, Floats, Floats, float]:
    k, n = [(2, 2), (3, 2), (5, 3), (20, 4)][size - 1]
    root = numbers(rng, size, n, n)
    cov = root @ root.T + np.eye(n)
    return numbers(rng, size, k, n), positive(rng, size, k), cov, float(positive(rng, size))


@sheet.exercise(
    "The food bill of a street",
    kind="derivation",
    points=2,
    text=r"""
    A grocer wants to predict the *total* that $k$ new households will spend. Their rows of the
    design would be the rows $g_1, \dots, g_k$ of `G`, and their weights would be `w`. The
    prediction is $\sum_i g_i^\top \hat\theta$.

    Find the standard deviation of this prediction's error. You are given the covariance $C$ of
    $\hat\theta$, and the noise $\sigma$ of a row of weight 1. With $k = 1$, your formula should
    give the square root in (4.15). Take care: each household has noise of its own, but all $k$
    predictions come from the same $\hat\theta$.
    """,
    inputs=street,
    hints=[
        r"The error is $\big(\sum_i g_i\big)^\top (\hat\theta - \theta^*) - \sum_i e_i$.",
        r"Those $k + 1$ terms are independent, so their variances add. Write $g = \sum_i g_i$.",
        r"The variance is $g^\top C g + \sigma^2 \sum_i 1/w_i$, and $g$ is `G.sum(axis=0)`.",
    ],
    mistakes={
        "You add the variances of k separate predictions, as if their errors were independent. If "
        "the line is too high, it is too high for all of them.": edit(
            "g @ cov @ g", "np.trace(G @ cov @ G.T)"
        ),
        "That is the error in the street's average bill, over many such streets. These households "
        "have noise of their own too.": edit(" + noise**2 * np.sum(1 / w)", ""),
        "A large weight means little noise: the variance of a household is σ²/w.": edit(
            "1 / w", "w"
        ),
        "You add two standard deviations. It is the variances of independent errors that "
        "add.": edit("@ g + noise**2", "@ g) + np.sqrt(noise**2"),
        "You use only the diagonal of C. The parameters' errors are linked, and may partly "
        "cancel.": edit("g @ cov @ g", "g**2 @ np.diag(cov)"),
    },
    alternatives=[body("return np.sum(G @ cov @ G.T + np.diag(noise**2 / w)) ** 0.5")],
)
def total_error(G: Floats, w: Floats, cov: Floats, noise: float) -> float:
    """The standard deviation of the error in the total. G is (k, n), w (k,) and cov (n, n)."""
    g = G.sum(axis=0)
    return np.sqrt(g @ cov @ g + noise**2 * np.sum(1 / w))


@sheet.exercise(
    "Error bars without the right weights",
    kind="implementation",
    points=2,
    text=r"""
    Often the noise is heteroscedastic, but you do not know how its variance changes from row to
    row, so you fit with no weights. Then (4.8) is false.
    But the formula that it came from, $\operatorname{Cov}(\hat\theta) = ADA^\top$, is still true,
    with $A = (X^\top X)^{-1} X^\top$. Only the variances $\sigma_i^2$ in $D$ are missing.

    Estimate each of them from its own row, by $r_i^2 / (1 - P_{ii})$, as (4.10) suggests. Each is a
    very rough estimate, but the formula adds up many of them. Return the standard errors that
    result.
    """,
    inputs=design,
    hints=[
        "`A = np.linalg.solve(X.T @ X, X.T)` has shape `(n, m)`. The estimate is `A @ y`.",
        "The hat matrix is `X @ A`, and the leverages are its diagonal.",
        r"Diagonal entry $j$ of $ADA^\top$ is $\sum_i A_{ji}^2 D_{ii}$.",
    ],
    mistakes={
        "You use r² as it stands. A row of high leverage hides part of its noise, so divide by "
        "1 − Pᵢᵢ.": edit(" / (1 - leverage)", ""),
        "You give every row the same variance, which leads back to (4.8).": edit(
            "r**2 / (1 - leverage)", "np.full(len(y), r @ r / (len(y) - len(A)))"
        ),
        "You divide the residual by 1 − Pᵢᵢ and then square. Square first.": edit(
            "r**2 / (1 - leverage)", "(r / (1 - leverage)) ** 2"
        ),
        "You multiply by 1 − Pᵢᵢ, which shrinks the residuals a second time. Divide.": edit(
            "r**2 / (1", "r**2 * (1"
        ),
    },
    alternatives=[
        body("""
            inverse = np.linalg.inv(X.T @ X)
            P = X @ inverse @ X.T
            D = np.diag((P @ y - y) ** 2 / (1 - np.diag(P)))
            return np.sqrt(np.diag(inverse @ X.T @ D @ X @ inverse))
        """)
    ],
)
def sandwich_errors(X: Floats, y: Floats) -> Floats:
    """Standard errors (n,) of the unweighted fit, for unequal noise. X is (m, n) and y is (m,)."""
    A = np.linalg.solve(X.T @ X, X.T)
    r = X @ (A @ y) - y
    leverage = np.diag(X @ A)
    variances = r**2 / (1 - leverage)
    return np.sqrt(A**2 @ variances)


sheet.markdown(r"""
    These are known as *sandwich* errors, from the shape of $ADA^\top$. The next cell tries them on
    Engel's unweighted fit. They are about four times what (4.8) reports, largely because of the
    richest household. They make the error bar more honest, but the estimate is no better for it:
    only the right weights do that.
""")
sheet.code("""
    if solved(sandwich_errors):
        print(f"no weights, by (4.8):   {lsq.ols(income, food).stderr[0]:.4f}")
        print(f"no weights, sandwich:   {sandwich_errors(budget_design, food)[0]:.4f}")
        print(f"weights 1/x², by (4.8): {lsq.ols(income, food, weights=income**-2).stderr[0]:.4f}")
""")


def shocks_and_memory(rng: Generator, size: int) -> tuple[Floats, Floats, float]:
    x = points(rng, size)[0]
    return x, numbers(rng, size, [2, 4, 12, 12][size - 1], len(x)), [0.5, 0.5, 0.8, 0.9][size - 1]


@sheet.exercise(
    "Autocorrelated noise",
    kind="investigation",
    points=3,
    text=r"""
    When readings are taken one after another, the noise in each often carries over into the next.
    This is *autocorrelation*.
    Make such noise from independent shocks $z_i$, by $e_1 = z_1$ and $e_i = \rho\,e_{i-1} + z_i$.
    **Predict:** with $\rho = 0.9$, how often will the 95% interval of the slope hold the truth?

    Each row of `shocks` is one experiment. Turn it into noise, and fit a line with an intercept to
    $y = 2x + e$, using `lsq.ols`. Return three things: the RMS of the slope's error over the
    experiments, the mean of the standard errors that the fits report for it, and the share of their
    95% intervals that hold the true slope, 2.
    """,
    inputs=shocks_and_memory,
    compare=Close(names=("RMS error", "mean standard error", "coverage")),
    hints=[
        "For each row `z`, start from `e = z.copy()`, and work along it from `i = 1`.",
        "With `fit = lsq.ols(x, 2 * x + e)`, you need `fit.params[0]`, `fit.stderr[0]` and"
        " `fit.confidence_intervals()[0]`.",
        "Collect each in a list. The mean of a list of `True` and `False` is the share of `True`.",
    ],
    mistakes={
        "Your noise carries over only the last shock. It should carry over the last noise, which "
        "holds all the earlier shocks.": edit("rho * e[i - 1]", "rho * z[i - 1]"),
        "Your first reading inherits noise from the last, because `e[-1]` wraps round. Start the "
        "loop at 1.": edit("range(1, len(e))", "range(len(e))"),
        "You measure the slopes' scatter about their own mean. Measure it from the truth.": edit(
            "np.sqrt(np.mean(np.square(errors)))", "np.std(errors)"
        ),
        "You report the intercept's standard error. The slope comes first.": edit(
            "stderr)[0]", "stderr)[1]"
        ),
    },
    alternatives=[
        body("""
            from scipy.signal import lfilter
            E, u, dof = lfilter([1], [1, -rho], shocks), x - x.mean(), len(x) - 2
            errors = E @ u / (u @ u)
            r = E - E.mean(axis=1, keepdims=True) - np.outer(errors, u)
            se = np.sqrt((r**2).sum(axis=1) / dof / (u @ u))
            hits = abs(errors) <= stats.t.ppf(0.975, dof) * se
            return np.mean(errors**2) ** 0.5, se.mean(), hits.mean()
        """)
    ],
)
def coverage_with_memory(x: Floats, shocks: Floats, rho: float) -> tuple[float, float, float]:
    """The slope's RMS error, mean standard error and coverage. x is (m,) and shocks is (k, m)."""
    errors, reported, hits = [], [], []
    for z in shocks:
        e = z.copy()
        for i in range(1, len(e)):
            e[i] += rho * e[i - 1]
        fit = lsq.ols(x, 2 * x + e)
        low, high = fit.confidence_intervals()[0]
        errors.append(fit.params[0] - 2)
        reported.append(np.asarray(fit.stderr)[0])
        hits.append(low <= 2 <= high)
    return np.sqrt(np.mean(np.square(errors))), np.mean(reported), np.mean(hits)


sheet.markdown("The next cell runs 1,000 experiments of 100 readings, at four values of ρ.")
sheet.code("""
    if solved(coverage_with_memory):
        shocks = np.random.default_rng(0).normal(size=(1000, 100))
        for rho in [-0.5, 0.0, 0.5, 0.9]:
            error, reported, share = coverage_with_memory(np.linspace(0, 1, 100), shocks, rho)
            print(f"ρ = {rho:4}: error {error:.2f}, reported {reported:.2f}, coverage {share:.0%}")
""")
sheet.folded(
    "Open this once you have seen the numbers.",
    r"""
    At $\rho = 0.9$, fewer than four in ten of the "95%" intervals hold the truth. The noise wanders
    slowly, and a slow wander looks like a slope, so the fit takes it for signal. That makes the
    error large while the residuals stay small. A negative $\rho$ does the opposite: the noise
    zigzags, which no line can follow, and the intervals are wider than they need be.

    Sandwich errors do not help, because they still take $D$ to be diagonal. The cure is the
    chapter's own idea: change the rows until their noise is independent and equal. Subtracting
    $\rho$ times each row from the next leaves just the shocks.
    """,
)
