"""Exercises on conditioning, QR and the SVD."""

import numpy as np
from numpy.random import Generator

from lsqlearn.core.types import Floats
from lsqlearn.course.exercises.authoring import LSTSQ, Close, Sheet, body, edit, numbers, positive

sheet = Sheet(
    "03-conditioning",
    "Conditioning, QR and the SVD",
    r"""
    You will find the condition number of a straight line on paper, keep a QR factorisation up to
    date as rows arrive, and choose among tied answers with the SVD. Then you will look for a better
    way to write a polynomial.

    As in the chapter, $\kappa$ is the largest singular value divided by the smallest, after each
    column has been scaled to length 1.
    """,
    imports="from lsqlearn import datasets",
)


def mean_and_deviation(rng: Generator, size: int) -> tuple[float, float]:
    return (-1) ** size * size * float(positive(rng, size)), float(positive(rng, size))


@sheet.exercise(
    "The condition number of a line",
    kind="derivation",
    points=3,
    text=r"""
    A line has two columns, $x$ and $\mathbf 1$. Let $x$ have mean $c$, which may be negative, and
    standard deviation $d$, so that $\sum_i x_i = mc$ and $\sum_i x_i^2 = m(c^2 + d^2)$.

    Scale both columns to length 1, and write down the $2 \times 2$ matrix $X^\top X$. Find its
    eigenvalues, and from them a formula for the condition number of the scaled $X$, in terms of
    $c$ and $d$ alone. As a test, centred data should give 1.
    """,
    inputs=mean_and_deviation,
    forbid=["numpy.linalg.cond", "numpy.linalg.svd"],
    hints=[
        r"The diagonal entries are 1. The other two are the cosine of the angle between the"
        r" columns, $g = x^\top \mathbf 1 / (\lVert x \rVert \, \lVert \mathbf 1 \rVert)$.",
        r"$g = c / \sqrt{c^2 + d^2}$. Multiply the matrix by $(1, 1)$ and by $(1, -1)$.",
        r"The eigenvalues are $1 + g$ and $1 - g$, and the singular values of $X$ are their square"
        r" roots. Which is the larger if $c < 0$?",
    ],
    mistakes={
        "That is the condition number of XᵀX, which is κ². The singular values of X are the "
        "square roots of its eigenvalues.": edit("np.sqrt((1 + g) / (1 - g))", "(1 + g) / (1 - g)"),
        "For a negative mean your answer is below 1, which no condition number can be. The larger "
        "eigenvalue is 1 + |g|.": edit("abs(c)", "c"),
        "You have divided the smallest singular value by the largest.": edit(
            "(1 + g) / (1 - g)", "(1 - g) / (1 + g)"
        ),
        "That is the condition number of the columns as they stand, which depends on the units of "
        "x. Scale each to length 1 first.": body("""
            low, high = np.linalg.eigvalsh([[c**2 + d**2, c], [c, 1]])
            return np.sqrt(high / low)
        """),
    },
    alternatives=[body("return (np.hypot(c, d) + abs(c)) / d")],
)
def line_condition(c: float, d: float) -> float:
    """κ of the scaled columns x and 1, where x has mean c and standard deviation d."""
    g = abs(c) / np.sqrt(c**2 + d**2)
    return np.sqrt((1 + g) / (1 - g))


sheet.markdown(r"""
    Far from the origin, your formula comes close to $2\lvert c \rvert / d$. The next cell tries it
    on Longley's years, and on a minute of readings stamped in seconds since 1970.
""")
sheet.code("""
    longley = datasets.longley()
    if solved(line_condition):
        for name, x in [("years", longley.year), ("seconds", 1.7e9 + np.arange(60))]:
            estimate = 2 * x.mean() / x.std()
            print(f"{name}: κ = {line_condition(x.mean(), x.std()):.3g}, 2c/d = {estimate:.3g}")
""")
sheet.folded(
    "Open this if the second line looks wrong.",
    r"""
    You have met cancellation, if your formula was $\kappa^2 = (1 + g)/(1 - g)$ with the cosine
    $g = \lvert c \rvert / \sqrt{c^2 + d^2}$. For the seconds, $1 - g$ is about $5 \times 10^{-17}$,
    which is less than the gap between 1 and the number below it, so no digit is left. Multiply the
    top and the bottom of $(1 + g)/(1 - g)$ by $1 + g$, and the same formula becomes
    $\kappa = \big(\sqrt{c^2 + d^2} + \lvert c \rvert\big) / d$, in which nothing cancels.
    """,
)


