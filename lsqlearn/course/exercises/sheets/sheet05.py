"""Exercises on gradient descent."""

import numpy as np
from numpy.random import Generator

import lsqlearn as lsq
from lsqlearn.core.types import Floats, Ints
from lsqlearn.course.exercises.authoring import Close, Iterates, Sheet, body, design, edit, numbers

sheet = Sheet(
    "05-gradient-descent",
    "Gradient descent",
    r"""
    You will carry the chapter's learning rates over to another convention, and work out how noisy
    a batch is. Then you will write stochastic gradient descent, and try two ways of getting below
    its noise floor.

    As in the chapter, $X$ has $m$ rows $x_i$ and $n$ columns, the residuals are $r = X\theta - y$,
    and the cost is $F(\theta) = \tfrac12 \sum_i r_i^2$. Use $X$ as it is given throughout: add no
    column, and do not standardise it.
    """,
    imports="""
    import lsqlearn as lsq
    from lsqlearn import datasets
    """,
)


@sheet.exercise(
    "Rates for the mean squared error",
    kind="derivation",
    points=2,
    text=r"""
    Machine-learning libraries often descend on the *mean squared error*, which has no half:

    $$G(\theta) = \frac1m \sum_i r_i^2, \qquad \theta \leftarrow \theta - \eta\,\nabla G .$$

    Redo section 3 of the chapter for this cost. By what factor does a step multiply the error in
    each mode? From that, find three numbers: the rate above which the descent diverges, the best
    rate, and the largest size of any mode's factor at that best rate.
    `np.linalg.svd(X, compute_uv=False)` gives the singular values, largest first.
    """,
    inputs=lambda rng, size: design(rng, min(size + 1, 4))[:1],
    compare=Close(names=("limit", "best rate", "factor")),
    hints=[
        r"Write $G$ as a multiple of $F$. Its gradient is the same multiple of $X^\top r$.",
        r"$G = 2F/m$, so a step multiplies mode $j$ by $1 - 2\eta s_j^2/m$.",
        r"The curvatures are now $2s_j^2/m$. Put the largest and the smallest of them into"
        r" (5.6) and (5.7).",
    ],
    mistakes={
        "Those are the rates for F, half the sum of squares. The gradient of G is 2/m times "
        "that of F, and so are its curvatures.": edit("2 * s**2 / len(X)", "s**2"),
        "Your rates are twice too large. G has no ½ to cancel the 2 that comes down from the "
        "square.": edit("2 * s**2", "s**2"),
        "The curvatures come from XᵀX, so they hold the squares of the singular values of X.": edit(
            "s**2", "s"
        ),
        "Your limit comes from the flattest mode. It is the steepest that overshoots first.": edit(
            "2 / L,", "2 / mu,"
        ),
        "1/L is best for the steepest mode alone. A larger rate helps the flattest, until the "
        "two factors are equal in size and opposite in sign.": edit(
            "2 / (L + mu), (L - mu) / (L + mu)", "1 / L, 1 - mu / L"
        ),
    },
    alternatives=[
        body("""
            values = np.linalg.eigvalsh(X.T @ X / len(X))
            best = 1 / (values[0] + values[-1])
            return 1 / values[-1], best, np.abs(1 - 2 * best * values).max()
        """)
    ],
)
def mean_square_rates(X: Floats) -> tuple[float, float, float]:
    """The limit on the rate, the best rate, and the factor at the best rate. X is (m, n)."""
    s = np.linalg.svd(X, compute_uv=False)
    curvatures = 2 * s**2 / len(X)
    L, mu = curvatures[0], curvatures[-1]
    return 2 / L, 2 / (L + mu), (L - mu) / (L + mu)


def guess_and_batch_size(rng: Generator, size: int) -> tuple[Floats, Floats, Floats, int]:
    X, y = design(rng, size)
    return X, y, numbers(rng, size, X.shape[1]), int(rng.integers(2, len(y)))


