"""Time every public call on tiny, usual and large inputs, beside its fastest peer.

python -m benchmarks.sweep [FAMILY ...] [--only WORD ...] [--goals]
"""

import warnings
from argparse import ArgumentParser
from importlib import import_module
from statistics import geometric_mean, median
from time import perf_counter, process_time, sleep
from typing import NamedTuple

import numpy as np

from benchmarks.speed.measure import REST_SECONDS
from benchmarks.sweep.job import Call, Job
from benchmarks.tables import figures, print_row, start_table

FAMILIES = ("linear", "robust", "curves", "losses", "noise", "models", "large", "analysis")
# Every row must reach 1, and these more.
GOALS = {
    ("ols, standard errors", "40 × 3"): 3,
    ("ols", "50,000 × 12, frame"): 3,
    ("lasso_cv", "400 × 60"): 3,
    ("irls, Huber", "40 × 3, 10% outliers"): 20,
    ("curve_fit_many, fixed", "1,000 × 50"): 20,
    ("curve_fit_many, huber", "200 × 50"): 40,
    ("curve_fit, voigt_profile", "200 points"): 2,
    ("curve_fit, np.convolve with a window", "200 points"): 2,
    ("curve_fit, odeint, an epidemic", "30 points"): 1,
    ("curve_fit, 100 parameters by finite differences", "1,000 points"): 1,
}
ROUNDS, ROUND_SECONDS = 3, 0.04
# A peer this many times slower than the quickest in its first round is not timed again.
OUT_OF_THE_RUNNING = 3.0
# Calls shorter than this leave no BLAS threads spinning.
BRIEF_SECONDS = 1e-3


class Row(NamedTuple):
    """The speed-ups over the fastest peer that returns as much, and over the fastest of all."""

    job: Job
    like_for_like: float
    outright: float

    @property
    def goal(self) -> int:
        return GOALS.get(self.job[:2], 1)


def require_agreement(job: Job) -> None:
    found = np.asarray(job.ours(), dtype=float)
    for name, call in {**job.peers, **job.bare_peers}.items():
        expected = np.asarray(call(), dtype=float)
        gap = np.abs(found - expected).max() / np.abs(expected).max()
        if not gap <= job.slack:
            raise SystemExit(f"{job.call}, {job.data}: differs from {name} by {gap:.1e}.")


def one_round(call: Call, clock: Call) -> list[float]:
    times, end = [], perf_counter() + ROUND_SECONDS
    while perf_counter() < end:
        start = clock()
        call()
        times.append(clock() - start)
    if times[-1] > BRIEF_SECONDS and clock is perf_counter:
        sleep(REST_SECONDS)
    return times


def run(job: Job, clock: Call) -> Row:
    require_agreement(job)
    calls = {"": job.ours, **job.peers, **job.bare_peers}
    times = {name: one_round(call, clock) for name, call in calls.items()}
    groups = [group for group in (job.peers, job.bare_peers) if group]
    running = [""]
    for group in groups:
        quickest = min(median(times[name]) for name in group)
        running += [name for name in group if median(times[name]) < OUT_OF_THE_RUNNING * quickest]
    for _ in range(ROUNDS - 1):
        for name in running:
            times[name] += one_round(calls[name], clock)
    seconds = {name: median(taken) for name, taken in times.items()}
    ours = seconds.pop("")
    peer, fastest = min(groups[0], key=seconds.__getitem__), min(seconds, key=seconds.__getitem__)
    row = Row(job, seconds[peer] / ours, seconds[fastest] / ours)
    bare = f"{fastest}, {figures(row.outright)}" if fastest != peer else ""
    print_row(job.call, job.data, figures(1e3 * ours), peer, figures(row.like_for_like), bare)
    return row


def main() -> int:
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("families", nargs="*", help=f"any of {', '.join(FAMILIES)}")
    parser.add_argument("--only", nargs="+", default=[], help="words that a row must all have")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    parser.add_argument("--goals", action="store_true", help="only the rows that have their own")
    args = parser.parse_args()
    if unknown := set(args.families) - set(FAMILIES):
        parser.error(f"no family is called {unknown.pop()}")
    warnings.simplefilter("ignore")  # the peers' own
    start_table("Call", "Input", "Ours, ms", "Peer", "Speed-up", "A faster peer that returns less")
    by_family = {
        family: [
            run(job, process_time if args.cpu else perf_counter)
            for job in import_module(f"benchmarks.sweep.{family}").jobs()
            if all(word in f"{job.call} {job.data}" for word in args.only)
            and (job[:2] in GOALS or not args.goals)
        ]
        for family in args.families or FAMILIES
    }
    if not (rows := [row for each in by_family.values() for row in each]):
        parser.error("no row has those words")
    start_table("Family", "Rows", "Geometric mean", "Over the fastest peer of any kind")
    for family, some in {**by_family, "all": rows}.items():
        if some:
            means = [geometric_mean(each) for each in list(zip(*some, strict=True))[1:]]
            print_row(family, len(some), *map(figures, means))
    print()
    missed = [row for row in rows if row.like_for_like < row.goal]
    for row in sorted(missed, key=lambda row: row.like_for_like):
        print(f"  Below {row.goal}: {row.job.call}, {row.job.data}, at {row.like_for_like:.2f}")
    return int(bool(missed))


if __name__ == "__main__":
    raise SystemExit(main())
