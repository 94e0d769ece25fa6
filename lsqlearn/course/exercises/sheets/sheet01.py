"""Exercises on residuals and cost."""

import numpy as np
from numpy.random import Generator

from lsqlearn.core.types import Floats
from lsqlearn.course.exercises.authoring import LSTSQ, Close, Sheet, body, edit, points, positive

sheet = Sheet(
    "01-residuals-and-cost",
    "Residuals and cost",
    r"""
    You will score a curve, find the best line through the origin with pencil and paper, and
    translate a recipe from one book's cost to another's. Then you will draw a cost surface of your
    own, and measure what one bad row does to squares and to absolute values.

    As in the chapter, there are $m$ rows, a residual is the prediction minus the measurement, and
    the cost is $F = \tfrac12 \sum_i r_i^2$. Vectors are flat NumPy arrays, of shape `(m,)`.
    """,
    imports="from lsqlearn import datasets",
)


def positive_points(rng: Generator, size: int) -> tuple[Floats, Floats]:
    x, y = points(rng, size)
    return x + 1, y


def points_and_power(rng: Generator, size: int) -> tuple[Floats, Floats, Floats]:
    return *positive_points(rng, size), np.array([positive(rng, size), rng.choice([2.0, 3.0])])


@sheet.exercise(
    "Score a curve",
    kind="implementation",
    points=2,
    text=r"""
    Perhaps the distance grows as some power of the speed: $h(\theta, x) = \theta_1 x^{\theta_2}$.
    This model is not linear, but residuals and cost mean what they always do. Return three things,
    in this order: the array of residuals, the cost $F$, and the root mean square of the residuals.
    """,
    inputs=points_and_power,
    compare=Close(names=("residuals", "cost", "RMS")),
    hints=[
        r"Python counts from 0, so $\theta_1$ is `theta[0]`. A power is written `**`.",
        "`theta[0] * x ** theta[1]` holds all the predictions. Subtract the measurements from it.",
        "The cost is `np.sum(r**2) / 2`. For the RMS, read its name backwards: square, mean, root.",
    ],
    mistakes={
        "Your residuals have the wrong sign. In this course a residual is the prediction minus "
        "the measurement.": edit("theta[0] * x ** theta[1] - y", "y - theta[0] * x ** theta[1]"),
        "You raise θ₁x to the power. The model raises x alone, and then multiplies by θ₁.": edit(
            "theta[0] * x **", "(theta[0] * x) **"
        ),
        "You square the sum, so misses above and below cancel first. Square each residual, and "
        "then add.": edit("np.sum(r**2) / 2", "np.sum(r) ** 2 / 2"),
        "Your cost is half the mean of the squares. In this course it is half their sum.": edit(
            "np.sum(r**2) / 2", "np.mean(r**2) / 2"
        ),
        "Your RMS is √(F/m), which still has the cost's ½ inside it. It is √(2F/m).": edit(
            "np.mean(r**2)", "np.mean(r**2) / 2"
        ),
        "A power is `**` in Python. The `^` that you wrote is an operation on bits.": edit(
            "x ** theta[1]", "(x ^ theta[1])"
        ),
    },
    alternatives=[
        body("""
            r = [theta[0] * u ** theta[1] - v for u, v in zip(x, y)]
            total = sum(miss * miss for miss in r)
            return np.array(r), total / 2, (total / len(r)) ** 0.5
        """)
    ],
)
def score_power_law(x: Floats, y: Floats, theta: Floats) -> tuple[Floats, float, float]:
    """The residuals (m,), the cost and the RMS residual. x and y are (m,), and theta is (2,)."""
    r = theta[0] * x ** theta[1] - y
    return r, np.sum(r**2) / 2, np.sqrt(np.mean(r**2))


sheet.markdown("""
    Once it has passed, the next cell tries it on the cars. Rule B had a cost of 6,007.5. Can you
    change `guess` so that the cost falls below 5,500?
""")
sheet.code("""
    cars = datasets.stopping_distances()
    guess = np.array([0.15, 2.0])
    if solved(score_power_law):
        _, F, rms = score_power_law(cars.speed, cars.distance, guess)
        print(f"F = {F:.1f}, RMS = {rms:.1f} ft")
""")


