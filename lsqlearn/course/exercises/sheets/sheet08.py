"""Exercises on the lasso."""

import numpy as np
from numpy.random import Generator

import lsqlearn as lsq
from lsqlearn.core.types import Floats
from lsqlearn.course.exercises.authoring import (
    Close,
    Iterates,
    Sheet,
    body,
    design,
    edit,
    numbers,
    positive,
)

sheet = Sheet(
    "08-lasso",
    "Lasso",
    r"""
    You will combine the two penalties, write a lasso of your own, and sharpen its certificate.
    Then you will find a knot of the path exactly, and fool the lasso with data that have no noise.

    As in the chapter, $x_j$ is column $j$ of $X$, the cost is
    $\tfrac12\lVert r\rVert^2 + \lambda\lVert\theta\rVert_1$, and the residual correlation of
    column $j$ is $p_j = -x_j^\top r$. Unless an exercise says otherwise, there is no intercept,
    $r = X\theta - y$, and the data are used as given. Do not assume that a column has length 1.
    """,
    imports="""
    import lsqlearn as lsq
    from lsqlearn import datasets
    """,
)


def one_column(rng: Generator, size: int) -> tuple[Floats, Floats, float, float]:
    """xᵀy is positive at size 1, negative at 2, too weak at 3, and of either sign at 4."""
    while True:
        x, y = numbers(rng, size, 2, size + 1)
        lam, mu = positive(rng, size, 2)
        p = x @ y
        if [p > lam, p < -lam, abs(p) < lam, abs(p) > lam][size - 1] and lam != mu:
            return x, y, float(lam), float(mu)


@sheet.exercise(
    "Both penalties at once",
    kind="derivation",
    points=2,
    text=r"""
    The elastic net charges both the lasso's penalty and ridge's. For a single column $x$, with
    slope $t$, its cost is

    $$\tfrac12\lVert t\,x - y\rVert^2 + \lambda\lvert t\rvert + \tfrac{\mu}{2}\,t^2 .$$

    Find the best $t$ on paper, by cases, and type it in. Does $\mu$ have any say in *whether* the
    slope is zero?
    """,
    inputs=one_column,
    hints=[
        r"Multiply out the first term. For $t > 0$, the derivative of the cost is"
        r" $(x^\top x + \mu)\,t - x^\top y + \lambda$. What is it for $t < 0$?",
        r"The zero of that derivative counts only if it really is positive, which needs"
        r" $x^\top y > \lambda$. When neither side has a zero of its own, the kink wins.",
        r"Soft-threshold $x^\top y$ by $\lambda$, and then divide by $x^\top x + \mu$.",
    ],
    mistakes={
        "You take the column to have length 1. The curvature of the first term is xᵀx.": edit(
            "x @ x + mu", "1 + mu"
        ),
        "You divide first and then subtract the whole of λ. If you divide xᵀy by the "
        "curvature, you must divide the threshold too.": body("""
            z = x @ y / (x @ x + mu)
            return np.sign(z) * max(abs(z) - lam, 0.0)
        """),
        "When |xᵀy| is less than λ, your slope goes through zero and out on the other side. "
        "It should stop at zero.": edit("max(abs(p) - lam, 0.0)", "(abs(p) - lam)"),
        "You have only the case t > 0. A correlation below −λ gives a negative slope.": edit(
            "np.sign(p) * max(abs(p) - lam, 0.0)", "max(p - lam, 0.0)"
        ),
        "You subtract λ whatever the sign of xᵀy. The penalty draws the slope towards zero, "
        "so a negative correlation has λ added.": edit(
            "np.sign(p) * max(abs(p) - lam, 0.0)", "(p - lam) * (abs(p) > lam)"
        ),
        "That is hard thresholding: a slope that survives is not moved. The penalty λ|t| has the "
        "derivative ±λ however large t is, so every such slope is shrunk.": edit(
            "np.sign(p) * max(abs(p) - lam, 0.0)", "p * (abs(p) > lam)"
        ),
        "The derivative of (μ/2)t² is μt. You have 2μt.": edit("+ mu", "+ 2 * mu"),
    },
    alternatives=[body("return (x @ y - np.clip(x @ y, -lam, lam)) / (np.sum(x**2) + mu)")],
)
def elastic_net_slope(x: Floats, y: Floats, lam: float, mu: float) -> float:
    """The best slope for one column. x and y are (m,)."""
    p = x @ y
    return np.sign(p) * max(abs(p) - lam, 0.0) / (x @ x + mu)