@sheet.exercise(
    "The noise of a batch, exactly",
    kind="derivation",
    points=2,
    text=r"""
    The chapter estimated the noise near the minimum, in one mode. Find it exactly, at any $\theta$.
    Draw $b$ rows independently, with repeats allowed, and form

    $$\tilde g = \frac mb \sum_{i \in B} r_i x_i .$$

    What is $\mathrm E\,\lVert \tilde g - \nabla F \rVert^2$, the mean squared length of its error?
    Give a formula, since a simulation would not be accurate enough. You will need two facts: a
    variance is the mean square minus the square of the mean, and the variances of independent
    draws add. Both hold for squared lengths too, since they hold for each entry.
    """,
    inputs=guess_and_batch_size,
    hints=[
        r"Begin with $b = 1$. Then $\tilde g$ is one of the $m$ vectors $m\,r_i x_i$, each with"
        r" probability $1/m$. What is its mean, and what is its mean squared length?",
        r"For $b = 1$ the answer is $m \sum_i r_i^2 \lVert x_i \rVert^2 - \lVert \nabla F"
        r" \rVert^2$.",
        r"A batch is the average of $b$ such draws. Summing multiplies the variance by $b$, and"
        r" dividing by $b$ divides it by $b^2$.",
    ],
    mistakes={
        "That uses the mean square of a draw, not its variance. They agree only at the minimum, "
        "where the mean, ∇F, is zero.": edit(" - gradient @ gradient", ""),
        "Your mean square lacks a factor of m. One draw is m·rᵢxᵢ, whose square has m², and its "
        "probability of 1/m takes back only one of them.": edit("len(y) * r**2", "r**2"),
        "That is the noise of a single row. Averaging b of them lowers it.": edit(" / b", ""),
        "Dividing a sum by b divides its variance by b², but the sum of b draws had b times the "
        "variance to begin with.": edit("/ b", "/ b**2"),
        "It is the typical size of the error that falls as 1/√b. Its mean square falls as "
        "1/b.": edit("/ b", "/ np.sqrt(b)"),
        "That is right for b different rows, where the noise vanishes at b = m. Here the draws "
        "are independent, and may repeat.": edit("/ b", "/ b * (len(y) - b) / (len(y) - 1)"),
    },
    alternatives=[
        body("""
            draws = len(y) * (X @ theta - y)[:, None] * X
            return draws.var(axis=0).sum() / b
        """)
    ],
)
def batch_noise(X: Floats, y: Floats, theta: Floats, b: int) -> float:
    """The mean squared length of a batch gradient's error. X is (m, n), y (m,) and theta (n,)."""
    r = X @ theta - y
    gradient = X.T @ r
    mean_square = len(y) * r**2 @ np.sum(X**2, axis=1)
    return (mean_square - gradient @ gradient) / b


def _safe_rate(X: Floats) -> float:
    return float(f"{0.5 / np.sum(X**2):.1g}")


def shuffled_run(rng: Generator, size: int) -> tuple[Floats, Floats, Ints, int, float]:
    """The batch size leaves a short last batch, except in the largest case, where it is 1."""
    X, y = design(rng, size)
    orders = np.array([rng.permutation(len(y)) for _ in range(size + 1)])
    return X, y, orders, [2, 3, 4, 1][size - 1], _safe_rate(X)


@sheet.exercise(
    "Your own SGD",
    kind="implementation",
    points=4,
    text=r"""
    Write the whole method, with a rate that decays at every *step*. So that your run can be
    checked, the shuffling has been done for you: `orders` has a row for each epoch, which lists the
    row numbers of $X$ in the order in which to use them.

    Start from $\theta = 0$. Cut each order into batches of $b$, of which the last may be short.
    Number the steps $t = 0, 1, 2, \dots$, counting straight on from one epoch to the next, and take

    $$\theta \leftarrow \theta - \frac{\eta}{\sqrt{1 + t}} \, \frac mb \sum_{i \in B} r_i x_i .$$

    A short batch keeps the same factor $m/b$. Return the path: the start, and then $\theta$ after
    every step. (These rates tend to zero and add up to infinity, and unlike (5.20) they need no
    knowledge of $\mu$.)
    """,
    inputs=shuffled_run,
    compare=Iterates(),
    hints=[
        "You need two loops: one over the rows of `orders`, and within it one over the batches.",
        "`range(0, m, b)` gives the place where each batch starts, and a slice that runs past the "
        "end of an array is cut short for you.",
        "With `rows = order[first : first + b]`, the sum is `X[rows].T @ (X[rows] @ theta - "
        "y[rows])`. Append each new `theta` to a list, whose length also tells you `t`.",
    ],
    mistakes={
        "You drop the last batch when it is short, so its rows are never used in that epoch.": edit(
            "range(0, m, b)", "range(0, m - b + 1, b)"
        ),
        "Neighbouring batches share a row. A slice already leaves out its end, so "
        "`first : first + b` holds b rows.": edit("first + b]", "first + b + 1]"),
        "You scale the short batch by its own length, which gives its rows more say than the "
        "others. Keep the factor m/b.": edit("m / b", "m / len(rows)"),
        "You average over the batch, which estimates the gradient of F/m. For F itself, the "
        "factor is m/b.": edit("m / b", "1 / b"),
        "You take the rows as they stand in X. Look their numbers up in this epoch's order.": edit(
            "order[first", "np.arange(m)[first"
        ),
        "Your count of steps starts again in each epoch, so the rate jumps back up, and never "
        "tends to zero.": edit("t = len(path) - 1", "t = first // b"),
        "Your rate never decays. Divide it by √(1 + t).": edit("eta / np.sqrt(1 + t)", "eta"),
    },
    alternatives=[
        body("""
            m, n = X.shape
            batches = [rows for order in orders for rows in np.split(order, range(b, m, b))]
            path = np.zeros((len(batches) + 1, n))
            for t, rows in enumerate(batches):
                pull = sum((X[i] @ path[t] - y[i]) * X[i] for i in rows)
                path[t + 1] = path[t] - eta * m * pull / (b * (1 + t) ** 0.5)
            return path
        """)
    ],
)
def sgd(X: Floats, y: Floats, orders: Ints, b: int, eta: float) -> Floats:
    """The path, of shape (steps + 1, n). X is (m, n), y is (m,) and orders is (epochs, m)."""
    m, n = X.shape
    theta = np.zeros(n)
    path = [theta]
    for order in orders:
        for first in range(0, m, b):
            rows = order[first : first + b]
            estimate = m / b * X[rows].T @ (X[rows] @ theta - y[rows])
            t = len(path) - 1
            theta = theta - eta / np.sqrt(1 + t) * estimate
            path.append(theta)
    return np.array(path)


