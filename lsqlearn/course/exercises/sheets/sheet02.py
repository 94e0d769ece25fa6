"""Exercises on the normal equations."""

import numpy as np
from numpy.random import Generator

import lsqlearn as lsq
from lsqlearn.core.types import Floats
from lsqlearn.course.exercises.authoring import (
    LSTSQ,
    Close,
    Sheet,
    body,
    design,
    edit,
    numbers,
    points,
)

sheet = Sheet(
    "02-normal-equations",
    "The normal equations",
    r"""
    You will derive the normal equations, solve them by hand for a straight line, and write a
    solver of your own for any number of inputs. Then you will measure how much a fit flatters
    the points that it was made from, and find a formula for it. The chapter reached several of
    these results. Close it, and see whether you can reach them yourself.

    As in the chapter, $X$ has $m$ rows and $n$ columns, the residuals are $r = X\theta - y$, and
    the cost is $F(\theta) = \tfrac12 \sum_i r_i^2$. Vectors are flat arrays, such as shape `(m,)`.
    """,
    imports="""
    import lsqlearn as lsq
    from lsqlearn import datasets
    """,
)


def design_and_guess(rng: Generator, size: int) -> tuple[Floats, Floats, Floats]:
    X, y = design(rng, size)
    return X, y, numbers(rng, size, X.shape[1])


@sheet.exercise(
    "The gradient of the cost",
    kind="derivation",
    points=2,
    text=r"""
    Write the cost out in full,

    $$F(\theta) = \frac12 \sum_{i=1}^m \Big(\sum_{k=1}^n X_{ik}\theta_k - y_i\Big)^2,$$

    and differentiate it on paper with respect to one parameter, $\theta_j$. Then gather the $n$
    partial derivatives into one expression in $X$, $y$ and $\theta$, and type that in. It must hold
    at any $\theta$, not only at the best one. Use $X$ as it is given, with no column added.
    """,
    inputs=design_and_guess,
    hints=[
        r"By the chain rule, $\partial F/\partial\theta_j = \sum_i r_i\,\partial r_i/\partial"
        r"\theta_j$. Which term of $r_i$ holds $\theta_j$?",
        r"$\partial r_i/\partial\theta_j = X_{ij}$, so entry $j$ of the gradient is the dot product"
        r" of column $j$ of $X$ with $r$.",
        r"One product takes the dot product of every column with $r$: `X.T @ r`.",
    ],
    mistakes={
        "That is the direction downhill, −∇F. The residual is the model minus the data, "
        "r = Xθ − y.": edit("X @ theta - y", "y - X @ theta"),
        "That is twice the gradient. The ½ in the cost cancels the 2 that comes down from the "
        "square.": edit("X.T @ r", "2 * X.T @ r"),
        "You have divided by the number of rows. This cost is half the sum of squares, not half "
        "their mean.": edit("X.T @ r", "X.T @ r / len(y)"),
        "That is the residual, the derivative of F with respect to the fitted values. The chain "
        "rule has one more factor: how each residual changes with θ.": edit("X.T @ r", "r"),
        "The data have dropped out. Expanding the square gives a cross term, −θᵀXᵀy, which has a "
        "gradient too.": edit("X @ theta - y", "X @ theta"),
    },
    alternatives=[
        body("return X.T @ X @ theta - X.T @ y"),
        body(
            "return [sum((x @ theta - t) * x[j] for x, t in zip(X, y)) for j in range(len(theta))]"
        ),
    ],
)
def cost_gradient(X: Floats, y: Floats, theta: Floats) -> Floats:
    """The gradient of F at theta, of shape (n,). X is (m, n), y is (m,) and theta is (n,)."""
    r = X @ theta - y
    return X.T @ r


