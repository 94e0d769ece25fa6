"""Exercises on ridge regression."""

import numpy as np
from numpy.random import Generator

import lsqlearn as lsq
from lsqlearn.core.types import Floats, Ints
from lsqlearn.course.exercises.authoring import Close, Sheet, body, design, edit, numbers, positive

sheet = Sheet(
    "07-ridge",
    "Ridge",
    r"""
    You will shrink a fit towards something other than zero, write a complete ridge solver, and
    work out what the penalty does to predictions. Then you will cross-validate without cheating,
    and find a way to slip an input past the penalty.

    As in the chapter, $X$ has $m$ rows and $n$ columns, none of them a column of ones. The slopes
    are $\theta$, the intercept is $b$, and the penalty is $\tfrac{\lambda}{2}\lVert\theta\rVert^2$.
    In code $\lambda$ is `lam`, since `lambda` is a reserved word.
    """,
    imports="""
    import lsqlearn as lsq
    from lsqlearn import datasets
    """,
)


def penalised_design(rng: Generator, size: int) -> tuple[Floats, Floats, float]:
    return *design(rng, size), float(positive(rng, size))


def with_guess(rng: Generator, size: int) -> tuple[Floats, Floats, float, Floats]:
    X, y, lam = penalised_design(rng, size)
    return X, y, lam, numbers(rng, size, X.shape[1])


@sheet.exercise(
    "Shrinking towards a guess",
    kind="derivation",
    points=2,
    text=r"""
    Zero is not always the natural place to shrink to. Suppose that an earlier study found the
    slopes $\theta_0$, and that you want to leave them only as far as the new data insist. Minimise

    $$\tfrac12\lVert X\theta - y\rVert^2 + \tfrac{\lambda}{2}\lVert\theta - \theta_0\rVert^2 .$$

    Find the gradient on paper, set it to zero, and type in the solution. There is no intercept,
    and nothing is to be centred. Test your formula first: what should it give as $\lambda \to 0$,
    and as $\lambda \to \infty$?
    """,
    inputs=with_guess,
    hints=[
        r"Multiply out the penalty. It is a quadratic form, a linear form and a constant.",
        r"The gradient is $X^\top(X\theta - y) + \lambda(\theta - \theta_0)$. Collect the terms in"
        r" $\theta$ on the left, and the rest on the right.",
        r"The matrix is that of plain ridge. The right side gains $\lambda\theta_0$.",
    ],
    mistakes={
        "That is plain ridge, which shrinks towards zero. The guess belongs on the right side of "
        "the equations.": edit(" + lam * guess", ""),
        "The guess needs its factor of λ. Without it, a huge penalty would give zero and not the "
        "guess.": edit("lam * guess", "guess"),
        "You are shrinking towards minus the guess. The term −λθ₀ changes sign when it crosses to "
        "the right side.": edit("+ lam * guess", "- lam * guess"),
        "You add λ to every entry of XᵀX. It belongs on the diagonal alone: "
        "`lam * np.eye(n)`.": edit("lam * np.eye(len(guess))", "lam"),
        "You add the guess to a plain ridge fit of y. The correction must be fitted to what the "
        "guess leaves unexplained, y − Xθ₀.": edit("X.T @ y + lam * guess)", "X.T @ y) + guess"),
    },
    alternatives=[
        body("""
            A = X.T @ X + lam * np.eye(X.shape[1])
            return guess + np.linalg.inv(A) @ X.T @ (y - X @ guess)
        """)
    ],
)
def ridge_towards(X: Floats, y: Floats, lam: float, guess: Floats) -> Floats:
    """The slopes, of shape (n,). X is (m, n), y is (m,), and guess is θ₀, of shape (n,)."""
    A = X.T @ X + lam * np.eye(len(guess))
    return np.asarray(np.linalg.solve(A, X.T @ y + lam * guess), float)


def with_weights(rng: Generator, size: int) -> tuple[Floats, Floats, float, Floats]:
    X, y, lam = penalised_design(rng, size)
    return X, y, lam, positive(rng, size, len(y))


