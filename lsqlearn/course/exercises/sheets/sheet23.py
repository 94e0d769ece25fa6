"""Exercises on constraints, recursive least squares and the Kalman filter."""

import numpy as np
from numpy.random import Generator

from lsqlearn.core.types import Floats
from lsqlearn.course.exercises.authoring import (
    LSTSQ,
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
    "23-constraints-and-kalman",
    "Constraints, priors and the Kalman filter",
    r"""
    You will make a survey agree with itself, and test the KKT conditions for two-sided bounds. Then
    you will teach recursive least squares to forget, track something that moves, and find where a
    Kalman filter settles.

    As in the chapter, a residual is the prediction minus the measurement, and an innovation is the
    other way round. Every `X` is a complete design. Vectors are flat arrays, such as shape `(m,)`.
    """,
    imports="""
    import matplotlib.pyplot as plt

    from lsqlearn import datasets
    """,
)


def survey(rng: Generator, size: int) -> tuple[Floats, Floats, Floats, Floats]:
    m, q = [(2, 1), (3, 2), (6, 3), (10, 4)][size - 1]
    while np.linalg.cond(C := numbers(rng, size, q, m)) > 20:
        pass
    return numbers(rng, size, m), positive(rng, size, m), C, numbers(rng, size, q)


@sheet.exercise(
    "Adjusting a survey",
    kind="derivation",
    points=3,
    text=r"""
    Each of $m$ quantities has been measured once, as `y[i]`, with the standard deviation
    `sigma[i]`. The true values must obey $C\theta = d$, and the readings do not quite. Minimise

    $$\tfrac12 \sum_i (\theta_i - y_i)^2 / \sigma_i^2$$

    subject to those equations. Return $\hat\theta$, and the multipliers $\nu$, with the chapter's
    sign: the Lagrangian is $F + \nu^\top (C\theta - d)$.
    """,
    inputs=survey,
    compare=Close(names=("adjusted values", "multipliers")),
    hints=[
        r"Let $D$ be diagonal, with the variances. The gradient of the Lagrangian is"
        r" $D^{-1} (\theta - y) + C^\top \nu$.",
        r"So $\theta = y - D C^\top \nu$. Put that into $C\theta = d$, to get $q$ equations for"
        r" $\nu$.",
    ],
    mistakes={
        "You share out the corrections equally. A noisier reading should take more.": edit(
            "np.diag(sigma**2)", "np.eye(len(y))"
        ),
        "You correct the most precise readings most. The corrections go with the variances, and "
        "not with the weights.": edit("sigma**2", "1 / sigma**2"),
        "The corrections go with the variances σ², and not with σ.": edit("sigma**2", "sigma"),
        "The values are right, but the multipliers have the other sign. Here the cost's gradient "
        "is −Cᵀν.": edit("@ nu, nu", "@ nu, -nu"),
    },
    alternatives=[
        body("""
            kkt = np.block([[np.diag(sigma**-2), C.T], [C, np.zeros((len(d), len(d)))]])
            both = np.linalg.solve(kkt, np.r_[y / sigma**2, d])
            return both[: len(y)], both[len(y) :]
        """)
    ],
)
def adjust(y: Floats, sigma: Floats, C: Floats, d: Floats) -> tuple[Floats, np.ndarray]:
    """θ, of shape (m,), and ν, of shape (q,). C is (q, m), with independent rows."""
    D = np.diag(sigma**2)
    nu = np.linalg.solve(C @ D @ C.T, C @ y - d)
    return y - D @ C.T @ nu, nu


def in_a_box(rng: Generator, size: int) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    X, y = design(rng, size)
    lower = numbers(rng, min(size, 2), X.shape[1])
    return X, y, lower + rng.choice([0, 1, 2], len(lower)), lower, lower + 2