@sheet.exercise(
    "A straight line, by hand",
    kind="derivation",
    points=2,
    text=r"""
    Setting that gradient to zero gives the normal equations. For a line $h = ax + b$, the columns
    of $X$ are $x$ and a column of ones, so there are two:

    $$\sum_i x_i\,(a x_i + b - y_i) = 0, \qquad \sum_i (a x_i + b - y_i) = 0.$$

    Solve them on paper for the slope $a$ and the intercept $b$, and type in your two formulas.
    They need only sums and means, and no matrix.
    """,
    inputs=points,
    compare=Close(names=("slope", "intercept")),
    forbid=(*LSTSQ, "numpy.linalg.solve", "numpy.linalg.inv"),
    hints=[
        r"Begin with the second equation, and divide it by $m$. What does it say about the point"
        r" of means, $(\bar x, \bar y)$?",
        r"The line passes through that point, so $b = \bar y - a\bar x$. Each residual is then"
        r" $a(x_i - \bar x) - (y_i - \bar y)$. Put that into the first equation.",
        r"The residuals sum to zero, so the $x_i$ in front may be replaced by $x_i - \bar x$. That"
        r" leaves $a\sum_i (x_i - \bar x)^2 = \sum_i (x_i - \bar x)(y_i - \bar y)$.",
    ],
    mistakes={
        "Your slope, Σxy / Σx², is that of a line forced through the origin. With an intercept, "
        "x and y are measured from their means.": edit("x - x.mean(), y - y.mean()", "x, y"),
        "The slope is right, but a sign in the intercept is not. The line passes through the "
        "means: ȳ = a·x̄ + b.": edit("y.mean() - slope", "y.mean() + slope"),
        "The slope is right, but ȳ is the height of the line at x̄. The intercept is its height "
        "at x = 0.": edit("y.mean() - slope * x.mean()", "y.mean()"),
        "Your slope is too large by m / (m − 1). `np.cov` divides by m − 1 and `np.var` by m, so "
        "the two divisors do not cancel.": edit(
            "(dx @ dy) / (dx @ dx)", "np.cov(x, y)[0, 1] / np.var(x)"
        ),
        "You have divided by the spread of y, which fits x to y. The residuals here are vertical, "
        "so the divisor is the spread of x.": edit("(dx @ dx)", "(dy @ dy)"),
    },
    alternatives=[
        body("""
            m = len(x)
            a = (m * sum(x * y) - sum(x) * sum(y)) / (m * sum(x**2) - sum(x) ** 2)
            return [a, (sum(y) - a * sum(x)) / m]
        """)
    ],
)
def best_line(x: Floats, y: Floats) -> tuple[float, float]:
    """The slope and the intercept of the least-squares line. x and y are (m,)."""
    dx, dy = x - x.mean(), y - y.mean()
    slope = (dx @ dy) / (dx @ dx)
    intercept = y.mean() - slope * x.mean()
    return slope, intercept


@sheet.exercise(
    "Your own solver",
    kind="implementation",
    points=3,
    text=r"""
    Now for any number of inputs. Here `X` holds $k$ inputs and no column of ones, as it does for
    `lsq.ols`. Append that column on the right to make the design $A$, then form and solve

    $$A^\top A\,\theta = A^\top y.$$

    Return the $k$ slopes followed by the intercept. `np.linalg.solve(M, v)` solves a square system
    $M\theta = v$, with less work and less rounding error than inverting $M$.
    """,
    inputs=design,
    forbid=LSTSQ,
    allow=["lsqlearn.linalg.triangular", "lsqlearn.linalg.householder"],
    hints=[
        "An intercept is the slope of an input that is always 1. How long must that column be?",
        "`np.column_stack([X, np.ones(len(y))])` is the design, of shape `(m, k + 1)`.",
        "`A.T @ A` is square, with a row for each parameter, and `A.T @ y` is the right-hand side.",
    ],
    mistakes={
        "There is no intercept, so your fit is forced through the origin. Append a column of ones "
        "to X.": edit("np.column_stack([X, np.ones(len(y))])", "X"),
        "Your intercept comes first. The fit is right, but this course puts the intercept last, "
        "so the ones go on the right.": edit("[X, np.ones(len(y))]", "[np.ones(len(y)), X]"),
        "Aθ = y has more equations than unknowns, and in general no solution. Multiply both sides "
        "by Aᵀ first.": edit("A.T @ A, A.T @ y", "A, y"),
        "You multiply Aᵀy by AᵀA, where you should solve with it.": edit(
            "np.linalg.solve(A.T @ A, A.T @ y)", "A.T @ A @ A.T @ y"
        ),
        "You fit each column on its own, which uses only the diagonal of AᵀA. That is right only "
        "when the columns are orthogonal.": edit(
            "np.linalg.solve(A.T @ A, A.T @ y)", "A.T @ y / np.diag(A.T @ A)"
        ),
    },
    alternatives=[
        edit("np.linalg.solve(A.T @ A, A.T @ y)", "np.linalg.inv(A.T @ A) @ A.T @ y"),
        body("""
            from scipy.linalg import cho_factor, cho_solve
            centred = X - X.mean(axis=0)
            slopes = cho_solve(cho_factor(centred.T @ centred), centred.T @ y)
            return np.append(slopes, y.mean() - X.mean(axis=0) @ slopes)
        """),
    ],
)
def normal_equations(X: Floats, y: Floats) -> Floats:
    """The slopes and then the intercept, of shape (k + 1,). X is (m, k) and y is (m,)."""
    A = np.column_stack([X, np.ones(len(y))])
    return np.linalg.solve(A.T @ A, A.T @ y)


