"""Problems with many parameters, from either side of the switch to sparse up to thousands.

SciPy is given the pattern. GTSAM is timed with the building of its graph, and without. Only the
fits of data sets are asked for their errors. Each call returns its least cost.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize, spatial

import lsqlearn as lsq
from benchmarks.sparse import gtsam_solver, pattern_of
from benchmarks.sweep.job import Call, Job
from lsqlearn.datasets.maps import camera_scene, city_drive

Problem = tuple[Callable[[Any], Any], Any]
# Beyond so many parameters, SciPy's dense solvers are far behind its sparse one.
MOST_DENSE = 300
# SciPy's sparse solver may stop at a cost that is a few per cent too high.
SLACK = 0.05


def smoothing(n: int, rng: np.random.Generator) -> Problem:
    y = np.exp(np.sin(np.arange(n) / 10)) + rng.normal(0, 0.1, n)
    return lambda p: np.concatenate([np.exp(p) - y, 3 * np.diff(p)]), np.zeros(n)


def sensors(n: int, rng: np.random.Generator) -> Problem:
    """Distances between neighbours, of which one in five knows its place."""
    known, places = n // 8, rng.uniform(0, n**0.5, (n // 2 + n // 8, 2))
    i, j = (
        np.arange(len(places)).repeat(6),
        spatial.KDTree(places).query(places, 7)[1][:, 1:].ravel(),
    )
    distances = np.hypot(*(places[i] - places[j]).T) + rng.normal(0, 0.01, len(i))

    def residuals(p: Any) -> Any:
        every = np.vstack([places[:known], p.reshape(-1, 2)])
        return np.linalg.norm(every[i] - every[j], axis=1) - distances

    return residuals, rng.normal(places[known:], 0.03).ravel()


def denoising(n: int, rng: np.random.Generator) -> Problem:
    side = round(n**0.5)
    image = rng.normal(np.tri(side), 0.1)

    def residuals(p: Any) -> Any:
        slopes = [np.diff(p.reshape(side, side), axis=axis).ravel() for axis in (0, 1)]
        return np.concatenate([p - image.ravel(), *(g / (4 * g * g + 1) ** 0.25 for g in slopes)])

    return residuals, image.ravel()


def completion(n: int, rng: np.random.Generator) -> Problem:
    """A matrix of rank 2, seen in ten places a row."""
    side = n // 4
    i, j = (
        np.arange(side).repeat(10),
        rng.permuted(np.tile(np.arange(side), (10, 1)), axis=1).T.ravel(),
    )
    truth = rng.normal(size=(2, side, 2))
    seen = (truth[0, i] * truth[1, j]).sum(axis=1) + rng.normal(0, 0.05, len(i))

    def residuals(p: Any) -> Any:
        left, right = p.reshape(2, side, 2)
        return (left[i] * right[j]).sum(axis=1) - seen

    return residuals, rng.normal(truth, 0.1).ravel()


def power_flow(n: int, rng: np.random.Generator) -> Problem:
    """Angles at the nodes of a grid, from flows and their sums. It cannot be traced."""
    i, j = np.tile(np.arange(n), 2), np.append(np.arange(1, n + 1), np.arange(5, n + 5)) % n

    def readings(p: Any) -> Any:
        p = np.array(p, float)
        flows = np.sin(p[i] - p[j])
        return np.concatenate([flows, np.bincount(i, flows) - np.bincount(j, flows), p[::20]])

    measured = rng.normal(readings(rng.normal(0, 0.2, n)), 0.01)
    return lambda p: readings(p) - measured, np.zeros(n)


def bundle(n: int, rng: np.random.Generator) -> Problem:
    scene = camera_scene(4 + n // 600, n // 3 - 8)
    return lambda p: scene.residuals(p).ravel(), scene.p0


SIZES: dict[Any, tuple[int, ...]] = {
    smoothing: (50, 90, 120, 300, 3000, 30_000),
    sensors: (64, 96, 128, 300, 3000),
    denoising: (64, 100, 289, 2500, 22_500),
    completion: (80, 200, 1200, 6000),
    power_flow: (50, 90, 120, 300, 5000),
    bundle: (60, 90, 300, 3000),
}


def cost_by_scipy(residuals: Any, p0: Any, **options: Any) -> float:
    return optimize.least_squares(residuals, p0, **options).cost


def scipy_peers(residuals: Any, p0: Any) -> dict[str, Call]:
    solve, pattern = partial(cost_by_scipy, residuals, p0), pattern_of(residuals, p0)
    peers: dict[str, Call] = {
        "SciPy, jac_sparsity": partial(solve, jac_sparsity=pattern, x_scale="jac")
    }
    return peers | ({"SciPy, lm": partial(solve, method="lm")} if len(p0) <= MOST_DENSE else {})


def cost_of(residuals: Any, p0: Any) -> float:
    return lsq.least_squares(residuals, p0).cost


def decay(t: Any, height: Any, rate: Any, floor: Any) -> Any:
    return height * np.exp(-rate * t) + floor


def data_sets(sets: int, rng: np.random.Generator) -> Job:
    t, by = np.tile(np.linspace(0, 5, 25), sets), np.arange(sets).repeat(25)
    y = rng.normal(decay(t, rng.uniform(2, 4, sets)[by], 0.8, rng.uniform(0, 1, sets)[by]), 0.05)
    p0 = np.append(np.ones(sets + 1), np.zeros(sets))

    def residuals(p: Any) -> Any:
        return decay(t, p[:sets][by], p[sets], p[sets + 1 :][by]) - y

    def ours() -> float:
        fit = lsq.curve_fit(decay, t, y, [1, 1, 0], by=by, shared=["rate"])
        return fit.cost + 0 * fit.stderr[0]

    def with_errors() -> float:
        found, _ = optimize.curve_fit(lambda _, *p: residuals(np.array(p)), t, 0 * y, p0)
        return np.sum(residuals(found) ** 2) / 2

    peers = {"SciPy curve_fit": with_errors} if len(p0) <= MOST_DENSE else {}
    data = f"{sets:,} decays, {len(p0):,} parameters"
    return Job("curve_fit(by, shared)", data, ours, peers | scipy_peers(residuals, p0), 1e-4)


def pose_graph(poses: int) -> Job:
    graph = city_drive(poses, blocks=max(round(poses**0.5 / 6), 1))
    information = (graph.root.transpose(0, 2, 1) @ graph.root)[:, np.tri(3, dtype=bool).T]
    edges = np.column_stack([graph.i, graph.j, graph.measured, information])
    ours, built = partial(cost_of, graph.residuals, graph.p0), gtsam_solver(edges, graph.p0)
    peers = {"GTSAM": lambda: gtsam_solver(edges, graph.p0)()}
    data = f"pose graph, {len(graph.p0):,} parameters"
    return Job("least_squares", data, ours, peers, 1e-3, {"GTSAM, on a graph already built": built})


def jobs() -> Iterator[Job]:
    rng = np.random.default_rng(0)
    for kind, sizes in SIZES.items():
        for residuals, p0 in (kind(n, rng) for n in sizes):
            data = f"{kind.__name__.replace('_', ' ')}, {len(p0):,} parameters"
            ours = partial(cost_of, residuals, p0)
            yield Job("least_squares", data, ours, scipy_peers(residuals, p0), SLACK)
    yield from (data_sets(sets, rng) for sets in (25, 45, 60, 140, 2000))
    yield from map(pose_graph, (30, 100, 1000, 5000))
