"""Exercises on consensus and the RANSAC family."""

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from lsqlearn.core.types import Floats, Ints
from lsqlearn.course.exercises.authoring import Close, Sheet, body, edit, numbers

sheet = Sheet(
    "13-ransac",
    "Consensus: the RANSAC family",
    r"""
    You will work out what a budget of trials can buy, and let MLESAC learn the noise level for
    itself. Then you will write a RANSAC that knows when to stop, and test whether the smallest
    sample really is the best.

    As in the chapter, $X$ has $m$ rows and $n$ columns, and its column of ones is already there.
    Row $i$ is an inlier if $\lvert x_i^\top\theta - y_i \rvert \le \varepsilon$.
    """,
    imports="""
    import lsqlearn as lsq
    from lsqlearn import datasets
    """,
)


def budget(rng: Generator, size: int) -> tuple[int, int, float]:
    trials, n = int(rng.integers(2, 10)) * 10 ** (size - 1), size + int(rng.integers(1, 3))
    return trials, n, float(rng.choice([0.9, 0.95, 0.99]))


@sheet.exercise(
    "What a budget buys",
    kind="derivation",
    points=2,
    text=r"""
    A camera must find its model before the next frame arrives, so it has time for just $N$ trials,
    each with a sample of $n$ rows. What is the largest share of **outliers** at which it still
    draws at least one clean sample with probability $P$?

    The rows are many, so take the chance of a clean sample to be $w^n$, where $w$ is the share of
    good rows. Make no other approximation.
    """,
    inputs=budget,
    hints=[
        r"Write down the chance that all $N$ samples are spoilt. At the limit, it equals $1 - P$.",
        r"$(1 - w^n)^N = 1 - P$. Undo the power $N$ first, by taking a root.",
        r"$w^n = 1 - (1 - P)^{1/N}$. One more root gives $w$, and the outliers are the rest.",
    ],
    mistakes={
        "That is w, the share of good rows. The question asks for the share of outliers.": edit(
            "1 - clean ** (1 / n)", "clean ** (1 / n)"
        ),
        "You have set the chance that every sample is spoilt to P. It should be 1 − P.": edit(
            "(1 - confidence)", "confidence"
        ),
        "That is the share of samples that are spoilt. A sample is clean only if all n of its rows "
        "are good, so there is an n-th root to take.": edit("clean ** (1 / n)", "clean"),
        "You have used log(1 − p) ≈ −p, which holds only when clean samples are rare. Solve "
        "(1 − p)ᴺ = 1 − P exactly.": edit(
            "1 - (1 - confidence) ** (1 / trials)", "-np.log(1 - confidence) / trials"
        ),
        "The chances of the N trials do not add up to P, since several can succeed at once. It is "
        "the chances of failure that multiply.": edit(
            "1 - (1 - confidence) ** (1 / trials)", "confidence / trials"
        ),
    },
    alternatives=[body("return 1 - np.exp(np.log(-np.expm1(np.log1p(-confidence) / trials)) / n)")],
)
def affordable_outliers(trials: int, n: int, confidence: float) -> float:
    """The largest share of outliers, as a number between 0 and 1."""
    clean = 1 - (1 - confidence) ** (1 / trials)
    return 1 - clean ** (1 / n)


sheet.code("""
    if solved(affordable_outliers):
        for count in [1_000, 1_000_000]:
            shares = [f"{affordable_outliers(count, n, 0.99):.1%} at n = {n}" for n in [2, 8, 100]]
            print(f"{count:9,} trials:", ", ".join(shares))
""")


def residuals_and_guesses(rng: Generator, size: int) -> tuple[Floats, float, float, float]:
    r = np.append(numbers(rng, size, 3 * size), 9.0)
    return r, float(rng.choice([0.25, 0.4, 0.75])), float(rng.integers(2, 4)), 20.0


