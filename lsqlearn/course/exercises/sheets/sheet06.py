"""Exercises on conjugate gradients and preconditioning."""

from collections.abc import Callable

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

Operator = Callable[[Floats], Floats]

sheet = Sheet(
    "06-conjugate-gradients",
    "Conjugate gradients and preconditioning",
    r"""
    You will write conjugate gradients in its original form, for a system of equations whose matrix
    you never see. Then you will use it to smooth the carbon dioxide record without storing any
    matrix at all, and find out what besides $\kappa$ sets its pace.

    As in the chapter, the residuals are $r = X\theta - y$, and vectors are flat arrays.
    """,
    imports="""
    import lsqlearn as lsq
    from lsqlearn import datasets
    """,
)


def weighted_line(rng: Generator, size: int) -> tuple[Floats, Floats, Floats, Floats]:
    X, r = design(rng, size)
    return X, r, positive(rng, size, len(r)), numbers(rng, size, X.shape[1])


@sheet.exercise(
    "A line search with weights",
    kind="derivation",
    points=2,
    text=r"""
    Take the weighted cost $F = \tfrac12 \sum_i w_i r_i^2$ of chapter 04. You stand at a point whose
    residuals are $r$, and may move to $\theta + \alpha p$. Find the $\alpha$ that makes the cost
    least, and the amount by which the cost then falls. The direction $p$ is any vector, and may
    even point uphill, so $\alpha$ can be negative. The fall never is.
    """,
    inputs=weighted_line,
    compare=Close(names=("step length", "fall")),
    hints=[
        r"Write $u = Xp$. The new residuals are $r + \alpha u$. Multiply out the new cost, and"
        r" collect the powers of $\alpha$.",
        r"The cost changes by $\alpha a + \tfrac12 \alpha^2 c$, with $a = \sum_i w_i r_i u_i$ and"
        r" $c = \sum_i w_i u_i^2$.",
        r"That parabola is lowest at $\alpha = -a/c$. Put this back in, and change the sign.",
    ],
    mistakes={
        "The weights are missing. They belong in both the slope and the curvature.": edit(
            "(w * r)", "r", "(w * u)", "u"
        ),
        "Your slope has the weights, but your curvature does not.": edit("(w * u)", "u"),
        "You have scaled the rows by w, which squares the weights. The rows are scaled by "
        "√w.": edit("(w * r)", "(w**2 * r)", "(w * u)", "(w**2 * u)"),
        "Your fall is what the slope alone would give. The curvature takes back half of it.": edit(
            "(2 * curvature)", "curvature"
        ),
        "Your step goes uphill. Where the slope along p is positive, α must be negative.": edit(
            "-slope / curvature", "slope / curvature"
        ),
    },
    alternatives=[
        body("""
            alpha = -(p @ X.T @ np.diag(w) @ r) / (p @ X.T @ np.diag(w) @ X @ p)
            return alpha, (w @ r**2 - w @ (r + alpha * X @ p) ** 2) / 2
        """)
    ],
)
def weighted_line_search(X: Floats, r: Floats, w: Floats, p: Floats) -> tuple[float, float]:
    """The best step length, and the fall in the cost. X is (m, n), r and w (m,), and p (n,)."""
    u = X @ p
    slope, curvature = float((w * r) @ u), float((w * u) @ u)
    return -slope / curvature, slope**2 / (2 * curvature)


def hidden_system(rng: Generator, size: int) -> tuple[Operator, Floats, Floats, Floats, int]:
    n = [2, 3, 5, 8][size - 1]
    X = numbers(rng, size, n, n)
    A = X.T @ X + np.diag(np.arange(1.0, n + 1))

    def multiply(v: Floats) -> Floats:
        return A @ v

    multiply.__doc__ = f"v ↦ Av, with A = {A.tolist()}" if size <= 2 else f"v ↦ Av, for n = {n}"
    return multiply, numbers(rng, size, n), np.diag(A).copy(), numbers(rng, size, n), min(n, 4)