@sheet.exercise(
    "Your own ridge",
    kind="implementation",
    points=3,
    text=r"""
    Write a complete solver, for data that have not been centred and rows that have weights $w_i$.
    With $\hat y_i$ for the prediction at row $i$, which includes the intercept $b$, it minimises

    $$\tfrac12\sum_i w_i\,(\hat y_i - y_i)^2 + \tfrac{\lambda}{2}\lVert\theta\rVert^2 .$$

    The intercept is not penalised, and the columns keep the units that they came in. Return the
    slopes and then the intercept.

    Do it without forming $X^\top X$. Build one tall matrix and one right side, whose *ordinary*
    least-squares cost is the cost above, and give them to `np.linalg.lstsq`. You need no centring
    if you choose the extra rows well.
    """,
    inputs=with_weights,
    hints=[
        r"Each term of the cost must become the square of one residual. What multiplies row $i$,"
        r" if its square is to be multiplied by $w_i$?",
        r"Append a column of ones, and scale each row, and its $y_i$, by $\sqrt{w_i}$. Then add one"
        r" extra row for each *slope*. What do those rows hold in the intercept's column?",
        "`np.sqrt(lam) * np.eye(n, n + 1)` is the extra rows, with zeros under the intercept. The "
        "right side gains `n` zeros. `np.linalg.lstsq(A, target)[0]` is the solution.",
    ],
    mistakes={
        "You penalise the intercept too, so the fit depends on where y is counted from. There "
        "should be an extra row for each slope, and none for the intercept.": edit(
            "np.eye(n, n + 1)", "np.eye(n + 1)", "np.zeros(n)", "np.zeros(n + 1)"
        ),
        "Your penalty is λ². The extra rows are residuals, and will be squared, so they hold "
        "√λ.": edit("np.sqrt(lam)", "lam"),
        "Your weights are squared. A row scaled by w counts w² times, so scale it by √w.": edit(
            "np.sqrt(weights)", "weights"
        ),
        "The weights play no part in your fit.": edit("np.sqrt(weights)", "np.ones(m)"),
        "The column of ones must be scaled by √w with the rest of its row.": edit(
            "root[:, None] * np.column_stack([X, np.ones(m)])",
            "np.column_stack([root[:, None] * X, np.ones(m)])",
        ),
        "You scale the rows of the matrix by √w, but not y. A residual is scaled only if both of "
        "its sides are.": edit("root * y", "y"),
        "Your column of ones is first and your zeros are last, so you penalise the intercept and "
        "spare a slope. Put the ones last.": edit("[X, np.ones(m)]", "[np.ones(m), X]"),
        "You centre with plain means. With weights, the fit passes through the weighted means, "
        "Σwx / Σw and Σwy / Σw.": body("""
            Z, z = X - X.mean(axis=0), y - y.mean()
            A = (Z.T * weights) @ Z + lam * np.eye(X.shape[1])
            slopes = np.linalg.solve(A, Z.T @ (weights * z))
            return np.append(slopes, y.mean() - X.mean(axis=0) @ slopes)
        """),
        "Your penalty is m times too strong. That is the convention for a cost with 1/(2m) in "
        "front, and this one has ½.": edit("np.sqrt(lam)", "np.sqrt(m * lam)"),
    },
    alternatives=[
        body("""
            centre, level = np.average(X, 0, weights), np.average(y, 0, weights)
            Z = X - centre
            A = (Z.T * weights) @ Z + lam * np.eye(X.shape[1])
            slopes = np.linalg.solve(A, Z.T @ (weights * (y - level)))
            return [*slopes, level - centre @ slopes]
        """)
    ],
)
def weighted_ridge(X: Floats, y: Floats, lam: float, weights: Floats) -> Floats:
    """The slopes and then the intercept, of shape (n + 1,). X is (m, n); y and weights are (m,)."""
    m, n = X.shape
    root = np.sqrt(weights)
    rows = root[:, None] * np.column_stack([X, np.ones(m)])
    A = np.vstack([rows, np.sqrt(lam) * np.eye(n, n + 1)])
    return np.linalg.lstsq(A, np.concatenate([root * y, np.zeros(n)]))[0]


