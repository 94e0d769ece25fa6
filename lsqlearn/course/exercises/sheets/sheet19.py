"""Exercises on bases and validation."""

import numpy as np
from numpy.random import Generator

from lsqlearn.core.types import Floats, Ints
from lsqlearn.course.exercises.authoring import LSTSQ, Close, Sheet, body, design, edit, numbers

sheet = Sheet(
    "19-bases-and-validation",
    "Bases, overfitting and validation",
    r"""
    You will build a basis of your own, and read a cycle's size and date from its parameters. Then
    you will validate in the two ways that the chapter asked for and did not do: by hiding a whole
    group of rows, and by hiding the future. Last, you will see what lies beyond overfitting.

    As in the chapter, a residual is the prediction minus the measurement. Every `X` is a complete
    design, so add no column of ones. Vectors are flat arrays, such as shape `(m,)`.
    """,
    imports="""
    import matplotlib.pyplot as plt

    import lsqlearn as lsq
    from lsqlearn import datasets
    from lsqlearn.course.chapters import ch19
    """,
)


def points_among_knots(rng: Generator, size: int) -> tuple[Floats, Floats]:
    m, count = [(2, 3), (3, 4), (9, 5), (30, 8)][size - 1]
    knots = np.cumsum(rng.permutation(np.resize([4.0, 8.0, 2.0], count))) - 5
    x = rng.uniform(knots[0], knots[-1], m)
    return (2 * np.floor((x - knots[0]) / 2) + knots[0] + 0.5 if size <= 2 else x), knots


@sheet.exercise(
    "Hat functions",
    kind="implementation",
    points=2,
    text=r"""
    A **linear spline** is a chain of straight pieces that meet at the knots. Its B-splines are the
    **hat functions**: $f_j$ is 1 at knot $j$, is 0 at every other knot, and is straight between
    neighbouring knots. With this basis, $\theta_j$ is simply the height of the curve at knot $j$.

    Return the design, with $X_{ij} = f_j(x_i)$. The knots increase, but are **not evenly spaced**.
    They include both ends, so every $x_i$ lies between the first and the last, or on one of them.
    """,
    inputs=points_among_knots,
    edges={
        "A point on a knot has a 1 in that knot's column, and the two end knots count too.": [
            (np.array([0.0, 1.0, 4.0]), np.array([0.0, 1.0, 4.0]))
        ]
    },
    hints=[
        "Sketch the hats for the knots 0, 1 and 4. How many are not zero at $x = 2$, and what do"
        " they add up to?",
        r"If $x$ is the share $s$ of the way from knot $j$ to knot $j + 1$, then $f_j = 1 - s$ and"
        r" $f_{j+1} = s$.",
        "`np.interp(x, knots, heights)` joins up the given heights by straight lines. Which heights"
        " make hat $j$?",
    ],
    mistakes={
        "Your hats all have the same width. The knots are uneven, so each side of a hat must "
        "reach just to the next knot.": body(
            "return np.maximum(1 - np.abs(x[:, None] - knots) / (knots[1] - knots[0]), 0)"
        ),
        "Those are truncated powers, which go on rising for ever. A hat comes back to zero at the "
        "next knot.": body("return np.maximum(x[:, None] - knots, 0)"),
        "The two weights in each row are swapped. The nearer knot gets the larger one.": body("""
            X = np.column_stack([np.interp(x, knots, h) for h in np.eye(len(knots))])
            return np.where(X > 0, 1 - X, 0)
        """),
    },
    alternatives=[
        body("""
            X = np.zeros((len(x), len(knots)))
            for i, point in enumerate(x):
                j = min(np.searchsorted(knots, point, side="right"), len(knots) - 1) - 1
                share = (point - knots[j]) / (knots[j + 1] - knots[j])
                X[i, j], X[i, j + 1] = 1 - share, share
            return X
        """)
    ],
)
def hat_basis(x: Floats, knots: Floats) -> Floats:
    """The design, of shape (m, K). x is (m,) and knots is (K,)."""
    return np.column_stack([np.interp(x, knots, heights) for heights in np.eye(len(knots))])


def one_wave(rng: Generator, size: int) -> tuple[float, float, float]:
    """A peak in each quarter of the period."""
    a, b = np.abs(numbers(rng, size, 2)) + [0.0, 0.5]
    across, up = [(1, 1), (-1, 1), (-1, -1), (1, -1)][size - 1]
    return float(across * a), float(up * b), float(rng.choice([7, 12, 24]))