@sheet.exercise(
    "The best line through the origin",
    kind="derivation",
    points=2,
    text=r"""
    A parked car needs no road, so try $h = \theta x$, with no intercept. Multiply out

    $$F(\theta) = \tfrac12 \sum_i (\theta x_i - y_i)^2$$

    on paper, until it has the form $A\theta^2 + B\theta + C$. Find the lowest point of this
    parabola, and return two formulas: the best slope $\hat\theta$, and its cost $F(\hat\theta)$.
    As a test, putting every $x_i = 1$ should give you the mean.
    """,
    inputs=positive_points,
    compare=Close(names=("slope", "cost")),
    forbid=LSTSQ,
    hints=[
        r"$(\theta x_i - y_i)^2 = \theta^2 x_i^2 - 2\theta x_i y_i + y_i^2$, and $\theta$ can come"
        r" out of each sum.",
        r"$A = \tfrac12 \sum x_i^2$ and $B = -\sum x_i y_i$. Where is $2A\theta + B$ zero?",
        r"$\hat\theta = \sum x_i y_i \big/ \sum x_i^2$. Put that back into $F$ to get the cost.",
    ],
    mistakes={
        "Σy / Σx makes the residuals add up to zero. That is not the same as making their squares "
        "small: the derivative of the cost has a factor xᵢ in each term.": edit(
            "np.sum(x * y) / np.sum(x**2)", "np.sum(y) / np.sum(x)"
        ),
        "That is the mean of each row's own slope, y / x. It minimises Σ(θ − y/x)², whose terms "
        "are the residuals divided by x.": edit("np.sum(x * y) / np.sum(x**2)", "np.mean(y / x)"),
        "You divide by (Σx)². The parabola has Σx²: square first, and then add.": edit(
            "np.sum(x**2)", "np.sum(x) ** 2"
        ),
        "The slope is right, but the cost has lost its ½.": edit(" ** 2) / 2", " ** 2)"),
    },
    alternatives=[body("return x @ y / (x @ x), (y @ y - (x @ y) ** 2 / (x @ x)) / 2")],
)
def best_slope(x: Floats, y: Floats) -> tuple[float, float]:
    """The best slope of a line through the origin, and its cost. x and y are (m,)."""
    slope = np.sum(x * y) / np.sum(x**2)
    return slope, np.sum((slope * x - y) ** 2) / 2


def recipe(rng: Generator, size: int) -> tuple[int, float, float]:
    alpha, gamma = positive(rng, size, 2)
    return int(rng.integers(3, 4 + 3 * size**2)), alpha, gamma


@sheet.exercise(
    "Translate a recipe",
    kind="derivation",
    points=2,
    text=r"""
    A friend's book uses the *mean* square, with no halves anywhere. It minimises

    $$G(\theta) = \frac1m \sum_i r_i^2 + \alpha\,\theta^2$$

    by repeating the step $\theta \leftarrow \theta - \gamma\,G'(\theta)$, and your friend has found
    a penalty $\alpha$ and a learning rate $\gamma$ that work well. You want to minimise

    $$H(\theta) = \tfrac12 \sum_i r_i^2 + \tfrac12 \lambda\,\theta^2$$

    by the step $\theta \leftarrow \theta - \eta\,H'(\theta)$. Return the $\lambda$ and the $\eta$
    that make your steps exactly the same as your friend's.
    """,
    inputs=recipe,
    compare=Close(names=("penalty λ", "learning rate η")),
    hints=[
        r"Multiply $G$ by the number that turns its first term into the first term of $H$.",
        r"$\tfrac m2 G = \tfrac12 \sum r_i^2 + \tfrac12 (m\alpha)\theta^2$. Which $\lambda$ makes"
        r" this $H$?",
        r"With that $\lambda$, $H' = \tfrac m2 G'$. You need $\eta H' = \gamma G'$.",
    ],
    mistakes={
        "The two costs differ by a factor, so the same λ and η mean different things in "
        "them.": body("return alpha, gamma"),
        "The penalty is right. But G has no ½, so H is m/2 times G, and not m times.": edit(
            "2 * gamma", "gamma"
        ),
        "The learning rate is right. Multiplying G by m/2 does give ½mαθ², but H has a ½ of its "
        "own in front of λ.": edit("m * alpha", "m * alpha / 2"),
        "The penalty is right, but the rate goes the other way. H is steeper than G, so the same "
        "step needs a smaller rate.": edit("2 * gamma / m", "m * gamma / 2"),
        "The penalty goes the other way. A sum is larger than a mean, so it takes a larger "
        "penalty to balance it.": edit("m * alpha", "alpha / m"),
    },
    alternatives=[body("factor = m / 2\nreturn 2 * factor * alpha, gamma / factor")],
)
def translate_recipe(m: int, alpha: float, gamma: float) -> tuple[float, float]:
    """The penalty λ and the learning rate η that match the friend's alpha and gamma."""
    return m * alpha, 2 * gamma / m