def triangle_and_row(rng: Generator, size: int) -> tuple[Floats, Floats]:
    n = [2, 2, 3, 6][size - 1]
    return np.triu(numbers(rng, size, n, n + 1)), numbers(rng, size, n + 1)


@sheet.exercise(
    "One more row",
    kind="implementation",
    points=3,
    text=r"""
    You have reduced some data to the triangle $[R \;\; z]$, and a new row $[x^\top \;\; y]$
    arrives. There is no need to start again. A *rotation* is orthogonal too, and it is the handy
    tool when only two rows are involved. With $c^2 + s^2 = 1$, it replaces the rows $p$ and $q$ by

    $$c\,p + s\,q \qquad \text{and} \qquad -s\,p + c\,q .$$

    Let $p$ be the first row of the triangle, and $q$ the new row. Choose $c$ and $s$ so that the
    first entry of $q$ becomes zero and that of $p$ becomes *positive*. Then rotate what is left of
    $q$ with the second row of the triangle, to clear its second entry, and so on to the last row.
    Return the new triangle, and leave the arguments as they were. The diagonal of $R$ has no zeros.
    """,
    inputs=triangle_and_row,
    forbid=["numpy.linalg.qr", "numpy.linalg.cholesky"],
    hints=[
        r"At step $j$ you need $-s\,p_j + c\,q_j = 0$, so $(c, s)$ is a multiple of $(p_j, q_j)$.",
        r"Divide $(p_j, q_j)$ by its length, `np.hypot(p[j], q[j])`, to get $(c, s)$.",
        "Both new rows are made from the old ones. `T[j], q = c * T[j] + s * q, -s * T[j] + c * q`"
        " works out both before it stores either. Start with `T = triangle.copy()`.",
    ],
    mistakes={
        "You update the new row from the triangle's row after that has been rotated. Both must be "
        "made from the old rows, and `T[j]` is a view that changes along with `T`.": edit(
            "T[j].copy()", "T[j]"
        ),
        "The new row never changes. Each rotation alters both rows, and the next one starts from "
        "what is left.": edit("q = -s * p + c * q", "pass"),
        "One of the two sines needs a minus sign. Without it the step is no rotation, and clears "
        "nothing.": edit("-s * p", "s * p"),
        "You rotate the wrong way, so the new row's entry is not cleared. It becomes −s·pⱼ + c·qⱼ, "
        "which is zero when s has the sign of qⱼ.": edit("q[j] / length", "-q[j] / length"),
        "R is right, but z is as it was. The last column must be rotated with the others.": edit(
            "return T", "return np.column_stack([T[:, :-1], triangle[:, -1]])"
        ),
        "You stop one row early. The last row of the triangle needs its rotation too.": edit(
            "range(len(T))", "range(len(T) - 1)"
        ),
    },
    alternatives=[
        body("""
            M = np.vstack([triangle, row])
            for j in range(len(triangle)):
                angle = np.arctan2(M[-1, j], M[j, j])
                c, s = np.cos(angle), np.sin(angle)
                M[[j, -1]] = np.array([[c, s], [-s, c]]) @ M[[j, -1]]
            return M[:-1]
        """)
    ],
)
def add_row(triangle: Floats, row: Floats) -> Floats:
    """The new [R z], of shape (n, n + 1) like triangle. row is (n + 1,), with y last."""
    T, q = triangle.copy(), row
    for j in range(len(T)):
        p = T[j].copy()
        length = np.hypot(p[j], q[j])
        c, s = p[j] / length, q[j] / length
        T[j] = c * p + s * q
        q = -s * p + c * q
    return T


sheet.markdown("""
    These are Givens rotations. The next cell starts from Longley's first seven years, and uses
    yours to bring the fit up to date as each later year comes in. It ends on the chapter's answer,
    15.0619, by a very unsteady road.
""")
sheet.code("""
    if solved(add_row):
        rows = np.column_stack([longley.X, np.ones(16), longley.employed])
        T = np.linalg.qr(rows[:7], mode="r")
        for year, row in zip(longley.year[7:], rows[7:], strict=True):
            T = np.asarray(add_row(T, row))
            theta = np.linalg.solve(np.triu(T[:, :-1]), T[:, -1])
            print(f"up to {year:.0f}: slope of the deflator {theta[0]:9.4f}")
""")


