"""Exercises on Newton's method and Gauss-Newton."""

from typing import Any

import numpy as np
from numpy.random import Generator

import lsqlearn as lsq
from lsqlearn.core.types import Floats
from lsqlearn.course.exercises.authoring import (
    Close,
    Iterates,
    Sheet,
    body,
    edit,
    numbers,
    points,
    positive,
)
from lsqlearn.course.exercises.sheets.nonlinear_inputs import (
    Function,
    problem_with_gain,
    saturating_problem,
    scalar_problem,
)

sheet = Sheet(
    "09-gauss-newton",
    "From Newton to Gauss-Newton",
    r"""
    You will differentiate two new models, write Gauss-Newton with a line search, and put an error
    bar on a quantity that is not one of the parameters. Then you will measure what the shortcuts
    that make a model linear really cost.

    As in the chapter, the residuals are $r = h - y$, their Jacobian $J$ has a row for each
    measurement and a column for each parameter, and the cost is $F = \tfrac12 \sum_i r_i^2$.
    """,
    imports="""
    import lsqlearn as lsq
    from lsqlearn import datasets
    """,
)


def peak_and_places(rng: Generator, size: int) -> tuple[Floats, Floats]:
    height, width = positive(rng, min(size, 2), 2)
    return points(rng, size)[0], np.array([height, rng.integers(1, 5), width])


@sheet.exercise(
    "The Jacobian of a peak",
    kind="derivation",
    points=2,
    text=r"""
    A line in a spectrum is often modelled as a peak of height $a$, centre $c$ and width $w$:

    $$h = a \exp\left(-\frac{(x - c)^2}{2w^2}\right), \qquad \theta = (a, c, w).$$

    Differentiate the residual $h - y$ with respect to each parameter on paper, and type in the
    Jacobian. Why does the function not need $y$?
    """,
    inputs=peak_and_places,
    hints=[
        r"$y$ is a constant, so it drops out. Put $u = (x - c)/w$, so that $h = a e^{-u^2/2}$.",
        r"$\partial h/\partial u = -u\,h$. Now find $\partial u/\partial c$ and"
        r" $\partial u/\partial w$. Both have a minus sign.",
        r"$\partial u/\partial c = -1/w$ and $\partial u/\partial w = -u/w$. Put the three columns"
        r" side by side with `np.column_stack`.",
    ],
    mistakes={
        "The column for c has the wrong sign: you have the derivative with respect to x. Moving "
        "the peak to the right raises the points on its right.": edit("h * u / w", "-h * u / w"),
        "The column for w has the wrong sign. A wider peak is higher everywhere but at its "
        "centre.": edit("h * u**2 / w", "-h * u**2 / w"),
        "The columns for c and w lack the height a. The higher the peak, the more it matters "
        "where it is.": edit("h = a * bell", "h = bell"),
        "The columns for c and w lack a factor 1/w, the inner derivative of (x − c)/w.": edit(
            "h * u / w", "h * u", "h * u**2 / w", "h * u**2"
        ),
        "The first column is h itself. Since h is a times the bell, its derivative with respect "
        "to a is the bell alone.": edit("[bell,", "[h,"),
    },
    alternatives=[
        body("""
            a, c, w = theta
            e = np.exp(-((x - c) ** 2) / (2 * w**2))
            return np.array([e, a * e * (x - c) / w**2, a * e * (x - c) ** 2 / w**3]).T
        """)
    ],
)
def peak_jacobian(x: Floats, theta: Floats) -> Floats:
    """The Jacobian, of shape (m, 3). x is (m,) and theta holds a, c and w."""
    a, c, w = theta
    u = (x - c) / w
    bell = np.exp(-(u**2) / 2)
    h = a * bell
    return np.column_stack([bell, h * u / w, h * u**2 / w])


def decay_and_guess(rng: Generator, size: int) -> tuple[Floats, Floats, Floats]:
    return *points(rng, size), positive(rng, size, 2) / [1, 10]


