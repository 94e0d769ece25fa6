"""Exercises on robust losses and IRLS."""

import math

import numpy as np
from numpy.random import Generator

import lsqlearn as lsq
from lsqlearn.core.types import Floats, Ints
from lsqlearn.course.exercises.authoring import (
    Close,
    Iterates,
    Sheet,
    body,
    edit,
    numbers,
    positive,
)

sheet = Sheet(
    "12-robust-losses",
    "Robust losses and IRLS",
    r"""
    You will work out a fifth loss, find a formula for the price of Huber's, and solve his equations
    exactly. Then you will write IRLS for rows of unequal precision, and measure how many outliers
    it can bear.

    As in the chapter, the residuals are $r = X\theta - y$. A loss $\rho$ has the score function
    $\psi = \rho'$, the weight $w = \psi(r)/r$ and the threshold $c$.
    """,
    imports="""
    import math

    import lsqlearn as lsq
    from lsqlearn import datasets
    """,
)


def residuals_and_bend(rng: Generator, size: int) -> tuple[Floats, float]:
    sizes = positive(rng, size, 2 * size)
    return np.append(sizes * np.resize([-1, 1], 2 * size), 0.0), float(positive(rng, size))


@sheet.exercise(
    "A fifth loss",
    kind="derivation",
    points=2,
    text=r"""
    The loss that is known as *Fair* is

    $$\rho(r) = c^2 \left( \frac{\lvert r \rvert}{c}
    - \log\left(1 + \frac{\lvert r \rvert}{c}\right) \right).$$

    Find its score and its weight on paper, simplify them, and type them in. They must hold for
    negative residuals too, and at $r = 0$, where the weight is 1.

    Then decide from your formulas: is this loss redescending, and does the chapter's proof that
    IRLS lowers the cost apply to it?
    """,
    inputs=residuals_and_bend,
    compare=Close(names=("score", "weight")),
    hints=[
        r"Take $r > 0$ first, so that the bars can go. The derivative of $\log(1 + r/c)$ is"
        r" $1/(c + r)$.",
        r"For $r > 0$, $\psi = c - c^2/(c + r)$. Put that over one denominator, and a factor $r$"
        r" appears, which cancels in the weight.",
        r"The weight is $c/(c + r)$ for $r > 0$, and it must be the same at $-r$ as at $r$. Compute"
        r" it first, and multiply by $r$ to get the score.",
    ],
    mistakes={
        "Your formulas hold only for positive residuals. The loss is symmetric, so the weight "
        "depends on |r|.": edit("np.abs(r)", "r"),
        "The weight is right, but the score has lost its sign. It is the derivative of a "
        "symmetric loss, so ψ(−r) = −ψ(r).": edit("w * r, w", "w * np.abs(r), w"),
        "Both are too small by a factor c². The loss has c² in front, which makes it r²/2 near "
        "zero.": edit("w * r, w", "w * r / c**2, w / c**2"),
        "The score is right, but dividing it by r gives 0/0 at r = 0. Cancel the r on paper "
        "first.": edit("w * r, w", "w * r, w * r / r"),
        "The score is right, but your weight is its derivative, ψ′. The weight is the ratio "
        "ψ(r)/r.": edit("w * r, w", "w * r, w**2"),
    },
    alternatives=[body("return np.sign(r) * (c - c**2 / (c + abs(r))), c / (c + abs(r))")],
)
def fair_loss(r: Floats, c: float) -> tuple[Floats, Floats]:
    """The score ψ and the weight of each residual. All three arrays are (m,)."""
    w = 1 / (1 + np.abs(r) / c)
    return w * r, w


sheet.folded(
    "Open this once you have decided.",
    r"""
    The score rises towards $c$ and never turns back, so the loss is not redescending. It is convex,
    like Huber's, and needs no robust start. The weight falls as $\lvert r \rvert$ grows, so the
    proof applies.
    """,
)