def points_and_grid(rng: Generator, size: int) -> tuple[Floats, Floats, Floats, Floats]:
    slopes = np.arange(size + 1.0) + rng.integers(-2, 2)
    return *points(rng, size), slopes, np.arange(size + 2.0) + rng.integers(-3, 1)


@sheet.exercise(
    "A landscape of absolute values",
    kind="implementation",
    points=2,
    text=r"""
    The chapter mapped the cost of squares. Make the same map for absolute values. Given some
    slopes and some intercepts, return a table with a *row for each intercept* and a *column for
    each slope*, which holds $\sum_i \lvert r_i \rvert$ for that line. Two loops will do.

    **Predict:** the contours of squares were ellipses. What shape will these be?
    """,
    inputs=points_and_grid,
    hints=[
        "Start from `np.zeros((len(intercepts), len(slopes)))`, and fill in one entry at a time.",
        "Entry `[j, k]` belongs to the line `slopes[k] * x + intercepts[j]`.",
        "That entry is `np.sum(np.abs(slopes[k] * x + intercepts[j] - y))`.",
    ],
    mistakes={
        "You take the absolute value of the sum, after the misses have cancelled. Take it of each "
        "residual, and then add.": edit("np.sum(np.abs(r))", "np.abs(np.sum(r))"),
        "That is the map of squares, which the chapter drew.": edit(
            "np.sum(np.abs(r))", "np.sum(r**2) / 2"
        ),
        "There is no ½ here. It came with the squares, to cancel the 2 in their derivative.": edit(
            "np.sum(np.abs(r))", "np.sum(np.abs(r)) / 2"
        ),
        "The slope and the intercept have changed places in your line.": edit(
            "slope * x + intercept", "intercept * x + slope"
        ),
    },
    alternatives=[
        body("return np.abs(slopes[:, None] * x + intercepts[:, None, None] - y).sum(axis=2)")
    ],
)
def absolute_cost_map(x: Floats, y: Floats, slopes: Floats, intercepts: Floats) -> Floats:
    """Σ|r| for every line, of shape (len(intercepts), len(slopes)). x and y are (m,)."""
    table = np.zeros((len(intercepts), len(slopes)))
    for j, intercept in enumerate(intercepts):
        for k, slope in enumerate(slopes):
            r = slope * x + intercept - y
            table[j, k] = np.sum(np.abs(r))
    return table


sheet.markdown("The next cell draws your map for five of the trials, few enough to see its shape.")
sheet.code("""
    if solved(absolute_cost_map):
        import matplotlib.pyplot as plt

        slopes, intercepts = np.linspace(0, 8, 161), np.linspace(-60, 40, 161)
        heights = absolute_cost_map(cars.speed[::10], cars.distance[::10], slopes, intercepts)
        heights = np.asarray(heights)
        plt.figure(figsize=(6, 3.5))
        plt.contour(slopes, intercepts, heights, heights.min() + np.array([5, 15, 30, 60, 120]))
        plt.xlabel("slope")
        plt.ylabel("intercept")
        plt.show()
""")
sheet.folded(
    "Open this once you have seen the map.",
    r"""
    The contours are polygons. Each $\lvert r_i \rvert$ is two flat sheets that meet in a crease,
    along the lines that pass exactly through trial $i$, so the sum is a bowl with flat facets. It
    is still convex. Its lowest point can always be found where two creases cross, which is a line
    through two of the trials. [Chapter 14](../notebooks/14-from-l0-to-l1.ipynb) returns to this
    cost.
    """,
)


