"""Exercises on derivatives and starting values."""

from typing import Any

import numpy as np
from numpy.random import Generator

import lsqlearn as lsq
from lsqlearn.core.types import Floats
from lsqlearn.course.exercises.authoring import (
    LSTSQ,
    Close,
    Sheet,
    body,
    edit,
    numbers,
    points,
    positive,
)

sheet = Sheet(
    "20-derivatives-and-starts",
    "Derivatives and starting values",
    r"""
    You will choose the step of a finite difference, and then do without one, by running a tape in
    forward mode. Then you will take the linear parameters out of a sum of decays, find the gradient
    of the cost that is left, and measure a basin of attraction.
    """,
    imports="""
    import lsqlearn as lsq
    from lsqlearn import datasets
    """,
)


def noisy_function(rng: Generator, size: int) -> tuple[float, float]:
    noise, third = positive(rng, size, 2)
    return float(noise * 10.0 ** (-3 * size)), float(third)


@sheet.exercise(
    "The best step for a noisy model",
    kind="derivation",
    points=2,
    text=r"""
    A model that calls a solver of differential equations is far less exact than machine epsilon.
    Suppose that each value of $f$ may be out by as much as $\nu$, either way, and that
    $\lvert f''' \rvert = M$. Write down the worst total error of the central difference
    $\left( f(\theta + \delta) - f(\theta - \delta) \right) / (2\delta)$, and find the $\delta$ that
    makes it least.
    """,
    inputs=noisy_function,
    hints=[
        r"The truncation error is $M \delta^2 / 6$, as in (20.4). What is the most that two errors"
        r" of $\nu$ can do to the quotient?",
        r"The total is $M \delta^2 / 6 + \nu / \delta$. Set its derivative to zero.",
    ],
    mistakes={
        "That is where the two errors are equal. Their sum is least where their slopes cancel, "
        "which is not the same place.": edit("3 * noise", "6 * noise"),
        "That is the forward difference's square root. Here the truncation error grows as δ², so "
        "you reach an equation for δ³.": edit("** (1 / 3)", "** (1 / 2)"),
        "The ratio is upside down. More noise calls for a longer step.": edit(
            "noise / third", "third / noise"
        ),
        "Both values may be wrong, in opposite directions. That makes 2ν, over 2δ.": edit(
            "3 * noise", "1.5 * noise"
        ),
    },
    alternatives=[body("return np.cbrt(3 * noise) / np.cbrt(third)")],
)
def best_central_step(noise: float, third: float) -> float:
    """The best δ. noise is ν and third is M, and both are positive."""
    return float((3 * noise / third) ** (1 / 3))


Line = tuple[str, int, int]
OPERATIONS = ("add", "multiply", "divide", "exp")


def small_tape(rng: Generator, size: int) -> tuple[list[Line], Floats, int]:
    """A tape in which every line feeds the next, and whose values stay moderate."""
    while True:
        inputs = positive(rng, size, 2 + (size > 2))
        names = rng.choice(OPERATIONS, size) if size < 3 else rng.permutation(OPERATIONS)
        tape: list[Line] = []
        for last, name in enumerate(map(str, names), len(inputs) - 1):
            a, b = map(int, rng.permutation([last, int(rng.integers(last))]))
            tape.append((name, last, last) if name == "exp" else (name, a, b))
        j = int(rng.integers(len(inputs)))
        with np.errstate(all="ignore"):
            result = np.abs(forward_mode(tape, inputs, j))
        if result.min() > 1e-3 and result.max() < 1e4:
            return tape, inputs, j