@sheet.exercise(
    "How large, and when?",
    kind="derivation",
    points=2,
    text=r"""
    A fit has given you the parameters $a$ and $b$, not both zero, of a cycle with period $T$:

    $$a \cos\frac{2\pi t}{T} + b \sin\frac{2\pi t}{T}.$$

    Nobody wants to be told $a$ and $b$. Find the cycle's amplitude, which is its greatest value,
    and the time $t$ at which it reaches it, with $0 \le t < T$.
    """,
    inputs=one_wave,
    compare=Close(names=("amplitude", "time of the peak")),
    edges={"Either of a and b may be zero.": [(0.0, 2.0, 8.0), (3.0, 0.0, 8.0), (-3.0, 0.0, 8.0)]},
    hints=[
        r"Read (19.8) backwards: $a = A\cos\phi$ and $b = A\sin\phi$. Where does"
        r" $A\cos(2\pi t/T - \phi)$ peak?",
        r"$A$ and $\phi$ are the polar coordinates of the point $(a, b)$. `np.arctan2(b, a)` gives"
        r" the angle in the right quadrant, between $-\pi$ and $\pi$.",
        r"The peak is at $t = T\phi / 2\pi$. If that is negative, `% period` adds a period.",
    ],
    mistakes={
        "The cosine and the sine peak at different times, so their sizes do not add. They combine "
        "as the sides of a right-angled triangle.": edit("np.hypot(a, b)", "abs(a) + abs(b)"),
        "When a is negative, you have found the trough. b / a cannot tell (a, b) from (−a, −b), "
        "but `np.arctan2` can.": edit("np.arctan2(b, a)", "np.arctan(np.divide(b, a))"),
        "That is a peak, but it can come before t = 0. Add a period to a negative time.": edit(
            " % period", ""
        ),
        "The arguments of `np.arctan2` are swapped. The sine's parameter comes first.": edit(
            "arctan2(b, a)", "arctan2(a, b)"
        ),
    },
    alternatives=[
        body("""
            z = complex(a, b)
            turns = np.angle(z) / (2 * np.pi)
            return abs(z), period * (turns + (turns < 0))
        """)
    ],
)
def amplitude_and_peak(a: float, b: float, period: float) -> tuple[float, float]:
    """The cycle's greatest value, and the first time from 0 on at which it has it."""
    phase = np.arctan2(b, a)
    return np.hypot(a, b), (period * phase / (2 * np.pi)) % period


sheet.markdown("""
    Once both have passed, the next cell fits your hats and one harmonic to the first and the last
    ten years of the record. Has the yearly cycle changed?
""")
sheet.code("""
    record = datasets.co2()
    if solved(hat_basis) and solved(amplitude_and_peak):
        for first in [1959, 1992]:
            rows = (record.year >= first) & (record.year < first + 10)
            t = record.year[rows]
            hats = np.asarray(hat_basis(t, np.linspace(first, first + 10, 6)))
            fit = lsq.ols(np.hstack([hats, ch19.fourier(t, 1)]), record.co2[rows], intercept=False)
            amplitude, day = amplitude_and_peak(*fit.params[-2:], 365.25)
            print(f"from {first}: amplitude {amplitude:.2f} ppm, peak on day {day:.0f}")
""")


def with_a_group(rng: Generator, size: int) -> tuple[Floats, Floats, Ints]:
    while True:
        X, y = design(rng, size)
        group = np.sort(rng.choice(len(y), max(size, 2), replace=False))
        P = X @ np.linalg.pinv(X)
        if np.linalg.cond(np.eye(len(group)) - P[np.ix_(group, group)]) < 50:
            return P, P @ y - y, group