@sheet.exercise(
    "The price of Huber's loss",
    kind="derivation",
    points=2,
    text=r"""
    The chapter found efficiencies by summing over a grid. For Huber's loss, with $c = k$, there is
    a formula. Start from

    $$\text{efficiency} = \frac{\mathrm E[\psi']^2}{\mathrm E[\psi^2]}, \qquad
    \mathrm E[f] = \int_{-\infty}^{\infty} f(z)\,\varphi(z)\,dz, \qquad
    \varphi(z) = \frac{e^{-z^2/2}}{\sqrt{2\pi}},$$

    and split each integral at $\pm k$. Write your answer in terms of $k$, $\varphi(k)$ and the
    area $A = \int_{-k}^{k} \varphi(z)\,dz$, which is `math.erf(k / math.sqrt(2))`. The whole area
    under $\varphi$ is 1. You can test your formula at $k = 1.345$.
    """,
    inputs=lambda rng, size: (round(float(rng.uniform(0.3, 2.5)), size + 1),),
    compare=Close(rtol=1e-6),
    hints=[
        r"$\psi'$ is 1 between $-k$ and $k$, and 0 outside. $\psi^2$ is $z^2$ inside, and $k^2$"
        r" outside.",
        r"Since $\varphi' = -z\varphi$, you can write $z^2\varphi = -z\varphi'$, and integrate it"
        r" by parts from $-k$ to $k$.",
        r"That integral is $A - 2k\varphi(k)$. The two tails together have the area $1 - A$.",
    ],
    mistakes={
        "You have left out the tails. A row with |z| > k still has the score ±k, and adds k² "
        "to the average of ψ².": edit(" + k**2 * (1 - area)", ""),
        "The average of ψ′ must be squared: it divides the error, so its square divides the "
        "variance.": edit("area**2 /", "area /"),
        "The integral of z²φ from −k to k is less than A. Integrating by parts leaves a term from "
        "the two ends.": edit("area - 2 * k * height", "area"),
        "Integrating by parts leaves a term at each of the two ends, and you have only one of "
        "them.": edit("2 * k * height", "k * height"),
        "That is the variance, relative to that of the mean. The efficiency is its reciprocal, "
        "and is at most 1.": edit("area**2 / mean_square", "mean_square / area**2"),
    },
    alternatives=[
        body("""
            from scipy.stats import norm
            tail = norm.sf(k)
            return (1 - 2 * tail) ** 2 / (1 + 2 * (k * k - 1) * tail - 2 * k * norm.pdf(k))
        """)
    ],
)
def huber_efficiency(k: float) -> float:
    """The efficiency of Huber's loss under normal noise, as a number between 0 and 1."""
    area = math.erf(k / math.sqrt(2))
    height = math.exp(-(k**2) / 2) / math.sqrt(2 * math.pi)
    mean_square = area - 2 * k * height + k**2 * (1 - area)
    return area**2 / mean_square


def rows_on_either_side(rng: Generator, size: int) -> tuple[Floats, Floats, float, Floats]:
    """Data that are built round a known Huber fit, so that ``side`` is the true one."""
    near, far, n = [(3, 1, 1), (4, 2, 2), (8, 3, 3), (25, 5, 4)][size - 1]
    c = float(positive(rng, size))
    side = np.append(np.zeros(near), np.resize([-1.0, 1.0], far))
    while True:
        X = numbers(rng, size, near + far, n)
        balance = np.linalg.lstsq(X[:near].T, -c * X.T @ side, rcond=None)[0]
        if np.linalg.cond(X[:near]) < 20 and 0.01 < np.abs(balance).max() < 0.99 * c:
            r = np.append(balance, side[near:] * (c + positive(rng, size, far)))
            return X, X @ numbers(rng, size, n) - r, c, side