def dependent_columns(rng: Generator, size: int) -> tuple[Floats, Floats, Floats]:
    m, n, rank = [(3, 2, 1), (4, 3, 2), (9, 4, 2), (20, 6, 4)][size - 1]
    unit = 1e-12 if size == 3 else 1.0
    X = numbers(rng, size, m, rank) @ numbers(rng, size, rank, n)
    return unit * X, unit * numbers(rng, size, m), numbers(rng, size, n)


@sheet.exercise(
    "The nearest of the tied answers",
    kind="derivation",
    points=3,
    text=r"""
    When columns are dependent, the chapter broke the tie by taking the $\theta$ nearest to zero.
    Often you know better, perhaps from last year's fit. Among all the $\theta$ that minimise
    $\lVert X\theta - y \rVert$, find the one that is nearest to a given `guess`.

    Derive a formula from the SVD of $X$, and type it in. Use $X$ as it is given, with no centring,
    scaling or added column. Count a singular value as zero if it is below $10^{-10} s_1$.
    """,
    inputs=dependent_columns,
    forbid=LSTSQ,
    edges={
        "A singular value counts as zero if it is below 1e-10 times the largest, and only then.": [
            (np.eye(3, 2) * [4, small], np.array([4, small, 1]), np.full(2, 2.0))
            for small in (3e-10, 6e-10)
        ]
    },
    hints=[
        r"Write $\theta = \text{guess} + d$. Which least-squares problem does $d$ solve?",
        r"$d$ is the minimum-norm solution for the response $y - X\,\text{guess}$, so (3.15) gives"
        r" it.",
        "After `U, s, Vt = np.linalg.svd(X, full_matrices=False)` and `keep = s > 1e-10 * s[0]`,"
        " the vectors that you need are `U[:, keep]` and the *rows* `Vt[keep]`.",
    ],
    mistakes={
        "That is the answer nearest to zero. The guess has played no part.": edit(
            "y - X @ guess", "y", "guess + ", ""
        ),
        "You add the guess to the minimum-norm answer, which spoils the fit. Solve for the part "
        "of y that the guess leaves unexplained.": edit("y - X @ guess", "y"),
        "That is the step from the guess. Add the guess back.": edit("guess + ", ""),
        "Your threshold is absolute, so data in small units lose every singular value. Compare "
        "each with s₁.": edit("1e-10 * s[0]", "1e-10"),
        "NumPy returns Vᵀ, so the vectors vⱼ are its rows. You have used its columns.": edit(
            "Vt[keep].T", "Vt[:, keep]"
        ),
        "You multiply by the singular values, which repeats the stretch. Divide, to undo it.": edit(
            "/ s[keep]", "* s[keep]"
        ),
    },
    alternatives=[
        edit("s > 1e-10", "s >= 1e-10"),
        body("""
            U, s, Vt = np.linalg.svd(X, full_matrices=False)
            t = [u @ y / sj if sj > 1e-10 * s[0] else v @ guess for u, sj, v in zip(U.T, s, Vt)]
            return Vt.T @ t
        """),
    ],
)
def nearest_solution(X: Floats, y: Floats, guess: Floats) -> Floats:
    """The least-squares solution nearest to guess (n,). X is (m, n), with m > n, and y is (m,)."""
    U, s, Vt = np.linalg.svd(X, full_matrices=False)
    keep = s > 1e-10 * s[0]
    amounts = U[:, keep].T @ (y - X @ guess) / s[keep]
    return guess + Vt[keep].T @ amounts


def abscissae_and_degree(rng: Generator, size: int) -> tuple[Floats, int]:
    m = [4, 6, 12, 30][size - 1]
    return np.sort(rng.choice(2 * m, m, replace=False)).astype(float) + 1, size + 1