@sheet.exercise(
    "EM for the noise level too",
    kind="derivation",
    points=3,
    text=r"""
    MLESAC takes $\sigma$ from $\varepsilon$. But EM can learn it along with $\gamma$. The density
    of a residual is

    $$\gamma\,N(r; \sigma) + \frac{1 - \gamma}{v}, \qquad
    N(r; \sigma) = \frac{e^{-r^2/2\sigma^2}}{\sigma\sqrt{2\pi}}.$$

    Let $z_i$ be the chance that row $i$ is good, at the present $\gamma$ and $\sigma$. The argument
    of the chapter shows that the cost cannot rise if we freeze the $z_i$, and move to the share $g$
    and noise level $s$ that maximise

    $$\sum_i z_i \log\big(g\,N(r_i; s)\big) + \sum_i (1 - z_i) \log\frac{1 - g}{v}.$$

    Find that $g$ and $s$ on paper, and type in one whole step of EM.
    """,
    inputs=residuals_and_guesses,
    compare=Close(names=("share", "noise level")),
    hints=[
        r"$z_i$ is the first term of the density, divided by the whole. The logarithm splits the"
        r" sum into a part with $g$, which is the chapter's, and a part with $s$.",
        r"The part with $s$ is $\sum_i z_i\,(-\log s - r_i^2/2s^2)$. Set its derivative to zero.",
        r"$s^2$ is a weighted mean of the $r_i^2$, with the weights $z_i$.",
    ],
    mistakes={
        "The share is right, but you divide Σ z·r² by m. Only the good rows have this noise, and "
        "their expected number is Σ z.": edit("/ z.sum()", "/ len(r)"),
        "The share is right, but you return the variance, s². Take its square root.": edit(
            "np.sqrt(z @ r**2 / z.sum())", "z @ r**2 / z.sum()"
        ),
        "Your noise level is the root mean square of all the residuals, clutter included. Weight "
        "each square by z.": edit("z @ r**2 / z.sum()", "np.mean(r**2)"),
        "Your bell curve lacks its factor 1/(σ√2π). It is being compared with the clutter's "
        "density, so its height matters.": edit(" / (sigma * np.sqrt(2 * np.pi))", ""),
        "The clutter's density is 1/v, and you have left out the v.": edit(
            "(1 - gamma) / v", "(1 - gamma)"
        ),
    },
    alternatives=[
        body("""
            from scipy.stats import norm
            b = v * norm.pdf(r, scale=sigma)
            z = gamma * b / (gamma * b + 1 - gamma)
            return sum(z) / len(z), np.average(r * r, weights=z) ** 0.5
        """)
    ],
)
def em_step(r: Floats, gamma: float, sigma: float, v: float) -> tuple[float, float]:
    """The new share of good rows and the new noise level. r is (m,)."""
    bell = np.exp(-(r**2) / (2 * sigma**2)) / (sigma * np.sqrt(2 * np.pi))
    z = gamma * bell / (gamma * bell + (1 - gamma) / v)
    return z.mean(), np.sqrt(z @ r**2 / z.sum())


sheet.markdown("""
    Once it has passed, the next cell runs it on the residuals of the chapter's line through the
    stars, from two very different guesses.
""")
sheet.code("""
    stars = datasets.cyg_ob1()
    if solved(em_step):
        misses = lsq.ransac(stars.X, stars.y, 0.6).residuals
        for share, noise in [(0.5, 0.1), (0.9, 2.0)]:
            for _ in range(100):
                share, noise = em_step(misses, share, noise, 6.0)
            print(f"share {share:.2f}, noise level {noise:.2f}")
""")


def constant_fit(y: list[float], drawn: list[int]) -> tuple[Floats, Floats, float, Ints]:
    """X is a column of ones and ε is 1, so every residual is exact, and ties are true ones."""
    return np.ones((len(y), 1)), np.array(y, dtype=float), 1.0, np.array(drawn)[:, None]


ON_THE_EDGE = "A row whose residual is exactly ε in size is an inlier."