sheet.markdown("""
    Once it has passed, the next cell sets your solver beside the library's on Longley's data, with
    each year weighted a tenth more than the one before.
""")
sheet.code("""
    longley = datasets.longley()
    standard = (longley.X - longley.X.mean(axis=0)) / longley.X.std(axis=0)
    if solved(weighted_ridge):
        recent = 1.1 ** np.arange(16)
        print("yours:    ", np.round(weighted_ridge(standard, longley.y, 0.1, recent)))
        print("lsq.ridge:", np.round(lsq.ridge(standard, longley.y, 0.1, weights=recent).params))
""")


def known_truth(rng: Generator, size: int) -> tuple[Floats, Floats, float, float]:
    X, _, lam, truth = with_guess(rng, size)
    return X, truth, float(positive(rng, size)), lam


@sheet.exercise(
    "Bias and variance of the predictions",
    kind="derivation",
    points=3,
    text=r"""
    The chapter measured the error of the *slopes*. Often only the predictions matter. With
    $y = X\theta^* + e$, and independent noise of mean 0 and variance $\sigma^2$, split

    $$\mathrm E\,\lVert X\hat\theta_\lambda - X\theta^*\rVert^2$$

    into a squared bias and a variance, as (7.10) and (7.11) did for the slopes. Return those two
    numbers. There is no intercept, and $X$ is used as it is given.

    `U, s, Vt = np.linalg.svd(X, full_matrices=False)` gives the SVD, and the *rows* of `Vt` are the
    $v_j$. Test your formula on paper: at $\lambda = 0$, the variance should not depend on the
    singular values at all.
    """,
    inputs=known_truth,
    compare=Close(names=("squared bias", "variance")),
    hints=[
        r"Equation (7.10) gives the error of the slopes along $v_j$. What does $X$ do to $v_j$?",
        r"$Xv_j = s_ju_j$, so the error of the predictions along $u_j$ is $s_j$ times (7.10). The"
        r" $u_j$ are perpendicular unit vectors, so the squares add up.",
        r"The squared bias is $\sum_j s_j^2(1 - f_j)^2a_j^2$, with `a = Vt @ truth`. In the"
        r" variance, the $s_j$ cancel.",
    ],
    mistakes={
        "Those are the bias and variance of the slopes. Multiplying by X stretches the error along "
        "each vⱼ by sⱼ.": edit(
            "s * (1 - f) * a", "(1 - f) * a", "np.sum(f**2)", "np.sum(f**2 / s**2)"
        ),
        "The bias is right, but you have σ² times the effective degrees of freedom. The noise is "
        "multiplied by fⱼ, so its variance is multiplied by fⱼ².": edit(
            "np.sum(f**2)", "np.sum(f)"
        ),
        "The filter acts on the truth's components along the vⱼ, and not on its entries. Those "
        "components are `Vt @ truth`.": edit("Vt @ truth", "truth"),
        "`Vt` is transposed already: its rows are the vⱼ. The components of the truth are "
        "`Vt @ truth`.": edit("Vt @ truth", "Vt.T @ truth"),
        "The filter factor compares λ with the square of the singular value: s²/(s² + λ).": edit(
            "s**2 / (s**2 + lam)", "s / (s + lam)"
        ),
        "`sigma` is the standard deviation of the noise. The variance needs its square.": edit(
            "sigma**2", "sigma"
        ),
    },
    alternatives=[
        body("""
            H = X @ np.linalg.solve(X.T @ X + lam * np.eye(len(truth)), X.T)
            miss = H @ X @ truth - X @ truth
            return miss @ miss, sigma**2 * np.trace(H @ H.T)
        """)
    ],
)
def prediction_error(X: Floats, truth: Floats, sigma: float, lam: float) -> tuple[float, float]:
    """The squared bias and the variance, summed over the rows. X is (m, n) and truth is (n,)."""
    _, s, Vt = np.linalg.svd(X, full_matrices=False)
    f, a = s**2 / (s**2 + lam), Vt @ truth
    return np.sum((s * (1 - f) * a) ** 2), sigma**2 * np.sum(f**2)


sheet.markdown("""
    The next cell uses your formula on the chapter's simulation. Ridge lowered the mean squared
    error of the slopes by about a fifth there. Will the predictions gain more than that, or less?
""")
sheet.code("""
    if solved(prediction_error):
        pretend = lsq.ols(standard, longley.y).params[:-1]
        at_zero = sum(prediction_error(standard, pretend, 300.0, 0.0))
        for penalty in [0.001, 0.002, 0.004, 0.01]:
            error = sum(prediction_error(standard, pretend, 300.0, penalty))
            print(f"λ = {penalty:<6} {error / at_zero:.0%} of the error of least squares")
""")


