"""Exercises on the dogleg method."""

from collections.abc import Callable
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

Step = Callable[[Floats, Floats, float], Floats]

sheet = Sheet(
    "11-dogleg",
    "Dogleg",
    r"""
    The chapter's trust region was a ball. The library's is an ellipse, $\lVert Dp \rVert \le
    \Delta$, which suits parameters with different units. You will derive its Cauchy point, write
    its dogleg step, and build a solver round that. Then you will go hunting among local minima.

    As in the chapter, $g = J^\top r$, and the quadratic model of the cost after a step is
    $L(p) = \tfrac12 \lVert r + Jp \rVert^2$. The scales are kept in a flat array `d`, so that $D$
    is `np.diag(d)`.
    """,
    imports="""
    import lsqlearn as lsq
    from lsqlearn import datasets
    """,
)


def scaled_problem(rng: Generator, size: int) -> tuple[Floats, Floats, Floats]:
    J, r = design(rng, max(size, 2))
    return J, r, positive(rng, size, J.shape[1])


@sheet.exercise(
    "The Cauchy point, with scales",
    kind="derivation",
    points=2,
    text=r"""
    In the variables $q = Dp$ the ellipse is a ball, so the chapter applies to $q$. Write the
    model in terms of $q$, and find its gradient at $q = 0$. Find the lowest point of the
    model along that direction. Then turn the result back into a step $p$, and type that in.

    You should find that it does not point along $-g$. Which way is steepest depends on how
    distance is measured.
    """,
    inputs=scaled_problem,
    hints=[
        r"$Jp = JD^{-1}q$, so in the new variables the Jacobian is $\tilde J = JD^{-1}$. In NumPy"
        r" that is `J / d`.",
        r"The gradient is $\tilde g = \tilde J^\top r$, and the Cauchy point is"
        r" $q = -(\lVert\tilde g\rVert^2 / \lVert\tilde J\tilde g\rVert^2)\,\tilde g$.",
        r"Last, $p = D^{-1}q$. So the direction is $-D^{-2}g$.",
    ],
    mistakes={
        "That is the Cauchy point in the scaled variables, q. Divide by the scales to get back to "
        "p.": edit("q / d", "q"),
        "The direction is right, but a gradient is a slope and not a step. The Cauchy point has "
        "the factor ‖g‖²/‖Jg‖², with both taken in the scaled variables.": edit("tau * g", "g"),
        "That is the Cauchy point of a round region. The scales change its direction.": edit(
            "J / d", "J", "q / d", "q"
        ),
        "The scales are upside down. If q = Dp, then Jp = JD⁻¹q, so the columns are divided by "
        "them.": edit("J / d", "J * d", "q / d", "q * d"),
        "Your factor is ‖g‖/‖Jg‖. Both lengths should be squared.": edit("tau * g", "tau**0.5 * g"),
    },
    alternatives=[body("v = J.T @ r / d**2\nreturn -(r @ J @ v) / np.sum((J @ v) ** 2) * v")],
)
def scaled_cauchy_point(J: Floats, r: Floats, d: Floats) -> Floats:
    """The Cauchy point p, of shape (n,). J is (m, n), r is (m,) and d is (n,)."""
    scaled = J / d
    g = scaled.T @ r
    tau = (g @ g) / np.sum((scaled @ g) ** 2)
    q = -tau * g
    return q / d


def radius_for_each_case(rng: Generator, size: int) -> tuple[Floats, Floats, Floats, float]:
    """Sizes 1 and 4 end on the second leg, size 2 on the first, and size 3 at the path's end."""
    while True:
        J, r, d = scaled_problem(rng, size)
        if not (J.T @ r).any():
            continue
        bend = np.linalg.norm(d * scaled_cauchy_point(J, r, d))
        end = np.linalg.norm(d * np.linalg.lstsq(J, r)[0])
        if end > 1.3 * bend:
            delta = {2: bend / 2, 3: 1.5 * end}.get(size, (bend + end) / 2)
            return J, r, d, float(f"{delta:.2g}")