sheet.markdown("""
    Once it has passed, the next cell runs it on the diabetes data, standardised and with the mean
    taken out of `y`. Try other rates and batch sizes. How large can the first rate be?
""")
sheet.code("""
    data = datasets.diabetes()
    Z = data.X - data.X.mean(axis=0)
    Z, score = Z / np.linalg.norm(Z, axis=0), data.y - data.y.mean()
    least = lsq.ols(Z, score, intercept=False).cost
    generator = np.random.default_rng(0)
    shuffles = np.array([generator.permutation(len(Z)) for _ in range(60)])

    if solved(sgd):
        import matplotlib.pyplot as plt

        costs = np.sum((np.array(sgd(Z, score, shuffles, 8, 0.3)) @ Z.T - score) ** 2, axis=1) / 2
        plt.figure(figsize=(6, 3))
        plt.loglog(np.arange(1, len(costs)), costs[1:] / least - 1)
        plt.xlabel("step")
        plt.ylabel("excess cost / least cost")
        plt.show()
""")


def anchored_run(rng: Generator, size: int) -> tuple[Floats, Floats, Floats, Ints, float]:
    X, y = design(rng, size)
    return X, y, numbers(rng, size, X.shape[1]), rng.permutation(len(y)), _safe_rate(X)


@sheet.exercise(
    "An epoch of SVRG",
    kind="implementation",
    points=3,
    text=r"""
    The chapter derived SVRG, and left the running of it to the library. Write one epoch of it
    yourself, with batches of one row and a constant rate $\eta$.

    Start at $\theta = a$, the anchor. For each row number $i$ in `order`, step against the estimate
    (5.21) with $b = 1$. Return the path: the anchor, and then $\theta$ after every step.
    **Predict first:** what will the path be if the anchor is the least-squares answer?
    """,
    inputs=anchored_run,
    compare=Iterates(),
    hints=[
        r"The exact gradient $\nabla F(a)$ is computed once, before the loop. It is the only place"
        r" where $y$ is used.",
        r"With $b = 1$, the estimate is $\nabla F(a) + m\,x_i\,x_i^\top(\theta - a)$.",
        r"$x_i^\top(\theta - a)$ is one number, `X[i] @ (theta - anchor)`. Multiply `X[i]` by it.",
    ],
    mistakes={
        "That is plain SGD. Each row should report only the change in its gradient since the "
        "anchor, and the exact gradient at the anchor supplies the rest.": edit(
            "exact + change", "len(y) * (X[i] @ theta - y[i]) * X[i]"
        ),
        "One row's change stands for those of all m rows, so it needs the factor m. Without it "
        "the estimate is biased towards the old gradient.": edit("len(y) * ", ""),
        "You add the row's whole gradient to the exact one, which counts the gradient twice on "
        "average. Subtract the gradient that the row had at the anchor.": edit(
            "X[i] @ (theta - anchor)", "X[i] @ theta - y[i]"
        ),
        "All your steps are the same, as if θ − a were always zero. The anchor must stay where it "
        "is while θ moves.": edit("exact + change", "exact"),
    },
    alternatives=[
        edit("X[i] @ (theta - anchor)", "(X[i] @ theta - y[i]) - (X[i] @ anchor - y[i])")
    ],
)
def anchored_epoch(X: Floats, y: Floats, anchor: Floats, order: Ints, eta: float) -> Floats:
    """The path, of shape (m + 1, n). X is (m, n), y and order are (m,), and anchor is (n,)."""
    exact = X.T @ (X @ anchor - y)
    theta, path = anchor, [anchor]
    for i in order:
        change = len(y) * (X[i] @ (theta - anchor)) * X[i]
        theta = theta - eta * (exact + change)
        path.append(theta)
    return np.array(path)


