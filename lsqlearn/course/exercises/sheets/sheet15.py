"""Exercises on SSR3."""

import numpy as np
from numpy.random import Generator
from scipy.optimize import linprog

import lsqlearn as lsq
from lsqlearn.core.types import Floats
from lsqlearn.course.exercises.authoring import (
    Close,
    Iterates,
    Sheet,
    body,
    edit,
    numbers,
    positive,
)
from lsqlearn.datasets.hyperplanes import hyperplane

sheet = Sheet(
    "15-ssr3",
    "SSR3",
    r"""
    You will derive the weights for another penalty, write SSR3's reweighting with a $\tau$ that
    shrinks, and find the divisor for any linear constraint. Then you will measure what a generous
    $\varepsilon$ costs, and how to get it back.

    As in the chapter, $r = X\theta - y$, and a row's distance is
    $d_i = \max(\lvert r_i \rvert - \varepsilon, 0) / \lVert x_i \rVert_1$.
    """,
    imports="""
    from scipy.optimize import linprog

    import lsqlearn as lsq
    from lsqlearn import datasets
    from lsqlearn.datasets.hyperplanes import hyperplane
    """,
)


def distances_and_tau(rng: Generator, size: int) -> tuple[Floats, float]:
    return np.append(0.0, positive(rng, size, size)), float(positive(rng, size))


@sheet.exercise(
    "A penalty with a ceiling",
    kind="derivation",
    points=2,
    text=r"""
    The logarithm flattens out, but it never stops rising. The penalty

    $$\varphi(d) = \frac{d}{d + \tau}$$

    is 0 for an inlier and never passes 1, so it is more like a count. It too bends downwards. Find
    the straight line $w\,d + b$ that touches it at the present distance $a$, and lies above it for
    all other $d \ge 0$. Return $w$, which would be the row's weight in the next round, and $b$.

    On paper, subtract $\varphi(d)$ from your line. You should get a square over something positive.
    """,
    inputs=distances_and_tau,
    compare=Close(names=("w", "b")),
    hints=[
        r"The line is the tangent at $a$. Writing $\varphi(d) = 1 - \tau/(d + \tau)$ makes the"
        " derivative easy.",
        r"$w = \varphi'(a) = \tau / (a + \tau)^2$. Now choose $b$ so that $wa + b = \varphi(a)$.",
    ],
    mistakes={
        "1/(a + τ) is the slope of the logarithm. This penalty has a derivative of its own.": edit(
            "tau / (a + tau) ** 2", "1 / (a + tau)"
        ),
        "The quotient rule leaves (a + τ) − a on top, which is τ and not 1.": edit(
            "tau / (a + tau) ** 2", "1 / (a + tau) ** 2"
        ),
        "The slope is right, but φ(a) is the height at d = a, and b is the height at d = 0.": edit(
            " - w * a", ""
        ),
        "That is the weight of IRLS, φ′(a)/a, which belongs to a parabola. A straight line's "
        "weight is the slope itself.": edit("tau / (a + tau) ** 2", "tau / (a + tau) ** 2 / a"),
    },
    alternatives=[body("return tau / (a + tau) ** 2, (a / (a + tau)) ** 2")],
)
def tangent(a: Floats, tau: float) -> tuple[Floats, Floats]:
    """The slope w and the intercept b of each row's tangent. a, w and b are (m,)."""
    w = tau / (a + tau) ** 2
    return w, a / (a + tau) - w * a


sheet.markdown("The next exercise needs the convex step. Here it is, as a linear program.")


@sheet.given
def convex_step(X: Floats, y: Floats, c: Floats, epsilon: float) -> Floats:
    """The theta that minimises the sum of c * max(|X @ theta - y| - epsilon, 0)."""
    m, n = X.shape
    A = np.block([[X, -np.eye(m)], [-X, -np.eye(m)]])
    b = np.concatenate([epsilon + y, epsilon - y])
    bounds = [(None, None)] * n + [(0, None)] * m
    return linprog(np.append(np.zeros(n), c), A, b, bounds=bounds).x[:n]