@sheet.exercise(
    "Leaving out a group",
    kind="derivation",
    points=3,
    text=r"""
    When several rows come from one patient, or one year, they must be hidden together. Let $G$ be
    such a group. Repeat the derivation of Theorem 19.1 with all of $G$ left out, and find the
    residuals, at the rows of $G$, of the fit to the other rows.

    You are given only the full fit's hat matrix `P` and residuals `r`, so you cannot refit. `group`
    lists the rows of $G$, and `P[np.ix_(group, group)]` is the block $P_{GG}$ where those rows and
    columns cross.
    """,
    inputs=with_a_group,
    forbid=LSTSQ,
    hints=[
        r"Call the residuals that you want $e$. At the fit without $G$, the gradient of the whole"
        r" cost is the sum of the terms of $G$'s rows, which is $X_G^\top e$.",
        r"So (19.10) becomes $\hat\theta_{(G)} - \hat\theta = (X^\top X)^{-1} X_G^\top e$. Multiply"
        r" by $X_G$.",
        r"That gives $e - r_G = P_{GG}\,e$, a small linear system for $e$.",
    ],
    mistakes={
        "That leaves out each row by itself, with the rest of its group still in the fit. The "
        "entries off the diagonal of the block count too.": body(
            "return r[group] / (1 - np.diag(P)[group])"
        ),
        "You multiply by I − P where you should solve with it. Hiding rows makes the misses "
        "larger.": body("return r[group] - P[np.ix_(group, group)] @ r[group]"),
        "You subtract the block from a matrix of ones. For matrices, the 1 in 1 − Pᵢᵢ becomes the "
        "identity.": edit("np.eye(len(group))", "1"),
    },
    alternatives=[body("return np.linalg.inv((np.eye(len(r)) - P)[group][:, group]) @ r[group]")],
)
def group_left_out(P: Floats, r: Floats, group: Ints) -> np.ndarray:
    """The residuals at the rows in group, of the fit without them. P is (m, m) and r is (m,)."""
    block = P[np.ix_(group, group)]
    return np.linalg.solve(np.eye(len(group)) - block, r[group])


def a_series(rng: Generator, size: int) -> tuple[Floats, Floats, int, int]:
    m, n, first, ahead = [(4, 1, 1, 2), (6, 1, 2, 1), (12, 2, 5, 3), (30, 4, 12, 5)][size - 1]
    return numbers(rng, size, m, n), numbers(rng, size, m), first, ahead


@sheet.exercise(
    "Hiding the future",
    kind="implementation",
    points=3,
    text=r"""
    The rows are in order of time. To test a forecast, stand at some moment, fit everything that
    was known then, and predict the row that comes `ahead` steps after the last known one. Then move
    on by one row, and do it again. This is **rolling-origin** validation.

    The first fit uses the first `first` rows, and the last is the one that predicts the last row.
    With `ahead = 1`, each fit predicts the very next row. Return the residuals of the forecasts, in
    order. `np.linalg.lstsq(A, b)[0]` will do the fitting.
    """,
    inputs=a_series,
    allow=["lsqlearn.ols"],
    hints=[
        "Let `known` be the number of rows that a fit uses. They are `X[:known]` and `y[:known]`.",
        "The last known row has the index `known - 1`. Which index is `ahead` steps later?",
        "The target is `known - 1 + ahead`, so `known` runs from `first` to `len(y) - ahead`,"
        " inclusive.",
    ],
    mistakes={
        "Each fit has seen the row that it predicts, and all before it. It may use only the rows "
        "that were known at the time.": edit(
            "X[:known], y[:known]", "X[: known + ahead], y[: known + ahead]"
        ),
        "You fit once, to the first rows, and never again. Each forecast should use all that was "
        "known by then.": edit("X[:known], y[:known]", "X[:first], y[:first]"),
        "You stop one forecast short. The last one predicts the last row.": edit(
            "len(y) - ahead + 1", "len(y) - ahead"
        ),
        "Each fit uses every row before its target, so it looks only one step ahead. It must stop "
        "`ahead` steps before.": edit("X[:known], y[:known]", "X[:target], y[:target]"),
    },
    alternatives=[
        body("""
            return [
                X[i] @ np.linalg.pinv(X[: i - ahead + 1]) @ y[: i - ahead + 1] - y[i]
                for i in range(first + ahead - 1, len(y))
            ]
        """)
    ],
)
def forecast_residuals(X: Floats, y: Floats, first: int, ahead: int) -> Floats:
    """The residual of each forecast, of shape (m - first - ahead + 1,). X is (m, n), y is (m,)."""
    residuals = []
    for known in range(first, len(y) - ahead + 1):
        target = known - 1 + ahead
        theta = np.linalg.lstsq(X[:known], y[:known])[0]
        residuals.append(X[target] @ theta - y[target])
    return np.array(residuals)


sheet.markdown("""
    In the chapter, leave-one-out preferred the trend of degree 10. Here is your test, on every
    tenth reading, looking 26 rows ahead, which is about five years. Which degree does it prefer?
""")
sheet.code("""
    if solved(forecast_residuals):
        t, ppm = record.year[::10], record.co2[::10]
        for degree in [1, 2, 3, 5, 10]:
            X = np.hstack([ch19.polynomials((t - 1980) / 22, degree + 1), ch19.fourier(t, 2)])
            misses = np.asarray(forecast_residuals(X, ppm, 110, 26))
            print(f"degree {degree:2}: RMS error {np.sqrt(np.mean(misses**2)):8.1f} ppm")
""")