sheet.markdown("""
    At the answer, both terms of the estimate are zero, so the path stays where it is. The next
    cell chains your epochs together, each anchored where the last one ended.
""")
sheet.code("""
    if solved(anchored_epoch):
        point = np.zeros(Z.shape[1])
        for done, shuffle in enumerate(shuffles, start=1):
            point = np.array(anchored_epoch(Z, score, point, shuffle, 0.02))[-1]
            if done % 10 == 0:
                excess = np.sum((Z @ point - score) ** 2) / 2 / least - 1
                print(f"epoch {done}: excess cost / least cost = {excess:.1e}")
""")


def cloud_of_guesses(rng: Generator, size: int) -> tuple[Floats, Floats, Floats]:
    X, y = design(rng, size)
    return X, y, numbers(rng, size, size + 1, X.shape[1])


@sheet.exercise(
    "The middle of the cloud",
    kind="investigation",
    points=3,
    text=r"""
    At a constant rate the iterates wander *around* the answer. So perhaps we need not stop them
    wandering, and could take their average instead. **Predict first:** can the average of some
    iterates ever have a higher cost than they have on average? If one iterate is 2% above the least
    cost, how far above it is the average of thousands?

    Write the measuring tool. Given iterates as the rows of `thetas`, return two numbers: the mean
    of their excess costs, and the excess cost of their mean. Give each as a share of the least
    cost, $(F - \hat F)/\hat F$. `lsq.ols(X, y, intercept=False).cost` is $\hat F$.
    """,
    inputs=cloud_of_guesses,
    compare=Close(names=("mean of the excesses", "excess of the mean")),
    hints=[
        r"Write a small function that gives $F(\theta)/\hat F - 1$ for one $\theta$, and use it"
        r" for both numbers.",
        "The mean of the rows is `thetas.mean(axis=0)`.",
    ],
    mistakes={
        "Your least cost is that of a fit with an intercept, which X does not have. Pass "
        "`intercept=False`.": edit(", intercept=False", ""),
        "Those are the whole costs, as multiples of the least. The excess is what lies above "
        "it.": edit(" - 1", ""),
        "Your cost lacks its ½, but the library's least cost has one.": edit(" / 2", ""),
        "The two are the wrong way round. The first averages the costs, and the second averages "
        "the iterates.": edit("return typical, averaged", "return averaged, typical"),
    },
    alternatives=[
        body("""
            best = np.linalg.lstsq(X, y, rcond=None)[0]
            gaps, least = (thetas - best) @ X.T, np.sum((X @ best - y) ** 2)
            return (gaps**2).sum() / len(gaps) / least, (gaps.mean(axis=0) ** 2).sum() / least
        """)
    ],
)
def averaging_gain(X: Floats, y: Floats, thetas: Floats) -> tuple[float, float]:
    """The mean of the excesses, and the excess of the mean. X is (m, n) and thetas is (k, n)."""
    least = lsq.ols(X, y, intercept=False).cost

    def excess(theta: Floats) -> float:
        return np.sum((X @ theta - y) ** 2) / 2 / least - 1

    typical = float(np.mean([excess(theta) for theta in thetas]))
    averaged = excess(thetas.mean(axis=0))
    return typical, averaged


sheet.markdown("""
    The next cell runs the library's descent at a constant rate, throws away the first half of
    the run, and hands your tool the rest. Try other rates too.
""")
sheet.code("""
    if solved(averaging_gain):
        for epochs in [8, 80, 600]:
            run = lsq.gradient_descent(
                Z,
                score,
                batch_size=8,
                learning_rate=0.05,
                epochs=epochs,
                intercept=False,
                schedule="constant",
                record="batch",
                strict=False,
            )
            tail = run.history.params[len(run.history) // 2 :]
            one, mean = averaging_gain(Z, score, tail)
            print(f"{len(tail):6} iterates: a typical one {one:.1e}, their average {mean:.1e}")
""")
sheet.folded(
    "Open this once you have measured it.",
    r"""
    The average is never worse. Write each error as the mean error plus a deviation,
    $e = \bar e + d$, and average $\tfrac12 \lVert Xe \rVert^2$. The deviations have mean zero, so
    the cross term drops out, which leaves $\tfrac12 \lVert X\bar e \rVert^2$ plus the mean of
    $\tfrac12 \lVert Xd \rVert^2$. Averaging removes the whole of that second term.

    A typical iterate stays about 2% above the least cost however long the run. The average keeps
    improving, and in the longest run it is more than a thousand times closer. This is
    *Polyak-Ruppert averaging*, and it needs room for only one more vector.

    It removes scatter, but not an error that all the iterates share. In the shortest run the
    flattest mode has not yet arrived, and no averaging can hurry it.
    """,
)