def rows_and_schedule(rng: Generator, size: int) -> tuple[Floats, Floats, float, Floats]:
    """Real numbers at every size, since with whole ones many models share the minimum."""
    m, n = [(5, 2), (8, 2), (14, 3), (24, 3)][size - 1]
    X = np.column_stack([rng.normal(0, 3, (m, n - 1)), np.ones(m)])
    y = rng.normal(0, 4, m)
    return X.round(3), y.round(3), 0.25, np.array([2.0, 0.5, 0.1][: 2 + (size > 2)])


@sheet.exercise(
    "Your own SSR3",
    kind="implementation",
    points=4,
    text=r"""
    In the chapter a large $\tau$ changed too little, and a tiny one got stuck. So let $\tau$
    start large and shrink, which is *graduated non-convexity*.
    Make one round for each entry of `taus`, starting from $w_i = 1$:

    1. Find the $\theta$ that minimises $\sum_i w_i d_i$. Read what `convex_step` minimises: you
       must work out its `c`.
    2. Work out the distances $d_i$ at that $\theta$.
    3. Set $w_i = 1/(d_i + \tau)$, with this round's $\tau$.

    `X` already has its column of ones. Return each round's $\theta$, as the rows of an array, and
    the weights that the last round leaves. Row 0 is the fit of the first round, which
    is the start for all the others.
    """,
    inputs=rows_and_schedule,
    compare=Iterates(rtol=1e-6, names=("path", "w")),
    allow=["scipy.optimize.linprog"],
    hints=[
        r"The divisor $\lVert x_i \rVert_1$ is needed twice: in the distances, and in `c`.",
        r"$w_i d_i$ is the excess times $w_i / \lVert x_i \rVert_1$, so `c = w / divisor`, with"
        " `divisor = np.abs(X).sum(axis=1)`.",
        "In `for tau in taus:`, call `convex_step`, append its answer to a list, and then compute "
        "`d` and the new `w`.",
    ],
    mistakes={
        "Your convex step is not self-scaled. It weights the excesses, so it needs "
        "c = w / ‖x‖₁.": edit("w / divisor", "w"),
        "Your weights come from the excesses. Divide by ‖x‖₁ to turn those into distances.": edit(
            "0) / divisor", "0)"
        ),
        "You divide by the ordinary length of each row. The dual of the max-norm is the 1-norm, "
        "the sum of the sizes.": edit("np.abs(X).sum(axis=1)", "np.linalg.norm(X, axis=1)"),
        "Your distances ignore ε. A row inside the band has distance 0, and the others are "
        "measured from its edge.": edit(
            "np.maximum(np.abs(X @ theta - y) - epsilon, 0)", "np.abs(X @ theta - y)"
        ),
        "Rows inside the band get a negative distance. Cut it off at 0 with `np.maximum`.": edit(
            "np.maximum(np.abs(X @ theta - y) - epsilon, 0)", "(np.abs(X @ theta - y) - epsilon)"
        ),
        "You multiply the new weights into the old ones. Each round's tangent depends on the "
        "present distances alone.": edit("w = 1 /", "w = w /"),
        "Your τ never changes. Each round uses its own entry of `taus`.": edit(
            "(d + tau)", "(d + taus[0])"
        ),
    },
    alternatives=[
        body("""
            size = np.linalg.norm(X, 1, axis=1)
            path, w = np.zeros((len(taus), X.shape[1])), np.ones(len(y))
            for k, tau in enumerate(taus):
                path[k] = convex_step(X, y, w / size / w.max(), epsilon)
                r = X @ path[k] - y
                w = size / (np.abs(r - np.clip(r, -epsilon, epsilon)) + tau * size)
            return path, w
        """)
    ],
)
def reweighting(X: Floats, y: Floats, epsilon: float, taus: Floats) -> tuple[Floats, Floats]:
    """The path, (len(taus), n), and the last weights, (m,). X is (m, n) and y is (m,)."""
    divisor = np.abs(X).sum(axis=1)
    path, w = [], np.ones(len(y))
    for tau in taus:
        theta = convex_step(X, y, w / divisor, epsilon)
        d = np.maximum(np.abs(X @ theta - y) - epsilon, 0) / divisor
        w = 1 / (d + tau)
        path.append(theta)
    return np.array(path), w