@sheet.exercise(
    "Run a tape in forward mode",
    kind="implementation",
    points=3,
    text=r"""
    Keep a list of values, which begins as `inputs`. Each line of `tape` is `(name, a, b)`, where
    `a` and `b` are places in that list, and its result goes on the end. The names are `"add"`,
    `"multiply"`, `"divide"` (place `a` over place `b`) and `"exp"` (of place `a`; ignore `b`). So
    with the inputs $V$, $K$ and $x$, the chapter's pencil example is

    ```python
    [("multiply", 0, 2), ("add", 1, 2), ("divide", 3, 4)]
    ```

    Return the last value, and its exact derivative with respect to `inputs[j]`.
    """,
    inputs=small_tape,
    compare=Close(rtol=1e-12),
    edges={
        "Both operands may be the same place, and then both carry a derivative.": [
            ([("multiply", 0, 0), ("add", 1, 1)], np.array([3.0]), 0)
        ]
    },
    hints=[
        "Keep a second list, of derivatives. It begins as zeros, with a 1 in place j.",
        "For each line, look up both operands and both of their derivatives, and add one entry to "
        "each list by (20.5).",
        r"The derivative of $e^a$ is $e^a \, \dot a$.",
    ],
    mistakes={
        "The derivative of a product is not the product of the derivatives. It has two terms, each "
        "with one factor differentiated.": edit("du * v + u * dv", "du * dv"),
        "Your quotient rule has the wrong sign. A growing denominator makes the quotient "
        "smaller.": edit("du * v - u * dv", "du * v + u * dv"),
        "Your quotient rule divides by the denominator, and it needs its square.": edit(
            "/ v**2", "/ v"
        ),
        "Your exponential has lost the chain rule. Multiply by the derivative of its "
        "operand.": edit("np.exp(u) * du", "np.exp(u)"),
        "Every input starts with the derivative 1, so you get the sum of all the partial "
        "derivatives. Only input j should.": edit("float(k == j)", "1.0"),
    },
    alternatives=[edit("(du * v - u * dv) / v**2", "(du - u / v * dv) / v")],
)
def forward_mode(tape: list[Line], inputs: Floats, j: int) -> tuple[float, float]:
    """The pair (value, derivative) of the tape's last line. inputs is (n,), and j counts from 0."""
    pairs = [(value, float(k == j)) for k, value in enumerate(inputs)]
    for name, a, b in tape:
        (u, du), (v, dv) = pairs[a], pairs[b]
        if name == "add":
            pairs.append((u + v, du + dv))
        elif name == "multiply":
            pairs.append((u * v, du * v + u * dv))
        elif name == "divide":
            pairs.append((u / v, (du * v - u * dv) / v**2))
        else:
            pairs.append((np.exp(u), np.exp(u) * du))
    return pairs[-1]


def decays(rng: Generator, size: int) -> tuple[Floats, Floats, Floats]:
    x, _ = points(rng, size)
    rates = np.array([0.5, 2.0] if size <= 2 else rng.uniform([0.2, 1.0], [0.5, 2.0]))
    return x, numbers(rng, size, len(x)), rates[: 1 + (size > 1)]


@sheet.exercise(
    "Project a sum of decays",
    kind="implementation",
    points=2,
    text=r"""
    A sample holds several radioactive substances, and the counter also sees a steady background:

    $$
    h = c_1 e^{-k_1 x} + \dots + c_p e^{-k_p x} + c_0 .
    $$

    Given the rates $k$, find the best heights and background, and the projected cost $G$ of (20.9).
    You may use `np.linalg.lstsq`.
    """,
    inputs=decays,
    allow=LSTSQ,
    hints=[
        "Build B, with a column for each rate and then a column of ones. `np.outer(x, rates)` has "
        "every product.",
        "Fit all the columns together, in one call. G is half of the sum of the squared residuals.",
    ],
    mistakes={
        "You fit each column by itself. That works only for orthogonal columns, and decays overlap "
        "a great deal. Fit them together.": edit(
            "np.linalg.lstsq(B, y)[0]", "B.T @ y / np.sum(B**2, axis=0)"
        ),
        "Your columns grow. A decay is exp(−kx).": edit("-np.outer", "np.outer"),
        "Your heights are right, but the cost has the factor ½.": edit("r @ r / 2", "r @ r"),
        "The background comes last, like every intercept in this course.": edit(
            "return c,", "return np.roll(c, 1),"
        ),
    },
    alternatives=[
        edit("np.linalg.lstsq(B, y)[0]", "np.linalg.pinv(B) @ y"),
        edit("r @ r / 2", "-(y @ r) / 2"),
    ],
)
def project_decays(x: Floats, y: Floats, rates: Floats) -> tuple[Floats, float]:
    """The pair (c, G). x and y are (m,), rates is (p,), and c is (p + 1,), background last."""
    B = np.column_stack([np.exp(-np.outer(x, rates)), np.ones(len(x))])
    c = np.linalg.lstsq(B, y)[0]
    r = B @ c - y
    return c, float(r @ r / 2)


def projected_decays(rng: Generator, size: int) -> tuple[Floats, Floats, Floats, Floats]:
    x, y, rates = decays(rng, size)
    return x, y, rates, project_decays(x, y, rates)[0]


