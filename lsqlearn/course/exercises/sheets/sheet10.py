"""Exercises on Levenberg-Marquardt."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.random import Generator

import lsqlearn as lsq
from lsqlearn.core.types import Floats
from lsqlearn.course.exercises.authoring import Close, Iterates, Sheet, body, design, edit, positive
from lsqlearn.course.exercises.sheets.nonlinear_inputs import (
    Function,
    is_settled,
    problem_with_gain,
    saturating_problem,
)

sheet = Sheet(
    "10-levenberg-marquardt",
    "Levenberg-Marquardt",
    r"""
    The chapter's own solver used $D = I$. You will build the scaled one: first its step, then the
    decrease that it predicts, and then the whole iteration. Last, you will race the method against
    Gauss-Newton from a few hundred starts.

    As in the chapter, $F = \tfrac12 \lVert r \rVert^2$, its gradient is $g = J^\top r$, and the
    quadratic model of the cost after a step is $L(p) = \tfrac12 \lVert r + Jp \rVert^2$. The
    scales are kept in a flat array `d`, so that $D$ is `np.diag(d)`.
    """,
    imports="""
    import lsqlearn as lsq
    from lsqlearn import datasets
    """,
)


def damped_problem(rng: Generator, size: int) -> tuple[Floats, Floats, float, Floats]:
    J, r = design(rng, size)
    return J, r, float(positive(rng, size)), positive(rng, size, J.shape[1])


@sheet.exercise(
    "The scaled step, as a linear fit",
    kind="implementation",
    points=2,
    text=r"""
    The scaled step minimises $\lVert r + Jp \rVert^2 + \mu \lVert Dp \rVert^2$. Write that as a
    single sum of squares, by putting $n$ more rows under $J$, and solve it with `np.linalg.lstsq`.
    Do not form $J^\top J$, which would square the condition number.
    """,
    inputs=damped_problem,
    forbid=["numpy.linalg.solve", "numpy.linalg.inv"],
    hints=[
        r"The new rows are squared along with the others. Which matrix $B$ has"
        r" $\lVert Bp \rVert^2 = \mu \lVert Dp \rVert^2$?",
        r"$B = \sqrt\mu\,D$. The old rows want $Jp = -r$, and the new ones want $Bp = 0$.",
        "Use `np.vstack` for the matrix, and `np.concatenate([-r, np.zeros(len(d))])` beside it.",
    ],
    mistakes={
        "Your new rows hold μ, which the fit then squares. They need √μ.": edit(
            "np.sqrt(mu)", "mu"
        ),
        "Your new rows hold D², which the fit then squares again. They need D itself.": edit(
            "np.diag(d)", "np.diag(d**2)"
        ),
        "That is the step for D = I. Each new row must carry its parameter's scale.": edit(
            "np.diag(d)", "np.eye(len(d))"
        ),
        "Your penalty is μD, where it should be μD². Only μ goes under the root.": edit(
            "np.diag(d)", "np.diag(np.sqrt(d))"
        ),
        "Your step points uphill. It must cancel the residuals, so fit it to −r.": edit(
            "[-r,", "[r,"
        ),
    },
    alternatives=[
        body("""
            U, sigma, Vt = np.linalg.svd(J / d, full_matrices=False)
            return -Vt.T @ (sigma / (sigma**2 + mu) * (U.T @ r)) / d
        """)
    ],
)
def scaled_step(J: Floats, r: Floats, mu: float, d: Floats) -> Floats:
    """The step p, of shape (n,). J is (m, n), r is (m,), mu is positive and d is (n,)."""
    tall = np.vstack([J, np.sqrt(mu) * np.diag(d)])
    return np.linalg.lstsq(tall, np.concatenate([-r, np.zeros(len(d))]))[0]


def solved_step(rng: Generator, size: int) -> tuple[Floats, Floats, float, Floats]:
    J, _, mu, d = damped_problem(rng, size)
    p = positive(rng, size, len(d)) * rng.choice([-1, 1], len(d))
    return -(J.T @ J + mu * np.diag(d**2)) @ p, p, mu, d


@sheet.exercise(
    "The predicted decrease, without J",
    kind="derivation",
    points=2,
    text=r"""
    The gain ratio needs $L(0) - L(p)$. As it stands, that takes a product with $J$, which may have
    a million rows. But $p$ is not just any step: it solves $(J^\top J + \mu D^2)\,p = -g$. Use that
    to get rid of $J$, and write the predicted decrease with $g$, $p$, $\mu$ and $D$ alone.
    """,
    inputs=solved_step,
    hints=[
        r"Multiply out: $L(0) - L(p) = -g^\top p - \tfrac12\,p^\top J^\top J p$.",
        r"The equation for the step says that $J^\top J p = -g - \mu D^2 p$. Put that in.",
        r"Two terms in $g^\top p$ combine, and leave half of one. The other term is"
        r" $\tfrac12 \mu \lVert Dp \rVert^2$.",
    ],
    mistakes={
        "That is the decrease of the penalised model. The real cost does not pay the penalty, "
        "so the predicted decrease is larger, by ½μ‖Dp‖².": edit("penalty - g @ p", "-g @ p"),
        "That is the slope alone, −gᵀp. The model L curves upwards too, by ½‖Jp‖².": edit(
            "(penalty - g @ p) / 2", "-g @ p"
        ),
        "The term in μ has the wrong sign. Both terms of the answer are positive.": edit(
            "penalty - g @ p", "-penalty - g @ p"
        ),
        "That is right only for D = I. The term in μ measures the step as ‖Dp‖².": edit(
            "(d * p) ** 2", "p**2"
        ),
        "The scales must be squared too: pᵀD²p is the sum of (dⱼpⱼ)².": edit(
            "(d * p) ** 2", "d * p**2"
        ),
    },
    alternatives=[body("return 0.5 * p @ (mu * d**2 * p - g)")],
)
def predicted_decrease(g: Floats, p: Floats, mu: float, d: Floats) -> float:
    """L(0) − L(p), a positive number. g, p and d are (n,)."""
    penalty = mu * np.sum((d * p) ** 2)
    return float((penalty - g @ p) / 2)


def gain(residuals: Function, jacobian: Function, before: Floats, after: Floats) -> float:
    r, trial = residuals(before), residuals(after)
    linear = r + jacobian(before) @ (after - before)
    return float((r @ r - trial @ trial) / (r @ r - linear @ linear))


def eventful_run(rng: Generator, size: int) -> tuple[Function, Function, Floats, float, int]:
    """A run with a rejected step and at least two accepted ones.

    Size 2 also has a middling gain that leaves μ alone, or a wrong gain ratio could go unseen.
    """
    while True:
        residuals, jacobian, start = saturating_problem(rng, size)
        inputs = residuals, jacobian, start, float(rng.choice([0.001, 0.01])), 4 + size
        with np.errstate(all="ignore"):
            path = levenberg_marquardt(*inputs)
        moves = [(a, b) for a, b in pairwise(path) if (a != b).any()]
        if not 2 <= len(moves) < len(path) - 1 or is_settled(residuals, jacobian, path[-1]):
            continue
        if size != 2 or any(0.4 < gain(residuals, jacobian, *move) < 0.7 for move in moves[:-1]):
            return inputs


@sheet.exercise(
    "Your own Levenberg-Marquardt",
    kind="implementation",
    points=4,
    text=r"""
    Now the whole method, with scaling, and with a simpler rule for $\mu$ than the chapter's.
    `residuals` and `jacobian` are functions of $\theta$. Begin with `d` all zero, and in each of
    `steps` iterations:

    1. Work out $J$ and $r$. Raise each $d_j$ to the length of column $j$ of $J$, if that is larger,
       so that it holds the longest that the column has been.
    2. Solve $(J^\top J + \mu D^2)\,p = -J^\top r$, in any way you like, and work out the gain ratio
       $\rho$.
    3. If $\rho > 0$, move to $\theta + p$. If not, stay where you are.
    4. If $\rho < \tfrac14$, multiply $\mu$ by 10. If $\rho > \tfrac34$, divide it by 3.

    Return the start, and then $\theta$ after every iteration, so that a rejected step repeats a
    row. You may call your answers to the last two exercises.
    """,
    inputs=eventful_run,
    compare=Iterates(rtol=1e-6),
    edges={
        "A step is kept if ρ > 0, however little, and not otherwise.": [
            (*problem_with_gain(0.01, 4), 1.0, 1),
            (*problem_with_gain(-0.01, 4), 1.0, 1),
            (*problem_with_gain(-1, 4, ceiling=8), 1.0, 1),
        ],
        "μ is multiplied by 10 if ρ < ¼, even when the step is kept, and not if ρ is larger.": [
            (*problem_with_gain(ratio, 4), 1.0, 3) for ratio in (0.24, 0.26)
        ],
        "μ is divided by 3 if ρ > ¾, and not if ρ is smaller.": [
            (*problem_with_gain(ratio, 4), 1.0, 3) for ratio in (0.74, 0.76)
        ],
    },
    hints=[
        "`np.linalg.norm(J, axis=0)` gives the lengths of the columns, and `np.maximum` compares "
        "two arrays entry by entry.",
        r"$\rho$ is $F(\theta) - F(\theta + p)$ over $L(0) - L(p)$, and $L(0) = F(\theta)$. All of"
        r" them have the factor $\tfrac12$.",
        "Steps 3 and 4 are separate tests. A step with a small positive gain is kept, and still "
        "raises μ. Save `theta` at the end of every iteration, whether or not it moved.",
    ],
    mistakes={
        "You keep every step, even one that raises the cost. When ρ ≤ 0, only μ changes.": edit(
            "if rho > 0:", "if True:"
        ),
        "Your μ moves the wrong way. A low gain ratio calls for a shorter step, which takes more "
        "damping.": edit("mu *= 10", "mu /= 10", "mu /= 3", "mu *= 3"),
        "Your scales forget. Keep the larger of each old scale and the new length of its "
        "column.": edit("np.maximum(d, np.linalg.norm(J, axis=0))", "np.linalg.norm(J, axis=0)"),
        "That is the path for D = I. The damping term is μD².": edit(
            "np.diag(d**2)", "np.eye(len(d))"
        ),
        "You add μD to JᵀJ. The scales are the lengths of the columns, so it takes D² to match "
        "the diagonal of JᵀJ.": edit("d**2", "d"),
        "Your gain ratio is twice what it should be. The cost and its model L both have the "
        "factor ½, so use it in both or in neither.": edit("rho = (", "rho = 2 * ("),
        "Your μ never falls, so the method never turns into Gauss-Newton. Divide it by 3 after a "
        "high gain ratio.": edit("mu /= 3", "pass"),
    },
    alternatives=[
        edit("(r @ r - trial @ trial)", "(np.linalg.norm(r) ** 2 - np.linalg.norm(trial) ** 2)"),
        edit(
            "np.linalg.solve(J.T @ J + mu * np.diag(d**2), -J.T @ r)",
            "scaled_step(J, r, mu, d)",
            "(r @ r - linear @ linear)",
            "(2 * predicted_decrease(J.T @ r, p, mu, d))",
        ),
    ],
)
def levenberg_marquardt(
    residuals: Function, jacobian: Function, theta: Floats, mu: float, steps: int
) -> Floats:
    """The path, of shape (steps + 1, n). residuals(theta) is (m,) and jacobian(theta) is (m, n)."""
    path, d = [theta], np.zeros(len(theta))
    for _ in range(steps):
        J, r = jacobian(theta), residuals(theta)
        d = np.maximum(d, np.linalg.norm(J, axis=0))
        p = np.linalg.solve(J.T @ J + mu * np.diag(d**2), -J.T @ r)
        trial, linear = residuals(theta + p), r + J @ p
        rho = (r @ r - trial @ trial) / (r @ r - linear @ linear)
        if rho > 0:
            theta = theta + p
        if rho < 0.25:
            mu *= 10
        elif rho > 0.75:
            mu /= 3
        path.append(theta)
    return np.array(path)


sheet.markdown("""
    Once it has passed, the next cell gives your solver the start that defeated Gauss-Newton at the
    end of chapter 09: the Puromycin data, from K = 10. The answer is V = 212.68 and K = 0.0641.