sheet.markdown(r"""
    Once it has passed, the next cell runs it on the artificial data of Hawkins, Bradu and Kass,
    with $\varepsilon = 0.8$. Rows 0 to 9 are bad, and rows 10 to 13 are far but good. Does a
    shrinking $\tau$ spare you the choice of a lucky one? Try other schedules, and other
    thresholds.
""")
sheet.code("""
    if solved(reweighting):
        table = datasets.hawkins_bradu_kass()
        design = np.column_stack([table.X, np.ones(75)])
        schedules = {
            "always 1": np.full(30, 1.0),
            "always 0.0001": np.full(30, 0.0001),
            "from 1 down to 0.0001": np.geomspace(1, 0.0001, 30),
        }
        for name, schedule in schedules.items():
            last = np.asarray(reweighting(design, table.y, 0.8, schedule)[0])[-1]
            inside = np.abs(design @ last - table.y) <= 0.8 + 1e-9
            bad, far, ordinary = (part.sum() for part in np.split(inside, [10, 14]))
            print(f"τ {name}: inliers {bad} bad, {far} far and {ordinary} ordinary")
""")


def row_and_constraint(rng: Generator, size: int) -> tuple[Floats, Floats]:
    n = [3, 3, 6, 9][size - 1]
    return numbers(rng, size, n), numbers(rng, size, n)


@sheet.exercise(
    "Any linear constraint",
    kind="derivation",
    points=3,
    text=r"""
    "Sum to one" cannot describe a plane whose parameters sum to zero. So fix the scale by
    $a^\top \theta = 1$ instead, for a given vector $a$ with no zero entries. The private models
    must obey this too.

    Follow the argument of (15.13), and find the divisor that replaces $\lVert x \rVert_1$. It is
    the largest $x^\top \Delta$ that an allowed move with $\lVert \Delta \rVert_\infty \le 1$ can
    reach. You may take it on trust that the tightest bound is reached. With every $a_j = 1$, you
    should get the divisor of (15.14) back.
    """,
    inputs=row_and_constraint,
    hints=[
        r"An allowed move has $a^\top \Delta = 0$. What can you subtract from $x$ without changing"
        r" $x^\top \Delta$?",
        r"Any multiple of $a$. So the divisor is the least value of"
        r" $\sum_j \lvert x_j - b\,a_j \rvert$ over all numbers $b$.",
        "That sum is made of straight pieces, so it is least at a kink, $b = x_j / a_j$. Try them "
        "all, or take their weighted median.",
    ],
    mistakes={
        "That is the divisor with no constraint. The private model must obey the constraint too, "
        "so it has fewer ways to move.": body("return np.abs(x).sum()"),
        "That is the divisor for a = (1, …, 1). Here it is multiples of a that can be subtracted "
        "from x.": body("return np.abs(x - np.median(x)).sum()"),
        "You subtract the projection of x on a, which makes the sum of squares least. The bound "
        "is a sum of absolute values.": body("return np.abs(x - (x @ a) / (a @ a) * a).sum()"),
        "The plain median of x/a is not the best b. Entry j has the weight |a[j]|.": body(
            "return np.abs(x - np.median(x / a) * a).sum()"
        ),
    },
    alternatives=[
        body("""
            order = np.argsort(x / a)
            passed = np.cumsum(np.abs(a[order]))
            j = order[np.searchsorted(passed, passed[-1] / 2)]
            return np.linalg.norm(x - x[j] / a[j] * a, 1)
        """)
    ],
)
def constrained_divisor(x: Floats, a: Floats) -> float:
    """The divisor of the row x, when the parameters must obey a @ theta = 1. x and a are (n,)."""
    return min(np.abs(x - b * a).sum() for b in x / a)


