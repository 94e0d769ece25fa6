"""Show which exercises are done, and what comes next.

An exercise is done when the answer in the saved sheet is one that passed its check. No code from
the sheets is run.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from lsqlearn.course.workspace import clone_around, course_around, default_folder

if TYPE_CHECKING:
    from lsqlearn.course.exercises.progress.standing import Standing


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        metavar="FOLDER",
        help="your copy of the course (default: the one that you are in, or that is here)",
    )
    parser.add_argument(
        "--sheet",
        action="append",
        default=[],
        help="a sheet's number, or the .py file of your teacher's; may be repeated (default: all)",
    )


def run(args: Namespace) -> int:
    from lsqlearn.course.exercises.catalogue import choose_sheets
    from lsqlearn.course.exercises.progress.standing import standings

    folder = args.folder or _default_folder()
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder. Give the one that holds your course.")
    wanted = choose_sheets(args.sheet)
    sheets = standings(folder, wanted)
    if not any(standing.path for standing in sheets) and (course := course_around(folder)):
        sheets = standings(course, wanted)
    if not any(standing.path for standing in sheets):
        raise ValueError(
            f"There are no exercise sheets in {folder.resolve()}. Give the folder that holds your "
            "course, or make one with `lsqlearn start`."
        )
    width = max(len(standing.sheet.name) for standing in sheets)
    for standing in sheets:
        print(f"{standing.sheet.name:<{width}}  {_headline(standing)}")
        if standing.begun and len(standing.done) < len(standing.states):
            for name, state in standing.states.items():
                print(f"    {name}: {state.value}")
    done = sum(len(standing.done) for standing in sheets)
    total = sum(len(standing.sheet.exercises) for standing in sheets)
    print(f"\n{done} of {total} exercises done.")
    print(_next_step(sheets))
    return 0


def _default_folder() -> Path:
    """The course, or else this folder, which may hold sheets that a teacher handed out."""
    if (course := default_folder()).is_dir():
        return course
    if clone_around(Path()):
        raise ValueError("You have no copy of the course here yet. `lsqlearn start` makes one.")
    return Path()


def _headline(standing: "Standing") -> str:
    if standing.damage:
        return f"damaged: {standing.damage}"
    if standing.path is None:
        return "missing"
    if not standing.sheet.exercises:
        return "a project, marked by hand"
    renamed = f" (in {standing.path.name})" if standing.path.stem != standing.sheet.name else ""
    return f"{len(standing.done)} of {len(standing.states)} done{renamed}"


def _next_step(sheets: list["Standing"]) -> str:
    for standing in sheets:
        if standing.damage:
            return (
                f"Next: mend {standing.path}. Jupyter may have kept a copy in .ipynb_checkpoints "
                "beside it. Or move it out of the course, and `lsqlearn start` brings a blank one."
            )
        for name in standing.states:
            if name not in standing.done:
                return f"Next: {name} in {standing.path}."
    if any(standing.path is None for standing in sheets):
        return "Next: `lsqlearn start` brings back the missing sheets."
    projects = [standing.path for standing in sheets if not standing.sheet.exercises]
    return f"Next: the project in {projects[0]}." if projects else "Nothing is left to do."
