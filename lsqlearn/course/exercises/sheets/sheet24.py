"""Exercises on sparse problems."""

from typing import Any

import numpy as np
from numpy.random import Generator

from lsqlearn.core.types import Floats, Ints
from lsqlearn.course.exercises.authoring import Close, Sheet, body, edit

sheet = Sheet(
    "24-sparse-problems",
    "Sparse problems, and a robot's map",
    r"""
    You will judge a sky of satellites, and work out the block of $J$ that the library traced for
    you. Then you will count fill-in, eliminate the points of a bundle adjustment, and find out
    which loop closure is worth most. Vectors are flat arrays, such as shape `(m,)`.
    """,
    imports="""
    import matplotlib.pyplot as plt
    """,
)


def a_sky(rng: Generator, size: int) -> tuple[Floats]:
    count = 4 + size
    around = 2 * np.pi * (np.arange(count) + rng.uniform(0, 0.7, count)) / count
    up = rng.permutation(np.linspace(0.2, 1.4, count))
    directions = np.column_stack(
        [np.cos(up) * np.sin(around), np.cos(up) * np.cos(around), np.sin(up)]
    )
    return (directions * rng.uniform(20, 26, (count, 1)),)


@sheet.exercise(
    "Dilution of precision",
    kind="implementation",
    points=2,
    text=r"""
    A receiver stands at the origin. Each row of `satellites` is a position: east, north and up.
    The receiver's clock is unknown, as in (24.1), and every pseudorange has a standard deviation
    of 1.

    Return the **horizontal dilution**, which is the square root of the sum of the variances of
    east and north, and the **vertical dilution**, which is the standard error of the height.
    """,
    inputs=a_sky,
    compare=Close(names=("horizontal dilution", "vertical dilution")),
    hints=[
        "Build $J$ from (24.2). The satellites are not all equally far away.",
        r"The variances are on the diagonal of $(J^\top J)^{-1}$, which is $4 \times 4$.",
    ],
    mistakes={
        "You have taken the clock as known. It is a fourth parameter, with a column of ones.": edit(
            "np.column_stack([-u, np.ones(len(u))])", "-u"
        ),
        "Only the directions matter. Divide each position by its length.": edit(
            " / np.linalg.norm(satellites, axis=1, keepdims=True)", ""
        ),
        "Variances add, and standard errors do not.": edit(
            "np.sqrt(east + north)", "np.sqrt(east) + np.sqrt(north)"
        ),
    },
    alternatives=[
        body("""
            J = [[*(s / np.linalg.norm(s)), 1.0] for s in satellites]
            root = np.linalg.pinv(J)
            return np.linalg.norm(root[:2]), np.linalg.norm(root[2])
        """)
    ],
)
def dilution(satellites: Floats) -> tuple[float, float]:
    """The horizontal and the vertical dilution. satellites is (m, 3)."""
    u = satellites / np.linalg.norm(satellites, axis=1, keepdims=True)
    J = np.column_stack([-u, np.ones(len(u))])
    east, north, up, _ = np.diag(np.linalg.inv(J.T @ J))
    return np.sqrt(east + north), np.sqrt(up)


def two_poses(rng: Generator, size: int) -> tuple[Floats, Floats]:
    first, second = rng.uniform(-3, 3, (2, 3)).round(size)
    return first, second


@sheet.exercise(
    "The Jacobian of an edge",
    kind="derivation",
    points=3,
    text=r"""
    Differentiate the three residuals of (24.3), unweighted, by hand. With $c = \cos\phi_i$ and
    $s = \sin\phi_i$,

    $$R(\phi_i)^\top = \begin{bmatrix} c & s \\ -s & c \end{bmatrix}.$$

    Return the $3 \times 6$ block, with its columns in the order
    $x_i, y_i, \phi_i, x_j, y_j, \phi_j$. Wrapping adds a constant, so it changes no derivative.
    """,
    inputs=two_poses,
    hints=[
        r"Write $a = c\,(x_j - x_i) + s\,(y_j - y_i)$ for how far pose $j$ is ahead, and $l$ for"
        " how far it is to the left.",
        r"Only the column of $\phi_i$ takes any work. Show that $\partial a / \partial\phi_i = l$,"
        r" and find $\partial l / \partial\phi_i$.",
    ],
    mistakes={
        "Turning pose i also changes where pose j appears. Its heading is in all three rows.": edit(
            "c * east + s * north, c * north - s * east", "0.0, 0.0"
        ),
        "The rotation is the wrong way round. A robot's own frame needs the transpose of R.": edit(
            "np.sin(first[2])", "-np.sin(first[2])"
        ),
        "Check a sign. As pose i turns left, what is ahead of it moves to its right.": (
            edit("-ahead", "ahead")
        ),
        "The frame is that of pose i, the one that does the measuring.": edit(
            "np.cos(first[2]), np.sin(first[2])", "np.cos(second[2]), np.sin(second[2])"
        ),
    },
    alternatives=[
        body("""
            c, s = np.cos(first[2]), np.sin(first[2])
            by_j = np.array([[c, s, 0], [-s, c, 0], [0, 0, 1]])
            by_i = -by_j
            by_i[:2, 2] = np.array([[-s, c], [-c, -s]]) @ (second - first)[:2]
            return np.hstack([by_i, by_j])
        """)
    ],
)
def edge_jacobian(first: Floats, second: Floats) -> Floats:
    """The block, of shape (3, 6). first is pose i and second is pose j, each as x, y, heading."""
    c, s = np.cos(first[2]), np.sin(first[2])
    east, north, _ = second - first
    ahead, left = c * east + s * north, c * north - s * east
    return np.array([[-c, -s, left, c, s, 0], [s, -c, -ahead, -s, c, 0], [0, 0, -1, 0, 0, 1]])