def plane_and_samples(rng: Generator, size: int) -> tuple[Floats, Floats, float, Ints, float]:
    """The samples open with a degenerate one and a spoilt one. At size 2 they run out."""
    m, n, outliers = [(7, 2, 2), (10, 2, 3), (20, 3, 5), (40, 4, 10)][size - 1]
    inputs = rng.permutation(m)[:, None] if size <= 2 else numbers(rng, size, m, n - 1)
    X = np.column_stack([inputs, np.ones(m)]).astype(float)
    X[1] = X[0]
    y = X @ numbers(rng, size, n) + np.round(rng.normal(0, 0.1, m), size)
    y[-outliers:] += 5 * numbers(rng, size, outliers)
    drawn = [rng.choice(m, n, replace=False) for _ in range([12, 1, 40, 80][size - 1])]
    samples = np.array([np.arange(n), np.arange(m - n, m), *drawn])
    # No residual of the small cases, which are fractions with small denominators, equals this ε.
    return X, y, 0.4321, samples, float(rng.choice([0.9, 0.99]))


@sheet.exercise(
    "Your own RANSAC",
    kind="implementation",
    points=4,
    text=r"""
    The chapter's loop made a fixed number of trials, and kept a raw sample's model. Write one that
    stops by itself, and refits. So that it can be checked, the random draws are made for you: each
    row of `samples` lists the $n$ rows of one sample. Go through them in order.

    1. If the sample is degenerate, by `np.linalg.matrix_rank`, skip it. It does not count as a
       trial.
    2. Otherwise fit it exactly, and find its inliers. If they are *more* than the record, they
       become the record.
    3. Let $w$ be the record's share of the rows. Stop as soon as the number $N$ of trials made so
       far satisfies $(1 - w^n)^N \le 1 - P$, where $P$ is `confidence`, or the samples run out.

    Finally fit the record's inliers by least squares, once. Return that fit, and $N$.
    """,
    inputs=plane_and_samples,
    compare=Close(names=("fit", "number of trials")),
    edges={
        "A sample that only equals the record does not replace it.": [
            (*constant_fit([2, 2, 7, 7, 12], [0, 2]), 0.99)
        ],
        ON_THE_EDGE: [(*constant_fit([2, 3, 7], [0]), 0.99)],
        "Stop as soon as (1 − wⁿ)ᴺ is at most 1 − P. Equality is enough.": [
            (*constant_fit([2, 2, 7, 12], [0, 2]), 0.5)
        ],
        "If every row is an inlier then w = 1, and one trial is enough.": [
            (*constant_fit([2, 2, 2], [0, 1]), 0.99)
        ],
    },
    hints=[
        "Keep two things from one trial to the next: a count of the trials, and the record as an "
        "array of True and False, which starts all False.",
        "`X[sample]` is square, so `np.linalg.solve` fits it. `continue` skips a degenerate one, "
        "and must come before you add to the count.",
        "If `best` is that array, then $w$ is `best.mean()`, and the refit is "
        "`np.linalg.lstsq(X[best], y[best], rcond=None)[0]`. Test for stopping after every trial, "
        "and not only after a new record.",
    ],
    mistakes={
        "A degenerate sample has reached the solver. Test its rank first, and skip it.": edit(
            "np.linalg.matrix_rank(X[sample]) < n", "False"
        ),
        "You count the degenerate samples as trials. They had no chance of success, so they add "
        "nothing to the confidence.": edit("continue", "trials += 1\n            continue"),
        "Every row on one side of the model passes as an inlier. Compare the absolute value of "
        "the residual with ε.": edit("np.abs(X @ theta - y)", "(X @ theta - y)"),
        "You return the best sample's exact fit. Finish with least squares on all of its "
        "inliers.": edit(
            "best = inliers",
            "best, kept = inliers, theta",
            "np.linalg.lstsq(X[best], y[best], rcond=None)[0]",
            "kept",
        ),
        "You stop too soon: the chance that a sample is clean is wⁿ, and not w.": edit(
            "best.mean() ** n", "best.mean()"
        ),
        "You stop when the chance of having missed is below P. P is the chance of success, so "
        "compare with 1 − P.": edit("<= 1 - confidence", "<= confidence"),
        "You never stop early. Test (1 − wⁿ)ᴺ ≤ 1 − P after every trial, with w the share of "
        "inliers and not of outliers.": edit("break", "pass"),
    },
    alternatives=[
        edit(", dtype=bool", ""),  # differs only if every sample is degenerate
        body("""
            m, n = X.shape
            sound = [s for s in samples if np.linalg.matrix_rank(X[s]) == n]
            rows, needed = [], np.inf
            for made, s in enumerate(sound, 1):
                near = np.flatnonzero(abs(y - X @ np.linalg.inv(X[s]) @ y[s]) <= epsilon)
                if len(near) > len(rows):
                    rows, p = near, (len(near) / m) ** n
                    needed = 0 if p == 1 else np.log(1 - confidence) / np.log(1 - p)
                if made >= needed:
                    break
            return np.linalg.solve(X[rows].T @ X[rows], X[rows].T @ y[rows]), made
        """),
    ],
)
def adaptive_ransac(
    X: Floats, y: Floats, epsilon: float, samples: Ints, confidence: float
) -> tuple[ArrayLike, int]:
    """The fit, of shape (n,), and the number of trials. X is (m, n) and samples is (many, n)."""
    m, n = X.shape
    best, trials = np.zeros(m, dtype=bool), 0
    for sample in samples:
        if np.linalg.matrix_rank(X[sample]) < n:
            continue
        trials += 1
        theta = np.linalg.solve(X[sample], y[sample])
        inliers = np.abs(X @ theta - y) <= epsilon
        if inliers.sum() > best.sum():
            best = inliers
        if (1 - best.mean() ** n) ** trials <= 1 - confidence:
            break
    return np.linalg.lstsq(X[best], y[best], rcond=None)[0], trials