@sheet.exercise(
    "Huber's fit in one step",
    kind="derivation",
    points=2,
    text=r"""
    IRLS only creeps up on Huber's fit. But suppose that you knew which rows end up beyond $c$:
    `side[i]` is $+1$ if $r_i > c$, and $-1$ if $r_i < -c$, and 0 otherwise. Then the estimating
    equation, $\sum_i \psi(r_i)\,x_i = 0$, is *linear* in $\theta$.

    Write it as a square system, and solve that. Use $X$ as it is given, with no column added.
    Notice which of the $y_i$ your formula never reads.
    """,
    inputs=rows_on_either_side,
    hints=[
        r"Split the sum in two. A near row has $\psi = x_i^\top\theta - y_i$, and a far one has"
        r" $\psi = c \cdot \text{side}_i$.",
        r"With $X_0$ and $y_0$ for the near rows, the equation is"
        r" $X_0^\top(X_0\theta - y_0) + c\,X^\top \text{side} = 0$.",
        "`near = side == 0` picks the rows, as in `X[near]`. Move everything that does not hold "
        r"$\theta$ to the right, and call `np.linalg.solve`.",
    ],
    mistakes={
        "That is least squares with the far rows deleted. Under Huber's loss each of them still "
        "has the score ±c.": edit(" - c * X.T @ side", ""),
        "The far rows' term has the wrong sign. It changes sign when it moves to the right-hand "
        "side.": edit("- c * X.T", "+ c * X.T"),
        "Your far rows have ψ = ±1. Beyond the threshold, ψ is ±c.": edit("c * X.T", "X.T"),
        "Your matrix is XᵀX over all the rows. A far row's score does not change with θ, so it "
        "adds nothing to the matrix.": edit("X[near].T @ X[near]", "X.T @ X"),
    },
    alternatives=[
        body("""
            W = np.diag(1.0 - abs(side))
            return np.linalg.inv(X.T @ W @ X) @ X.T @ (W @ y - c * side)
        """)
    ],
)
def huber_given_sides(X: Floats, y: Floats, c: float, side: Floats) -> Floats:
    """Huber's fit, of shape (n,). X is (m, n), and y and side are (m,)."""
    near = side == 0
    return np.linalg.solve(X[near].T @ X[near], X[near].T @ y[near] - c * X.T @ side)


def line_with_outliers(rng: Generator, size: int) -> tuple[Floats, Floats, Floats, Floats, int]:
    """The start is near enough for the outliers to lie beyond Tukey's bend from the first step."""
    m = [7, 9, 15, 31][size - 1]
    X, theta = np.column_stack([np.arange(m, dtype=float), np.ones(m)]), numbers(rng, size, 2)
    sigma = np.resize([1.0, 2.0], m)
    y = X @ theta + sigma * numbers(rng, size, m)
    y[rng.choice(m, size, replace=False)] += 100
    return X, y, sigma, theta + [0, 1], size + 1