@sheet.exercise(
    "The gradient of the projected cost",
    kind="derivation",
    points=2,
    text=r"""
    For the same model, work out $\partial G / \partial k_j$ from (20.10). You are given the best
    linear parameters `c` for these rates, so there is nothing to solve.
    """,
    inputs=projected_decays,
    hints=[
        r"Only one column of $B$ depends on $k_j$. So $(\partial B / \partial k_j) \, c$ is the"
        r" derivative of that column, times one height.",
        r"It is $-c_j \, x \, e^{-k_j x}$. Take its inner product with $r = Bc - y$, and remember"
        " the background in $r$.",
    ],
    mistakes={
        "The sign is wrong. The derivative of exp(−kx) has a minus, and r is the model minus the "
        "data.": edit("-heights *", "heights *"),
        "You have left out the heights. A taller decay moves the curve more when its rate "
        "changes.": edit("-heights *", "-1 *"),
        "Your gradient is zero, because r is orthogonal to the columns of B. Differentiating "
        "exp(−kx) with respect to k also brings down a factor of x.": edit("(x * r)", "r"),
        "Your residuals leave out the background, which is the last entry of c.": edit(
            " + c[-1]", ""
        ),
    },
    alternatives=[edit("((x * r) @ columns)", "np.sum(columns.T * x * r, axis=1)")],
)
def rate_gradient(x: Floats, y: Floats, rates: Floats, c: Floats) -> Floats:
    """The gradient of G, of shape (p,). c is (p + 1,), with the background last."""
    columns, heights = np.exp(-np.outer(x, rates)), c[:-1]
    r = columns @ heights + c[-1] - y
    return -heights * ((x * r) @ columns)


@sheet.given
def cycle(t: Any, a: Any, b: Any, f: Any) -> Any:
    """A wave of frequency f."""
    return a * np.cos(2 * np.pi * f * t) + b * np.sin(2 * np.pi * f * t)


def wave_and_starts(rng: Generator, size: int) -> tuple[Floats, Floats, Floats, int]:
    """Starts beside the true frequency, and beside the false minima to each side of it."""
    t, f = np.arange(8.0 + 4 * size), rng.choice([0.22, 0.25, 0.28])
    y = np.round(cycle(t, 2.0, 2.0, f) + 0.1 * rng.normal(size=len(t)), 1)
    slips = rng.permutation([0.1, -0.1, 1.5, -1.5, 0.2][: size + 2])
    return t, y, np.round(f + slips / len(t), 3), 1 + size


@sheet.exercise(
    "How wide is the basin?",
    kind="investigation",
    points=3,
    text=r"""
    **Predict first:** if you record a wave for four times as long, what happens to the share of
    starting frequencies from which LM finds it?

    For each of `frequencies`, fit `cycle` with `lsq.curve_fit`, from $a = b = 1$ and that $f$, with
    `max_iterations=budget`. You want the bare iteration, with no search to rescue it, and you want
    its answer whether or not it converged. Return the cost at which each fit ends.
    """,
    inputs=wave_and_starts,
    compare=Close(rtol=1e-6, entrywise=True),
    hints=[
        "`retry=False` turns off the search, and `strict=False` returns a fit that has failed.",
        "The start is `[1, 1, f]`, and the cost is `fit.cost`.",
    ],
    mistakes={
        "The library has rescued your poor starts by searching, which hides the basins. Pass "
        "`retry=False`.": edit("retry=False", "retry=True"),
        "A fit that runs out of iterations raises ConvergenceError. Pass `strict=False` to get it "
        "back as it stands.": edit("strict=False", "strict=True"),
        "Those are the costs at the starts. Return the costs at which the fits end.": edit(
            "fit.cost", "fit.history.cost[0]"
        ),
        "Those are the frequencies at which the fits end. Return their costs, since an alias of "
        "the right frequency is as good a fit.": edit("fit.cost", 'fit["f"]'),
    },
    alternatives=[edit("fit.cost", "np.sum(fit.residuals**2) / 2")],
)
def final_costs(t: Floats, y: Floats, frequencies: Floats, budget: int) -> Floats:
    """The cost at the end of each fit, of shape (k,). t and y are (m,), and frequencies is (k,)."""
    fits = [
        lsq.curve_fit(cycle, t, y, [1, 1, f], max_iterations=budget, retry=False, strict=False)
        for f in frequencies
    ]
    return np.array([fit.cost for fit in fits])


sheet.markdown("""
    The next cell gives your function the first 42, 84 and 168 months of the chapter's record, less
    their mean, with 300 frequencies up to the Nyquist frequency.
""")
sheet.code("""
    if solved(final_costs):
        record, frequencies = datasets.enso(), np.linspace(0.005, 0.495, 300)
        for months in (42, 84, 168):
            t, y = record.month[:months], record.pressure[:months]
            costs = np.asarray(final_costs(t, y - y.mean(), frequencies, 50))
            share = np.mean(costs < 1.001 * costs.min())
            print(f"{months:3} months: {share:5.1%} find the year, and 4/L is {4 / months:5.1%}")
""")
sheet.folded(
    "Open this once you have seen the figures.",
    r"""
    Each doubling of the record roughly halves the share. By (20.6) the valley is $2/L$ wide, in a
    range of $\tfrac12$, which gives $4/L$. The measured share is not exactly that. These starts
    have poor values of $a$ and $b$, so some slip out of the valley, and some from outside leap into
    it. This suggests a trick for a long record: fit a short piece first, where the basin is wide,
    and start the whole fit from there.
    """,
)
