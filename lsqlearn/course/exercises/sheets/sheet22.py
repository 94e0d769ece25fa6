"""Exercises on correlated noise, counts and errors in x."""

import numpy as np
from numpy.random import Generator

from lsqlearn.core.types import Floats
from lsqlearn.course.exercises.authoring import (
    Close,
    Iterates,
    Sheet,
    body,
    design,
    edit,
    numbers,
    points,
    positive,
)

sheet = Sheet(
    "22-other-noise",
    "Other noise: correlated, counted, and in x",
    r"""
    You will average readings that share an error, and whiten a record with gaps in it. Then you
    will fit counts, fit a plane by total least squares, and see noise in one input spoil the slope
    of another.

    As in the chapter, a residual is the prediction minus the measurement. Vectors are flat arrays,
    such as shape `(m,)`.
    """,
    imports="""
    import lsqlearn as lsq
    from lsqlearn import datasets
    """,
)


def covariance(rng: Generator, size: int, n: int) -> Floats:
    root = numbers(rng, size, n, n)
    return root @ root.T + np.diag(positive(rng, size, n))


def correlated_readings(rng: Generator, size: int) -> tuple[Floats, Floats]:
    m = [2, 3, 5, 9][size - 1]
    return numbers(rng, size, m), covariance(rng, size, m)


@sheet.exercise(
    "The best average of correlated readings",
    kind="derivation",
    points=2,
    text=r"""
    Several laboratories have measured one quantity, and their errors have the known covariance
    matrix `V`. Use Theorem 22.1 to find the best estimate of the quantity, and its standard error.
    `V` is the whole covariance, so there is no $\sigma$ to estimate.
    """,
    inputs=correlated_readings,
    compare=Close(names=("estimate", "standard error")),
    hints=[
        r"The model is a constant, so $X$ is one column of ones, $\mathbf 1$.",
        r"Let $w = V^{-1} \mathbf 1$. Then (22.3) reads $(\sum_i w_i) \, \hat\theta = w^\top y$,"
        r" and the variance is $1 / \sum_i w_i$.",
    ],
    mistakes={
        "Those are the weights 1/σᵢ², which ignore the correlations. The entries off the diagonal "
        "count too.": edit("np.linalg.solve(V, np.ones(len(y)))", "1 / np.diag(V)"),
        "You weight by V, which trusts the noisiest readings most. It takes the inverse.": edit(
            "np.linalg.solve(V, np.ones(len(y)))", "V @ np.ones(len(y))"
        ),
        "That is the variance. The standard error is its square root.": edit(
            "np.sqrt(w.sum())", "w.sum()"
        ),
    },
    alternatives=[
        body("""
            L = np.linalg.cholesky(V)
            ones, white = np.linalg.solve(L, np.column_stack([np.ones(len(y)), y])).T
            return ones @ white / (ones @ ones), 1 / np.linalg.norm(ones)
        """)
    ],
)
def best_average(y: Floats, V: Floats) -> tuple[float, float]:
    """The estimate and its standard error. y is (m,) and V is (m, m)."""
    w = np.linalg.solve(V, np.ones(len(y)))
    return w @ y / w.sum(), 1 / np.sqrt(w.sum())


sheet.markdown("""
    Two readings are 10 ± 1 and 12 ± 2, where these are standard errors. Must the best average lie
    between them? Watch it as their correlation grows.
""")
sheet.code("""
    if solved(best_average):
        for rho in [0, 0.5, 0.9]:
            V = np.array([[1, 2 * rho], [2 * rho, 4.0]])
            mean, se = best_average(np.array([10.0, 12]), V)
            print(f"correlation {rho:3}: {mean:5.2f}, standard error {se:.2f}")
""")
sheet.folded(
    "Why? Open this once you have thought about it.",
    """
    If the errors nearly always go the same way, and the second is twice the first, then a second
    reading that is higher suggests that *both* are too high. So it gets a negative weight. That is
    right if the covariance is right, and it is a reason to be very sure of a strong correlation.
    """,
)


def record_with_gaps(rng: Generator, size: int) -> tuple[Floats, Floats, float]:
    t, y = points(rng, size)
    return t + np.arange(len(t)), y, float(rng.choice([0.5, 0.6, 0.8]))