def spoilt_plane(rng: Generator, size: int) -> tuple[Floats, Floats, float, Floats]:
    rows, n, seed = [8, 12, 30, 60][size - 1], 2 + (size > 2), int(rng.integers(10**6))
    problem = hyperplane("one-sided", 0.25, rows=rows, parameters=n, seed=seed)
    return problem.X, problem.y, 0.3, problem.params


@sheet.exercise(
    "The price of a generous ε",
    kind="investigation",
    points=3,
    text=r"""
    You seldom know the noise exactly, and it seems safe to choose $\varepsilon$ on the large side.
    **Predict first.** The noise is within $\pm 0.1$, the outliers are all too high, and you pass
    $\varepsilon = 0.5$. Many planes hold all the good rows. Which of them will SSR3 return, and how
    far will it be from the truth?

    Then measure it. Fit `lsq.ssr3(X, y, epsilon)`, whose `X` has no column of ones. Then fit
    `lsq.ols` to the rows that its `inliers` mark. For each of the two, return the ordinary length
    of `params - truth`.
    """,
    inputs=spoilt_plane,
    compare=Close(rtol=1e-6, names=("the error of SSR3", "the error of the refit")),
    hints=[
        "`fit.inliers` is an array of True and False, which picks rows: `X[fit.inliers]`.",
        "The refit is `lsq.ols(X[fit.inliers], y[fit.inliers])`, and a length is `np.linalg.norm`.",
    ],
    mistakes={
        "Your second fit uses every row, outliers and all. Give it the inliers alone.": edit(
            "X[fit.inliers], y[fit.inliers]", "X, y"
        ),
        "Those are the squared lengths. Take the root, or use `np.linalg.norm`.": edit(
            "return first, second", "return first**2, second**2"
        ),
        "The two errors are the wrong way round. SSR3's comes first.": edit(
            "return first, second", "return second, first"
        ),
        "You measure the refit from SSR3's answer. Measure both from the truth.": edit(
            "refit.params - truth", "refit.params - fit.params"
        ),
    },
    alternatives=[
        body("""
            theta = lsq.ssr3(X, y, epsilon).params
            A = np.column_stack([X, np.ones(len(y))])
            kept = np.abs(A @ theta - y) <= epsilon + 1e-9
            both = np.array([theta, np.linalg.lstsq(A[kept], y[kept])[0]])
            return tuple(np.sqrt(((both - truth) ** 2).sum(axis=1)))
        """)
    ],
)
def two_errors(X: Floats, y: Floats, epsilon: float, truth: Floats) -> tuple[float, float]:
    """The errors of SSR3 and of least squares on its inliers. X is (m, k) and truth is (k + 1,)."""
    fit = lsq.ssr3(X, y, epsilon)
    refit = lsq.ols(X[fit.inliers], y[fit.inliers])
    first = float(np.linalg.norm(fit.params - truth))
    second = float(np.linalg.norm(refit.params - truth))
    return first, second


sheet.code("""
    if solved(two_errors):
        problem = hyperplane("one-sided", 0.25, rows=400, parameters=3)
        print("   ε    SSR3   refit")
        for threshold in [0.1, 0.2, 0.3, 0.5, 1.0]:
            errors = two_errors(problem.X, problem.y, threshold, problem.params)
            print(f"{threshold:4} {errors[0]:7.3f} {errors[1]:7.3f}")
""")
sheet.folded(
    "Open this once you have the numbers.",
    r"""
    SSR3's error is about $\varepsilon - 0.1$: all the slack that you gave it. An outlier's weight
    is small but never zero, and a row inside the band costs nothing at all. So the plane rises
    until the lowest good rows reach the edge of the band.

    It has still found the right *rows*, and least squares on those is far more accurate, until the
    band is wide enough to take in some outliers. Use SSR3 to choose the rows, and least squares to
    fit them. `robust_fit` ends in that way.
    """,
)