sheet.markdown("""
    Once it has passed, the next cell runs it 200 times on the stars, at 99% confidence. The chapter
    found a slope of 3.07. Is yours near that in 99% of the runs?
""")
sheet.code("""
    design = np.column_stack([stars.X, np.ones(47)])
    if solved(adaptive_ransac):
        rng = np.random.default_rng(0)
        runs = []
        for _ in range(200):
            draws = np.array([rng.choice(47, 2, replace=False) for _ in range(50)])
            line, made = adaptive_ransac(design, stars.y, 0.6001, draws, 0.99)
            runs.append((line[0], made))
        slopes, counts = np.transpose(runs)
        print(f"a typical run makes {np.median(counts):.0f} trials")
        print(f"{np.mean(np.abs(slopes - 3.07) < 1):.0%} of the slopes are within 1 of 3.07")
""")
sheet.folded(
    "Open this once you have seen the result.",
    """
    No: a typical run stops after about six trials, and only about four in five end within 1 of that
    slope. The formula kept its promise, but it promised only a *clean sample*. Among stars as
    scattered as these, a clean sample often gives a poor line, and one refit does not always mend
    it. That is why the library makes at least 100 trials, and refits until the inliers settle.
    """,
)


def line_and_long_samples(rng: Generator, size: int) -> tuple[Floats, Floats, float, Ints]:
    m, longest = [(6, 3), (8, 4), (15, 5), (30, 6)][size - 1]
    X = np.column_stack([np.arange(m, dtype=float), np.ones(m)])
    y = X @ numbers(rng, size, 2) + np.round(rng.normal(0, 0.3, m), size)
    y[rng.choice(m, size, replace=False)] += 5
    samples = np.array([rng.choice(m, longest, replace=False) for _ in range(size + 3)])
    return X, y, 0.54321, samples