@sheet.exercise(
    "Whitening a record with gaps",
    kind="derivation",
    points=3,
    text=r"""
    Readings were taken at the increasing times `t`, which are **not evenly spaced**. The noise has
    the covariance $\sigma^2 V$, where $V_{ik} = \rho^{\lvert t_i - t_k \rvert}$ and $0 < \rho < 1$.

    Return $L^{-1} y$, where $L$ is the lower triangular Cholesky factor of $V$. Do it without
    forming $V$, so that it would work for a million readings.
    """,
    inputs=record_with_gaps,
    forbid=["numpy.linalg.cholesky", "numpy.linalg.solve", "numpy.linalg.inv"],
    hints=[
        "Each reading's noise is still a share of the last one's, plus a fresh shock. What share,"
        " after a gap of $d$?",
        r"The share is $a = \rho^d$, and the shock has the variance $(1 - a^2) \, \sigma^2$. The"
        r" first reading has nothing before it, and its variance is $\sigma^2$ already.",
    ],
    mistakes={
        "You use the same ρ at every step. A longer gap leaves less of the old noise.": edit(
            "rho ** np.diff(t)", "rho"
        ),
        "Those are uncorrelated, but not all of one size. Divide each by the size of its "
        "shock.": edit(" / np.sqrt(1 - share**2)", ""),
        "You divide by the shock's variance. Whitening divides by its standard deviation.": edit(
            "np.sqrt(1 - share**2)", "(1 - share**2)"
        ),
        "You have dropped the first reading. It is white already, and belongs at the front.": edit(
            "np.r_[y[0], later]", "later"
        ),
    },
    alternatives=[
        body("""
            white = [y[0]]
            for i in range(1, len(y)):
                a = rho ** (t[i] - t[i - 1])
                white.append((y[i] - a * y[i - 1]) / (1 - a * a) ** 0.5)
            return white
        """)
    ],
)
def whiten(t: Floats, y: Floats, rho: float) -> Floats:
    """The whitened y, of shape (m,). t and y are (m,)."""
    share = rho ** np.diff(t)
    later = (y[1:] - share * y[:-1]) / np.sqrt(1 - share**2)
    return np.r_[y[0], later]


sheet.markdown("""
    The next cell loses 40 of the Nile's years, whitens each column with your function, and compares
    the fit with the library's, which is given the whole matrix.
""")
sheet.code("""
    nile = datasets.nile()
    if solved(whiten):
        kept = np.sort(np.random.default_rng(0).choice(100, 60, replace=False))
        t, flow = nile.year[kept], nile.volume[kept]
        years, ones, white = (np.asarray(whiten(t, v, 0.37)) for v in (t, np.ones(60), flow))
        yours = lsq.ols(np.column_stack([years, ones]), white, intercept=False)
        for fit in [yours, lsq.ols(t, flow, sigma=0.37 ** np.abs(t[:, None] - t))]:
            print(f"slope {fit.params[0]:.3f} a year, standard error {fit.stderr[0]:.3f}")
""")


def counted(rng: Generator, size: int) -> tuple[Floats, Floats, Floats, int]:
    X = design(rng, size)[0] / 4
    y = rng.integers(1, 6, len(X)).astype(float)
    y[rng.integers(len(y))] = 0
    return X, y, numbers(rng, size, X.shape[1]) / 10, size + 1


@sheet.exercise(
    "Poisson regression",
    kind="implementation",
    points=3,
    text=r"""
    The usual model for counts with several inputs is $\mu_i = \exp(x_i^\top \theta)$, which cannot
    go negative. Work out its Jacobian, and take `steps` full steps of Algorithm 22.2 from `theta`,
    with no shortening. `X` is the complete design. Some counts are zero.

    Return the path, with the start in row 0.
    """,
    inputs=counted,
    compare=Iterates(),
    hints=[
        r"Row $i$ of $J$ is $\mu_i x_i^\top$, and its weight is $1 / \mu_i$.",
        r"So $J^\top W J = X^\top \operatorname{diag}(\mu) \, X$, and $J^\top W r = X^\top r$.",
    ],
    mistakes={
        "That is Gauss-Newton with no weights. A count's variance is its mean, so weight each row "
        "by 1/μ.": edit("w = 1 / mu", "w = np.ones(len(y))"),
        "You weight by the counts, which makes the fit run low. Use the model's means.": edit(
            "w = 1 / mu", "w = 1 / np.maximum(y, 1)"
        ),
        "You use X as the Jacobian. The derivative of the exponential brings a factor μ into each "
        "row.": edit("mu[:, None] * X", "X"),
        "The weights stay as they were at the start. Work them out again at each step.": edit(
            "w = 1 / mu", "w = np.exp(-X @ path[0])"
        ),
    },
    alternatives=[
        body("""
            path = [theta]
            for _ in range(steps):
                mu = np.exp(X @ path[-1])
                path.append(path[-1] + np.linalg.inv(X.T * mu @ X) @ X.T @ (y - mu))
            return path
        """)
    ],
)
def poisson_path(X: Floats, y: Floats, theta: Floats, steps: int) -> Floats:
    """The iterates, of shape (steps + 1, n). X is (m, n), y is (m,) and theta is (n,)."""
    path = [theta]
    for _ in range(steps):
        mu = np.exp(X @ theta)
        J = mu[:, None] * X
        w = 1 / mu
        theta = theta - np.linalg.solve(J.T @ (w[:, None] * J), J.T @ (w * (mu - y)))
        path.append(theta)
    return np.array(path)


def near_a_plane(rng: Generator, size: int) -> tuple[Floats, Floats]:
    X, noise = design(rng, size)
    return X, X @ numbers(rng, size, X.shape[1]) + noise