@sheet.exercise(
    "The dogleg step, in an ellipse",
    kind="implementation",
    points=3,
    text=r"""
    The path runs from 0 to the Cauchy point of the last exercise, and on to the Gauss-Newton step.
    Return the point where it leaves the region $\lVert Dp \rVert \le \Delta$, or its end if it
    never does. Mind all three cases, and mind which length you measure in each. The chapter
    called the second leg $d$, but here `d` holds the scales, so give the leg another name.
    """,
    inputs=radius_for_each_case,
    hints=[
        r"Work in the variables $q = Dp$, where the region is a ball and the Jacobian is"
        r" `J / d`. Divide by `d` once, at the very end.",
        "Test the Gauss-Newton step first, and then the Cauchy point. That leaves the crossing.",
        r"With $v$ for the second leg, solve $\lVert q_{\text{C}} + s v \rVert^2 = \Delta^2$ for"
        r" the positive $s$, as in (11.8).",
    ],
    mistakes={
        "Your first leg runs to −g. It must end at the Cauchy point, −(‖g‖²/‖Jg‖²)·g.": edit(
            "-(g @ g) / np.sum((scaled @ g) ** 2) * g", "-g"
        ),
        "You take the negative root, which lies on the boundary but backwards along the second "
        "leg.": edit("b + np.sqrt", "b - np.sqrt"),
        "You cut the Gauss-Newton step to length, which is only a line search. The dogleg goes by "
        "way of the Cauchy point.": edit("-(g @ g) / np.sum((scaled @ g) ** 2) * g", "newton"),
        "When the Cauchy point is outside the region, you return it as it is. Cut it to length "
        "Δ.": edit("delta * cauchy / np.linalg.norm(cauchy)", "cauchy"),
        "That is the step in the scaled variables, q. Divide by the scales to get back to p.": edit(
            "q / d", "q"
        ),
        "Your region is the ball ‖p‖ ≤ Δ. Lengths must be measured as ‖Dp‖.": edit(
            "J / d", "J", "q / d", "q"
        ),
    },
    alternatives=[
        body("""
            bend, end = scaled_cauchy_point(J, r, d), -np.linalg.solve(J.T @ J, J.T @ r)
            u, v = d * bend, d * (end - bend)
            if u @ u >= delta**2:
                return bend * delta / np.sqrt(u @ u)
            s = max(np.roots([v @ v, 2 * u @ v, u @ u - delta**2]))
            return bend + min(s, 1) * (end - bend)
        """)
    ],
)
def scaled_dogleg_step(J: Floats, r: Floats, d: Floats, delta: float) -> Floats:
    """The step p, of shape (n,). J is (m, n), r is (m,), d is (n,) and delta is positive."""
    scaled = J / d
    g = scaled.T @ r
    newton = np.linalg.lstsq(scaled, -r)[0]
    cauchy = -(g @ g) / np.sum((scaled @ g) ** 2) * g
    if np.linalg.norm(newton) <= delta:
        q = newton
    elif np.linalg.norm(cauchy) >= delta:
        q = delta * cauchy / np.linalg.norm(cauchy)
    else:
        leg = newton - cauchy
        a, b, c = leg @ leg, cauchy @ leg, delta**2 - cauchy @ cauchy
        q = cauchy + c / (b + np.sqrt(b * b + a * c)) * leg
    return q / d


def round_step(J: Floats, r: Floats, delta: float) -> Floats:
    """The dogleg step within the ball ‖p‖ ≤ delta."""
    return scaled_dogleg_step(J, r, np.ones(J.shape[1]), delta)


def run_with_gain(gain: float, step: float) -> tuple[Function, Function, Step, Floats, float, int]:
    """With whole numbers throughout, a gain ratio can be exactly 0, ¼ or ¾."""
    residuals, jacobian, start = problem_with_gain(gain, step)
    return residuals, jacobian, round_step, start, step, 2


def eventful_run(rng: Generator, size: int) -> tuple[Function, Function, Step, Floats, float, int]:
    """A run with a rejected step, and one that is kept although it does not widen the region."""
    while True:
        residuals, jacobian, start = saturating_problem(rng, size)
        inputs = residuals, jacobian, round_step, start, float(rng.choice([0.5, 1, 2])), 4 + size
        with np.errstate(all="ignore"):
            path, radii = trust_region(*inputs)
        if is_settled(residuals, jacobian, path[-1]):
            continue
        moved = np.linalg.norm(np.diff(path[:-1], axis=0), axis=1) > 0
        if not moved.all() and (moved & (np.diff(radii) <= 0)).any():
            return inputs


