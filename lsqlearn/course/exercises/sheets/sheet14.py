"""Exercises on L1 regression and self-scaling."""

import numpy as np
from numpy.random import Generator
from scipy.optimize import linprog

from lsqlearn.core.types import Floats
from lsqlearn.course.exercises.authoring import (
    Close,
    Sheet,
    body,
    design,
    edit,
    numbers,
    points,
    positive,
)

sheet = Sheet(
    "14-from-l0-to-l1",
    "From L0 to L1",
    r"""
    You will find the exact step of an L1 fit along any direction, write a linear program of your
    own, and see what becomes of self-scaling when the box is not a cube. Then you will measure
    exactly how many outliers a line can withstand, and compare that with the chapter's guarantee.

    As in the chapter, the residuals are $r = X\theta - y$. Use each $X$ as it is given, with no
    column added.
    """,
    imports="""
    from scipy.optimize import linprog

    from lsqlearn import datasets
    """,
)


def residuals_and_rates(rng: Generator, size: int) -> tuple[Floats, Floats]:
    """Whole rates add up to an odd number, so that no level stretch makes two steps tie."""
    m = [3, 5, 9, 30][size - 1]
    while True:
        r, a = numbers(rng, size, m), numbers(rng, size, m)
        a[0] = -abs(a[0])
        if size == 3:
            a[1] = 0.0
        if size > 2 or np.abs(a).sum() % 2:
            return r, a


@sheet.exercise(
    "The best step",
    kind="implementation",
    points=2,
    text=r"""
    The chapter turned a line about a pin. More generally, move any model from $\theta$ to
    $\theta + tp$. Its residuals become $r_i + t a_i$, where $a = Xp$. Find the $t$ that minimises

    $$\sum_i \lvert r_i + t a_i \rvert .$$

    Do it exactly, with no grid and no solver. The step may be negative. So may the rates $a_i$, and
    some of them may be zero. You may assume that the minimum is at a single point.
    """,
    inputs=residuals_and_rates,
    edges={
        "Every row with a rate has a kink, and one with no rate only adds a constant.": [
            (np.array([0.0, 1, 2, 7, 9]), np.array([0.0, 1, 1, 1, 0])),
            (np.array([0.0, 1, 2, 7, 9]), np.array([0.0, -1, -1, -1, 0])),
        ]
    },
    hints=[
        "Each term is a V. Where is its kink, and how steep are its sides?",
        r"$\lvert r_i + t a_i \rvert = \lvert a_i \rvert \, \lvert t - t_i \rvert$ with"
        r" $t_i = -r_i / a_i$. A row with $a_i = 0$ only adds a constant.",
        "Sort the kinks with `np.argsort`, take `np.cumsum` of the weights in that order, and "
        "return the first kink at which it reaches half of the total.",
    ],
    mistakes={
        "That is the plain median of the kinks. A row with a large rate has a steeper V, and so "
        "has more votes: weight each kink by |a|.": edit(
            "np.abs(a[moving])", "np.ones(moving.sum())"
        ),
        "`np.median` gives every kink one vote. A row with a large rate has a steeper V, so you "
        "need a weighted median, with the weights |a|.": body(
            "return np.median(-r[a != 0] / a[a != 0])"
        ),
        "The kink of |r + t·a| is where r + t·a = 0, which is at t = −r/a. You have lost the "
        "minus sign.": edit("-r[moving]", "r[moving]"),
        "That step minimises the sum of squares. It is a weighted mean of the kinks, and absolute "
        "values call for a weighted median.": body("return -(a @ r) / (a @ a)"),
        "You have sorted the kinks, but not their weights. Use one `np.argsort` for both.": edit(
            "weights[order]", "weights"
        ),
        "The weights are |a|. A V is just as steep when its rate is negative.": edit(
            "np.abs(a[moving])", "a[moving]"
        ),
    },
    alternatives=[
        edit("passed >=", "passed >"),  # differs only where the minimum is not a single point
        body("return min(-r[a != 0] / a[a != 0], key=lambda t: np.abs(r + t * a).sum())"),
    ],
)
def best_step(r: Floats, a: Floats) -> float:
    """The t that minimises the sum of |r + t * a|. r and a are (m,)."""
    moving = a != 0
    kinks, weights = -r[moving] / a[moving], np.abs(a[moving])
    order = np.argsort(kinks)
    passed = np.cumsum(weights[order])
    return kinks[order][np.argmax(passed >= passed[-1] / 2)]