@sheet.exercise(
    "Better columns for a polynomial",
    kind="investigation",
    points=3,
    text=r"""
    Here are three sets of columns that all give the polynomials of a certain degree.

    1. The powers $1, x, x^2, \dots$
    2. The powers $1, t, t^2, \dots$, where $t$ is $x$ shifted and scaled so that its smallest
       value is $-1$ and its largest is $1$.
    3. The *Chebyshev polynomials* of that $t$. They start with $T_0 = 1$ and $T_1 = t$, and go on
       by $T_{j+1} = 2t\,T_j - T_{j-1}$.

    **Predict:** the chapter showed that the second beats the first. Is it good enough at degree
    20? Return the three condition numbers, in this order, each with its columns scaled to length 1.
    You may use `np.linalg.cond`, which does no scaling of its own.
    """,
    inputs=abscissae_and_degree,
    compare=Close(rtol=1e-6, names=("κ for powers of x", "κ for powers of t", "κ for Chebyshev")),
    hints=[
        "A polynomial of degree $d$ has $d + 1$ columns. `np.vander(x, d + 1)` holds the powers.",
        "`t = 2 * (x - x.min()) / (x.max() - x.min()) - 1`. Build the third set in a list, starting"
        " from `[np.ones(len(t)), t]`.",
        "For each matrix `A`, take `np.linalg.cond(A / np.linalg.norm(A, axis=0))`.",
    ],
    mistakes={
        "The columns have not been scaled to length 1, so your figures include the false alarm "
        "that comes from their sizes. Each needs its own divisor.": edit(
            " / np.linalg.norm(A, axis=0)", ""
        ),
        "You have scaled the rows, which changes the problem. `axis=0` gives the lengths of the "
        "columns.": edit("axis=0", "axis=1, keepdims=True"),
        "You are one column short. Degree d needs d + 1, counting the ones.": edit(
            "x, degree + 1", "x, degree", "t, degree + 1", "t, degree", "degree - 1", "degree - 2"
        ),
        "Your t runs from 0 to 1. It should run from −1 to 1, so that it is centred.": edit(
            "2 * (x - x.min()) / (x.max() - x.min()) - 1", "(x - x.min()) / (x.max() - x.min())"
        ),
    },
    alternatives=[
        body("""
            t = np.interp(x, [x.min(), x.max()], [-1, 1])
            j = np.arange(degree + 1)
            found = []
            for A in x[:, None] ** j, t[:, None] ** j, np.cos(j * np.arccos(t)[:, None]):
                s = np.linalg.svd(A / np.sqrt((A**2).sum(axis=0)), compute_uv=False)
                found.append(s[0] / s[-1])
            return found
        """)
    ],
)
def basis_conditions(x: Floats, degree: int) -> tuple[float, ...]:
    """κ for the powers of x, the powers of t, and the Chebyshev polynomials. x is (m,)."""
    t = 2 * (x - x.min()) / (x.max() - x.min()) - 1
    T = [np.ones(len(t)), t]
    for _ in range(degree - 1):
        T.append(2 * t * T[-1] - T[-2])
    designs = np.vander(x, degree + 1), np.vander(t, degree + 1), np.column_stack(T)
    return tuple(np.linalg.cond(A / np.linalg.norm(A, axis=0)) for A in designs)


sheet.markdown("The next cell tries degrees 2 to 20, on the whole numbers from 1 to 100.")
sheet.code("""
    if solved(basis_conditions):
        import matplotlib.pyplot as plt

        degrees = range(2, 21)
        found = np.transpose([basis_conditions(np.arange(1.0, 101.0), d) for d in degrees])
        plt.figure(figsize=(6, 3))
        plt.semilogy(degrees, found[0], "o-", label="powers of x")
        plt.semilogy(degrees, found[1], "s-", label="powers of t")
        plt.semilogy(degrees, found[2], "^-", label="Chebyshev")
        plt.xticks(degrees[::2])
        plt.xlabel("degree")
        plt.ylabel("condition number")
        plt.legend()
        plt.show()
""")
sheet.folded(
    "Open this once you have seen the picture.",
    r"""
    Both kinds of power rise in a straight line on this scale, so $\kappa$ grows exponentially with
    the degree. Centring only halves the rate: at degree 20 it puts 7 digits at risk, against more
    than 14. The trouble is that $t^{18}$ and $t^{20}$ look alike, nearly zero except at the ends.

    Each Chebyshev polynomial swings between $-1$ and $1$ a different number of times, so no two
    look alike, and $\kappa$ stays below 10. All three sets describe the same curves. The
    ill-conditioning was never in the curves, but in how we chose to write them.
    """,
)