@sheet.exercise(
    "A plane by total least squares",
    kind="implementation",
    points=3,
    text=r"""
    Every column of `X`, and `y` too, has noise of the same size. Find the plane with the least sum
    of squared distances at right angles, and write it in the usual way, as
    $y = \theta_1 x_1 + \dots + \theta_k x_k + \theta_{k+1}$. `X` has no column of ones, and the
    plane is not vertical.
    """,
    inputs=near_a_plane,
    hints=[
        "Put `X` and `y` side by side, subtract each column's mean, and use (22.8). The last row of"
        " `np.linalg.svd(Z)[2]` is the normal $v$.",
        r"For centred points the plane is $v_1 x_1 + \dots + v_k x_k + v_{k+1} y = 0$. Solve that"
        r" for $y$. The plane passes through the mean point.",
    ],
    mistakes={
        "That is ordinary least squares, which measures the distances vertically.": body(
            "return np.linalg.lstsq(np.column_stack([X, np.ones(len(y))]), y)[0]"
        ),
        "You take the SVD without centring, which finds the best plane through the origin.": edit(
            "Z - Z.mean(axis=0)", "Z"
        ),
        "That is the first singular vector, along which the points spread most. The normal is the "
        "last.": edit("Vt[-1]", "Vt[0]"),
        "The slopes have the wrong sign. It changes when you move the x terms to the other "
        "side.": edit("-normal[:-1]", "normal[:-1]"),
    },
    alternatives=[
        body("""
            S = np.cov(X.T, y)
            least = np.linalg.eigvalsh(S)[0]
            slopes = np.linalg.solve(S[:-1, :-1] - least * np.eye(len(S) - 1), S[:-1, -1])
            return np.append(slopes, np.mean(y - X @ slopes))
        """)
    ],
)
def total_least_squares(X: Floats, y: Floats) -> Floats:
    """The slopes and then the intercept, of shape (k + 1,). X is (m, k) and y is (m,)."""
    Z = np.column_stack([X, y])
    _, _, Vt = np.linalg.svd(Z - Z.mean(axis=0), full_matrices=False)
    normal = Vt[-1]
    slopes = -normal[:-1] / normal[-1]
    return np.r_[slopes, y.mean() - X.mean(axis=0) @ slopes]


def noisy_inputs(rng: Generator, size: int) -> tuple[Floats, Floats, Floats]:
    n = [1, 2, 3, 5][size - 1]
    return covariance(rng, size, n), numbers(rng, size, n), positive(rng, size, n)


@sheet.exercise(
    "Noise in one input, and the slope of another",
    kind="investigation",
    points=3,
    text=r"""
    The true inputs have the covariance matrix `S`, and $y$ depends on them with the slopes `theta`.
    Input $j$ is measured with independent noise of standard deviation `sigma_x[j]`. Repeat the
    argument of (22.7) with matrices, and return the slopes that ordinary least squares tends to
    with very many rows.

    **Predict first.** One input matters, and is measured badly. Another is measured perfectly, is
    correlated with the first, and has no effect at all. What slope will the second get?
    """,
    inputs=noisy_inputs,
    hints=[
        r"With centred columns, what do $X^\top X / m$ and $X^\top y / m$ tend to?",
        r"The noise adds its variances to the diagonal of the first, and leaves the second at"
        r" $S\theta$. Solve the normal equations with those.",
    ],
    mistakes={
        "You apply (22.7) to each input by itself. That holds only if the inputs are "
        "uncorrelated.": body("return theta * np.diag(S) / (np.diag(S) + sigma_x**2)"),
        "It is the noise's variance that adds, and not its standard deviation.": edit(
            "sigma_x**2", "sigma_x"
        ),
        "You add the variances to every row of S. The inputs' noises are independent, so they add "
        "only to the diagonal.": edit("np.diag(sigma_x**2)", "sigma_x**2"),
    },
    alternatives=[
        body("""
            noise = np.diag(sigma_x**2)
            return theta - np.linalg.inv(S + noise) @ noise @ theta
        """)
    ],
)
def limiting_slopes(S: Floats, theta: Floats, sigma_x: Floats) -> np.ndarray:
    """The slopes in the limit, of shape (n,). S is (n, n), and theta and sigma_x are (n,)."""
    return np.linalg.solve(S + np.diag(sigma_x**2), S @ theta)


sheet.code("""
    if solved(limiting_slopes):
        S, truth, sigma_x = np.array([[1, 0.8], [0.8, 1]]), np.array([1.0, 0]), np.array([0.7, 0])
        rng = np.random.default_rng(0)
        true = rng.standard_normal((20_000, 2)) @ np.linalg.cholesky(S).T
        measured = true + sigma_x * rng.standard_normal((20_000, 2))
        fit = lsq.ols(measured, true @ truth + rng.standard_normal(20_000))
        print("your limit: ", np.round(limiting_slopes(S, truth, sigma_x), 2))
        print("20,000 rows:", fit.params[:2].round(2), "standard errors", fit.stderr[:2].round(2))
""")
sheet.folded(
    "Open this once you have seen the slopes.",
    """
    The input that does nothing gets the *larger* slope, dozens of standard errors from zero. It is
    a second clue to the true value of the first input, and the fit uses it as one. So noise in x
    does not always shrink slopes towards zero, and a study that has "controlled for" something that
    it measured badly has only partly done so. This is called **residual confounding**.
    """,
)