@sheet.exercise(
    "Your own IRLS",
    kind="implementation",
    points=4,
    text=r"""
    In the chapter, all the good rows had the same noise. Here the noise of row $i$ is known to be
    proportional to $\sigma_i$, and a residual is suspicious only if it is large *for its own row*.
    So the cost is $\sum_i \rho(e_i)$, with $e_i = r_i/\sigma_i$.

    Write IRLS for that cost, with Tukey's biweight. At each step:

    1. Find the $e_i$, and their scale $s = \operatorname{median}\lvert e_i \rvert / 0.6745$, which
       is the median absolute deviation from zero, made to match a standard deviation.
    2. Give each $e_i$ Tukey's weight $w_i$, with $c = 4.685\,s$. Write the formula yourself.
    3. Move to the $\theta$ that minimises $\sum_i w_i e_i^2$, with those weights frozen.

    Take exactly `steps` steps, and return every iterate, with `start` in row 0. `X` already has its
    column of ones. You may use `np.linalg.lstsq` or `np.linalg.solve`.
    """,
    inputs=line_with_outliers,
    compare=Iterates(rtol=1e-3),
    hints=[
        r"Tukey's weight is $(1 - u^2)^2$ for $\lvert u \rvert \le 1$, with $u = e/c$, and zero"
        r" beyond. `np.where` can choose between the two.",
        r"$\sum_i w_i e_i^2 = \sum_i (w_i/\sigma_i^2)\,r_i^2$, so step 3 is weighted least squares"
        r" with the weights $w_i/\sigma_i^2$.",
        "With `root = np.sqrt(w) / sigma`, the new iterate is "
        "`np.linalg.lstsq(X * root[:, None], y * root, rcond=None)[0]`.",
    ],
    mistakes={
        "Beyond c, your weight rises again, so the outliers count most of all. Tukey's weight is "
        "zero for |u| > 1.": edit("np.maximum(1 - u**2, 0)", "(1 - u**2)"),
        "You scale the rows by w, which weights their squares by w². Scale them by √w.": edit(
            "np.sqrt(w)", "w"
        ),
        "Your weights are right, but the fit ignores σ. It must minimise Σ w·(r/σ)².": edit(
            "np.sqrt(w) / sigma", "np.sqrt(w)"
        ),
        "Your fit weights each r² by w/σ. The whole of e = r/σ is squared, so that must be w/σ², "
        "and the rows are scaled by √w/σ.": edit("np.sqrt(w) / sigma", "np.sqrt(w / sigma)"),
        "You judge the raw residuals, so a noisy row looks like an outlier. Divide by σ before you "
        "take the scale and the weights.": edit("(X @ path[-1] - y) / sigma", "X @ path[-1] - y"),
        "Your scale stays at its first value. Take it again from the new residuals at every "
        "step.": edit("np.abs(e)", "np.abs((X @ start - y) / sigma)"),
        "Your scale is the bare median. For normal noise that is only 0.6745 of the standard "
        "deviation, so divide by 0.6745.": edit(" / 0.6745", ""),
        "You measure the residuals from their own median. Here the scale is the median of |e| "
        "itself, so that a fit that is off centre has a large one.": edit(
            "np.abs(e)", "np.abs(e - np.median(e))"
        ),
    },
    alternatives=[
        body("""
            A, b, path = X / sigma[:, None], y / sigma, [start]
            for k in range(steps):
                e = A @ path[k] - b
                c = 4.685 * 1.4826 * np.median(abs(e))
                w = np.where(abs(e) < c, (1 - (e / c) ** 2) ** 2, 0)
                path.append(path[k] - np.linalg.solve(A.T * w @ A, A.T @ (w * e)))
            return path
        """)
    ],
)
def tukey_irls(X: Floats, y: Floats, sigma: Floats, start: Floats, steps: int) -> Floats:
    """The iterates, of shape (steps + 1, n). X is (m, n), y and sigma are (m,), start is (n,)."""
    path = [start]
    for _ in range(steps):
        e = (X @ path[-1] - y) / sigma
        scale = np.median(np.abs(e)) / 0.6745
        u = e / (4.685 * scale)
        w = np.maximum(1 - u**2, 0) ** 2
        root = np.sqrt(w) / sigma
        path.append(np.linalg.lstsq(X * root[:, None], y * root, rcond=None)[0])
    return np.array(path)


sheet.markdown("""
    Once it has passed, the next cell tries it on the phone calls, starting from the chapter's line.
    Suppose that the noise grows with the traffic, so that σ rises from 1 in 1950 to 6 in 1973.
""")
sheet.code("""
    calls = datasets.phone_calls()
    if solved(tukey_irls):
        years = calls.year - 1950
        noise = np.exp(0.08 * years)
        first = lsq.irls(years, calls.calls, loss="tukey").params
        steps = tukey_irls(np.column_stack([years, np.ones(24)]), calls.calls, noise, first, 50)
        theirs = lsq.irls(years, calls.calls, loss="tukey", weights=noise**-2, start=first)
        print("yours:   ", np.round(np.asarray(steps)[-1], 3))
        print("lsq.irls:", np.round(theirs.params, 3))
""")


def rows_to_spoil(rng: Generator, size: int) -> tuple[Floats, Floats, Ints, float]:
    m = [9, 11, 15, 21][size - 1]
    x = np.arange(float(m))
    y = x + np.round(rng.normal(size=m), size + 1)
    return x, y, rng.choice(np.arange(2, m - 1), 2, replace=False), float(size + 1)