@sheet.exercise(
    "Your own conjugate gradients",
    kind="implementation",
    points=4,
    text=r"""
    Conjugate gradients solves any system $A\theta = b$ whose matrix is symmetric and positive
    definite. It does so by minimising $\tfrac12 \theta^\top A\theta - b^\top\theta$, whose gradient
    is $g = A\theta - b$. The normal equations are the case $A = X^\top X$ and $b = X^\top y$.

    Translate (6.17) to this setting. You have no $X$ and no residuals, only a function
    `multiply(v)` that returns $Av$. So you must find what takes the place of $\lVert Xp \rVert^2$,
    and how to keep $g$ up to date. One call of `multiply` in each step is enough.

    Precondition with the diagonal matrix $M$ whose entries are given in `diagonal`. Begin at
    `start`, take exactly `steps` steps, and return the path, with the start in row 0.
    """,
    inputs=hidden_system,
    compare=Iterates(rtol=1e-6),
    hints=[
        r"$\lVert Xp \rVert^2 = p^\top X^\top X p$. And (6.3) already says how the gradient"
        r" changes.",
        r"Before the loop, set $g = A\theta - b$. In it, $z$ is `g / diagonal`, the first direction"
        r" is $-z$, and each later one is $-z + \beta p$.",
        r"With `size = g @ z`, $\beta$ is `size` over its previous value, and $\alpha$ is `size /"
        r" (p @ Ap)`. Then add $\alpha p$ to $\theta$, and $\alpha Ap$ to $g$.",
    ],
    mistakes={
        "That is steepest descent: each direction forgets the one before. Add β times the last "
        "direction. If you did, check that β is not zero.": edit("-z + size / previous * p", "-z"),
        "The curvature along p is pᵀAp. A already stands for XᵀX, so ‖Ap‖² has it twice.": edit(
            "(p @ Ap)", "(Ap @ Ap)"
        ),
        "That is conjugate gradients with no preconditioner. It would get there, but by another "
        "path. Use z = M⁻¹g.": edit("g / diagonal", "g"),
        "You multiply by M. A preconditioner imitates A, so you solve with it: Mz = g.": edit(
            "g / diagonal", "g * diagonal"
        ),
        "With a preconditioner, ‖g‖² becomes gᵀz, in both α and β.": edit("g @ z", "g @ g"),
        "Your α has gᵀz, but your β still has ‖g‖². It is the new gᵀz over the previous one.": edit(
            "size / previous", "(g @ g) / previous", "Ap, size", "Ap, g @ g"
        ),
        "Your first gradient is −b, which is right only for a start at zero.": edit(
            "multiply(start) - b", "-b"
        ),
        "Your β is always 1. Use the previous gᵀz before you overwrite it with the new one.": edit(
            "size / previous * p", "p"
        ),
    },
    alternatives=[
        body("""
            path, directions = [start], []
            for _ in range(steps):
                shortfall = b - multiply(path[-1])
                p = shortfall / diagonal
                for q in directions:
                    p = p - (p @ multiply(q)) / (q @ multiply(q)) * q
                directions.append(p)
                path.append(path[-1] + (shortfall @ p) / (p @ multiply(p)) * p)
            return path
        """)
    ],
)
def solve_by_cg(
    multiply: Operator, b: Floats, diagonal: Floats, start: Floats, steps: int
) -> Floats:
    """The path, of shape (steps + 1, n). b, diagonal and start are (n,)."""
    theta, g = start, multiply(start) - b
    p, previous, path = np.zeros(len(b)), np.inf, [start]
    for _ in range(steps):
        z = g / diagonal
        size = float(g @ z)
        p = -z + size / previous * p
        Ap = multiply(p)
        alpha = size / (p @ Ap)
        theta, g, previous = theta + alpha * p, g + alpha * Ap, size
        path.append(theta)
    return np.array(path)