def descent_problem(rng: Generator, size: int) -> tuple[Floats, Floats, float, int]:
    """The first slope moves at once. At size 4 it would under m times the penalty too."""
    while True:
        X, y = design(rng, size)
        p = abs(X[:, 0] @ y)
        if p > 2:
            return X, y, float(p // 2 if size < 4 else p / (2 * len(y))), size + 1


@sheet.exercise(
    "Your own lasso",
    kind="implementation",
    points=4,
    text=r"""
    The chapter removed the intercept by centring. That is not always possible: centring a huge
    sparse matrix would fill in all its zeros. So write coordinate descent for raw data, with the
    intercept $b$ as one more coordinate. The residuals are $r = X\theta + b\mathbf 1 - y$, and the
    penalty is on the slopes alone.

    Start with every slope and the intercept at zero. In each sweep, update the slopes from first to
    last and *then* the intercept, each to its best value given the latest values of all the others.
    Do not centre or scale anything.

    Return an array with a row for the start and a row after each sweep. A row holds the $n$ slopes
    and then the intercept.
    """,
    inputs=descent_problem,
    compare=Iterates(),
    hints=[
        r"The intercept is the slope of a column of ones, whose own penalty is 0. With that, one"
        r" rule, (8.8), serves for all $n + 1$ coordinates.",
        r"Keep $r$ up to date. It starts at $-y$, and when a coordinate moves by $d$, it moves by"
        r" $d$ times that coordinate's column, before the next correlation is found.",
        "For a column `a`: `c = a @ a`, `z = theta[j] - a @ r / c`, and the new value is "
        "`np.sign(z) * max(abs(z) - penalty / c, 0)`. Store a *copy* of `theta` after each sweep.",
    ],
    mistakes={
        "You threshold the intercept too. It is not penalised, so it moves all the way to its "
        "least-squares value.": edit("lam if j < n else 0.0", "lam"),
        "Your threshold is λ. The step is the correlation divided by ‖xⱼ‖², and the threshold "
        "must be divided by the same.": edit("penalty / c", "penalty"),
        "Every update in a sweep uses the residuals from the start of that sweep. Correlated "
        "columns then all correct the same error, and can overshoot. Update r after each "
        "one.": edit(
            "r = r + (new - theta[j]) * A[:, j]",
            "r = A @ np.append(theta[:n], new) - y if j == n else r",
        ),
        "You threshold the step alone. It is the slope's new value, θⱼ + pⱼ/‖xⱼ‖², that the "
        "penalty draws towards zero.": edit(
            "z = theta[j] - ", "z = -", "new = np.sign", "new = theta[j] + np.sign"
        ),
        "The residuals must move by the change in the slope, and you move them by its whole new "
        "value. That is only right the first time, when it starts from zero.": edit(
            "(new - theta[j])", "new"
        ),
        "Your slope is set from the correlation alone. The residuals already hold its old value, "
        "so the correlation gives a change, which is added to θⱼ before thresholding.": edit(
            "z = theta[j] - ", "z = (theta[j] if j == n else 0.0) - "
        ),
        "The slopes never see the intercept. Their correlations need the whole residual, "
        "Xθ + b − y, with the latest b.": edit(
            "A[:, j] @ r / c", "A[:, j] @ (r - theta[n] * (j < n)) / c"
        ),
        "You update the intercept first. That converges too, but here it comes last in each "
        "sweep.": edit("j in range(n + 1)", "j in [n, *range(n)]"),
        "Your penalty is m times too strong. That is the convention for a cost with 1/(2m) in "
        "front, and this one has ½.": edit("lam if", "m * lam if"),
    },
    alternatives=[
        body("""
            theta, b = np.zeros(X.shape[1]), 0.0
            rows = [[*theta, b]]
            for _ in range(sweeps):
                for j, x in enumerate(X.T):
                    theta[j] = 0.0
                    p = x @ (y - b - X @ theta)
                    theta[j] = (p - np.clip(p, -lam, lam)) / (x @ x)
                b = np.mean(y - X @ theta)
                rows.append([*theta, b])
            return rows
        """)
    ],
)
def lasso_sweeps(X: Floats, y: Floats, lam: float, sweeps: int) -> Floats:
    """The iterates, of shape (sweeps + 1, n + 1), with the start in row 0. X is (m, n)."""
    m, n = X.shape
    A = np.column_stack([X, np.ones(m)])
    theta, r = np.zeros(n + 1), -y
    iterates = [theta.copy()]
    for _ in range(sweeps):
        for j in range(n + 1):
            c, penalty = A[:, j] @ A[:, j], lam if j < n else 0.0
            z = theta[j] - A[:, j] @ r / c
            new = np.sign(z) * max(abs(z) - penalty / c, 0.0)
            r = r + (new - theta[j]) * A[:, j]
            theta[j] = new
        iterates.append(theta.copy())
    return np.array(iterates)


sheet.markdown("""
    Once it has passed, the next cell runs your lasso on the diabetes data, with the columns scaled
    in both cases, but centred only in the first. Centring changes no slope of the solution. Why
    does it change the number of sweeps so much? Think of the angle between a column and the ones.
""")
sheet.code("""
    diabetes = datasets.diabetes()
    scaled = diabetes.X / diabetes.X.std(axis=0)
    standard, centred = scaled - scaled.mean(axis=0), diabetes.y - diabetes.y.mean()
    if solved(lasso_sweeps):
        answer = lsq.lasso(standard, diabetes.y, 2000.0).params[:-1]
        for name, columns in [("centred", standard), ("not centred", scaled)]:
            slopes = np.asarray(lasso_sweeps(columns, diabetes.y, 2000.0, 3000))[:, :-1]
            far = np.abs(slopes - answer).max(axis=1) > 0.01
            print(f"{name}: {far.sum()} sweeps to get within 0.01 of lsq.lasso")
""")


def trial_slopes(rng: Generator, size: int) -> tuple[Floats, Floats, float, Floats]:
    """The residuals are feasible as they stand at size 3, and at no other."""
    while True:
        X, y = design(rng, size)
        theta = numbers(rng, size, X.shape[1])
        p = np.abs(X.T @ (X @ theta - y)).max()
        if p > 4:
            return X, y, float(2 * p if size == 3 else p // 3), theta


@sheet.exercise(
    "A sharper certificate",
    kind="derivation",
    points=3,
    text=r"""
    To make $r$ feasible, (8.12) divides all of it by $k = \max(1, \max_j\lvert p_j\rvert/\lambda)$.
    That is wasteful. Split $r$ into its projection $Pr$ on the columns of $X$, as in chapter 02,
    and the rest, $r - Pr$. One of those two parts has no effect on whether a vector is feasible.

    Decide which, and let $u$ be $r$ with only the *other* part divided by $k$. Show on paper that
    this $u$ is feasible. Then return the duality gap $F_\lambda(\theta) - D(u)$, where $D$ is the
    dual objective in (8.10). The columns of $X$ are independent.
    """,
    inputs=trial_slopes,
    hints=[
        r"Feasibility depends only on $X^\top u$. What is $X^\top(r - Pr)$?",
        r"It is zero, so $u = (r - Pr) + Pr/k$ has $X^\top u = X^\top r/k$, just as (8.12) has.",
        r"`X @ np.linalg.lstsq(X, r)[0]` is $Pr$. $D(u)$ is `-u @ y - u @ u / 2`, and the cost"
        r" includes the penalty.",
    ],
    mistakes={
        "That is the chapter's gap, with all of r shrunk. It is valid, but larger than it need be. "
        "Leave alone the part of r that is perpendicular to the columns.": edit(
            "r - inside + inside / k", "r / k"
        ),
        "You shrink the part that is perpendicular to the columns. That leaves Xᵀu as it was, so u "
        "is not feasible and proves nothing.": edit(
            "r - inside + inside / k", "inside + (r - inside) / k"
        ),
        "When every correlation is below λ, r is feasible already, and you stretch it. Here k is "
        "never less than 1.": edit(
            "max(1.0, np.abs(X.T @ r).max() / lam)", "np.abs(X.T @ r).max() / lam"
        ),
        "A correlation can be too large in either direction. Take absolute values before the "
        "maximum.": edit("np.abs(X.T @ r)", "(X.T @ r)"),
        "You take the largest correlation, and not the largest in size. One below −λ makes r "
        "infeasible too.": edit("np.abs(X.T @ r)", "(-X.T @ r)"),
        "The cost must include the penalty, λ‖θ‖₁.": edit(" + lam * np.abs(theta).sum()", ""),
        "Your dual objective has +uᵀy, which belongs with residuals y − Xθ. Here r = Xθ − y, and "
        "D(u) is −uᵀy − ½‖u‖².": edit("-u @ y", "u @ y"),
    },
    alternatives=[
        body("""
            r = X @ theta - y
            g, Q = X.T @ r, np.linalg.qr(X)[0]
            share = min(1.0, lam / np.abs(g).max())
            squares = (1 - share) ** 2 * np.sum((Q.T @ r) ** 2) / 2
            return squares + lam * np.abs(theta).sum() + share * (theta @ g)
        """)
    ],
)
def sharper_gap(X: Floats, y: Floats, lam: float, theta: Floats) -> float:
    """The duality gap at theta, in the units of the cost. X is (m, n) and theta is (n,)."""
    r = X @ theta - y
    k = max(1.0, np.abs(X.T @ r).max() / lam)
    inside = X @ np.linalg.lstsq(X, r)[0]
    u = r - inside + inside / k
    dual = -u @ y - u @ u / 2
    return r @ r / 2 + lam * np.abs(theta).sum() - dual


sheet.markdown("""
    This is the gap that the library uses here. It reports it as a share of the cost, so the next
    cell multiplies that back. For comparison, the chapter's table had 1,061,045 at the start, and
    457,991 and 108,226 after the first two sweeps.
""")
sheet.code("""
    if solved(sharper_gap):
        for row in lsq.lasso(standard, centred, 2000.0, finish=False).history[:3]:
            gap = sharper_gap(standard, centred, 2000.0, row["params"][:-1])
            print(f"yours {gap:9,.0f}    the library's {row['gap'] * row['cost']:9,.0f}")
""")


def two_or_more_columns(rng: Generator, size: int) -> tuple[Floats, Floats]:
    """No tie for first place, and a first correlation whose sign alternates with the size."""
    while True:
        X, y = design(rng, max(size, 2))
        p = X.T @ y
        second, first = np.argsort(np.abs(p))[-2:]
        if abs(p[first]) > 1.1 * abs(p[second]) and np.abs(np.linalg.lstsq(X, y)[0]).min() > 0.01:
            return X, y * np.sign(p[first]) * (-1) ** (size + 1)


@sheet.exercise(
    "The second knot",
    kind="derivation",
    points=3,
    text=r"""
    The chapter found the knots of the path by trying a thousand penalties. They can be calculated.
    The first is $\lambda_{\max}$, where one column enters. Call it column $a$.

    Just below that, $a$ is the only active column. Use (8.13) to write its slope in terms of
    $\lambda$, and show that the correlation of every other column is then linear in $\lambda$.
    Return the penalty at which a second column enters: the largest $\lambda$ below
    $\lambda_{\max}$ at which one of those correlations is $+\lambda$ or $-\lambda$.
    """,
    inputs=two_or_more_columns,
    hints=[
        r"With $s$ for the sign of $x_a^\top y$, the slope is"
        r" $\theta_a = (x_a^\top y - \lambda s)/x_a^\top x_a$. Put that into"
        r" $p_j = x_j^\top(y - \theta_a x_a)$.",
        r"With $\rho_j = x_j^\top x_a/x_a^\top x_a$, you get $p_j = q_j + \lambda s\rho_j$, where"
        r" $q_j = x_j^\top y - \rho_j\,x_a^\top y$. This line is within $\pm\lambda$ at"
        r" $\lambda_{\max}$, and at $\lambda = 0$ it is outside, on the side of $q_j$.",
        r"So it meets the bound $\operatorname{sign}(q_j)\,\lambda$, at"
        r" $\lambda = \lvert q_j\rvert/(1 - \operatorname{sign}(q_j)\,s\rho_j)$. Take the largest"
        r" over $j \ne a$.",
    ],
    mistakes={
        "That is the second largest correlation at θ = 0. They change as the first slope grows, "
        "unless the columns are perpendicular.": body("return np.sort(np.abs(X.T @ y))[-2]"),
        "That is the largest correlation once the first column has its full least-squares slope. "
        "The penalty holds that slope back, so each correlation also has a term in λ.": edit(
            " / (1 - np.sign(q) * s * rho)", ""
        ),
        "You take the first slope to be positive. Its sign is that of its correlation, and the "
        "penalty's subgradient has the same sign.": edit("* s * rho", "* rho"),
        "You look only at the bound +λ. A column can enter with a negative slope, when its "
        "correlation reaches −λ.": edit(
            "np.abs(q) / (1 - np.sign(q) * s * rho)", "q / (1 - s * rho)"
        ),
        "The first column to enter has the correlation that is largest in size, which may be "
        "negative.": edit("np.abs(p).argmax()", "p.argmax()"),
    },
    alternatives=[
        body("""
            a = np.abs(X.T @ y).argmax()
            x, low, high = X[:, a], 0.0, np.abs(X.T @ y).max()
            for _ in range(60):
                lam = (low + high) / 2
                slope = (x @ y - lam * np.sign(x @ y)) / (x @ x)
                p = np.delete(X.T @ (y - slope * x), a)
                low, high = (lam, high) if np.abs(p).max() > lam else (low, lam)
            return lam
        """)
    ],
)
def second_knot(X: Floats, y: Floats) -> float:
    """The penalty at which a second column enters. X is (m, n), with n ≥ 2, and y is (m,)."""
    p = X.T @ y
    a = np.abs(p).argmax()
    s, others = np.sign(p[a]), np.delete(X, a, axis=1)
    rho = others.T @ X[:, a] / (X[:, a] @ X[:, a])
    q = others.T @ y - rho * p[a]
    return np.max(np.abs(q) / (1 - np.sign(q) * s * rho))


sheet.code("""
    if solved(second_knot):
        knot = second_knot(standard, centred)
        for penalty in [knot + 0.01, knot - 0.01]:
            used = lsq.lasso(standard, centred, penalty).params[:-1] != 0
            print(f"λ = {penalty:.2f}:", *np.array(diabetes.inputs)[used])
""")


def with_decoy(rng: Generator, size: int) -> tuple[Floats, Floats, float]:
    """Three well-separated columns, of which the decoy is the best match for y."""
    while True:
        X, blur = numbers(rng, size, 3 + size**2, 2), numbers(rng, size, 3 + size**2)
        decoy = 3 * X.sum(axis=1) + blur
        Z = np.column_stack([X, decoy, np.ones(len(X))])
        if np.linalg.cond(Z) < 200 and np.corrcoef(X.sum(axis=1), Z[:, :3].T)[0, 1:].argmax() == 2:
            return X, decoy, float(rng.choice([0.25, 0.5, 0.75]))


@sheet.exercise(
    "A decoy",
    kind="investigation",
    points=3,
    text=r"""
    Give the lasso the easiest job that you can think of. The response is *exactly* the sum of two
    inputs, with no noise. A third input, the decoy, plays no part in making $y$, but it looks like
    a blurred copy of it. **Predict first:** which input enters first? As $\lambda$ falls, is there
    a range in which the lasso keeps the two true inputs and drops the decoy?

    Then measure it. Let $y$ be the sum of the two columns of `X`, as they are given. Append `decoy`
    as a third column, and standardise all three (with `np.std`). Fit `lsq.lasso`, with an
    intercept, at `share` times the $\lambda_{\max}$ of that problem. Return the three slopes.
    """,
    inputs=with_decoy,
    compare=Close(rtol=1e-6, atol=1e-8, names=("first slope", "second slope", "decoy's slope")),
    edges={
        "A correlation counts towards λmax by its size, and the decoy's may be negative.": [
            (
                np.array([[2.0, -2], [3, 2], [1, 1], [-4, -3], [-1, 2]]),
                np.array([1.0, -14, -7, 20, -3]),
                0.5,
            )
        ]
    },
    hints=[
        "Make `y` first, from the raw columns. Then stack the three inputs and standardise them.",
        r"$\lambda_{\max}$ is (8.7), for the *standardised* columns. They are centred, so it makes"
        r" no difference whether $y$ is.",
        "`lsq.lasso(Z, y, share * np.abs(Z.T @ y).max()).params[:3]`, if `Z` holds the "
        "standardised columns.",
    ],
    mistakes={
        "The columns are centred but not scaled, so an input in large units pays less for the same "
        "effect.": edit(" / Z.std(axis=0)", ""),
        "You use `share` as the penalty itself. It is a fraction of λmax.": edit(
            "share * lam_max", "share"
        ),
        "Your λmax is divided by the number of rows, as scikit-learn's would be. In `lsq.lasso` "
        "the cost is half the sum of squares.": edit("share * lam_max", "share * lam_max / len(y)"),
        "Your λmax leaves out the decoy. It is the largest correlation of all three.": edit(
            "Z.T @ y", "Z[:, :2].T @ y"
        ),
    },
    alternatives=[
        body("""
            Z = np.column_stack([(x - x.mean()) / x.std() for x in [*X.T, decoy]])
            y = X[:, 0] + X[:, 1]
            return lsq.lasso_path(Z, y, [share * lsq.lasso_path(Z, y, [1.0]).lam_max]).slopes[0]
        """)
    ],
)
def slopes_with_decoy(X: Floats, decoy: Floats, share: float) -> Floats:
    """The three slopes, of shape (3,), with the decoy's last. X is (m, 2) and decoy is (m,)."""
    y, Z = X.sum(axis=1), np.column_stack([X, decoy])
    Z = (Z - Z.mean(axis=0)) / Z.std(axis=0)
    lam_max = np.abs(Z.T @ y).max()
    return lsq.lasso(Z, y, share * lam_max).params[:3]


sheet.markdown("""
    In the next cell the true inputs are the standardised `bmi` and `bp` of the 442 patients, so the
    true slopes are 1, 1 and 0. Hold the numbers against your prediction.
""")
sheet.code("""
    if solved(slopes_with_decoy):
        pair = standard[:, 2:4]
        blurred = pair.sum(axis=1) + 0.5 * np.random.default_rng(0).standard_normal(len(pair))
        print("λ/λmax       bmi       bp    decoy")
        for fraction in [0.9, 0.5, 0.3, 0.1, 0.01, 0.001, 0.0001]:
            slopes = slopes_with_decoy(pair, blurred, fraction)
            print(f"{fraction:<7}", *(f"{slope:8.4f}" for slope in slopes))
""")
sheet.folded(
    "Open this once you have seen the numbers.",
    r"""
    The decoy enters first and never leaves. Its slope fades in proportion to $\lambda$, but there
    is no $\lambda > 0$ at which the lasso keeps just the two true inputs.

    The KKT conditions show why. Suppose that the active set were the true one, with signs
    $s = (1, 1)$. There is no noise, so by (8.14) the residuals would be
    $r = -\lambda X_A(X_A^\top X_A)^{-1}s$, and the correlation of the decoy $z$ would be

    $$-z^\top r = \lambda\; s^\top(X_A^\top X_A)^{-1}X_A^\top z .$$

    The factor after $\lambda$ is the sum of the slopes that you get by fitting $z$ to the two true
    inputs. Here it is above 1, so the correlation exceeds $\lambda$, *whatever $\lambda$ is*.
    One unit of
    penalty buys more of $y$ through the decoy than through the truth.

    The lasso can find the true inputs only if that factor is at most 1 in size for every other
    column. This is known as the *irrepresentable condition*, and more rows do not help if it fails.
    """,
)