def more_columns_than_rows(rng: Generator, size: int) -> tuple[Floats, Floats, Floats, Floats]:
    m, n = [(1, 2), (2, 3), (4, 7), (8, 14)][size - 1]
    X, X_test = numbers(rng, size, m, n), numbers(rng, size, m + 1, n)
    return X, numbers(rng, size, m), X_test, numbers(rng, size, m + 1)


@sheet.exercise(
    "Beyond overfitting",
    kind="investigation",
    points=3,
    text=r"""
    With as many columns as rows, a fit passes through every training point. With more columns,
    many fits do, and chapter 03 chose the shortest $\theta$ among them. **Predict first:** sketch
    the test error as the number of columns goes from 1 to several times the number of rows.

    Then measure it. For each $k$ from 1 to $n$, fit the first $k$ columns of `X` to `y`, and find
    the RMS error of that fit on the test rows. `np.linalg.lstsq(A, b)[0]` gives the shortest
    solution when there are many.
    """,
    inputs=more_columns_than_rows,
    hints=[
        "`X[:, :k]` is the first $k$ columns. The test rows need the same ones.",
        "Fit afresh for each $k$, to the training rows alone.",
        "With `r = X_test[:, :k] @ theta - y_test`, the error is `np.sqrt(np.mean(r**2))`.",
    ],
    mistakes={
        "That is the training error, which can only fall. Measure on the test rows.": edit(
            "X_test[:, :k] @ theta - y_test", "X[:, :k] @ theta - y"
        ),
        "You fit the test rows, so they are no longer a test. Fit X and y.": edit(
            "X[:, :k], y", "X_test[:, :k], y_test"
        ),
        "You fit all the columns once, and then drop parameters. Those that remain would change "
        "without the others, so fit again for each k.": edit("X[:, :k], y)[0]", "X, y)[0][:k]"),
        "That is the mean of the squares. Take its square root.": edit(
            "np.sqrt(np.mean(r**2))", "np.mean(r**2)"
        ),
    },
    alternatives=[
        body("""
            fits = [np.linalg.pinv(X[:, : j + 1]) @ y for j in range(X.shape[1])]
            misses = [X_test[:, : len(theta)] @ theta - y_test for theta in fits]
            return np.linalg.norm(misses, axis=1) / len(y_test) ** 0.5
        """)
    ],
)
def errors_by_width(X: Floats, y: Floats, X_test: Floats, y_test: Floats) -> Floats:
    """The RMS test error with 1, 2, ..., n columns, of shape (n,). X and X_test have n columns."""
    errors = []
    for k in range(1, X.shape[1] + 1):
        theta = np.linalg.lstsq(X[:, :k], y)[0]
        r = X_test[:, :k] @ theta - y_test
        errors.append(np.sqrt(np.mean(r**2)))
    return np.array(errors)


sheet.markdown("""
    The next cell makes up problems with 20 training rows and 80 inputs, of which the first matter
    most and all matter a little. It draws the median of your curve over 30 of them.
""")
sheet.code("""
    if solved(errors_by_width):
        rng, curves = np.random.default_rng(0), []
        for _ in range(30):
            inputs = rng.standard_normal((220, 80))
            response = inputs @ (1 / np.arange(1, 81)) + 0.2 * rng.standard_normal(220)
            curves.append(errors_by_width(inputs[:20], response[:20], inputs[20:], response[20:]))
        plt.figure(figsize=(6, 3))
        plt.plot(np.arange(1, 81), np.median(curves, axis=0))
        plt.xlabel("columns")
        plt.ylabel("test error")
        plt.ylim(bottom=0)
        plt.grid()
        plt.show()
""")
sheet.folded(
    "Open this once you have seen the curve.",
    """
    It falls and rises as in the chapter, peaks at 20 columns, and then *falls again*. This is
    called **double descent**. With a square $X$ there is just one fit through all the points, and
    it must be taken however wild it is. A random square matrix usually has a tiny singular value,
    and by (3.5) the noise is divided by it. With more columns there is a choice of fits, and taking
    the shortest keeps the parameters small, much as the penalty of chapter 07 does.

    Here the second descent does not get as low as the first, and the error then creeps up as the
    fit spreads itself over many weak inputs. So a few good columns are still best. But the peak
    shows that a count of parameters is not the whole measure of a model's flexibility.
    """,
)