@sheet.exercise(
    "The Hessian of a decay",
    kind="derivation",
    points=2,
    text=r"""
    For a decay $h = a e^{-kx}$, with $\theta = (a, k)$, find the exact Hessian of the cost,

    $$H = J^\top J + \sum_i r_i \nabla^2 r_i.$$

    You need the two first derivatives of $h$, and its three different second derivatives.
    """,
    inputs=decay_and_guess,
    hints=[
        r"The columns of $J$ are $e^{-kx}$ and $-a x e^{-kx}$. Differentiate each of them with"
        r" respect to $a$ and to $k$.",
        r"$h$ is linear in $a$, so one second derivative is zero. The mixed one is $-x e^{-kx}$,"
        r" and it fills two places in the matrix.",
        r"The last is $a x^2 e^{-kx}$. Each entry of the second term is the dot product of $r$ with"
        r" one of these.",
    ],
    mistakes={
        "That is JᵀJ, Gauss-Newton's approximation. The exact Hessian also has the residuals "
        "times their second derivatives.": edit("J.T @ J + S", "J.T @ J"),
        "The second term has the wrong sign. JᵀJ does not care which way round the residual is, "
        "but this term does: r = h − y.": edit("a * e - y", "y - a * e"),
        "You add up the second derivatives as they are. Each must first be multiplied by its "
        "residual.": edit("a * e - y", "np.ones(len(y))"),
        "The mixed derivative is missing. The model is linear in a, but its slope in a, exp(−kx), "
        "still changes with k.": edit("r @ (-x * e)", "0.0"),
        "The second derivative with respect to k lacks the factor a. Each derivative of "
        "a·exp(−kx) in k brings down −x, and keeps the a.": edit("a * x**2 * e", "x**2 * e"),
        "That is the second term alone. Add JᵀJ.": edit("J.T @ J + S", "S"),
    },
    alternatives=[
        body("""
            a, k = theta
            H = np.zeros((2, 2))
            for u, v in zip(x, y):
                e = np.exp(-k * u)
                row = np.array([e, -a * u * e])
                H += np.outer(row, row) + (a * e - v) * e * np.array([[0, -u], [-u, a * u * u]])
            return H
        """)
    ],
)
def decay_hessian(x: Floats, y: Floats, theta: Floats) -> Floats:
    """The Hessian of F, of shape (2, 2). x and y are (m,), and theta holds a and k."""
    a, k = theta
    e = np.exp(-k * x)
    r = a * e - y
    J = np.column_stack([e, -a * x * e])
    mixed = r @ (-x * e)
    S = np.array([[0.0, mixed], [mixed, r @ (a * x**2 * e)]])
    return J.T @ J + S