sheet.markdown("""
    Once it has passed, the next cell sets your solver beside the library's on the stopping
    distances, with speed and its square as the inputs.
""")
sheet.code("""
    cars = datasets.stopping_distances()
    if solved(normal_equations):
        powers = np.column_stack([cars.speed, cars.speed**2])
        print("yours:  ", np.round(normal_equations(powers, cars.distance), 4))
        print("lsq.ols:", np.round(lsq.ols(powers, cars.distance).params, 4))
""")


@sheet.exercise(
    "The projection",
    kind="derivation",
    points=2,
    text=r"""
    The fitted values $\hat y = X\hat\theta$ are the projection of $y$ onto the columns of $X$, and
    they depend linearly on $y$: there is an $m \times m$ matrix $P$, made from $X$ alone, with
    $\hat y = Py$. Find it. Use $X$ as it is given, with no column added.

    Before you type it in, test your formula on paper. Projecting twice must be the same as
    projecting once, $PP = P$, and the columns of $X$ must stay where they are, $PX = X$.
    """,
    inputs=lambda rng, size: design(rng, size)[:1],
    forbid=LSTSQ,
    hints=[
        r"Solve the normal equations for $\theta$ in symbols, and put the result into $X\theta$.",
        r"$\theta = (X^\top X)^{-1}X^\top y$. Whatever stands in front of $y$ in $X\theta$ is $P$.",
        r"`np.linalg.solve` takes a matrix on the right too: `np.linalg.solve(X.T @ X, X.T)` is"
        r" $(X^\top X)^{-1}X^\top$.",
    ],
    mistakes={
        "That matrix takes y to the parameters θ. One more factor takes θ to the fitted "
        "values.": edit("X @ np.linalg", "np.linalg"),
        "XXᵀ is a projection only if the columns of X are orthonormal. In general (XᵀX)⁻¹ must "
        "stand between the two.": body("return X @ X.T"),
        "That is I − P, which keeps the part of y that the columns of X cannot explain.": edit(
            "return X", "return np.eye(len(X)) - X"
        ),
        "You add up the projections onto each column separately. That works for one column, or for "
        "orthogonal ones, but otherwise it counts what they share twice.": body(
            "return X / (X**2).sum(axis=0) @ X.T"
        ),
    },
    alternatives=[body("Q = np.linalg.qr(X)[0]\nreturn Q @ Q.T")],
)
def projection_matrix(X: Floats) -> Floats:
    """The (m, m) matrix that takes y to the fitted values. X is (m, n)."""
    return X @ np.linalg.solve(X.T @ X, X.T)