def levels_with_a_gap(rng: Generator, size: int) -> tuple[Floats, Floats, float]:
    n = [4, 5, 9, 30][size - 1]
    measured = np.ones(n)
    measured[rng.choice(n, n // 3, replace=False)] = 0
    return numbers(rng, size, n), measured, float(positive(rng, size))


@sheet.exercise(
    "A product without a matrix",
    kind="derivation",
    points=3,
    text=r"""
    Keep only the first two kinds of row in (6.1): a row $\theta_t - y_t$ for each week that was
    measured, and a row $\gamma\,(\theta_{t-1} - 2\theta_t + \theta_{t+1})$ for each week but the
    first and the last. `measured` holds 1 for a week with a measurement, and 0 for one without.

    Work out $X^\top X v$ for any vector $v$, and compute it with slices, building no matrix. Think
    of it in two stages. $Xv$ *gathers*: each row takes a combination of a few entries of $v$. Then
    $X^\top$ *scatters*: each row hands its result back to those same weeks, with the same
    coefficients.
    """,
    inputs=levels_with_a_gap,
    hints=[
        r"$X^\top X v = \sum_i (x_i^\top v)\,x_i$, a sum over the rows. What does the row of one"
        r" measurement add?",
        "The measurements give `measured * v`. The $n - 2$ bends are `v[:-2] - 2 * v[1:-1] + "
        "v[2:]`.",
        r"Add each bend to the week before, $-2$ times it to its own week, and once more to the"
        r" week after. The factor $\gamma$ comes in at both stages.",
    ],
    mistakes={
        "The stiffness is in X and again in Xᵀ, so it enters squared.": edit("gamma**2", "gamma"),
        "You treat every week as measured. A week in a gap has no row of the first kind.": edit(
            "measured * v", "v.copy()"
        ),
        "You have only the rows for the bends. The rows for the measurements add a term too.": edit(
            "measured * v", "0 * v"
        ),
        "You put each bend at its own week, which is only the first stage. Xᵀ hands it back to all "
        "three weeks, times 1, −2 and 1.": body("""
            return measured * v + gamma**2 * np.pad(np.diff(v, 2), 1)
        """),
        "Your ends are wrong: you count bends beyond the record, as if v were zero there. Only "
        "the n − 2 inner weeks have a bend.": body("""
            return measured * v + gamma**2 * np.convolve(v, [1, -4, 6, -4, 1])[2:-2]
        """),
    },
    alternatives=[
        body("return measured * v + gamma**2 * np.convolve(np.diff(v, 2), [1, -2, 1])"),
    ],
)
def smoother_product(v: Floats, measured: Floats, gamma: float) -> Floats:
    """XᵀXv, of shape (n,). v and measured are (n,)."""
    product = measured * v
    bends = gamma**2 * (v[:-2] - 2 * v[1:-1] + v[2:])
    product[:-2] += bends
    product[1:-1] -= 2 * bends
    product[2:] += bends
    return product


sheet.markdown(r"""
    Once both have passed, the next cell puts them together, and fits all 2,284 weeks. Here
    $X^\top y$ is the record itself, with zeros in the gaps. This smoother knows nothing of the
    seasons. Does it still find the chapter's peak of 322.1 ppm? How few steps are enough?
""")
sheet.code("""
    if solved(solve_by_cg) and solved(smoother_product):
        import matplotlib.pyplot as plt

        co2, stiffness = datasets.co2(), 5.0
        weeks = co2.week.astype(int)
        seen, record = np.bincount(weeks) * 1.0, np.bincount(weeks, co2.co2)
        path = solve_by_cg(
            lambda v: np.asarray(smoother_product(v, seen, stiffness)),
            record,
            seen + 6 * stiffness**2,  # the diagonal of XᵀX, except at the very ends
            np.full(len(seen), co2.co2.mean()),
            400,
        )
        path = np.asarray(path)
        print(f"highest in the gap: {np.max(path[-1][304:322]):.1f} ppm")
        plt.figure(figsize=(6, 3))
        plt.plot(weeks, co2.co2, "k.", markersize=3)
        for k in [100, 400]:
            plt.plot(path[k], label=f"{k} steps")
        plt.axis((222, 430, 313, 330))
        plt.xlabel("week")
        plt.ylabel("CO₂ (ppm)")
        plt.legend()
        plt.show()
""")


def spectrum(rng: Generator, size: int) -> tuple[Floats, int]:
    n = [3, 4, 7, 20][size - 1]
    return np.sort(rng.choice(np.arange(2.0, 3 * n), n, replace=False)), min(n - 1, 5)


@sheet.exercise(
    "The same κ, another pace",
    kind="investigation",
    points=3,
    text=r"""
    Here are three problems with 200 parameters and $\kappa = 100$. In the first, the singular
    values are spread evenly from 1 to 100. In the second, they lie in three tight clusters, near 1,
    10 and 100. In the third, one is 100 and all the others lie between 1 and 2. The bound (6.14) is
    the same for all three. **Predict first:** which will be solved soonest, and which last?

    Write the measuring tool. Given singular values `s`, let $X$ be `np.diag(s)`, and choose $y$ so
    that $\hat\theta$ is all ones. Run `lsq.conjugate_gradients`, with no intercept and no
    preconditioner, and with `max_iterations=steps`, `tolerance=0` and `strict=False`. It starts
    from zero. From `fit.history.params`, return $\lVert Xe_k \rVert / \lVert Xe_0 \rVert$ for each
    $k$ from 0 to `steps`.
    """,
    inputs=spectrum,
    edges={
        "Pass `tolerance=0`, or the solver stops as soon as it is satisfied.": [
            (np.linspace(1, 1.1, 20), 15)
        ]
    },
    hints=[
        r"The data that $\hat\theta$ fits exactly are $y = X\hat\theta$, which here is `s` itself.",
        "Pass `intercept=False` and `preconditioner=None`. The history has a row for each iterate.",
        r"The errors are `fit.history.params - 1`. Multiply each row by `s`, and take its length.",
    ],
    mistakes={
        "The default preconditioner is the diagonal. For a diagonal X that is perfect, so there "
        "is nothing left to measure. Pass `preconditioner=None`.": edit("None", '"diagonal"'),
        "That is the error in the parameters, ‖e‖. The bound is about the error in the "
        "predictions, ‖Xe‖.": edit("s * errors", "errors"),
        "Those are the sizes themselves. Divide them by the first.": edit(" / sizes[0]", ""),
        "That is the share of the cost that is left, which is the square of the share of "
        "‖Xe‖.": edit("sizes / sizes[0]", "(sizes / sizes[0]) ** 2"),
    },
    alternatives=[edit("np.linalg.norm(s * errors, axis=1)", "np.sqrt(fit.history.cost)")],
)
def error_by_step(s: Floats, steps: int) -> Floats:
    """The share of ‖Xe‖ that is left at each iterate, of shape (steps + 1,). s is (n,)."""
    fit = lsq.conjugate_gradients(
        np.diag(s),
        s,
        intercept=False,
        preconditioner=None,
        max_iterations=steps,
        tolerance=0,
        strict=False,
    )
    errors = fit.history.params - 1
    sizes = np.linalg.norm(s * errors, axis=1)
    return sizes / sizes[0]


sheet.code("""
    if solved(error_by_step):
        import matplotlib.pyplot as plt

        spectra = {
            "spread evenly": np.linspace(1, 100, 200),
            "three clusters": np.resize([1, 10, 99.9], 200) * np.linspace(1, 1.001, 200),
            "one far out": np.append(np.linspace(1, 2, 199), 100),
        }
        plt.figure(figsize=(6, 3))
        for (name, values), dashes in zip(spectra.items(), ["-", "--", "-."], strict=True):
            plt.semilogy(error_by_step(values, 40), dashes, label=name)
        plt.semilogy(2 * (99 / 101) ** np.arange(41), ":", color="grey", label="the bound")
        plt.ylim(1e-10, 5)
        plt.xlabel("step")
        plt.ylabel("share of ‖Xe‖ left")
        plt.legend()
        plt.show()
""")
sheet.folded(
    "Open this once you have seen the picture.",
    r"""
    The even spread is by far the slowest. The other two gain ten digits within 40 steps, in which
    the bound promises nothing worth having.

    Think of the polynomial in (6.13). A root in the middle of a tight cluster makes $q$ small on
    the whole of it, so a cluster counts almost as one curvature. A lone value far out needs only a
    root of its own, and the other roots then work on a range whose condition number is 2. (Rounding
    lets that steep mode creep back, and the small pauses in its curve are steps spent on removing
    it again.)

    So a preconditioner need not make $\kappa$ small. It is enough to herd *most* of the singular
    values together.
    """,
)
