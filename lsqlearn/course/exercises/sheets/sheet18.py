"""Exercises on compiled loops."""

import numpy as np
from numpy.random import Generator

from lsqlearn.core.types import Floats, Ints
from lsqlearn.course.exercises.authoring import Sheet, body, design, edit, numbers

sheet = Sheet(
    "18-making-it-fast",
    "Making it fast with Numba",
    r"""
    You will write five kernels: one that finds its own way through memory, one that copes with
    missing values, a relative of SGD, one that beats NumPy at a matrix product, and a model of the
    cache that explains the chapter's timings.

    Every answer here must be compiled, so leave the `@njit` where it is. `check` first runs your
    function as plain Python, where a wrong index gives a clear error, and then again compiled. It
    must be right both ways. Speed earns no points, but the cells after the checks let you race.
    Vectors are flat arrays, such as shape `(m,)`. Leave your inputs unchanged.
    """,
    imports="""
    from numba import njit

    from lsqlearn.course.chapters import ch18
    """,
)


def table_in_memory(rng: Generator, size: int) -> tuple[Floats, int, int, int, int, Floats]:
    """C order, Fortran order, every other column, and the rows backwards."""
    m, n = [(3, 2), (2, 3), (5, 3), (7, 4)][size - 1]
    start, down, across = [(0, n, 1), (1, 1, m), (3, 2 * n, 2), (n * m, -n, 1)][size - 1]
    length = start + max(down, 0) * (m - 1) + across * (n - 1) + 1
    return numbers(rng, size, length), start, 8 * down, 8 * across, m, numbers(rng, size, n)