""")
sheet.code("""
    if solved(levenberg_marquardt):
        treated = datasets.puromycin().where(treated=1)
        x, y = treated.concentration, treated.rate
        path = levenberg_marquardt(
            lambda p: p[0] * x / (p[1] + x) - y,
            lambda p: np.column_stack([x / (p[1] + x), -p[0] * x / (p[1] + x) ** 2]),
            np.array([200.0, 10.0]),
            1.0,
            18,
        )
        for V, K in np.asarray(path)[::3]:
            print(f"V = {V:7.2f}   K = {K:.4f}")
""")


def decay(x: Any, a: Any, k: Any) -> Any:
    """h = a·exp(−kx)"""
    return a * np.exp(-k * x)


def decay_race(rng: Generator, size: int) -> tuple[Callable[..., Any], Floats, Floats, Floats, int]:
    x = np.arange(3.0 + size)
    y = np.round(decay(x, rng.uniform(5, 9), 0.4) + rng.normal(0, 0.2, len(x)), 1)
    return decay, x, y, rng.integers(1, 4, (size + 1, 2)).astype(float), 3 + size


@sheet.exercise(
    "A race from many starts",
    kind="investigation",
    points=3,
    text=r"""
    One start proves nothing. **Predict first:** over a wide spread of poor starts, how much more
    often will LM reach the minimum than Gauss-Newton with its line search? Will it ever lose?

    For each row of `starts`, fit `model` twice with `lsq.curve_fit`: with `method="gauss-newton"`
    and with `method="lm"`. Allow each fit `max_iterations=budget`, and leave the other settings of
    the methods as they are. Many of the fits will not have converged, and you want their costs too.
    """,
    inputs=decay_race,
    compare=Close(rtol=1e-6, entrywise=True),
    hints=[
        "A fit that runs out of iterations raises an error, unless you pass `strict=False`.",
        "`lsq.curve_fit(model, x, y, start, method=..., max_iterations=budget, strict=False).cost` "
        "is one entry. You need a row for each start, and a column for each method.",
    ],
    mistakes={
        "A fit that runs out of iterations raises ConvergenceError. Pass `strict=False` to get it "
        "back as it stands.": edit("strict=False", "strict=True"),
        "Your fits have no limit on their iterations, so there is no race. Pass "
        "`max_iterations=budget`.": edit("max_iterations=budget, ", ""),
        "Both columns are LM, which is the default. Pass the method to `curve_fit`.": edit(
            "method=method, ", ""
        ),
        "The columns are the other way round: Gauss-Newton comes first.": edit(
            '["gauss-newton", "lm"]', '["lm", "gauss-newton"]'
        ),
    },
    alternatives=[edit("fit.cost", "np.sum(fit.residuals**2) / 2")],
)
def race(model: Callable[..., Any], x: Floats, y: Floats, starts: Floats, budget: int) -> Floats:
    """The final costs, of shape (k, 2): Gauss-Newton's, then LM's. starts is (k, n)."""
    costs = np.zeros((len(starts), 2))
    for i, start in enumerate(starts):
        for j, method in enumerate(["gauss-newton", "lm"]):
            fit = lsq.curve_fit(
                model, x, y, start, method=method, max_iterations=budget, strict=False
            )
            costs[i, j] = fit.cost
    return costs


sheet.markdown("""
    The next cell runs your race on the theophylline data, with all three parameters free. It tries
    400 pairs of rates, with A = 100, and allows 25 iterations. A filled dot is a start from which
    the cost came within 1% of its least value.