def a_graph(rng: Generator, size: int) -> tuple[Ints, Ints]:
    """A ring with a few chords."""
    n = 3 + 3 * size
    pairs = [(k, (k + 1) % n) for k in range(n)]
    pairs += [
        (k, k + int(rng.integers(2, n - k))) for k in rng.choice(n - 3, size, replace=False) + 1
    ]
    return np.array(pairs), rng.permutation(n)


@sheet.exercise(
    "Counting the fill-in",
    kind="implementation",
    points=3,
    text=r"""
    A graph has the nodes $0, \dots, n - 1$, and each row of `edges` joins two of them. No pair is
    listed twice. Eliminate the nodes as `order` lists them, by Theorem 24.1, and return the number
    of *new* edges that this makes in all.
    """,
    inputs=a_graph,
    edges={
        "A star fills in completely if its hub goes first, and not at all if it goes last.": [
            (np.array([[0, 1], [0, 2], [3, 0]]), np.array([0, 1, 2, 3])),
            (np.array([[0, 1], [0, 2], [3, 0]]), np.array([3, 1, 2, 0])),
        ]
    },
    hints=[
        "Keep a set of neighbours for each node, as the chapter's `minimum_degree` does.",
        "Every edge, old or new, is removed exactly once: when the first of its two ends goes.",
    ],
    mistakes={
        "You have counted the original edges too. Only the new ones are fill-in.": edit(
            " - len(edges)", ""
        ),
        "Each new edge has been counted twice, once from each of its ends.": edit(
            "removed - len(edges)", "2 * (removed - len(edges))"
        ),
        "The nodes are to be eliminated as `order` lists them, not by their numbers.": edit(
            "for k in order:", "for k in sorted(order):"
        ),
    },
    alternatives=[
        body("""
            n = len(order)
            H = np.eye(n, dtype=bool)
            H[edges[:, 0], edges[:, 1]] = H[edges[:, 1], edges[:, 0]] = True
            H = H[np.ix_(order, order)]
            for k in range(n):
                H[k:, k:] |= np.outer(H[k, k:], H[k, k:])
            return int(np.triu(H, 1).sum()) - len(edges)
        """)
    ],
)
def fill_in(edges: Ints, order: Ints) -> int:
    """The number of edges that elimination adds. edges is (m, 2), and order is (n,)."""
    joined = {k: {b for a, b in edges if a == k} | {a for a, b in edges if b == k} for k in order}
    removed = 0
    for k in order:
        neighbours = joined.pop(k)
        removed += len(neighbours)
        for a in neighbours:
            joined[a] = (joined[a] | neighbours) - {a, k}
    return removed - len(edges)


sheet.markdown("""
    On a square grid of streets, compare going row by row with going at random.
""")
sheet.code("""
    if solved(fill_in):
        for side in [5, 10, 20]:
            nodes = np.arange(side**2).reshape(side, side)
            across = np.column_stack([nodes[:, :-1].ravel(), nodes[:, 1:].ravel()])
            grid = np.vstack([across, np.column_stack([nodes[:-1].ravel(), nodes[1:].ravel()])])
            orders = nodes.ravel(), np.random.default_rng(0).permutation(side**2)
            counts = [int(fill_in(grid, order)) for order in orders]
            print(f"{side**2:4} nodes: by rows {counts[0]}, at random {counts[1]}")
""")