@sheet.exercise(
    "The narrowest band",
    kind="implementation",
    points=3,
    text=r"""
    How large must $\varepsilon$ be for *every* row to be an inlier of some model? That is the
    least possible value of $\max_i \lvert r_i \rvert$. Write it as a linear program, solve it, and
    return that $\varepsilon$.

    `linprog(cost, A, b, bounds=(None, None))` minimises `cost @ unknowns` subject to
    `A @ unknowns <= b`. Its result holds the unknowns in `.x`, and the minimum in `.fun`.
    """,
    inputs=design,
    compare=Close(rtol=1e-6, atol=1e-7),
    allow=["scipy.optimize.linprog"],
    hints=[
        r"L1 regression needed an extra unknown for each row. Here one, $\varepsilon$, serves all.",
        r"Minimise $\varepsilon$ subject to $X\theta - \varepsilon \le y$ and"
        r" $-X\theta - \varepsilon \le -y$.",
        "With `ones` of shape `(m, 1)`, the matrix is `np.block([[X, -ones], [-X, -ones]])`. The "
        "cost is zero for each parameter, and 1 for the last unknown.",
    ],
    mistakes={
        "Your parameters cannot go below zero. That is linprog's default, so pass "
        "`bounds=(None, None)`.": edit(", bounds=(None, None)", ""),
        "That is the band that least squares needs. Another model can have a smaller largest "
        "residual.": body("return np.abs(X @ np.linalg.lstsq(X, y)[0] - y).max()"),
        "Both halves of your right-hand side are y. The lower edge, −r ≤ ε, turns into "
        "−Xθ − ε ≤ −y.": edit("[y, -y]", "[y, y]"),
        "That is the whole height of the band. ε is measured from its middle to one edge.": edit(
            "return linprog", "return 2 * linprog"
        ),
    },
    alternatives=[
        body("""
            m, n = X.shape
            A = np.column_stack([-np.ones(2 * m), np.vstack([-X, X])])
            theta = linprog(np.eye(n + 1)[0], A, np.append(-y, y), bounds=(None, None)).x[1:]
            return np.abs(X @ theta - y).max()
        """)
    ],
)
def narrowest_band(X: Floats, y: Floats) -> float:
    """The least epsilon within which some model fits every row. X is (m, n) and y is (m,)."""
    m, n = X.shape
    ones = np.ones((m, 1))
    A, b = np.block([[X, -ones], [-X, -ones]]), np.concatenate([y, -y])
    return linprog(np.append(np.zeros(n), 1), A, b, bounds=(None, None)).fun


sheet.markdown("""
    Once it has passed, the next cell tries it on the stars. This fit is the opposite of robust:
    only the most extreme rows have any say in it.
""")
sheet.code("""
    stars = datasets.cyg_ob1()
    if solved(narrowest_band):
        design = np.column_stack([stars.log_temperature, np.ones(len(stars))])
        for name, coolest in [("all the stars", 0), ("without the giants", 3.6)]:
            kept = stars.log_temperature > coolest
            print(f"{name}: ε = {narrowest_band(design[kept], stars.log_light[kept]):.3f}")
""")