@sheet.exercise(
    "How many outliers, and where?",
    kind="investigation",
    points=3,
    text=r"""
    The median withstands bad values in up to half of the rows. Does Huber's line? Take 40 evenly
    spaced points near a line, and add a huge error to more and more of the $y_i$. No $x$ is far
    out. **Predict first:** how many can you spoil before the slope is ruined, if you work outwards
    from the middle? And if you work inwards from one end?

    Then measure it. For $j = 0, 1, \dots,$ `len(order)`, add `error` to the $y$ of the first $j$
    rows that `order` lists, and record the slope `lsq.irls(x, spoilt).params[0]`. Leave the
    caller's `y` as it was.
    """,
    inputs=rows_to_spoil,
    compare=Close(rtol=1e-5),
    hints=[
        "There is one more slope than there are entries in `order`. The first is that of the "
        "unspoilt data.",
        "Start each round from `spoilt = y.copy()`. The rows to change are `order[:j]`.",
        "`spoilt[order[:j]] += error` changes them all at once, and does nothing when `j` is 0.",
    ],
    mistakes={
        "The first slope is missing. Begin with j = 0, when nothing is spoilt.": edit(
            "range(len", "range(1, len"
        ),
        "You spoil one row at a time. Round j must spoil all of the first j rows in `order`.": edit(
            "order[:j]", "order[max(j - 1, 0) : j]"
        ),
        "You spoil rows 0 to j − 1. The rows to spoil are the first j that `order` lists.": edit(
            "order[:j]", ":j"
        ),
        "You replace y by the error, where you should add the error to it.": edit("+=", "="),
        "Those are the slopes of least squares. Huber's fit is `lsq.irls`.": edit("irls", "ols"),
    },
    alternatives=[
        body("""
            spoilt, slopes = np.array(y), [lsq.irls(x, y).params[0]]
            for row in order:
                spoilt[row] += error
                slopes.append(lsq.irls(x, spoilt, loss="huber").params[0])
            return slopes
        """)
    ],
)
def slopes_when_spoilt(x: Floats, y: Floats, order: Ints, error: float) -> Floats:
    """Huber's slope as more rows are spoilt, of shape (len(order) + 1,). x and y are (m,)."""
    slopes = []
    for j in range(len(order) + 1):
        spoilt = y.copy()
        spoilt[order[:j]] += error
        slopes.append(lsq.irls(x, spoilt).params[0])
    return np.array(slopes)


sheet.markdown("""
    Once it has passed, the next cell runs the experiment. The true slope is 1, the noise is 1 and
    the error is 1,000.
""")
sheet.code("""
    if solved(slopes_when_spoilt):
        import matplotlib.pyplot as plt

        inputs = np.arange(40.0)
        honest = inputs + np.random.default_rng(0).normal(size=40)
        orders = {
            "outwards from the middle": np.argsort(np.abs(inputs - 19.4))[:20],
            "inwards from one end": np.arange(39, 19, -1),
        }
        plt.figure(figsize=(6, 3))
        for (label, rows), marker in zip(orders.items(), "os", strict=True):
            plt.plot(slopes_when_spoilt(inputs, honest, rows, 1000.0), marker=marker, label=label)
        plt.xticks(range(0, 21, 2))
        plt.xlabel("rows spoilt, of 40")
        plt.ylabel("Huber's slope")
        plt.legend()
        plt.show()
""")
sheet.folded(
    "Open this once you have seen the picture.",
    """
    Far fewer than half, in both cases. From one end, 7 rows do little harm and 8 ruin the fit. The
    rows at an end have the longest levers, even when no $x$ is far out. They tilt the line, the
    tilt raises the scale, and a larger scale gives them more influence still.

    From the middle, the slope holds up to 12 rows. After that it is right only when the number is
    even, so that the outliers balance. Print the intercept, and you will see that the whole line
    has been lifted by hundreds. Never judge a fit by one of its parameters.

    Try `loss="tukey"`, which takes the robust start. It still finds the line with 18 rows spoilt
    at one end.
    """,
)
