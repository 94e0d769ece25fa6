"""Exercises on comparing robust methods."""

import numpy as np
from numpy.random import Generator

from lsqlearn.core.types import Flags, Floats
from lsqlearn.course.exercises.authoring import Close, Sheet, body, edit, numbers

sheet = Sheet(
    "16-the-contest",
    "The contest",
    r"""
    You will work out the best score that any method could get, find BPRR's bend with no search,
    mend a table that has holes in it, and write the judge of a robust fit of your own. Last, you
    will measure how sure a contest can be of its winner.

    As in the chapter, the residuals are $r = X\theta - y$, and a row is within $\varepsilon$ of a
    plane if $\lvert r_i \rvert \le \varepsilon$.
    """,
    imports="""
    from lsqlearn.datasets.faces import occlusion, rendered_faces
    from lsqlearn.datasets.hyperplanes import KINDS, hyperplane
    from lsqlearn.robust.contestants import compete
    """,
)


def widths(rng: Generator, size: int) -> tuple[float, float, float, float]:
    """By size, the threshold is above the noise, within it, and beyond the outliers too."""
    epsilon, reach = float(rng.integers(2, 5)), float(rng.integers(8, 13))
    threshold = [epsilon + 1, epsilon - 1, reach + 2, rng.uniform(0.5, reach)][size - 1]
    return float(rng.choice([0.2, 0.4, 0.6, 0.8])), epsilon, reach, threshold


@sheet.exercise(
    "The best possible score",
    kind="derivation",
    points=2,
    text=r"""
    Suppose that a method finds the true plane exactly. A share $f$ of the rows are outliers, whose
    residuals are spread evenly between $-h$ and $h$. The inliers' are spread evenly between
    $-\varepsilon$ and $\varepsilon$, where $\varepsilon < h$. The method calls a row an inlier if
    $\lvert r_i \rvert \le t$.

    Find its precision and its recall, when there are very many rows. Your formulas must hold for
    any $t > 0$, whether it is below $\varepsilon$, above $h$, or between them.
    """,
    inputs=widths,
    compare=Close(names=("precision", "recall")),
    hints=[
        r"What share of the inliers have $\lvert r \rvert \le t$? What share of the outliers?",
        r"They are $t/\varepsilon$ and $t/h$, until they reach 1. One of them is the recall.",
        r"Out of all the rows, the true inliers that are called so make up $(1 - f)$ times the"
        r" first share, and the outliers that are called so make up $f$ times the second.",
    ],
    mistakes={
        "Precision and recall have changed places. Precision is a share of the rows that were "
        "called inliers, and recall a share of those that truly are.": edit(
            "return right / (right + wrong), recall", "return recall, right / (right + wrong)"
        ),
        "Your recall can pass 1. Once t is above ε, there are no more inliers to gain.": edit(
            "min(t / epsilon, 1)", "t / epsilon"
        ),
        "Once t is above h, every outlier has been let in. Their share cannot pass 1.": edit(
            "min(t / h, 1)", "t / h"
        ),
        "The band reaches t to each side, and the outliers reach h to each side. So the share of "
        "them in the band is 2t / 2h.": edit("t / h", "t / (2 * h)"),
        "Your precision takes inliers and outliers to be equally common. Weigh them by 1 − f and "
        "f.": edit("(1 - f) * recall, f * min", "recall, min"),
    },
    alternatives=[
        body("""
            good, bad = np.clip([t / epsilon, t / h], 0, 1)
            return 1 / (1 + f * bad / ((1 - f) * good)), good
        """)
    ],
)
def best_scores(f: float, epsilon: float, h: float, t: float) -> tuple[float, float]:
    """The precision and the recall of the true plane, with the threshold t."""
    recall = min(t / epsilon, 1)
    right, wrong = (1 - f) * recall, f * min(t / h, 1)
    return right / (right + wrong), recall