@sheet.exercise(
    "Is this the minimum?",
    kind="derivation",
    points=2,
    text=r"""
    Now each parameter has two bounds, with `lower[j] < upper[j]`, and `theta` obeys them. Work out
    the KKT conditions for minimising $\tfrac12 \lVert X\theta - y \rVert^2$.

    Return the **projected gradient**: the gradient, with a zero in place of each entry whose way
    downhill is blocked by a bound that the parameter is on. It is all zeros exactly at the minimum.
    """,
    inputs=in_a_box,
    exact_inputs=True,
    edges={
        "A parameter on a bound is blocked only if downhill leads out of the box.": [
            (np.eye(2), np.array(y), np.array([0.0, 2.0]), np.zeros(2), np.full(2, 2.0))
            for y in ([-0.5, 2.5], [0.5, 1.5])
        ]
    },
    hints=[
        r"Downhill is $-g$. So where $g_j > 0$, the parameter would like to fall.",
        r"An entry is blocked if $\theta_j$ is on its lower bound and $g_j > 0$, or on its upper"
        r" bound and $g_j < 0$.",
    ],
    mistakes={
        "You put a zero for every parameter on a bound. One whose way downhill leads into the box "
        "is not blocked.": edit(
            "np.where(blocked,", "np.where((theta == lower) | (theta == upper),"
        ),
        "Your signs are the wrong way round. Downhill is against the gradient.": edit(
            "(g > 0), (theta == upper) & (g < 0)", "(g < 0), (theta == upper) & (g > 0)"
        ),
        "You have forgotten the upper bounds.": edit("floored | capped", "floored"),
    },
    alternatives=[
        edit("theta == lower", "theta <= lower"),
        edit("theta == upper", "theta >= upper"),
        edit("g > 0", "g >= 0"),
        edit("g < 0", "g <= 0"),
        body("""
            g = X.T @ (X @ theta - y)
            least, most = np.where(theta < upper, -np.inf, 0), np.where(theta > lower, np.inf, 0)
            return np.clip(g, least, most)
        """),
    ],
)
def projected_gradient(X: Floats, y: Floats, theta: Floats, lower: Floats, upper: Floats) -> Floats:
    """The projected gradient, of shape (n,). X is (m, n), y is (m,), and the rest are (n,)."""
    g = X.T @ (X @ theta - y)
    floored, capped = (theta == lower) & (g > 0), (theta == upper) & (g < 0)
    blocked = floored | capped
    return np.where(blocked, 0, g)


def stream(rng: Generator, size: int) -> tuple[Floats, Floats, Floats, Floats, float]:
    X, y = design(rng, size)
    n = X.shape[1]
    keep = float(rng.choice([0.5, 0.8] if size <= 2 else [0.9, 0.95]))
    return X, y, numbers(rng, size, n), np.diag(positive(rng, size, n)), keep


@sheet.exercise(
    "Learning to forget",
    kind="implementation",
    points=3,
    text=r"""
    There is a simpler way than Kalman's to keep recursive least squares listening. *Before* each
    new row, multiply the weight of everything so far, the prior included, by a **forgetting
    factor** `keep`, a little below 1. The new row then comes in with $\sigma = 1$.

    Work out what that does to $\hat\theta$ and $\Sigma$. Start from the prior `theta` and `cov`,
    take the rows in order, and return the path, with the prior in row 0. Invert no matrix.
    """,
    inputs=stream,
    compare=Iterates(),
    forbid=[*LSTSQ, "numpy.linalg.inv", "numpy.linalg.solve"],
    hints=[
        r"Scaling all the weights does not move the minimum. It scales the information matrix,"
        r" $\Sigma^{-1}$.",
        "So divide `cov` by `keep`, and then use (23.11) and (23.10).",
    ],
    mistakes={
        "You multiply the covariance by the factor, which makes the fit surer of the past. It is "
        "the information that fades.": edit("cov / keep", "cov * keep"),
        "Nothing is forgotten: that is plain recursive least squares.": edit("cov / keep", "cov"),
        "The innovation's variance must include the reading's own noise, σ² = 1.": edit(
            "x @ cov @ x + 1", "x @ cov @ x"
        ),
        "The covariance never shrinks. Each row adds information, by (23.11).": edit(
            "cov - s * np.outer(gain, gain)", "cov"
        ),
    },
    alternatives=[
        body("""
            path = [theta]
            for i in range(len(y)):
                k = cov @ X[i] / (keep + X[i] @ cov @ X[i])
                path.append(path[-1] - k * (X[i] @ path[-1] - y[i]))
                cov = (cov - np.outer(k, X[i] @ cov)) / keep
            return path
        """)
    ],
)
def forgetful_fit(X: Floats, y: Floats, theta: Floats, cov: Floats, keep: float) -> Floats:
    """The estimates, of shape (m + 1, n). X is (m, n), y is (m,), theta is (n,), cov is (n, n)."""
    path = [theta]
    for i, x in enumerate(X):
        cov = cov / keep
        s = x @ cov @ x + 1
        gain = cov @ x / s
        theta = theta + gain * (y[i] - x @ theta)
        cov = cov - s * np.outer(gain, gain)
        path.append(theta)
    return np.array(path)