def row_and_box(rng: Generator, size: int) -> tuple[Floats, float, float, Floats]:
    """The row is an outlier, above the band or below it, except at size 3."""
    row = numbers(rng, size, size + 1)
    row[0] = -abs(row[0])
    r = rng.uniform(-0.9, 0.9) if size == 3 else (-1.0) ** size * rng.integers(3, 9)
    return row, float(r), 1.0, positive(rng, size, size + 1)


@sheet.exercise(
    "A box of another shape",
    kind="derivation",
    points=3,
    text=r"""
    The max-norm treats a change of 1 in any parameter alike. Suppose instead that parameter $j$ has
    a natural unit $b_j > 0$, and measure a move $\Delta$ of the model by

    $$\max_j \frac{\lvert \Delta_j \rvert}{b_j} .$$

    One row $x$, with no zero entries, has the residual $r$. Find the smallest move, by this
    measure, for which $\lvert r + x^\top \Delta \rvert \le \varepsilon$. Return its size $d$ and
    the move itself. With every $b_j = 1$ you should get (14.12) back.
    """,
    inputs=row_and_box,
    compare=Close(names=("d", "move")),
    edges={
        "A row inside the band needs no move, even if its residual is zero.": [
            (np.array([1.0, -2]), 0.0, 1.0, np.array([2.0, 3]))
        ]
    },
    hints=[
        r"A move of size $d$ has $\lvert \Delta_j \rvert \le d\,b_j$. What is the most that it can"
        " change the residual?",
        r"At the best corner of the box, term $j$ of $x^\top\Delta$ has size"
        r" $d\,b_j \lvert x_j \rvert$. Together the terms must remove the excess.",
        r"$d$ is the excess divided by $\sum_j b_j \lvert x_j \rvert$. Each $\Delta_j$ has size"
        r" $d\,b_j$, and the sign that makes $x_j \Delta_j$ oppose $r$.",
    ],
    mistakes={
        "You divide by b. A parameter with a large unit may move farther for the same d, so it "
        "does more to the residual: multiply.": edit("b @ np.abs(x)", "(1 / b) @ np.abs(x)"),
        "Your move takes the residual all the way to zero. It need only reach the edge of the "
        "band.": edit("max(abs(r) - epsilon, 0)", "abs(r)"),
        "A row inside the band gets a negative distance. It needs no move at all.": edit(
            "max(abs(r) - epsilon, 0)", "(abs(r) - epsilon)"
        ),
        "The distance is right, but the move makes the residual worse. xᵀΔ must have the opposite "
        "sign to r.": edit("-d *", "d *"),
        "The distance is right, but your move goes to the corner of a cube. Entry j may be as "
        "large as d·b[j].": edit("d * b *", "d *"),
    },
    alternatives=[
        edit("* np.sign(x)", "/ np.sign(x)"),  # x has no zeros
        body("""
            change = np.clip(r, -epsilon, epsilon) - r
            move = change * b * np.sign(x) / np.abs(b * x).sum()
            return np.abs(move / b).max(), move
        """),
    ],
)
def nearest_in_box(x: Floats, r: float, epsilon: float, b: Floats) -> tuple[float, Floats]:
    """The distance d, and the move, of shape (n,). x and b are (n,)."""
    d = max(abs(r) - epsilon, 0) / float(b @ np.abs(x))
    return d, -d * b * np.sign(r) * np.sign(x)


sheet.folded(
    "Open this once it has passed.",
    """
    The divisor is the 1-norm of the row after column $j$ has been multiplied by $b_j$. So choosing
    the shape of the box and choosing the units of the inputs are the same choice. That is why
    self-scaling gave different answers for the temperatures and for $u$.
    """,
)


def inputs_and_weights(rng: Generator, size: int) -> tuple[Floats, Floats, int]:
    x = points(rng, max(size, 2))[0]
    return x, positive(rng, size, len(x)), [1, 2, 3, 5][size - 1]