def residuals_and_bound(rng: Generator, size: int) -> tuple[Floats, float]:
    """By size, the bend clips some residuals, only the largest, all of them, and some again."""
    m = [3, 4, 9, 30][size - 1]
    sizes = np.sort(rng.choice(np.arange(1.0, 3 * m), m, replace=False))
    between = sizes[rng.integers(m - 2)] + 0.5
    c = [between, sizes[-2] + 0.5, sizes[0] / 2, between][size - 1]
    r = sizes if size == 2 else sizes * rng.choice([-1, 1], m)  # tells a slip of sign from others
    return rng.permutation(r), float(np.linalg.norm(np.minimum(sizes, c)))


@sheet.exercise(
    "BPRR's bend, exactly",
    kind="derivation",
    points=3,
    text=r"""
    The chapter used a root finder to get the threshold at which the loss bends, the $c > 0$ with

    $$\sum_{i=1}^m \min(\lvert r_i \rvert, c)^2 = b^2 .$$

    There is an exact way. Suppose you knew that just the $k$ smallest of the $\lvert r_i \rvert$
    were below $c$. Solve the equation for $c$ on paper. Then decide how to recognise the right $k$,
    among $0, 1, \dots, m - 1$, and return its $c$. You may assume that $0 < b < \lVert r \rVert$.
    """,
    inputs=residuals_and_bound,
    forbid=["scipy.optimize"],
    hints=[
        r"Sort the sizes, $a_1 \le \dots \le a_m$. The first $k$ add their own squares to the sum."
        r" What does each of the others add?",
        r"$c^2 = (b^2 - a_1^2 - \dots - a_k^2) / (m - k)$. That supposed that the next size,"
        r" $a_{k+1}$, is at least $c$.",
        r"Try $k = 0, 1, 2, \dots$ in turn, and return the first $c$ that is at most $a_{k+1}$.",
    ],
    mistakes={
        "b / √m is right only if every residual is clipped. One that is smaller than c uses less "
        "than its share of the bound, which leaves more for the others.": body(
            "return b / np.sqrt(len(r))"
        ),
        "What remains of b² is shared among the m − k rows that are clipped, not among all m.": (
            edit("(len(r) - k)", "len(r)")
        ),
        "You take the residuals in the order given. The ones left whole are the smallest, so sort "
        "them first.": edit("np.sort(np.abs(r))", "np.abs(r)"),
        "You sort the residuals with their signs, which puts a large negative one first. Take "
        "their sizes, and then sort.": edit("np.sort(np.abs(r))", "np.abs(np.sort(r))"),
    },
    alternatives=[
        body("""
            squares = np.sort(r**2)
            shares = (b**2 - np.cumsum(squares) + squares) / np.arange(len(r), 0, -1)
            return np.sqrt(shares.max())
        """)
    ],
)
def bprr_bend(r: Floats, b: float) -> float:
    """The c at which the clipped residuals have length b. r is (m,), in any order."""
    left = b**2
    for k, size in enumerate(np.sort(np.abs(r))):
        c = np.sqrt(left / (len(r) - k))
        if c <= size:
            break
        left -= size**2
    return c