def with_folds(rng: Generator, size: int) -> tuple[Floats, Floats, float, Ints]:
    """Folds of unequal size, and no tie in a column, so that no training part is constant."""
    m, n, folds = [(5, 1, 2), (7, 2, 3), (11, 3, 3), (30, 5, 4)][size - 1]
    X = np.column_stack([rng.choice(3 * m, m, replace=False) for _ in range(n)]).astype(float)
    lam = float(positive(rng, size))
    return X, numbers(rng, size, m), lam, rng.permutation(m) % folds


@sheet.exercise(
    "Cross-validation without peeking",
    kind="implementation",
    points=3,
    text=r"""
    The chapter standardised all the rows and then hid some of them, so each fit knew a little about
    the rows that it was tested on. Do it properly. `X` is in its raw units, and `folds[i]` is the
    fold of row $i$, counted from 0. For each fold:

    1. Take the mean and the standard deviation (`np.std`, which divides by the number of rows) of
       each column, over the rows *outside* the fold. Standardise with those.
    2. Fit ridge to the rows outside the fold, with an intercept, and with `lam` as it is given.
       You may call `lsq.ridge`.
    3. Predict the rows inside the fold.

    Every row now has one prediction. Return the mean of the $m$ squared errors.
    """,
    inputs=with_folds,
    allow=["lsqlearn.ridge"],
    hints=[
        "`hidden = folds == k` marks the rows of fold `k`, and `~hidden` marks the others.",
        "A slope is per standard deviation *of the training rows*. The hidden rows must be put on "
        "that same scale before the slopes can be used on them.",
        "Make `Z = (X - X[~hidden].mean(axis=0)) / X[~hidden].std(axis=0)` for all the rows. Then "
        "`lsq.ridge(Z[~hidden], y[~hidden], lam).predict(Z[hidden])` predicts the fold.",
    ],
    mistakes={
        "You standardise with all the rows, so the hidden ones have helped to set the scale, and "
        "with it the strength of the penalty.": edit("X[~hidden].std", "X.std"),
        "The columns are not divided by their standard deviations, so the penalty acts on the raw "
        "units.": edit(" / X[~hidden].std(axis=0)", ""),
        "You divide by one standard deviation for the whole table. Each column needs its own: "
        "`axis=0`.": edit(".std(axis=0)", ".std()"),
        "You predict from the raw hidden rows, with slopes that were fitted to standardised ones. "
        "Put both on the same scale.": edit("predict(Z[hidden])", "predict(X[hidden])"),
        "The fit has seen the rows that it is tested on.": edit("Z[~hidden], y[~hidden]", "Z, y"),
        "You average the folds' own means. The folds differ in size, so that gives a row in a "
        "small fold more say. Average over the rows.": edit(
            "np.mean(errors**2)",
            "np.mean([np.mean(errors[folds == k] ** 2) for k in np.unique(folds)])",
        ),
    },
    alternatives=[
        body("""
            total = 0.0
            for k in range(folds.max() + 1):
                A, b = X[folds != k], y[folds != k]
                centred = A - A.mean(axis=0)
                M = centred.T @ centred + lam * np.diag(A.var(axis=0))
                slopes = np.linalg.solve(M, centred.T @ b)
                miss = (X[folds == k] - A.mean(axis=0)) @ slopes + b.mean() - y[folds == k]
                total += miss @ miss
            return total / len(y)
        """)
    ],
)
def cross_validated_error(X: Floats, y: Floats, lam: float, folds: Ints) -> float:
    """The mean squared error on hidden rows. X is (m, n); y and folds are (m,)."""
    errors = np.zeros(len(y))
    for k in np.unique(folds):
        hidden = folds == k
        Z = (X - X[~hidden].mean(axis=0)) / X[~hidden].std(axis=0)
        fit = lsq.ridge(Z[~hidden], y[~hidden], lam)
        errors[hidden] = fit.predict(Z[hidden]) - y[hidden]
    return float(np.mean(errors**2))