@sheet.exercise(
    "Is the smallest sample the best?",
    kind="investigation",
    points=3,
    text=r"""
    A sample of more than $n$ rows, fitted by least squares, averages away some of its noise. But it
    is less often clean. **Predict first:** which sample size gives a good line most often on the
    stars, where about one row in ten is an outlier? And if half of the rows were outliers?

    Then measure it. Each row of `samples` lists $L$ different rows of the data. For each size
    $s = n, n + 1, \dots, L$, fit the *first $s$* rows of every sample by `np.linalg.lstsq`, and
    record that model's consensus among **all** $m$ rows. Skip nothing and refit nothing. Return a
    table with a row for each size, and a column for each sample.
    """,
    inputs=line_and_long_samples,
    edges={ON_THE_EDGE: [constant_fit([2, 3, 7], [0, 2])]},
    hints=[
        "Use two loops: over the sizes, `range(n, L + 1)`, and inside it over the samples. $L$ is "
        "`samples.shape[1]`.",
        "With `rows = sample[:size]`, the model is "
        "`np.linalg.lstsq(X[rows], y[rows], rcond=None)[0]`.",
        "Its consensus is `np.sum(np.abs(X @ theta - y) <= epsilon)`.",
    ],
    mistakes={
        "The last size is missing. `range` stops short of its end, so it must run to L + 1.": edit(
            "longest + 1", "longest"
        ),
        "You count the inliers only among the sample's own rows. The point of a consensus is that "
        "all the rows vote.": edit("X @ theta - y", "X[rows] @ theta - y[rows]"),
        "You fit the whole sample at every size. Take only its first s rows.": edit(
            "sample[:size]", "sample"
        ),
        "Every row on one side of the line passes as an inlier. Compare the absolute value of the "
        "residual with ε.": edit("np.abs(X @ theta - y)", "X @ theta - y"),
    },
    alternatives=[
        body("""
            def votes(rows):
                return np.count_nonzero(abs(X @ np.linalg.pinv(X[rows]) @ y[rows] - y) <= epsilon)
            sizes = range(X.shape[1], samples.shape[1] + 1)
            return [[votes(rows) for rows in samples[:, :s]] for s in sizes]
        """)
    ],
)
def consensus_by_size(X: Floats, y: Floats, epsilon: float, samples: Ints) -> Ints:
    """The table, of shape (L - n + 1, T). X is (m, n), y is (m,) and samples is (T, L)."""
    n, longest = X.shape[1], samples.shape[1]
    table = []
    for size in range(n, longest + 1):
        votes = []
        for sample in samples:
            rows = sample[:size]
            theta = np.linalg.lstsq(X[rows], y[rows], rcond=None)[0]
            votes.append(np.sum(np.abs(X @ theta - y) <= epsilon))
        table.append(votes)
    return np.array(table)


sheet.markdown("""
    Once it has passed, the next cell runs the experiment on the stars, and again with 40 rows of
    clutter added far above them. It calls a line good if its consensus is at least 36, where the
    best is 40.
""")
sheet.code("""
    if solved(consensus_by_size):
        import matplotlib.pyplot as plt

        rng = np.random.default_rng(0)
        clutter = np.column_stack([rng.uniform(3.4, 4.7, 40), np.ones(40)])
        glare = rng.uniform(10, 30, 40)
        tables = {
            "the stars": (design, stars.y),
            "with clutter": (np.vstack([design, clutter]), np.append(stars.y, glare)),
        }
        plt.figure(figsize=(6, 3))
        for (label, (rows, light)), marker in zip(tables.items(), "os", strict=True):
            draws = np.array([rng.choice(len(light), 12, replace=False) for _ in range(3000)])
            votes = np.array(consensus_by_size(rows, light, 0.6001, draws))
            good = np.mean(votes >= 36, axis=1)
            plt.plot(range(2, 13), 100 * good, marker=marker, label=label)
        plt.xlabel("rows in a sample")
        plt.ylabel("good lines, %")
        plt.legend()
        plt.show()
""")
sheet.folded(
    "Open this once you have seen the picture.",
    """
    On the stars, a sample of about six gives a good line nearly three times as often as a pair.
    The noise is large and the outliers are few, so averaging is worth the risk.

    With nearly half of the rows as clutter, samples of two or three do best, since each further row
    almost halves the chance of a clean sample. RANSAC is built for that case. It
    takes the smallest sample, and leaves the averaging to the refit.
    """,
)
