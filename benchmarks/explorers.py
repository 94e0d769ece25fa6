"""The time from a key press on a slider to the new picture, for each explorer, in real JupyterLab.

python -m benchmarks.explorers [02 09 ...]
"""

from argparse import ArgumentParser
from itertools import groupby
from math import inf
from statistics import median

from playwright.sync_api import Locator

from benchmarks.browser import Lab, inwards, new_course, notebooks_named, sliders_of
from lsqlearn.course.explorers import all_explorers

TARGET = 100  # milliseconds
BACK = {"ArrowLeft": "ArrowRight", "ArrowRight": "ArrowLeft"}


def time_moves(lab: Lab, explorer: Locator, rounds: int) -> list[float]:
    """Move each slider to and fro. A move that leaves the picture as it was cannot be timed."""
    moves = []
    for slider in sliders_of(explorer):
        key = inwards(slider)
        for press in [key, BACK[key]] * rounds:
            if (move := lab.press(explorer, slider, press, patience=15)) == inf:
                break
            moves.append(move)
    return moves


def main() -> int:
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("chapters", nargs="*", help="such as 02 (default: all)")
    explorers = all_explorers(*parser.parse_args().chapters)
    if not explorers:
        parser.error("those chapters have no explorers")
    misses = 0
    print(f"{'explorer':36}{'moves':>6}{'median':>10}{'slowest':>10}", flush=True)
    with new_course() as (lab, _):
        for number, names in groupby(explorers, key=lambda name: name[2:4]):
            (chapter,) = notebooks_named([number])
            lab.open(chapter)
            lab.run_all()
            if faults := lab.faults():
                raise SystemExit("\n".join([f"{chapter} has faults:", *faults]))
            for name in names:
                slow = explorers[name].slow
                moves = time_moves(lab, lab.explorer(name), rounds=1 if slow else 8)
                typical, slowest = median(moves or [inf]), max(moves or [inf])
                missed = typical >= TARGET and not slow
                misses += missed
                note = "  shows progress" if slow else f"  over {TARGET} ms" if missed else ""
                times = f"{typical:7.0f} ms{slowest:7.0f} ms"
                print(f"{name:36}{len(moves):6}{times}{note}", flush=True)
            lab.close()
    return 1 if misses else 0


if __name__ == "__main__":
    raise SystemExit(main())
