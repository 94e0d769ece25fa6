"""Open notebooks in JupyterLab, run them, and save screenshots from top to bottom.

python -m benchmarks.screenshots 02 exercises/02 --out results/screenshots
"""

from argparse import ArgumentParser
from itertools import count
from pathlib import Path

from benchmarks.browser import Lab, inwards, new_course, notebooks_named, sliders_of

HEIGHT = 1900


def photograph(lab: Lab, stem: Path) -> None:
    view = lab.notebook.locator(".jp-WindowedPanel-outer")
    last = lab.notebook.locator(".jp-Cell").last
    lab.page.wait_for_timeout(3000)  # after a run, JupyterLab scrolls to the end in its own time
    view.evaluate("view => view.scrollTop = 0")
    for number in count(1):
        lab.page.wait_for_timeout(1000)  # for cells that are typeset as they come into view
        path = stem.with_name(f"{stem.name}-{number:02}.png")
        view.screenshot(path=path)
        print(path)
        if last.evaluate("cell => cell.getBoundingClientRect().bottom < innerHeight - 40"):
            break
        view.evaluate("view => view.scrollTop += view.clientHeight - 100")
    for fault in lab.faults():
        print("FAULT:", fault)


def try_explorers(lab: Lab, stem: Path) -> None:
    """Nudge every slider, and photograph each explorer afterwards."""
    for number, explorer in enumerate(lab.explorers.all(), 1):
        moves = [lab.press(explorer, one, inwards(one), 10) for one in sliders_of(explorer)]
        path = stem.with_name(f"{stem.name}-explorer-{number}.png")
        explorer.screenshot(path=path)
        print(path, "moves took", *(f"{move:.0f}" for move in moves), "ms")


def main() -> None:
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="+", help="a chapter such as 02, or exercises/02")
    parser.add_argument("--out", type=Path, default=Path("results/screenshots"))
    parser.add_argument("--unrun", action="store_true", help="show the saved outputs instead")
    args = parser.parse_args()
    if not (paths := notebooks_named(args.names)):
        parser.error("no notebook has such a name")
    args.out.mkdir(parents=True, exist_ok=True)
    with new_course(HEIGHT) as (lab, _):
        for path in paths:
            stem = args.out / f"{Path(path).parent}-{Path(path).name[:2]}"
            lab.open(path)
            if not args.unrun:
                lab.run_all()
            photograph(lab, stem)
            try_explorers(lab, stem)
            lab.close()


if __name__ == "__main__":
    main()