def sightings(rng: Generator, size: int) -> tuple[Floats, Floats, Floats, float, float]:
    y = points(rng, size)[1]
    if size > 1:
        y[rng.integers(len(y) - 1)] = np.nan
    sigma, tau = positive(rng, size, 2)
    return y, numbers(rng, size, 2), np.diag(positive(rng, size, 2)), float(sigma), float(tau)


@sheet.exercise(
    "Tracking a train",
    kind="implementation",
    points=4,
    text=r"""
    A train's state is its position and its velocity. In each second, the position grows by the
    velocity that it had at the start of that second, and then the velocity changes by a random
    amount with the standard deviation `tau`. At the end of the second, the *position* is read, with
    noise of standard deviation `sigma`. In a tunnel there is no reading, and `y` holds NaN.

    Write down $A$, $Q$ and the row $x$, and run Algorithm 23.3 from the prior `theta` and `cov`.
    Return the estimates at the end of each second, with the prior in row 0.
    """,
    inputs=sightings,
    compare=Iterates(),
    hints=[
        r"$A$ has the rows $(1, 1)$ and $(0, 1)$. Only the velocity gets process noise, so $Q$ is"
        r" diagonal, with $0$ and $\tau^2$. The row is $x = (1, 0)$.",
        "Predict in every second. Update only if `not np.isnan(reading)`.",
    ],
    mistakes={
        "You move the estimate but not its covariance. Doubt about the velocity becomes doubt "
        "about the position, through AΣAᵀ.": edit("A @ cov @ A.T", "cov"),
        "The process noise is missing, so the filter will stop listening.": edit(" + Q", ""),
        "Q holds variances, so it needs τ².": edit("tau**2", "tau"),
        "The transposes are swapped. By (4.2), the covariance of Aθ is AΣAᵀ.": edit(
            "A @ cov @ A.T", "A.T @ cov @ A"
        ),
        "You update when there is no reading, and the NaN spreads. In the tunnel, only "
        "predict.": edit("not np.isnan(reading)", "True"),
    },
    alternatives=[
        body("""
            A, path = np.array([[1, 1], [0, 1]]), [theta]
            for reading in y:
                theta, cov = A @ theta, A @ cov @ A.T + [[0, 0], [0, tau**2]]
                if np.isfinite(reading):
                    before = np.linalg.inv(cov)
                    cov = np.linalg.inv(before + [[sigma**-2, 0], [0, 0]])
                    theta = cov @ (before @ theta + [reading / sigma**2, 0])
                path.append(theta)
            return path
        """)
    ],
)
def track(y: Floats, theta: Floats, cov: Floats, sigma: float, tau: float) -> Floats:
    """Position and velocity, of shape (m + 1, 2). y is (m,), theta is (2,) and cov is (2, 2)."""
    A, Q, x = np.array([[1, 1], [0, 1]]), np.diag([0, tau**2]), np.array([1, 0])
    path = [theta]
    for reading in y:
        theta, cov = A @ theta, A @ cov @ A.T + Q
        if not np.isnan(reading):
            s = x @ cov @ x + sigma**2
            gain = cov @ x / s
            theta = theta + gain * (reading - x @ theta)
            cov = cov - s * np.outer(gain, gain)
        path.append(theta)
    return np.array(path)