sheet.markdown("""
    Now the folds are yours to choose. The next cell hides every fourth year, and then four years in
    a row. Which is the harder test, and which is more like forecasting?
""")
sheet.code("""
    if solved(cross_validated_error):
        splits = {"every fourth year": np.arange(16) % 4, "four in a row": np.arange(16) // 4}
        for name, split in splits.items():
            for penalty in [0.0, 0.003, 0.03, 0.3]:
                error = cross_validated_error(longley.X, longley.y, penalty, split)
                print(f"{name:18} λ = {penalty:<6} RMS error {error**0.5:.0f}")
""")


def with_copies(rng: Generator, size: int) -> tuple[Floats, Floats, float, int]:
    return *penalised_design(rng, size), int(rng.integers(2, 3 + size))


@sheet.exercise(
    "Strength in numbers",
    kind="investigation",
    points=2,
    text=r"""
    Ridge accepts copies of a column, which least squares refuses. A copy adds no information, so
    perhaps it changes nothing. **Predict first:** if an input appears $k$ times, how is its slope
    shared among the copies? Is their total the slope that it had alone, or more, or less?

    Then measure it. Make a design in which the *first* column of `X` appears `k` times in all, and
    each other column once. Fit it with `lsq.ridge`, with an intercept and no standardising. Return
    the sum of the slopes of the $k$ copies.
    """,
    inputs=with_copies,
    hints=[
        "`X` holds the first column once already. How many more copies does it need?",
        "`np.column_stack([X[:, 0]] * (k - 1) + [X])` puts all the copies at the front.",
        "Their slopes are then the first `k` entries of `lsq.ridge(...).params`.",
    ],
    mistakes={
        "That is the slope of one copy. The input's effect on a prediction is the sum over all of "
        "them.": edit("params[:k].sum()", "params[0]"),
        "The column appears k + 1 times in your design. X has one copy already.": edit(
            "(k - 1)", "k", "[:k]", "[: k + 1]"
        ),
        "You add k copies to the one that X has already, and then sum only k of those k + 1 "
        "slopes.": edit("(k - 1)", "k"),
        "You have left out one copy's slope. The original column counts as one of the k.": edit(
            "[:k]", "[: k - 1]"
        ),
        "Your fit has no intercept. Leave `lsq.ridge` at its default.": edit(
            "y, lam)", "y, lam, intercept=False)"
        ),
    },
    alternatives=[
        body("""
            Z = X - X.mean(axis=0)
            penalties = np.append(lam / k, np.full(X.shape[1] - 1, lam))
            return np.linalg.solve(Z.T @ Z + np.diag(penalties), Z.T @ y)[0]
        """)
    ],
)
def slope_of_copies(X: Floats, y: Floats, lam: float, k: int) -> float:
    """The total slope of the first column, when it appears k times. X is (m, n) and y is (m,)."""
    repeated = np.column_stack([X[:, 0]] * (k - 1) + [X])
    return lsq.ridge(repeated, y, lam).params[:k].sum()


sheet.markdown(r"""
    The next cell tries it on Longley's data at $\lambda = 1$, with `gnp` moved to the front. Hold
    the numbers against your prediction, and explain them from the cost.
""")
sheet.code("""
    if solved(slope_of_copies):
        gnp_first = standard[:, [1, 0, 2, 3, 4, 5]]
        for copies in [1, 2, 5, 20, 100]:
            total = slope_of_copies(gnp_first, longley.y, 1.0, copies)
            print(f"{copies:3} of gnp: total slope {total:.0f}")
""")
sheet.folded(
    "Open this once you have an explanation.",
    r"""
    The total grows with every copy. The fit depends only on the total $t$, and the cheapest way to
    pay for it is in equal shares, since $(t/2 + d)^2 + (t/2 - d)^2$ is least at $d = 0$. The $k$
    shares then cost $\tfrac{\lambda}{2}\,k\,(t/k)^2 = \tfrac{\lambda}{2k}\,t^2$. So $k$ copies of
    an input are one copy with the penalty $\lambda/k$.

    Standardising does not prevent this, and near copies do it too. Longley's table has four
    versions of "time passes", so that trend is shrunk much less than `armed_forces`, which has only
    itself. The columns that you choose to include are part of the penalty.
    """,
)