@sheet.exercise(
    "Gauss-Newton, with a line search",
    kind="implementation",
    points=3,
    text=r"""
    Write Algorithm 9.1, with a simpler test than Armijo's: any lower cost will do. `residuals` and
    `jacobian` are functions of $\theta$. In each of `steps` iterations:

    1. Find the Gauss-Newton step $p$, which minimises $\lVert r + Jp \rVert$.
    2. Try $\eta = 1, \tfrac12, \tfrac14, \dots$ and take the first for which
       $F(\theta + \eta p) < F(\theta)$. Begin from 1 at every iteration. At a minimum no $\eta$
       will do, so stop halving once $\eta$ is below $10^{-10}$.
    3. Move to $\theta + \eta p$.

    Return the start and every iterate after it, as the rows of an array.
    """,
    inputs=lambda rng, size: (*saturating_problem(rng, size), 2 + size // 2),
    compare=Iterates(rtol=1e-6),
    edges={
        "At a minimum no η lowers the cost, so the halving must stop once η is below 1e-10.": [
            (*scalar_problem("θ − 1", lambda t: t - 1, np.ones_like, 1.0), 1)
        ],
        "A step is taken only if it lowers the cost. One that leaves it equal is halved.": [
            (*problem_with_gain(-1.25, 8, ceiling=8), 1)
        ],
        "A wild step may need many halvings. Go on until η is below 1e-10.": [
            (*scalar_problem("arctan θ", np.arctan, lambda t: 1 / (1 + t**2), 1e7), 1)
        ],
    },
    hints=[
        "`np.linalg.lstsq(J, -r)[0]` is the step. Work out `J` and `r` afresh in every iteration.",
        "Comparing the lengths of two residual vectors is the same as comparing their costs. The "
        "halving is a `while` loop inside the main loop, and only `eta` changes in it.",
        "`while norm(residuals(theta + eta * p)) >= norm(r) and eta > 1e-10: eta /= 2`. Then write "
        "`theta = theta + eta * p`, since `+=` would change the rows that you have already saved.",
    ],
    mistakes={
        "You take the full step even when it raises the cost. Halve η until the cost falls, and "
        "move by η·p.": edit("theta = theta + eta * p", "theta = theta + p"),
        "Your η never recovers: once halved, it stays small. Put it back to 1 at the start of "
        "every iteration.": edit(
            "        eta = 1.0\n", "", "path = [theta]", "path, eta = [theta], 1.0"
        ),
        "Your step points uphill, so the line search shrinks it to nothing. It must cancel the "
        "residuals: fit Jp to −r.": edit("(J, -r)", "(J, r)"),
        "You keep the Jacobian of the start. The model is not linear, so J changes with θ.": edit(
            "jacobian(theta)", "jacobian(path[0])"
        ),
        "You step along −Jᵀr, which is gradient descent. Gauss-Newton also solves with JᵀJ.": edit(
            "np.linalg.lstsq(J, -r)[0]", "-J.T @ r"
        ),
    },
    alternatives=[
        # Where no step helps, it does not matter just how small the last one is.
        edit("1e-10", "5e-11"),
        edit("1e-10", "2e-10"),
        body("""
            def cost(theta):
                return np.sum(residuals(theta) ** 2) / 2
            path = np.tile(theta, (steps + 1, 1))
            for k in range(steps):
                p = -np.linalg.pinv(jacobian(path[k])) @ residuals(path[k])
                trials = (path[k] + p / 2**j for j in range(34))
                path[k + 1] = next((t for t in trials if cost(t) < cost(path[k])), path[k])
            return path
        """),
        edit("np.linalg.lstsq(J, -r)[0]", "-np.linalg.solve(J.T @ J, J.T @ r)"),
    ],
)
def gauss_newton(residuals: Function, jacobian: Function, theta: Floats, steps: int) -> Floats:
    """The path, of shape (steps + 1, n). residuals(theta) is (m,) and jacobian(theta) is (m, n)."""
    path = [theta]
    for _ in range(steps):
        J, r = jacobian(theta), residuals(theta)
        p = np.linalg.lstsq(J, -r)[0]
        eta = 1.0
        while np.linalg.norm(residuals(theta + eta * p)) >= np.linalg.norm(r) and eta > 1e-10:
            eta /= 2
        theta = theta + eta * p
        path.append(theta)
    return np.array(path)


sheet.markdown("""
    Once it has passed, the next cell runs your solver on the Puromycin data, from K = 0.3. Full
    steps fail from there, as they did from 0.2 in the chapter's explorer.
""")
sheet.code("""
    treated = datasets.puromycin().where(treated=1)
    x, y = treated.concentration, treated.rate
    if solved(gauss_newton):
        path = gauss_newton(
            lambda p: p[0] * x / (p[1] + x) - y,
            lambda p: np.column_stack([x / (p[1] + x), -p[0] * x / (p[1] + x) ** 2]),
            np.array([200.0, 0.3]),
            6,
        )
        for V, K in np.asarray(path):
            print(f"V = {V:6.2f}   K = {K:.5f}")
""")


def fitted_enzyme(rng: Generator, size: int) -> tuple[Floats, Floats, Floats]:
    x, theta = 1 + points(rng, size)[0], positive(rng, size, 2)
    J = np.column_stack([x / (theta[1] + x), -theta[0] * x / (theta[1] + x) ** 2])
    noise = numbers(rng, size, len(x))
    return theta, J, noise - J @ np.linalg.lstsq(J, noise)[0]


@sheet.exercise(
    "The standard error of a ratio",
    kind="derivation",
    points=2,
    text=r"""
    At low concentration the enzyme's rate is about $(V/K)\,x$, so the ratio $f = V/K$ measures how
    efficient it is. You are given the fit $\hat\theta = (V, K)$, with $J$ and $r$ at that point.
    Find the standard error of $f$.

    Linearise once more, which is known as the *delta method*.
    A small error $e$ in $\theta$ makes an error of about $\nabla f^\top e$ in
    $f$. Work out the variance of that from the covariance matrix of $e$, which is (9.17) in the
    chapter.
    """,
    inputs=fitted_enzyme,
    hints=[
        r"If $e$ has covariance $C$, then $b^\top e$ has variance $b^\top C\,b$, for fixed $b$.",
        r"Here $b = \nabla f = (1/K,\ -V/K^2)$.",
        r"$C = \sigma^2 (J^\top J)^{-1}$, with $\sigma^2 = \lVert r \rVert^2 / (m - 2)$. Take a"
        r" square root at the end.",
    ],
    mistakes={
        "You treat the errors in V and K as independent. They rise and fall together, and partly "
        "cancel in the ratio, so you need the whole covariance matrix.": edit(
            "b @ C @ b", "b**2 @ np.diag(C)"
        ),
        "You divide the sum of squares by m. Two parameters were fitted, which leaves m − 2 "
        "degrees of freedom.": edit("(len(r) - 2)", "len(r)"),
        "You divide the sum of squares by m − 1, as for a mean. Each fitted parameter uses up a "
        "degree of freedom, and there are two.": edit("len(r) - 2", "len(r) - 1"),
        "A sign in the gradient of V/K is wrong: the ratio falls as K rises.": edit("-V /", "V /"),
        "The noise level is missing. (JᵀJ)⁻¹ must be multiplied by σ², which the residuals "
        "estimate.": edit("variance * np", "np"),
        "You divide the error of V by the error of K. Errors do not combine as the values do: "
        "go through the gradient of V/K.": edit("b @ C @ b", "C[0, 0] / C[1, 1]"),
    },
    alternatives=[
        body("""
            V, K = theta
            C = np.linalg.pinv(J) @ np.linalg.pinv(J).T * np.sum(r**2) / (len(r) - 2)
            return V / K * np.sqrt(C[0, 0] / V**2 + C[1, 1] / K**2 - 2 * C[0, 1] / (V * K))
        """)
    ],
)
def ratio_stderr(theta: Floats, J: Floats, r: Floats) -> float:
    """The standard error of V / K. theta holds V and K, J is (m, 2) and r is (m,)."""
    V, K = theta
    variance = r @ r / (len(r) - 2)
    C = variance * np.linalg.inv(J.T @ J)
    b = np.array([1 / K, -V / K**2])
    return np.sqrt(b @ C @ b)


@sheet.given
def michaelis_menten(x: Any, V: Any, K: Any) -> Any:
    """The model of the chapter."""
    return V * x / (K + x)


def enzyme_runs(rng: Generator, size: int) -> tuple[Floats, Floats]:
    x = np.arange(1.0, [4, 5, 9, 20][size - 1])
    return x, np.round(michaelis_menten(x, rng.uniform(20, 40), 2) + rng.normal(0, 0.5, len(x)), 1)


@sheet.exercise(
    "Three ways to the top speed",
    kind="investigation",
    points=3,
    text=r"""
    The chapter made the enzyme's model linear by fitting $1/y$ against $1/x$. There is another way,
    named after Hanes: multiply that equation by $x$, and fit a line to $x/y$ against $x$.
    **Predict first:** what weights does this put on the runs? Will it do better or worse?

    Return three estimates of $V$: from the line through $(1/x, 1/y)$, from the line through
    $(x, x/y)$, and from `lsq.curve_fit` on the data as they are. Start that from
    $V = \max y$ and $K = \operatorname{median} x$. `lsq.ols(u, v).params` holds the slope and the
    intercept of a line.
    """,
    inputs=enzyme_runs,
    compare=Close(rtol=1e-5, names=("reciprocal estimate", "Hanes estimate", "direct estimate")),
    hints=[
        r"Write each line out: $1/h = (K/V)(1/x) + 1/V$, and then the same times $x$.",
        r"$x/h = (1/V)\,x + K/V$. So $1/V$ is the intercept of the first line, and the slope of"
        r" the second.",
        "`lsq.curve_fit(michaelis_menten, x, y, [y.max(), np.median(x)]).params[0]` is the third.",
    ],
    mistakes={
        "In Hanes's line, 1/V is the slope. Its intercept is K/V.": edit(
            "x / y).params[0]", "x / y).params[1]"
        ),
        "In the line through the reciprocals, 1/V is the intercept. Its slope is K/V.": edit(
            "1 / y).params[1]", "1 / y).params[0]"
        ),
        "The two lines give you 1/V. Turn each upside down.": edit(
            "reciprocal = 1 / ", "reciprocal = ", "hanes = 1 / ", "hanes = "
        ),
        "Your third number is K. The parameters come in the order of the model's arguments, with "
        "V first.": edit("direct.params[0]", "direct.params[1]"),
    },
    alternatives=[
        body("""
            direct = lsq.curve_fit(michaelis_menten, x, y, [y.max(), 1.0], method="gauss-newton")
            return 1 / np.polyfit(1 / x, 1 / y, 1)[1], 1 / np.polyfit(x, x / y, 1)[0], direct["V"]
        """)
    ],
)
def top_speeds(x: Floats, y: Floats) -> tuple[float, float, float]:
    """V by reciprocals, by Hanes's line and by a direct fit. x and y are (m,), and positive."""
    reciprocal = 1 / lsq.ols(1 / x, 1 / y).params[1]
    hanes = 1 / lsq.ols(x, x / y).params[0]
    direct = lsq.curve_fit(michaelis_menten, x, y, [y.max(), np.median(x)])
    return reciprocal, hanes, direct.params[0]


sheet.markdown("""
    One data set cannot say which is best. The next cell simulates 500 repeats of the Puromycin
    experiment, with a true V of 212.7 and the same noise in every run.
""")
sheet.code("""
    if solved(top_speeds):
        noise = 10.9 * np.random.default_rng(0).standard_normal((500, len(x)))
        found = np.array([top_speeds(x, michaelis_menten(x, 212.7, 0.0641) + e) for e in noise])
        for name, V in zip(["reciprocals", "Hanes", "direct"], found.T, strict=True):
            low, high = np.percentile(V, [5, 95])
            print(f"{name:12} 90% of the estimates lie between {low:.0f} and {high:.0f}")
""")
sheet.folded(
    "Open this once you have seen the results.",
    """
    The reciprocals scatter about three times as widely as the direct fit, and Hanes's line only a
    little more widely. Its residual is $x_i$ times the one in (9.4), so its weights are about
    $x_i^2 / y_i^4$. The factor $x_i^2$ gives back to the fast runs the say that the reciprocals
    took from them, and those are the runs that show $V$. The direct fit is the best of the three,
    because its equal weights are the ones that match this noise.
    """,
)
