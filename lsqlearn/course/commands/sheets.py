"""Build exercise sheets: the learner's, or the teacher's version with solutions for nbgrader.

A notebook that has been edited since it was built is never overwritten. A sheet of your own comes
with a .py file for `check`, which holds neither your solutions nor your model answers.
"""

import glob
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from lsqlearn.course.files import write_atomically
from lsqlearn.course.notebooks import refresh

if TYPE_CHECKING:
    from lsqlearn.course.exercises.sheet import Sheet

AUDIT_SEEDS = (0, 1, 2)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="where to write the notebooks")
    add_choice_of_sheets(parser)
    parser.add_argument(
        "--solutions", action="store_true", help="build the version for nbgrader's source folder"
    )


def add_choice_of_sheets(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--sheet",
        action="append",
        default=[],
        help="a sheet's number, or the .py file of your own; may be repeated (default: all)",
    )
    parser.add_argument(
        "--week",
        action="append",
        default=[],
        type=int,
        help="the sheets of one week; may be repeated",
    )
    parser.add_argument(
        "--plan",
        help="six or twelve: the plan whose weeks are meant (default: chapters 01 to 17, in six)",
    )


def run(args: Namespace) -> int:
    import nbformat

    from lsqlearn.course.exercises.handout import hidden_tests, students_file, teachers_sheets
    from lsqlearn.course.exercises.notebook import build, is_as_built

    chosen = teachers_sheets(args.sheet, args.week, args.plan)
    sheets = {args.folder / f"{s.name}.ipynb": s for s in chosen}
    own = {s: args.folder / Path(s.file).name for s in sheets.values() if s.file}
    if len(set(own.values())) < len(own):
        raise ValueError("Two of these sheets' files have the same name. Rename one.")
    for path, sheet in sheets.items():
        if path.exists() and not is_as_built(path):
            raise ValueError(f"{path} has been edited. Move it away, or choose another folder.")
        if sheet in own:
            _check_place(sheet, own[sheet], args.solutions)
            _audit(sheet)
    copies = {sheet: students_file(sheet) for sheet in own}
    for path, sheet in sheets.items():
        hidden = hidden_tests(sheet) if sheet in own and args.solutions else {}
        notebook = nbformat.from_dict(build(sheet, args.solutions, hidden))
        write_atomically(path, (nbformat.writes(notebook) + "\n").encode())
        if sheet in own:
            write_atomically(own[sheet], copies[sheet].encode())
            # Python may have left a compiled form of a full copy that lay here before.
            for compiled in args.folder.glob(f"__pycache__/{glob.escape(own[sheet].stem)}.*.pyc"):
                compiled.unlink()
        if not args.solutions:
            refresh(path)
        print(path, *([own[sheet]] if sheet in own else []), sep="\n", flush=True)
    return 0


def _check_place(sheet: "Sheet", copy: Path, for_nbgrader: bool) -> None:
    """The students' copy must replace no work, and be handed out with no solutions beside it."""
    from lsqlearn.course.exercises.handout import is_students_copy

    original = Path(str(sheet.file))
    released_with_it = for_nbgrader and original.is_relative_to(copy.parent.resolve())
    if released_with_it or copy.resolve() == original:
        raise ValueError(
            f"{copy.parent} is for students, and {original} holds your solutions. "
            "Keep that file outside the folder, or choose another folder."
        )
    if copy.exists() and not is_students_copy(copy) and copy.read_bytes() != original.read_bytes():
        raise ValueError(
            f"{copy} is not a students' copy, and may hold solutions. "
            "Move it away, or choose another folder."
        )


def _audit(sheet: "Sheet") -> None:
    """The course's own sheets have tests. A teacher's get the same ones here."""
    from lsqlearn.course.exercises.checking.audit import faults

    for exercise in sheet.exercises.values():
        if fault := next(faults(sheet, exercise, AUDIT_SEEDS), None):
            raise ValueError(f"The check of {exercise.name} is not sound. With {fault}")