sheet.markdown("""
    Nothing measures the velocity, yet your filter estimates it. The next cell compares it with the
    differences of successive readings. What does the filter do in the tunnel?
""")
sheet.code("""
    if solved(track):
        rng = np.random.default_rng(1)
        velocity = 20 + np.cumsum(rng.normal(0, 0.5, 120))
        seen = np.cumsum(velocity) + rng.normal(0, 5, 120)
        seen[60:80] = np.nan
        states = np.asarray(track(seen, np.array([0.0, 15]), np.diag([25.0, 100]), 5.0, 0.5))
        plt.figure(figsize=(6, 3))
        plt.plot(np.diff(seen), ".", color="silver", label="differences")
        plt.plot(velocity[1:], "k--", label="truth")
        plt.plot(states[1:, 1], label="your filter")
        plt.xlabel("seconds")
        plt.ylabel("velocity (m/s)")
        plt.legend(loc="upper center", ncols=3, bbox_to_anchor=(0.5, 1.18))
        plt.show()
""")


def two_noises(rng: Generator, size: int) -> tuple[float, float]:
    sigma, tau = positive(rng, size, 2)
    return float(sigma), float(tau)


@sheet.exercise(
    "Where the gain settles",
    kind="investigation",
    points=3,
    text=r"""
    In the local level model, the gain settled at 0.26 for $\sigma = 123$ and $\tau = 38$. Find the
    value at which it settles for any positive $\sigma$ and $\tau$.

    **Predict first:** a better gauge makes $\sigma$ a hundred times smaller. Does the standard
    error of the level also fall a hundredfold? What if the *river* were a hundred times steadier?
    """,
    inputs=two_noises,
    compare=Close(rtol=1e-6),
    edges={
        "The gain depends only on τ/σ, which may be small or large.": [(50.0, 1.0), (1.0, 50.0)]
    },
    hints=[
        r"Let $p$ be the variance just after a prediction. The update turns it into"
        r" $p\sigma^2 / (p + \sigma^2)$, and the next prediction adds $\tau^2$. That must be $p$"
        r" again.",
        r"So $p^2 - \tau^2 p - \tau^2 \sigma^2 = 0$. Take the positive root. The gain is"
        r" $p / (p + \sigma^2)$.",
    ],
    mistakes={
        "That takes last year's level as known exactly. The prediction's variance is τ² plus that "
        "of the last estimate.": body("return tau**2 / (tau**2 + sigma**2)"),
        "The gain uses the variance after the prediction, and you have used the one before "
        "it.": edit("p / (p + sigma**2)", "(p - tau**2) / (p - tau**2 + sigma**2)"),
        "That is the share of the old estimate that is kept. The gain is the share given to the "
        "new reading.": edit("return p /", "return sigma**2 /"),
    },
    alternatives=[
        body("""
            variance = sigma**2
            for _ in range(2000):
                gain = (variance + tau**2) / (variance + tau**2 + sigma**2)
                variance = gain * sigma**2
            return gain
        """)
    ],
)
def steady_gain(sigma: float, tau: float) -> float:
    """The gain after very many readings."""
    p = (tau**2 + np.sqrt(tau**4 + 4 * tau**2 * sigma**2)) / 2
    return p / (p + sigma**2)


sheet.markdown(r"""
    After an update, the variance is the gain times $\sigma^2$. The last line runs a filter that
    uses your gain from the very start, and keeps no variance at all.
""")
sheet.code("""
    if solved(steady_gain):
        for sigma, tau in [(123, 38), (1.23, 38), (123, 0.38)]:
            k = steady_gain(sigma, tau)
            print(f"σ = {sigma:4}, τ = {tau:4}: gain {k:.3f}, standard error {sigma * k**0.5:.1f}")
        level, k = 0.0, steady_gain(123, 38)
        for reading in datasets.nile().volume:
            level += k * (reading - level)
        print(f"the level in 1970: {level:.1f}")
""")
sheet.folded(
    "Open this once you have seen the numbers.",
    r"""
    A hundredfold better gauge gives about fifty times the precision. The gain is then almost 1, so
    the filter has lost the help that it had from the past. A hundredfold steadier river gives only
    about ten times: for small $\tau$ the gain is near $\tau / \sigma$, so the filter averages a
    hundred times as many years, and an average improves as the square root of that.

    With a fixed gain, the filter is **exponential smoothing**, in which each year counts $1 - k$
    times as much as the next. It ends at the chapter's answer, even from a start of zero.
    """,
)