@sheet.exercise(
    "How many outliers, exactly?",
    kind="investigation",
    points=3,
    text=r"""
    The chapter's proof needed one fact: that no $k$ rows hold half of $\lVert v \rVert_1$, for any
    change $v$ in the scaled fitted values. It bounded their share by $\delta_k^2$. For a line we
    can find the largest share exactly. With plain numbers $x_i$ as the inputs and weights $c_i$,
    the worst change is always a turn about one of the points, $j$:

    $$v_i = c_i \, (x_i - x_j) .$$

    For each $j$, find the share of $\sum_i \lvert v_i \rvert$ that the $k$ largest sizes hold.
    Return the largest of those shares.

    **Predict first.** For the chapter's sixteen points, self-scaled, the theorem promised to
    withstand three outliers. Is the true number larger? And were the four giants of CYG OB1 few
    enough for plain L1 to be safe, had the other stars been exactly in line?
    """,
    inputs=inputs_and_weights,
    hints=[
        "For one pin `j`, the sizes are `c * np.abs(x - x[j])`.",
        "`np.sort(sizes)[-k:]` holds the k largest. Divide their sum by the sum of them all.",
        "Do that for every `j`, and take the maximum.",
    ],
    mistakes={
        "`np.sort` puts the smallest first, so you have taken the k smallest. The enemy picks "
        "the k largest.": edit("[-k:]", "[:k]"),
        "You have left out the weights, so this is the share for plain L1 whatever c is.": edit(
            "c * np.abs", "np.abs"
        ),
        "That is the share of the squares, which δ² bounds. L1 is decided by the sizes.": edit(
            "c * np.abs(x - pin)", "(c * (x - pin)) ** 2"
        ),
        "You compare the k rows with the rest. The share is of the whole sum, with those k "
        "included.": edit("sizes.sum()", "np.sort(sizes)[:-k].sum()"),
    },
    alternatives=[
        body("""
            v = -np.sort(-np.abs(c * (x - x[:, None])), axis=1)
            return (v.cumsum(axis=1)[:, k - 1] / v.sum(axis=1)).max()
        """)
    ],
)
def worst_share(x: Floats, c: Floats, k: int) -> float:
    """The largest share of the sum of |v| that k rows can hold. x and c are (m,)."""
    shares = []
    for pin in x:
        sizes = c * np.abs(x - pin)
        shares.append(np.sort(sizes)[-k:].sum() / sizes.sum())
    return max(shares)


sheet.code("""
    if solved(worst_share):
        sixteen, u = np.append(np.linspace(-2, 2, 15), 20), (stars.log_temperature - 4.42) / 0.11
        for name, inputs in [("sixteen points", sixteen), ("stars", u)]:
            scaling = 1 / (np.abs(inputs) + 1)
            for method, c in [("plain", np.ones(len(inputs))), ("self-scaled", scaling)]:
                shares = np.array([worst_share(inputs, c, k) for k in range(1, 16)])
                print(f"{name}, {method}: safe from any {np.sum(shares < 0.5)} outliers", end="; ")
                print("shares", shares[:6].round(4))
""")
sheet.folded(
    "Open this once you have the numbers.",
    """
    The sixteen points, self-scaled, withstand five outliers, though only just. The theorem's three
    was safe, but cautious. On the stars, plain L1 is safe from any four, the giants included, if
    the rest lie exactly on a line. It failed in the chapter because the giants hold 45% of the
    votes, and the scatter of the main sequence supplied the remainder. Self-scaling raises the
    limit to thirteen.

    This limit is exact. If $k$ rows hold more than half of some $v$, put those rows on the rival
    line that $v$ leads to. The true line then pays for their part of $v$, and the rival pays only
    for the rest, so the rival wins.

    Why is a turn about a point the worst? As the pin slides from one $x_j$ to the next, no $v_i$
    changes sign. So the sum over any $k$ rows and the whole sum are both linear in the pin's
    place, and the ratio of two linear functions is largest at one end. The same holds for pins
    beyond the data, on the way round from the last point to the first.
    """,
)