@sheet.exercise(
    "Your own trust-region solver",
    kind="implementation",
    points=3,
    text=r"""
    Now the loop, with a different rule for the radius from the chapter's. `residuals` and
    `jacobian` are functions of $\theta$, and `step(J, r, delta)` returns a dogleg step. In each of
    `steps` iterations:

    1. Get a step $p$, and work out its gain ratio $\rho$.
    2. If $\rho > 0$, move to $\theta + p$. If not, stay where you are.
    3. If $\rho < \tfrac14$, halve $\Delta$. If $\rho > \tfrac34$, double it.

    Return the start, and then $\theta$ after every iteration, so that a rejected step repeats a
    row. Return also the radius that each iteration *used*.
    """,
    inputs=eventful_run,
    compare=Iterates(rtol=1e-6, names=("path", "array of radii")),
    edges={
        "A step is kept if ρ > 0, however little, and not otherwise.": [
            run_with_gain(ratio, 6.0) for ratio in (0.01, 0, -0.01)
        ],
        "Δ is halved if ρ < ¼, even when the step is kept. At ¼ it stays.": [
            run_with_gain(ratio, 6.0) for ratio in (0.24, 0.25)
        ],
        "Δ is doubled if ρ > ¾. At ¾ it stays.": [
            run_with_gain(ratio, 8.0) for ratio in (0.75, 0.76)
        ],
    },
    hints=[
        r"$\rho$ is $F(\theta) - F(\theta + p)$ over $F(\theta) - L(p)$. The shortcut for LM's"
        r" predicted decrease does not apply to this step, so work out $r + Jp$.",
        r"There are three outcomes for $\Delta$: between $\tfrac14$ and $\tfrac34$ it stays as it"
        r" is. Whether to move is a separate test.",
        "Save `delta` at the start of an iteration, and `theta` at its end.",
    ],
    mistakes={
        "You grow Δ whenever the cost falls. A step that delivers a sliver of what it promised is "
        "a warning, so go by the gain ratio.": edit(
            "rho < 0.25", "rho <= 0", "rho > 0.75", "rho > 0"
        ),
        "You keep every step, even one that raises the cost. When ρ ≤ 0, only Δ changes.": edit(
            "if rho > 0:", "if True:"
        ),
        "Your Δ moves as LM's μ does. But a large μ means a short step, and a large Δ a long "
        "one.": edit("delta /= 2", "delta = delta * 2", "delta *= 2", "delta /= 2"),
        "Your predicted decrease is the slope alone, −gᵀp. Use the whole quadratic model, "
        "½‖r + Jp‖².": edit("(r @ r - linear @ linear)", "(-2 * r @ J @ p)"),
        "Your gain ratio is twice what it should be. The cost and its model L both have the "
        "factor ½, so use it in both or in neither.": edit("rho = (", "rho = 2 * ("),
        "Your radii are one iteration ahead. Save each before you update it.": edit(
            "np.array(radii)", "np.array([*radii[1:], delta])"
        ),
    },
    alternatives=[
        edit("(r @ r - linear @ linear)", "(-2 * r @ J @ p - np.sum((J @ p) ** 2))"),
        edit("linear @ linear", "np.linalg.norm(linear) ** 2"),
    ],
)
def trust_region(
    residuals: Function, jacobian: Function, step: Step, theta: Floats, delta: float, steps: int
) -> tuple[Floats, Floats]:
    """The path, of shape (steps + 1, n), and the radii, of shape (steps,)."""
    path, radii = [theta], []
    for _ in range(steps):
        radii.append(delta)
        J, r = jacobian(theta), residuals(theta)
        p = step(J, r, delta)
        trial, linear = residuals(theta + p), r + J @ p
        rho = (r @ r - trial @ trial) / (r @ r - linear @ linear)
        if rho > 0:
            theta = theta + p
        if rho < 0.25:
            delta /= 2
        elif rho > 0.75:
            delta *= 2
        path.append(theta)
    return np.array(path), np.array(radii)


sheet.markdown("""
    Once both have passed, the next cell puts your step inside your loop, and fits the first
    person's theophylline data with all three parameters free. The scales are one over the first
    guess, so Δ = 0.5 lets no parameter change by more than half of that guess. The answer is
    ka = 1.777, ke = 0.0540 and A = 201.8.
""")
sheet.code("""
    if solved(scaled_dogleg_step) and solved(trust_region):
        person = datasets.theophylline().where(subject=1)
        t, guess = person.time, np.array([1.0, 0.1, 100.0])

        def misfit(theta):
            ka, ke, A = theta
            h = A * ka * ke / (ka - ke) * (np.exp(-ke * t) - np.exp(-ka * t))
            return h - person.concentration

        def slopes(theta):
            changes = [misfit(theta + e) - misfit(theta - e) for e in np.diag(1e-5 * guess)]
            return np.transpose(changes) / (2e-5 * guess)

        def my_step(J, r, delta):
            return np.asarray(scaled_dogleg_step(J, r, 1 / guess, delta))

        for ka, ke, A in np.asarray(trust_region(misfit, slopes, my_step, guess, 0.5, 8)[0]):
            print(f"ka = {ka:.3f}   ke = {ke:.4f}   A = {A:.1f}")
""")


@sheet.given
def wave(x: Any, a: Any, b: Any, f: Any) -> Any:
    """A wave that makes f cycles for each unit of x."""
    return a * np.sin(2 * np.pi * f * x) + b * np.cos(2 * np.pi * f * x)


