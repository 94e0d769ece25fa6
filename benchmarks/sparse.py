"""Sparse problems against GTSAM and SciPy: pose graphs, growth with size, and bundle adjustment.

    python -m benchmarks.sparse            # SciPy is stopped after 60 s on each problem
    python -m benchmarks.sparse --quick    # after 5 s on a graph, so under two minutes in all

lsqlearn's time is the whole call, tracing included. GTSAM's is its optimiser alone, on a graph that
is already built. SciPy is given the pattern, and on the graphs is cut off as soon as it comes
within 0.1% of the least cost. Each time is the least of a few runs.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import optimize

import lsqlearn as lsq
from benchmarks.reference import FOLDER, script
from benchmarks.tables import print_row, start_table
from lsqlearn.autodiff.sparse_tape import SparseTape
from lsqlearn.autodiff.tape import record
from lsqlearn.autodiff.tracer import Untraceable
from lsqlearn.datasets.maps import camera_scene, city_drive
from lsqlearn.nonlinear.sparse.colouring import find_pattern

PEAK_MEMORY = """
import resource, runpy, sys, lsqlearn
graphs = runpy.run_path(sys.argv[1])
lsqlearn.least_squares(*graphs["problem"](graphs["load"]("city10000"))).stderr
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(peak / (1e6 if sys.platform == "darwin" else 1e3))
"""


def fastest(clock: Callable[[], float], runs: int, call: Any, *arguments: Any) -> tuple[float, Any]:
    times = []
    for _ in range(runs):
        start, result = clock(), call(*arguments)
        times.append(clock() - start)
    return min(times), result


def gtsam_solver(edges: Any, p0: Any) -> Callable[[], float]:
    import gtsam

    graph, start = gtsam.NonlinearFactorGraph(), gtsam.Values()
    informations = edges[:, 5:][:, [[0, 1, 2], [1, 3, 4], [2, 4, 5]]]
    for (i, j, *measured), information in zip(edges[:, :5].tolist(), informations, strict=True):
        noise = gtsam.noiseModel.Gaussian.Information(information)
        graph.add(gtsam.BetweenFactorPose2(int(i), int(j), gtsam.Pose2(*measured), noise))
    graph.add(gtsam.PriorFactorPose2(0, gtsam.Pose2(), gtsam.noiseModel.Isotropic.Sigma(3, 1e-6)))
    for k, row in enumerate(np.append(np.zeros(3), p0).reshape(-1, 3).tolist()):
        start.insert(k, gtsam.Pose2(*row))
    return lambda: graph.error(gtsam.LevenbergMarquardtOptimizer(graph, start).optimize())


def pattern_of(residuals: Any, p0: Any) -> Any:
    try:
        traced = record(residuals, len(p0), as_vector=True, for_sparse=True)
        return SparseTape(traced, len(p0), np.inf).pattern.matrix(len(p0)).sorted_indices()
    except Untraceable:
        moved = p0 + np.random.default_rng(0).uniform(0.01, 0.02, (2, len(p0)))
        found = find_pattern(residuals, *moved)
        return (
            optimize.approx_fprime(moved[0], residuals) != 0 if not found else found.matrix(len(p0))
        )


def with_scipy(
    clock: Callable[[], float], residuals: Any, p0: Any, goal: float, limit: float, **options: Any
) -> tuple[float, float]:
    """Its time and cost when it reaches the goal, stops by itself, or runs out of time."""
    pattern, least = pattern_of(residuals, p0), np.inf
    start = clock()

    def watched(p: Any) -> Any:
        nonlocal least
        r = residuals(p).ravel()
        least = min(least, r @ r / 2)
        if least <= goal or clock() - start > limit:
            raise TimeoutError
        return r

    with suppress(TimeoutError):
        optimize.least_squares(watched, p0, jac_sparsity=pattern, **options)
    return clock() - start, least


def pose_graphs(graphs: dict[str, Any], clock: Callable[[], float], limit: float) -> None:
    start_table("Graph", "Parameters", "Cost", "lsqlearn", "GTSAM", "Its cost", "Ratio", "SciPy")
    ratios = []
    for name, goal in graphs["COSTS"].items():
        residuals, p0 = graphs["problem"](edges := graphs["load"](name))
        ours, fit = fastest(clock, 5, lsq.least_squares, residuals, p0)
        theirs, their_cost = fastest(clock, 5, gtsam_solver(edges, p0))
        seconds, cost = with_scipy(clock, residuals, p0, goal * 1.001, limit, x_scale="jac")
        ratios.append(theirs / ours)
        print_row(
            name, len(p0), f"{fit.cost:.7g}", f"{ours * 1e3:.0f} ms", f"{theirs * 1e3:.0f} ms",
            f"{their_cost:.7g}", f"{ratios[-1]:.2f}", f"cost {cost:.4g} after {seconds:.1f} s",
        )  # fmt: skip
    print(f"\nGeometric mean of the ratios: {np.exp(np.mean(np.log(ratios))):.2f}")
    command = [sys.executable, "-c", PEAK_MEMORY, str(FOLDER / "pose_graphs.py")]
    megabytes = float(subprocess.run(command, capture_output=True, check=True).stdout)
    print(f"Peak memory of a process that solves city10000, with its errors: {megabytes:.0f} MB")


def false_closures(graphs: dict[str, Any]) -> None:
    edges = graphs["load"]("intel")
    clean = lsq.least_squares(*graphs["problem"](edges)).params
    start_table("Loss, by row", "RMS distance from the clean map of intel, for three sets of 50")
    for loss in ("cauchy", "tukey", "geman-mcclure"):
        gaps = []
        for rng in map(np.random.default_rng, (1, 2, 3)):
            false, poses = edges[rng.integers(len(edges), size=50)], len(clean) // 3 + 1
            false[:, 0] = rng.integers(poses, size=50)
            false[:, 1] = (false[:, 0] + rng.integers(2, poses - 1, 50)) % poses
            problem = graphs["problem"](np.vstack([edges, false]))
            moves = lsq.least_squares(*problem, loss=loss, by_row=True).params - clean
            gaps.append(np.sqrt(np.mean(np.sum(moves.reshape(-1, 3)[:, :2] ** 2, axis=1))))
        print_row(loss, ", ".join(f"{gap:.3f} m" for gap in gaps))


def chains(clock: Callable[[], float]) -> None:
    """Only loop closures within 100 poses are kept, so that the graph is a chain of small loops."""
    start_table(
        "Poses in a chain", "Time, for three seeds", "Iterations", "µs a pose and iteration"
    )
    for poses in (1_000, 10_000, 100_000):
        runs = []
        for seed in range(3):
            graph = city_drive(poses, seed=seed)
            near = graph.j - graph.i <= 100
            graph = type(graph)(*(column[near] for column in graph[:4]), graph.start)
            seconds, fit = fastest(clock, 3, lsq.least_squares, graph.residuals, graph.p0)
            steps = len(fit.history) - 1
            runs.append(
                (f"{seconds * 1e3:.0f} ms", str(steps), f"{seconds / poses / steps * 1e6:.1f}")
            )
        print_row(poses, *map(", ".join, zip(*runs, strict=True)))


def bundle_adjustment(clock: Callable[[], float], limit: float) -> None:
    scene = camera_scene(20, 5000)
    ours, fit = fastest(clock, 3, lsq.least_squares, scene.residuals, scene.p0)
    start_table("20 cameras, 5,000 points", "Time", "Noise left, of 0.5 pixels", "Ratio")
    print_row("lsqlearn", f"{ours:.2f} s", f"{(2 * fit.cost / fit.dof) ** 0.5:.4f}", 1)
    for label, options in (("SciPy", {}), ('SciPy, x_scale="jac"', {"x_scale": "jac"})):
        for end, goal in (("its own stop", 0.0), ("cut off within 0.1%", fit.cost * 1.001)):
            seconds, cost = with_scipy(clock, scene.residuals, scene.p0, goal, limit, **options)
            cells = (
                f"{seconds:.2f} s",
                f"{(2 * cost / fit.dof) ** 0.5:.4f}",
                f"{seconds / ours:.1f}",
            )
            print_row(f"{label}, {end}", *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="give SciPy less time")
    parser.add_argument("--cpu", action="store_true", help="processor time, for a busy machine")
    given = parser.parse_args()
    clock, limit = time.process_time if given.cpu else time.perf_counter, 5 if given.quick else 60
    if graphs := script("pose_graphs.py"):
        pose_graphs(graphs, clock, limit)
        false_closures(graphs)
    chains(clock)
    bundle_adjustment(clock, max(limit, 15))


if __name__ == "__main__":
    main()