def an_arrow(rng: Generator, size: int) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    cameras, points = size + 1, 2 * size + 1
    E, c = rng.normal(size=(cameras, points)).round(1), rng.uniform(2, 4, points).round(1)
    B = E @ E.T + np.eye(cameras)
    return B, E, c, rng.normal(size=cameras).round(1) + 0.05, rng.normal(size=points).round(1)


@sheet.exercise(
    "A step by the Schur complement",
    kind="implementation",
    points=3,
    text=r"""
    Suppose that each point has only one unknown, such as its depth along a known ray. Then the $C$
    of (24.9) is diagonal, and we are given its diagonal `c`. Return the two parts of the step,
    $p_c$ and $p_x$. There may be a million points, so form no matrix as large as $C$.
    """,
    inputs=an_arrow,
    compare=Close(names=("cameras' step", "points' step")),
    hints=[
        "`E / c` divides each column of $E$ by its own entry of `c`, and so is $E C^{-1}$.",
        "Solve (24.11) first, and put the result into (24.10).",
    ],
    mistakes={
        "That solves with B, as if the points stood still. Use the Schur complement.": edit(
            "B - E / c @ E.T", "B"
        ),
        "The points' gradient also enters the right side of the cameras' system.": edit(
            "E / c @ g_x - g_c", "-g_c"
        ),
        "The points must also follow the cameras' step.": edit("(g_x + E.T @ p_c)", "g_x"),
    },
    alternatives=[
        body("""
            scaled = E / np.sqrt(c)
            p_c = -np.linalg.inv(B - scaled @ scaled.T) @ (g_c - E @ (g_x / c))
            return p_c, -g_x / c - p_c @ E / c
        """)
    ],
)
def schur_step(B: Floats, E: Floats, c: Floats, g_c: Floats, g_x: Floats) -> tuple[Any, Any]:
    """p_c of shape (k,) and p_x of shape (n,). B is (k, k), E is (k, n) and c is (n,)."""
    p_c = np.linalg.solve(B - E / c @ E.T, E / c @ g_x - g_c)
    return p_c, -(g_x + E.T @ p_c) / c


def one_closure(rng: Generator, size: int) -> tuple[int, int, int]:
    n = 3 + 2 * size
    first = int(rng.integers(1, size + 2))
    return n, first, int(rng.integers(first + 2, n + 1))


@sheet.exercise(
    "Which loop is worth closing?",
    kind="investigation",
    points=3,
    text=r"""
    A robot on a line holds $x_0 = 0$ and makes $n$ moves, so that odometry measures each
    $x_k - x_{k-1}$. One loop closure measures $x_j - x_i$, where $0 \le i < j \le n$. Every
    measurement has variance 1. Return the variances of $x_1, \dots, x_n$ after the fit.
    """,
    inputs=one_closure,
    edges={"The closure may go back to pose 0, which has no column.": [(4, 0, 4), (3, 0, 1)]},
    hints=[
        "Each measurement is a row of $J$ with a 1 and a $-1$. Build it with a column for every"
        " pose, and then drop that of pose 0.",
        r"The variances are the diagonal of $(J^\top J)^{-1}$.",
    ],
    mistakes={
        "Those are the variances of dead reckoning. Add a row for the closure.": body(
            "return np.arange(1.0, n + 1)"
        ),
        "Those are the variances with all the other poses known. Invert the matrix first, and "
        "then take its diagonal.": edit("np.diag(np.linalg.inv(J.T @ J))", "1 / np.diag(J.T @ J)"),
    },
    alternatives=[
        body("""
            k = np.arange(1, n + 1)
            return k - (np.clip(k, i, j) - i) ** 2 / (j - i + 1)
        """)
    ],
)
def pose_variances(n: int, i: int, j: int) -> Floats:
    """The variances of poses 1 to n, of shape (n,)."""
    poses = np.eye(n + 1)
    J = np.vstack([np.diff(poses, axis=0), poses[j] - poses[i]])[:, 1:]
    return np.diag(np.linalg.inv(J.T @ J))


sheet.markdown("""
    Before you run the next cell, predict: which closure helps the last pose most? Does any help
    the poses that come before its loop?
""")
sheet.code("""
    if solved(pose_variances):
        plt.plot([0, 100], [0, 100], ":", color="grey", label="no closure")
        for i, j, dashes in [(0, 100, "-"), (50, 100, "--"), (90, 100, "-.")]:
            variances = np.asarray(pose_variances(100, i, j)).ravel()
            plt.plot(np.arange(1, 101), variances, dashes, label=f"{i} to {j}")
        plt.xlabel("pose")
        plt.ylabel("variance")
        plt.legend()
        plt.show()
""")