""")
sheet.code("""
    def one_dose(t, ka, ke, A):
        return A * ka * ke / (ka - ke) * (np.exp(-ke * t) - np.exp(-ka * t))


    if solved(race):
        import matplotlib.pyplot as plt

        person = datasets.theophylline().where(subject=1)
        rates = np.meshgrid(np.geomspace(0.05, 20, 20), np.geomspace(0.002, 2, 20))
        starts = np.column_stack([rates[0].ravel(), rates[1].ravel(), np.full(400, 100.0)])
        costs = np.asarray(race(one_dose, person.time, person.concentration, starts, 25))
        arrived = costs < 1.01 * 2.143
        _, panels = plt.subplots(1, 2, figsize=(7, 3.2), sharey=True, layout="constrained")
        for axes, name, good in zip(panels, ["Gauss-Newton", "LM"], arrived.T, strict=True):
            axes.loglog(*starts[good, :2].T, "o", markersize=4)
            axes.loglog(*starts[~good, :2].T, "x", markersize=4)
            axes.set(title=f"{name}: {good.mean():.0%} arrive", xlabel="first ka")
        panels[0].set_ylabel("first ke")
        plt.show()
""")
sheet.folded(
    "Open this once you have seen the picture.",
    """
    LM arrives from more than nine starts in ten, and Gauss-Newton from about two in three. Near
    the answer, at $k_a = 1.8$ and $k_e = 0.054$, both succeed, since their steps there are almost
    the same. Where a rate is far too slow, Gauss-Newton spends its iterations on halving steps that
    point the wrong way. But LM fails too at the edges, now and then from a start that suits
    Gauss-Newton. Damping widens the range of guesses that work. You still need a sensible one.
    """,
)
