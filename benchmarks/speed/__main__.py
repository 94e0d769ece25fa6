"""Time lsqlearn and each peer in turn, in one process, after checking that their answers agree.

python -m benchmarks.speed [WORD ...]
"""

import os
import platform
from argparse import ArgumentParser
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from benchmarks.speed.measure import peak_megabytes, seconds, start_up
from benchmarks.speed.races import RACES, Race
from benchmarks.tables import figures, print_row, start_table
from lsqlearn.course.style import BLUE, VERMILION


class Result(NamedTuple):
    race: Race
    ours: float
    theirs: float
    our_memory: float
    their_memory: float

    @property
    def speed_up(self) -> float:
        return self.theirs / self.ours

    @property
    def falls_short(self) -> bool:
        return self.speed_up < (self.race.goal or 0)


def run(race: Race) -> Result:
    ours, theirs, slack = race.prepare(1)
    found, expected = ours(), theirs()
    gap = np.abs(found - expected).max() / np.abs(expected).max()
    if not gap <= slack:
        raise SystemExit(f"{race.work}: the answer differs from {race.peer}'s by {gap:.1e}.")
    return Result(race, *seconds(ours, theirs), peak_megabytes(ours), peak_megabytes(theirs))


def compare(races: list[Race]) -> list[Result]:
    start_table("Work", "Peer", "Ours, ms", "Peer's, ms", "Speed-up", "Goal", "Our MB", "Peer's MB")
    results = []
    for race in races:
        results.append(result := run(race))
        goal = f"{race.goal or ''}{', missed' * result.falls_short}"
        times = map(figures, (1e3 * result.ours, 1e3 * result.theirs, result.speed_up))
        memory = f"{result.our_memory:.2f}", f"{result.their_memory:.2f}"
        print_row(race.work, race.peer, *times, goal, *memory)
    return results


def grow(results: list[Result]) -> None:
    start_table("With ten times the data", "ms", "Times as long", "MB", "Times as much")
    for result in (result for result in results if result.race.goal):
        ours = result.race.prepare(10).ours
        (time,), memory = seconds(ours), peak_megabytes(ours)
        growth = f"{time / result.ours:.1f}", f"{memory / result.our_memory:.1f}"
        print_row(result.race.work, figures(1e3 * time), growth[0], f"{memory:.2f}", growth[1])


def plot(results: list[Result], path: Path) -> None:
    figure = Figure(figsize=(9, 0.9 + 0.33 * len(results)), layout="constrained")
    axes, rows = figure.subplots(), np.arange(len(results))
    speed_ups = np.array([result.speed_up for result in results])
    colours = np.where(speed_ups < 1, VERMILION, BLUE)
    axes.barh(rows, speed_ups - 1, left=1, height=0.6, color=colours)
    for row, speed_up in zip(rows, speed_ups, strict=True):
        axes.annotate(f" {figures(speed_up)}×", (max(speed_up, 1), row), va="center", fontsize=9)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(rows, [f"{r.race.work} against {r.race.peer}" for r in results], fontsize=9)
    axes.set(xscale="log", xlabel="the peer's time over lsqlearn's", ylim=(len(rows) - 0.5, -0.5))
    axes.set_xlim(min(0.7, speed_ups.min() / 1.5), 8 * speed_ups.max())
    axes.xaxis.set_major_formatter("{x:g}")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)


def main() -> int:
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("words", nargs="*", help="run only the work named so, such as ols")
    parser.add_argument("--plot", type=Path, default=Path("results/speed.png"))
    parser.add_argument("--brief", action="store_true", help="skip growth and start-up")
    args = parser.parse_args()
    races = [r for r in RACES if not args.words or any(word in r.work for word in args.words)]
    if not races:
        parser.error("no work has those words in its name")
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    results = compare(races)
    plot(results, args.plot)
    if not args.brief:
        grow(results)
        start_table("In a new process", "Seconds")
        for task, taken in start_up().items():
            print_row(task, f"{taken:.1f}")
    print(f"\nThe plot is {args.plot}.")
    return int(any(result.falls_short for result in results))


if __name__ == "__main__":
    raise SystemExit(main())