@sheet.exercise(
    "Finding an entry by its strides",
    kind="derivation",
    points=2,
    compiled=True,
    text=r"""
    To a kernel, a matrix is a stretch of memory and a few whole numbers. Here `memory` is a flat
    array of `float64`, and $X_{00}$ is `memory[start]`. Going down one row moves `row_stride`
    **bytes**, and going across one column moves `column_stride` bytes. A stride may be negative,
    as it is in `X[::-1]`.

    Work out on paper the index in `memory` of $X_{ij}$, and check that your formula gives both
    lines of (18.2). Then use it to compute $X\theta$, without ever building $X$.
    """,
    inputs=table_in_memory,
    hints=[
        "How many bytes from $X_{00}$ do you move in $i$ steps down and $j$ steps across?",
        "An index counts entries, and each entry is 8 bytes. `//` divides and keeps an integer.",
        "$X_{ij}$ is `memory[start + (i * row_stride + j * column_stride) // 8]`.",
    ],
    mistakes={
        "The strides are in bytes, and an index counts entries. Each float64 takes 8 bytes.": edit(
            " // 8", ""
        ),
        "An index must be an integer, and `/` always gives a float. Divide with `//`.": edit(
            "// 8", "/ 8"
        ),
        "You have left out `start`. A view need not begin where its memory does.": edit(
            "start + ", ""
        ),
        "You assume C order, which is right only for some strides. Use the two that you are "
        "given.": edit("(i * row_stride + j * column_stride) // 8", "i * len(theta) + j"),
    },
    alternatives=[
        body("""
            out = np.zeros(m)
            for j, factor in enumerate(theta):
                place = start + j * (column_stride // 8)
                for i in range(m):
                    out[i] += factor * memory[place]
                    place += row_stride // 8
            return out
        """)
    ],
)
def strided_product(
    memory: Floats, start: int, row_stride: int, column_stride: int, m: int, theta: Floats
) -> Floats:
    """X @ theta, of shape (m,), for the X that lies in memory. theta is (n,)."""
    product = np.zeros(m)
    for i in range(m):
        for j in range(len(theta)):
            product[i] += memory[start + (i * row_stride + j * column_stride) // 8] * theta[j]
    return product


def with_gaps(rng: Generator, size: int) -> tuple[Floats]:
    m, n = [(3, 2), (4, 3), (9, 3), (30, 5)][size - 1]
    X = numbers(rng, size, m, n)
    X[rng.integers(m, size=(m // 2, n - 1)), rng.permutation(n)[1:]] = np.nan
    return (X,)


@sheet.exercise(
    "Means with gaps",
    kind="implementation",
    points=2,
    compiled=True,
    text=r"""
    A table marks its missing values with NaN. Return the mean of each column, over the values that
    are present. A column with none at all gets the mean 0.

    In NumPy you would reach for `np.nanmean(X, axis=0)`, but Numba does not know its `axis`. Write
    the loops, and read `X` just once, in the order that suits C layout. When it passes, change the
    decorator to `@njit(fastmath=True)`, predict what will happen, and check again. (Then change it
    back.)
    """,
    inputs=with_gaps,
    edges={
        "A column with no values at all has the mean 0.": [
            (np.array([[np.nan, 1.0, 3.0], [np.nan, 2.0, np.nan]]),)
        ],
        "Zero is a value like any other.": [(np.array([[0.0, 1.0], [3.0, np.nan]]),)],
    },
    hints=[
        "Keep a total and a count for each column, in two arrays made before the loops.",
        "Put the loop over rows outside. `np.isnan(X[i, j])` tells whether a value is missing.",
        "At the end, divide each total by its count, but only where the count is not zero.",
    ],
    mistakes={
        "The NaNs get into your sums. NaN is unequal to everything, itself included, so test with "
        "`np.isnan`. And `fastmath=True` deletes even that test.": edit(
            "not np.isnan(X[i, j])", "X[i, j] != np.nan"
        ),
        "You divide by the number of rows, which counts each missing value as a zero. Count the "
        "values that are present, column by column.": edit("/= counts[j]", "/= m"),
        "Your totals are integers, so every fraction is cut off as it is stored. An array keeps "
        "the type that it was made with.": edit(
            "means = np.zeros(n)", "means = np.zeros(n, np.int64)"
        ),
    },
    alternatives=[
        body("""
            out = np.zeros(X.shape[1])
            for j in range(len(out)):
                total, count = 0.0, 0
                for value in X[:, j]:
                    if value == value:
                        total, count = total + value, count + 1
                out[j] = total / max(count, 1)
            return out
        """)
    ],
)
def column_means(X: Floats) -> Floats:
    """The mean of each column without its NaNs, of shape (n,). X is (m, n)."""
    m, n = X.shape
    means = np.zeros(n)
    counts = np.zeros(n)
    for i in range(m):
        for j in range(n):
            if not np.isnan(X[i, j]):
                means[j] += X[i, j]
                counts[j] += 1
    for j in range(n):
        if counts[j] > 0:
            means[j] /= counts[j]
    return means


def rows_in_some_order(rng: Generator, size: int) -> tuple[Floats, Floats, Ints, Floats]:
    X, y = design(rng, max(size, 2))
    order = rng.permutation(np.arange(1, len(y)))[: 2 * size**2]
    return X, y, order, numbers(rng, size, X.shape[1])


@sheet.exercise(
    "An epoch with no learning rate",
    kind="implementation",
    points=3,
    compiled=True,
    text=r"""
    **Kaczmarz's method** is SGD in which each step goes just far enough to fit its row exactly:

    $$\theta \leftarrow \theta - \frac{r_i}{\lVert x_i \rVert^2}\,x_i,
    \qquad r_i = x_i^\top\theta - y_i.$$

    Start from a copy of `start`, take one step for each row that `order` lists, and return
    $\theta$. Skip a row that is all zeros. Allocate nothing inside the loop over the rows, and find
    $r_i$ and $\lVert x_i \rVert^2$ in the same inner loop.
    """,
    inputs=rows_in_some_order,
    edges={
        "A row of zeros is skipped, and the rows after it still count, however small.": [
            (np.array([[0.0, 0.0], [0.25, 0.5]]), np.array([1.0, 2.0]), np.arange(2), np.ones(2))
        ]
    },
    hints=[
        "Begin with `sgd_loops` from the chapter. What takes the place of `rate`?",
        "Set two running totals afresh for each row: one for the residual, one for the squares.",
        "Finish the residual before you change any entry of `theta`. That takes two inner loops.",
    ],
    mistakes={
        "You divide by the row's length. To fit the row exactly, divide by its square.": edit(
            "r / squares", "r / np.sqrt(squares)"
        ),
        "You take the rows from top to bottom. Take those that `order` lists, in that order.": edit(
            "for i in order", "for i in range(len(y))"
        ),
        "Every residual is measured at the start. Each step must use the θ that the last one "
        "left.": edit("X[i, j] * theta[j]", "X[i, j] * start[j]"),
        "The residual changes while you are still using it. Work it out once for the row, before "
        "any entry of θ moves.": edit("r / squares", "(X[i] @ theta - y[i]) / squares"),
    },
    alternatives=[
        body("""
            theta = start.copy()
            for i in order:
                size = np.sum(X[i] * X[i])
                if size != 0:
                    theta = theta + (y[i] - np.sum(X[i] * theta)) / size * X[i]
            return theta
        """)
    ],
)
def kaczmarz_epoch(X: Floats, y: Floats, order: Ints, start: Floats) -> Floats:
    """theta after a step for each row in order. X is (m, n), y is (m,) and start is (n,)."""
    theta = start.copy()
    for i in order:
        r, squares = -y[i], 0.0
        for j in range(len(theta)):
            r += X[i, j] * theta[j]
            squares += X[i, j] * X[i, j]
        if squares > 0:
            for j in range(len(theta)):
                theta[j] -= r / squares * X[i, j]
    return theta


sheet.markdown("""
    Once it has passed, the next cell races your kernel against the library's SGD, which has one sum
    fewer to do. How near can you get? Try dividing once for each row and not once for each entry,
    and giving leave to regroup the sums.
""")
sheet.code("""
    if solved(kaczmarz_epoch):
        from lsqlearn.kernels import epoch

        rng = np.random.default_rng(0)
        X, y, order = rng.random((2000, 64)), rng.random(2000), rng.permutation(2000)
        jobs = {
            "yours": lambda: kaczmarz_epoch(X, y, order, np.zeros(64)),
            "the library's SGD": lambda: epoch(X, y, order, 1, 0.01, *np.zeros((3, 64))),
        }
        display(ch18.race(jobs, rows=2000))
""")


def short_rows(rng: Generator, size: int) -> tuple[Floats, Ints, int]:
    m, width, n = [(2, 2, 3), (3, 2, 4), (9, 3, 7), (30, 4, 12)][size - 1]
    first = rng.integers(n - width + 1, size=m)
    first[0] = n - width
    return numbers(rng, size, m, width), first, n


@sheet.exercise(
    "Beating the BLAS",
    kind="implementation",
    points=3,
    compiled=True,
    text=r"""
    The chapter's loop for $X^\top X$ lost to NumPy. A kernel can win when it knows something that
    NumPy does not. Suppose that each row of $X$ is zero but for a short run of $w$ entries, as it
    is for the splines of chapter 19. Row $i$'s run starts in column `first[i]`, and holds the
    numbers `values[i]`.

    Return the whole $n \times n$ matrix $X^\top X$, with about $mw^2$ multiplications. Do not
    build $X$.
    """,
    inputs=short_rows,
    hints=[
        r"$X^\top X = \sum_i x_i x_i^\top$, a sum over the rows. Which entries can row $i$ change?",
        "Only a square block of side $w$, whose corner is at `(first[i], first[i])`.",
        "For each `a` and `b` below $w$, add `values[i, a] * values[i, b]` to entry"
        " `(first[i] + a, first[i] + b)`.",
    ],
    mistakes={
        "Each row overwrites what earlier rows put there. Their blocks overlap, so add with "
        "`+=`.": edit("+= values", "= values"),
        "You fill only one triangle. Copy it to the other, or let both loops run over the whole "
        "run.": edit("for b in range(w)", "for b in range(a + 1)"),
        "Every block is in the top left corner. Row i's begins at `first[i]`, both down and "
        "across.": edit("first[i] + a, first[i] + b", "a, b"),
    },
    alternatives=[
        body("""
            G = np.zeros((n, n))
            for i, left in enumerate(first):
                for a, u in enumerate(values[i]):
                    for b, v in enumerate(values[i]):
                        G[left + b, left + a] += u * v
            return G
        """)
    ],
)
def banded_gram(values: Floats, first: Ints, n: int) -> Floats:
    """X.T @ X, of shape (n, n). values is (m, w), and first is (m,)."""
    m, w = values.shape
    G = np.zeros((n, n))
    for i in range(m):
        for a in range(w):
            for b in range(w):
                G[first[i] + a, first[i] + b] += values[i, a] * values[i, b]
    return G


sheet.markdown("""
    Now race it, with runs of 4 entries in 200 columns. NumPy does over a thousand times as many
    multiplications. By what factor do you win, and why is it less than that?
""")
sheet.code("""
    if solved(banded_gram):
        rng = np.random.default_rng(0)
        values, first = rng.random((10_000, 4)), rng.integers(197, size=10_000)
        full = np.zeros((10_000, 200))
        np.put_along_axis(full, first[:, None] + np.arange(4), values, axis=1)
        jobs = {"yours": lambda: banded_gram(values, first, 200), "NumPy": lambda: full.T @ full}
        display(ch18.race(jobs, rows=10_000))
""")


def reads(rng: Generator, size: int) -> tuple[Ints, int]:
    count, slots = [(6, 2), (10, 3), (60, 4), (300, 8)][size - 1]
    return rng.integers(16 * slots, size=count), slots


@sheet.exercise(
    "A model of the cache",
    kind="investigation",
    points=3,
    compiled=True,
    text=r"""
    Here is the simplest kind of cache. Memory is cut into lines of 8 entries, so that entry $p$
    is in line $\lfloor p/8 \rfloor$. The cache has `slots` slots, all empty at first, and line
    $\ell$ can be kept only in the slot whose number is the remainder of $\ell$ on division by
    `slots`. To read an entry whose line is not in its slot is a miss, and that line then replaces
    whatever was there.

    Count the misses in reading the entries `places`, in order. **Predict first:** a table is far
    larger than the cache, and we read it row by row. What share of the reads will miss in C order,
    and in Fortran order? Does it matter whether the rows are shuffled?
    """,
    inputs=reads,
    edges={
        "The cache starts empty, so the first read of any line is a miss, line 0 included.": [
            (np.array([0, 7, 8]), 2),
            (np.array([8, 0]), 1),
        ]
    },
    hints=[
        "Keep an integer array that says which line each slot holds. What can stand for empty?",
        "No line has the number −1, so start from `np.full(slots, -1)`.",
        "`line = place // 8` and `slot = line % slots`. If the slot holds another line, count a"
        " miss and store this one.",
    ],
    mistakes={
        "Your cache holds single entries. A miss brings in a whole line, so the seven neighbours "
        "are then there too.": edit("place // 8", "place"),
        "Your cache never forgets. A line is lost when another takes its slot, and reading it "
        "again is a new miss.": body("return len(set(places // 8))"),
        "Your cache starts out holding line 0. Mark an empty slot with a number that no line "
        "has.": edit("-1", "0"),
        "Those are the hits. Count the reads whose line is not in its slot.": edit(
            "return misses", "return len(places) - misses"
        ),
    },
    alternatives=[
        body("""
            tags, count = np.zeros(slots, np.int64), 0
            for place in places:
                tag, slot = divmod(place >> 3, slots)
                count += tags[slot] != tag + 1
                tags[slot] = tag + 1
            return count
        """)
    ],
)
def cache_misses(places: Ints, slots: int) -> int:
    """How many of the reads miss. places holds indices into memory, none of them negative."""
    held = np.full(slots, -1)
    misses = 0
    for place in places:
        line = place // 8
        if held[line % slots] != line:
            held[line % slots] = line
            misses += 1
    return misses


sheet.markdown("""
    The next cell gives your cache 512 slots, which is 32 kilobytes, and reads two tables of 16
    columns through it. They differ only slightly in their number of rows.
""")
sheet.code("""
    if solved(cache_misses):
        for m in [8000, 8192]:
            visits = {"in turn": np.arange(m), "shuffled": np.random.default_rng(0).permutation(m)}
            for layout in "CF":
                index = np.arange(m * 16).reshape((m, 16), order=layout)
                for how, rows in visits.items():
                    share = cache_misses(index[rows].ravel(), 512) / index.size
                    print(f"{m} rows, {layout} order, {how:9}{share:7.1%} miss")
""")
sheet.folded(
    "Open this once you can explain all eight lines.",
    """
    In C order one read in eight misses, shuffled or not, because each row uses the whole of its
    two lines. In Fortran order with shuffled rows nearly every read misses: a line holds eight
    rows' entries, and is gone before the next of those rows comes up. Taken in turn, the rows use
    each line eight times running, so we are back to one in eight.

    But not with 8192 rows. Each column then takes 1024 lines, which is a multiple of 512, so all
    sixteen entries of a row want the *same* slot, and push each other out of a nearly empty cache.
    These are **conflict misses**. Real caches give each line a choice of several slots, which
    softens the effect, but strides that are large powers of two can still be strangely slow.
    """,
)