@sheet.exercise(
    "A residual that the line has not seen",
    kind="investigation",
    points=3,
    text=r"""
    Every point helps to place the line, so its residual is no honest test of the line. A fairer
    one is to leave the point out, fit the others, and see by how much that line misses it.
    **Predict first:** can leaving a point out ever make its residual smaller, or change its sign?
    Which points will see the largest change, in proportion?

    Then measure it. For each row $i$, fit a line with an intercept to all the other rows, and
    record its prediction at $x_i$ minus $y_i$. `np.delete(x, i)` is a copy of `x` without entry
    $i$, and `lsq.ols(x, y).params` holds a line's slope and intercept.
    """,
    inputs=points,
    hints=[
        "You need $m$ fits, each to $m - 1$ points. Leave the same row out of both `x` and `y`.",
        "For each `i`: `slope, intercept = lsq.ols(np.delete(x, i), np.delete(y, i)).params`.",
        "That line never saw row `i`. Its residual there is `slope * x[i] + intercept - y[i]`.",
    ],
    mistakes={
        "Those are the ordinary residuals: the line has still seen the point that it is tested "
        "on. `np.delete` returns a new array, and leaves the old one as it was.": edit(
            "np.delete(x, i), np.delete(y, i)", "x, y"
        ),
        "Those are the predictions. A residual is the prediction minus the data.": edit(
            " - y[i]", ""
        ),
        "You measure from the line through all the points. That is how far the line moves; the "
        "question is how far it is from the point.": edit("y[i]", "lsq.ols(x, y).predict()[i]"),
        "Setting a row to zero does not leave it out. It adds a point at the origin, and the line "
        "is drawn towards that.": edit(
            "np.delete(x, i), np.delete(y, i)",
            "x * (np.arange(len(x)) != i), y * (np.arange(len(x)) != i)",
        ),
    },
    alternatives=[
        body("""
            P = projection_matrix(np.column_stack([x, np.ones(len(x))]))
            return (P @ y - y) / (1 - np.diag(P))
        """),
        body("""
            lines = [best_line(x[keep], y[keep]) for keep in ~np.eye(len(x), dtype=bool)]
            return [a * u + b - v for (a, b), u, v in zip(lines, x, y)]
        """),
    ],
)
def left_out_residuals(x: Floats, y: Floats) -> Floats:
    """For each i, the residual at row i of the line fitted without it. All three are (m,)."""
    residuals = np.zeros(len(y))
    for i in range(len(y)):
        slope, intercept = lsq.ols(np.delete(x, i), np.delete(y, i)).params
        residuals[i] = slope * x[i] + intercept - y[i]
    return residuals


sheet.markdown(r"""
    Now try it on the cars. Once the last two exercises have passed, the next cell plots each
    ordinary residual as a share of the left-out one, against the trial's leverage $P_{ii}$. Hold
    the picture against your prediction, and read a formula off it.
""")
sheet.code("""
    if solved(left_out_residuals) and solved(projection_matrix):
        import matplotlib.pyplot as plt

        P = np.asarray(projection_matrix(np.column_stack([cars.speed, np.ones(len(cars))])))
        seen = P @ cars.distance - cars.distance
        unseen = left_out_residuals(cars.speed, cars.distance)
        plt.figure(figsize=(6, 3))
        plt.plot(np.diag(P), seen / unseen, "o")
        plt.xlabel("leverage")
        plt.ylabel("residual / left-out residual")
        plt.grid()
        plt.show()
""")
sheet.folded(
    "Open this once you have a formula.",
    """
    The points lie exactly on the line $1 - P_{ii}$, so the left-out residual is
    $e_i = r_i / (1 - P_{ii})$. It has the sign of $r_i$ and is never smaller, and the difference is
    greatest, in proportion, at the two slowest cars, whose leverage is 0.115.

    Here is why. Move $y_i$ by $e_i$, onto the line that was fitted without it. That line now fits
    row $i$ exactly and the other rows as well as any line can, so it is the fit to all the rows.
    The move has changed the prediction at row $i$ by $P_{ii} e_i$, from $y_i + r_i$ to $y_i + e_i$.
    Hence $r_i + P_{ii} e_i = e_i$.

    So one fit does the work of fifty. It is also a warning: a point of high leverage hides its own
    residual, which is the trouble that chapters 12 to 15 take on.
    """,
)