def points_and_errors(rng: Generator, size: int) -> tuple[Floats, Floats, Floats, Floats]:
    # An odd total of whole-numbered x leaves the absolute cost no flat stretch, and so no ties.
    m = [3, 4, 9, 20][size - 1]
    x = np.sort(rng.integers(2, 5, m)).astype(float)
    x[-1] += 1 - x.sum() % 2
    y = 2 * x + rng.uniform(-2, 2, m).round(size)
    return x, y, np.array([0.0, 6.0, 40.0]), np.linspace(0, 10, 11 if size == 1 else 101)


@sheet.exercise(
    "The influence of one row",
    kind="investigation",
    points=3,
    text=r"""
    In the chapter, one wild value dragged the mean along and left the median alone. **Predict:**
    what will it do to the slope of $h = \theta x$ under each cost, as it grows from small to huge?

    Then measure it. For each number in `errors`, add that number to the *last* entry of the
    original `y`. Try every slope in `slopes` on the spoilt data, and record the one with the least
    $\tfrac12 \sum r_i^2$ and the one with the least $\sum \lvert r_i \rvert$. Return the two
    records, squares first. `np.argmin(costs)` gives the position of the smallest entry.
    """,
    inputs=points_and_errors,
    compare=Close(names=("slopes by squares", "slopes by absolute values")),
    hints=[
        "Loop over the errors. Start each round with `spoilt = y.copy()`, and change `spoilt[-1]`.",
        "`[np.sum(np.abs(s * x - spoilt)) for s in slopes]` lists one of the costs for each slope.",
        "The winner is `slopes[np.argmin(costs)]`. Keep a list of winners for each cost.",
    ],
    mistakes={
        "Your errors pile up from one round to the next. Start each round from a fresh copy of "
        "y.": edit("y.copy()", "spoilt if by_squares else y.copy()"),
        "You add the error to every row. Only the last one is spoilt.": edit(
            "spoilt[-1] +=", "spoilt +="
        ),
        "You replace the last response by the error. Add the error to it.": edit("+=", "="),
        "Those are the winners' positions, which is what `np.argmin` gives. Look them up in "
        "`slopes`.": edit(
            "slopes[np.argmin(squares)]",
            "np.argmin(squares)",
            "slopes[np.argmin(absolutes)]",
            "np.argmin(absolutes)",
        ),
    },
    alternatives=[
        body("""
            Y = y + np.outer(errors, np.arange(len(y)) == len(y) - 1)
            r = np.abs(slopes[:, None, None] * x - Y)
            return slopes[(r**2).sum(axis=2).argmin(axis=0)], slopes[r.sum(axis=2).argmin(axis=0)]
        """)
    ],
)
def pull_of_one_row(x: Floats, y: Floats, errors: Floats, slopes: Floats) -> tuple[Floats, Floats]:
    """The best of the slopes by squares, and by absolute values. Each has an entry per error."""
    by_squares, by_absolutes = [], []
    for error in errors:
        spoilt = y.copy()
        spoilt[-1] += error
        squares = [np.sum((slope * x - spoilt) ** 2) / 2 for slope in slopes]
        absolutes = [np.sum(np.abs(slope * x - spoilt)) for slope in slopes]
        by_squares.append(slopes[np.argmin(squares)])
        by_absolutes.append(slopes[np.argmin(absolutes)])
    return np.array(by_squares), np.array(by_absolutes)


sheet.markdown("Now spoil the last of the fifty trials, which took 85 feet at 25 mph.")
sheet.code("""
    if solved(pull_of_one_row):
        import matplotlib.pyplot as plt

        errors = np.linspace(-80, 500, 59)
        best = pull_of_one_row(cars.speed, cars.distance, errors, np.linspace(2, 4, 401))
        plt.figure(figsize=(6, 3))
        plt.plot(errors, best[0], label="squares")
        plt.plot(errors, best[1], "--", label="absolute values")
        plt.xlabel("error in the last trial (ft)")
        plt.ylabel("best slope")
        plt.legend()
        plt.show()
""")
sheet.folded(
    "Open this once you have seen the picture.",
    r"""
    Under squares the slope climbs in a straight line, and would climb for ever. Your formula from
    the second exercise says how fast: an error $e$ in the last row adds
    $e \, x_m \big/ \sum x_i^2$ to the slope, which is 0.19 for every 100 feet.

    Under absolute values the slope moves a little as the trial crosses from below the line to above
    it. After that the trial is on the same side however far it goes, and nothing more happens.
    """,
)