def table_with_holes(rng: Generator, size: int) -> tuple[Floats, Flags, float, int]:
    """The threshold lies between two singular values, so that one vanishes and one does not."""
    m, n = [(2, 2), (3, 2), (5, 4), (12, 6)][size - 1]
    M, known = numbers(rng, size, m, n), rng.permutation(m * n).reshape(m, n) >= max(m * n // 4, 1)
    s = np.linalg.svd(M * known, compute_uv=False)
    return M, known, round(float(s[0] + 3 * s[-1]) / 4, 1), size + 1


@sheet.exercise(
    "A table with holes",
    kind="implementation",
    points=3,
    text=r"""
    Robust PCA had to find the bad entries. Often you know where they are: they are missing. The
    nuclear norm can then fill them in. We minimise $t\lVert L\rVert_*$ plus half the sum of
    $(L_{ij} - M_{ij})^2$ over the *known* entries alone.

    Start from $L = 0$. In each round, make a complete table $B$, which takes the known entries from
    $M$ and the others from the present $L$. Then replace $L$ by the minimiser of
    $t\lVert L\rVert_* + \tfrac12\lVert L - B\rVert^2$, from (16.5). Return $L$ after the last
    round. `known` is True where an entry can be trusted. Elsewhere $M$ holds rubbish.
    """,
    inputs=table_with_holes,
    hints=[
        "`np.where(known, M, L)` takes each entry from one table or the other.",
        "`U, s, Vt = np.linalg.svd(B, full_matrices=False)` gives $B = U S V^\\top$. Only `s`"
        " changes.",
        "`U * np.maximum(s - t, 0) @ Vt` puts the table together again.",
    ],
    mistakes={
        "A singular value that is below t must become zero. Yours becomes negative, which puts "
        "its direction back in, reversed.": edit("np.maximum(s - t, 0)", "(s - t)"),
        "You drop the small singular values, but leave the large ones as they are. The nuclear "
        "norm shrinks those by t as well.": edit("np.maximum(s - t, 0)", "(s * (s > t))"),
        "You fill the holes with zeros in every round, so nothing is ever learnt about them. Fill "
        "them from the present L.": edit("known, M, L", "known, M, 0"),
        "You use all of M, with the rubbish in its holes.": edit("np.where(known, M, L)", "M"),
        "You return the table with its holes filled, which is the next round's B. Return L itself, "
        "in which the known entries are smoothed too.": edit(
            "return L", "return np.where(known, M, L)"
        ),
    },
    alternatives=[
        body("""
            L = 0 * M
            for _ in range(rounds):
                U, s, Vt = np.linalg.svd(L + known * (M - L))
                L = sum(max(s[j] - t, 0) * np.outer(U[:, j], Vt[j]) for j in range(len(s)))
            return L
        """)
    ],
)
def fill_holes(M: Floats, known: Flags, t: float, rounds: int) -> Floats:
    """The low-rank table L after that many rounds. M, known and L are all (m, n)."""
    L = np.zeros(M.shape)
    for _ in range(rounds):
        U, s, Vt = np.linalg.svd(np.where(known, M, L), full_matrices=False)
        L = U * np.maximum(s - t, 0) @ Vt
    return L


sheet.markdown("""
    Once it has passed, the next cell tries it on something that no regression could do. *Every*
    picture of the rendered head is covered, each in different places, and all are mended at once.
""")
sheet.code("""
    if solved(fill_holes):
        import matplotlib.pyplot as plt

        head = rendered_faces(1, shape=(64, 56))["rendered 1"]
        faces = [occlusion(head, which=k, seed=k) for k in range(len(head))]
        covered = np.column_stack([face.y for face in faces])
        visible = np.column_stack([face.inliers for face in faces])
        mended = np.asarray(fill_holes(covered, visible, 1.0, 100))
        strips = [np.hstack(table.T[::4].reshape(-1, 64, 56)) for table in (covered, mended)]
        plt.figure(figsize=(7, 2.8))
        plt.imshow(np.vstack(strips), cmap="gray", vmin=0, vmax=1)
        plt.axis("off")
        plt.show()
""")


def sheet_and_cloud(rng: Generator, size: int) -> tuple[Floats, Floats, Floats, float]:
    """A thin sheet of rows, and a thick cloud whose middle holds more rows than the sheet."""
    k = size + 2
    lines = numbers(rng, size, 3, 2) + [[0, 0], [0, 100], [0, -100]]
    x = rng.choice(np.arange(-k, 2 * k + 3.0), 3 * k + 2, replace=False) / size
    X = np.column_stack([x, np.ones(len(x))])
    near = rng.choice([-0.75, -0.5, 0.25, 0.5], len(x))
    near[2 * k + 1 :] += np.sign(near[2 * k + 1 :])
    y = np.append(X[:k] @ lines[0], X[k:] @ lines[1]) + near
    return X, y, lines[[[1, 0, 2], [2, 1, 0]][rng.integers(2)]], 1.0


@sheet.exercise(
    "The judge",
    kind="implementation",
    points=3,
    text=r"""
    Write steps 3 and 4 of `robust_fit`. Each row of `thetas` is a candidate plane. Find the support
    (16.12) of each. Take the candidate with the most, and refit it **once**, by least squares on
    the rows that are within $\varepsilon$ of it. Return the supports, and the refitted parameters.

    `X` already has its column of ones. `np.linalg.lstsq(A, b)[0]` is a least-squares solution.
    """,
    inputs=sheet_and_cloud,
    compare=Close(names=("list of supports", "theta")),
    edges={
        "The band holds the sizes up to ε, and the strips those above ε and up to 2ε, ends "
        "included.": [
            (
                np.ones((7, 1)),
                np.array([2, 2, 1.75, 2.5, 3, 3.25, 4]),
                np.array([[2.0], [9.0]]),
                0.5,
            )
        ]
    },
    hints=[
        "`np.abs(thetas @ X.T - y)` has a row of residual sizes for each candidate.",
        r"Count along each row twice: the sizes up to $\varepsilon$, and those above $\varepsilon$"
        r" but no more than $2\varepsilon$.",
        "`inside[np.argmax(supports)]` marks the winner's rows. Index both `X` and `y` with it.",
    ],
    mistakes={
        "That is the plain consensus, which a thick cloud of outliers can win. Subtract the rows "
        "in the strips just outside the band.": edit(" - flanks.sum(axis=1)", ""),
        "You subtract every row within 2ε, those in the band included. The strips begin at ε.": (
            edit("~inside & (sizes <= 2 * epsilon)", "sizes <= 2 * epsilon")
        ),
        "The supports are right, but you return the winning candidate as it stands. Refit it on "
        "its rows.": edit("np.linalg.lstsq(X[rows], y[rows])[0]", "thetas[np.argmax(supports)]"),
        "The supports are right, but your refit uses all the rows, outliers too.": edit(
            "X[rows], y[rows]", "X, y"
        ),
        "Your band has only one side: a row far above the plane has a very negative residual, and "
        "counts as inside. Take sizes.": edit("np.abs(thetas @ X.T - y)", "thetas @ X.T - y"),
    },
    alternatives=[
        body("""
            def within(theta, reach):
                return abs(X @ theta - y) <= reach
            scores = [2 * sum(within(t, epsilon)) - sum(within(t, 2 * epsilon)) for t in thetas]
            A = X.T * within(thetas[scores.index(max(scores))], epsilon)
            return scores, np.linalg.solve(A @ X, A @ y)
        """)
    ],
)
def judge_planes(X: Floats, y: Floats, thetas: Floats, epsilon: float) -> tuple[Floats, Floats]:
    """The supports, (k,), and the refitted winner, (n,). X is (m, n) and thetas is (k, n)."""
    sizes = np.abs(thetas @ X.T - y)
    inside = sizes <= epsilon
    flanks = ~inside & (sizes <= 2 * epsilon)
    supports = inside.sum(axis=1) - flanks.sum(axis=1)
    rows = inside[np.argmax(supports)]
    return supports, np.linalg.lstsq(X[rows], y[rows])[0]


sheet.markdown("""
    A judge can make a team out of rivals. Once yours has passed, the next cell gives it the answers
    of SSR3 and RANSAC to 60 problems, and no sight of the truth.
""")
sheet.code("""
    if solved(judge_planes):
        recovered = []
        for seed, kind in enumerate(10 * list(KINDS)):
            p = hyperplane(kind, 0.55, rows=300, parameters=8, seed=seed)
            answers = [compete(name, p.X, p.y, 0.1).params for name in ("SSR3", "RANSAC")]
            A = np.column_stack([p.X, np.ones(300)])
            chosen = np.asarray(judge_planes(A, p.y, np.array(answers), 0.1)[1])
            recovered.append([p.recovered(theta) for theta in [*answers, chosen]])
        print("recovered by SSR3, by RANSAC, and by your judge:", np.sum(recovered, axis=0))
""")


def outcomes(rng: Generator, size: int) -> tuple[Floats, Floats]:
    """Two methods that mostly agree. Each wins a problem, and the first wins more."""
    extra = [0, 2, 6, 30][size - 1]
    pairs = [(1, 0), (1, 0), (0, 1), *[(1, 1)] * rng.integers(1, 4), *[(0, 0)] * rng.integers(1, 3)]
    pairs += [[(1, 1), (0, 0), (1, 0)][k] for k in rng.choice(3, extra, p=[0.5, 0.3, 0.2])]
    a, b = rng.permutation(np.array(pairs, dtype=float)).T.copy()
    return a, b


@sheet.exercise(
    "Is the lead real?",
    kind="investigation",
    points=3,
    text=r"""
    Two methods try the same $N$ problems. `a` and `b` hold 1 where each recovered the plane, and 0
    where it did not. The lead of the first is the difference of their shares. How large could it be
    by luck? There are two ways to reckon its standard error.

    - **Unpaired.** Take each share's standard error from (16.10), with its observed $p$, and
      combine the two as if they were independent.
    - **Paired.** The lead is the mean of the $N$ differences $a_i - b_i$. Take the standard error
      of that mean. To match (16.10), let their variance be the mean squared deviation, as in
      `np.var`.

    **Predict first:** the chapter's first rule was to give everyone the same problems. Will the
    paired error be the smaller? By more for RANSAC against MSAC, or for RANSAC against SSR3?
    """,
    inputs=outcomes,
    compare=Close(names=("lead", "unpaired error", "paired error")),
    hints=[
        "The variance of a difference of independent things is the sum of their variances.",
        r"The mean of $N$ independent values has $1/N$ of their variance.",
        "The two errors are the square roots of `(a.var() + b.var()) / N` and `(a - b).var() / N`.",
    ],
    mistakes={
        "You add the two standard errors. It is variances that add.": edit(
            "np.sqrt((a.var() + b.var()) / N)", "(a.std() + b.std()) / np.sqrt(N)"
        ),
        "Your paired figure is the spread of one difference. The mean of N of them varies less, "
        "by a factor of √N.": edit("d.var() / N", "d.var()"),
        "Your paired error ignores who won each problem. Keep the signs of the differences.": edit(
            "d.var()", "np.abs(d).var()"
        ),
        "Your paired variance divides by N − 1. That is a sound choice, but (16.10) divides by N, "
        "and the two errors are to be compared.": edit("d.var()", "d.var(ddof=1)"),
    },
    alternatives=[
        body("""
            p, q, N = np.mean(a), np.mean(b), len(a)
            apart = (p * (1 - p) + q * (1 - q)) / N
            return p - q, apart**0.5, (apart - 2 * (np.mean(a * b) - p * q) / N) ** 0.5
        """)
    ],
)
def lead_and_errors(a: Floats, b: Floats) -> tuple[float, float, float]:
    """The lead of a over b, its unpaired standard error and its paired one. a and b are (N,)."""
    N, d = len(a), a - b
    return d.mean(), np.sqrt((a.var() + b.var()) / N), np.sqrt(d.var() / N)


sheet.markdown("Once it has passed, the next cell runs a contest of 216 problems.")
sheet.code("""
    if solved(lead_and_errors):
        settings = [(kind, tenths / 10) for kind in KINDS for tenths in range(1, 10)] * 4
        problems = [hyperplane(*s, rows=200, seed=k) for k, s in enumerate(settings)]
        won = {
            name: np.array([p.recovered(compete(name, p.X, p.y, 0.1).params) for p in problems])
            for name in ("RANSAC", "MSAC", "LMedS", "SSR3")
        }
        for name in ("MSAC", "LMedS", "SSR3"):
            lead, unpaired, paired = lead_and_errors(1.0 * won["RANSAC"], 1.0 * won[name])
            print(f"RANSAC over {name:5} {lead:+.3f}, unpaired {unpaired:.3f}, paired {paired:.3f}")
""")
sheet.folded(
    "Open this once you have seen the figures.",
    """
    The variance of $a_i - b_i$ is the sum of the two variances, less twice their covariance. Easy
    problems are easy for everyone, so the covariance is positive, and pairing takes it out.

    The more alike two methods are, the more pairing gains. RANSAC and MSAC draw the same samples
    and here they agree on every problem, so the paired error vanishes. Against LMedS and SSR3,
    which fail on different problems, it is still only about two thirds of the unpaired one. That
    is worth as much as doubling the number of problems.

    Neither error allows for the choice of problems. They say whether the lead would survive more
    problems of this same mix, and the chapter showed that another mix can reverse it.
    """,
)