def wave_and_guesses(rng: Generator, size: int) -> tuple[Floats, Floats, Floats]:
    x, f = np.arange(12 + 6 * size) / 8, rng.uniform(1.2, 1.6)
    y = np.round(wave(x, 2, 1, f) + rng.normal(0, 0.2, len(x)), 1)
    return x, y, np.round(f + np.array([-0.8, 0.05, 0.9, 1.5][: 2 + (size + 1) // 2]), 1)


@sheet.exercise(
    "Many valleys",
    kind="investigation",
    points=3,
    text=r"""
    Fitting a frequency is the classic way to meet local minima. **Predict first:** you have five
    years of a yearly cycle. How far from 1 cycle a year can the first guess be, and still lead to
    the right answer? Would more years of data make that easier, or harder?

    For each frequency in `guesses`, fit `wave` by `lsq.curve_fit`, starting from $a = 1$, $b = 1$
    and that $f$. Pass `method="dogleg"`, `delta=1.0` and `strict=False`. Return the cost at which
    each fit ended, and the fitted frequency of the one with the lowest cost.
    """,
    inputs=wave_and_guesses,
    compare=Close(rtol=1e-5, names=("array of costs", "best frequency")),
    edges={
        "A fit may not converge, and its cost is wanted all the same. Pass `strict=False`.": [
            (np.arange(8.0) / 1000, np.arange(8.0) ** 2, np.array([0.5]))
        ]
    },
    hints=[
        "Make a list of fits, one for each guess. Every fit begins afresh, from `[1, 1, guess]`.",
        '`np.argmin` of the costs says which fit is best, and `fit["f"]` is its frequency.',
    ],
    mistakes={
        "You return the best fit's starting guess. The frequency that it ended at is in its "
        "`params`.": edit('fits[best]["f"]', "guesses[best]"),
        "You keep the last fit. It has converged, but so have the others: choose by the "
        "cost.": edit("np.argmin(costs)", "-1"),
        "Those are the costs at the starts. `fit.cost` is the cost at the end.": edit(
            "fit.cost", "fit.history.cost[0]"
        ),
        "You average the frequencies. The fits are in different valleys, and a point between "
        "valleys is no fit at all.": edit('fits[best]["f"]', 'np.mean([fit["f"] for fit in fits])'),
    },
    alternatives=[edit('fits[best]["f"]', "min(fits, key=lambda fit: fit.cost).params[2]")],
)
def many_starts(x: Floats, y: Floats, guesses: Floats) -> tuple[Floats, float]:
    """The final costs, of shape (k,), and the best frequency. x and y are (m,), guesses is (k,)."""
    fits = [
        lsq.curve_fit(wave, x, y, [1, 1, guess], method="dogleg", delta=1.0, strict=False)
        for guess in guesses
    ]
    costs = np.array([fit.cost for fit in fits])
    best = np.argmin(costs)
    return costs, fits[best]["f"]


sheet.markdown("""
    The next cell tries it on the carbon dioxide measured at Mauna Loa, which rises and falls with
    the seasons. It takes the last 5 years of the record, and then the last 20, and removes the
    trend from each.
""")
sheet.code("""
    if solved(many_starts):
        import matplotlib.pyplot as plt

        co2, guesses = datasets.co2(), np.linspace(0.5, 1.5, 101)
        _, panels = plt.subplots(1, 2, figsize=(7, 2.8), layout="constrained")
        for axes, years in zip(panels, [5, 20], strict=True):
            recent = co2.year > co2.year.max() - years
            x = co2.year[recent] - co2.year[recent].mean()
            y = -lsq.ols(np.column_stack([x, x**2]), co2.co2[recent]).residuals
            costs, f = many_starts(x, y, guesses)
            axes.plot(guesses, costs, "o", markersize=3)
            axes.set(title=f"{years} years: best f = {f:.3f}", ylim=(0, None))
            axes.set(xlabel="first guess of f (cycles a year)", ylabel="final cost")
        plt.show()
""")
sheet.folded(
    "Open this once you have seen the picture.",
    """
    Only the guesses near 1 reliably reach the low cost, and *more* data make that window narrower.
    If the frequency is wrong by $1/T$, then over $T$ years the wave slips by a whole cycle, and
    agrees with the data as often as it disagrees. So the true valley reaches about $1/T$ to each
    side: 0.2 for five years, and 0.05 for twenty. Beyond it lies a row of shallow valleys, and a
    fit that starts there seldom gets out.

    The narrow valley that makes the frequency hard to find is also what makes it precise, once
    found. To be sure of finding it, space your starts by less than $1/T$.
    """,
)
