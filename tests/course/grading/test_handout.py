"""What students receive of a teacher's own sheet."""

import base64
import json
import py_compile
import re
import shutil
import sys
from pathlib import Path

import pytest

from lsqlearn.cli import main
from lsqlearn.course.exercises import begin, check, hint, show_solution
from lsqlearn.course.exercises.catalogue import find_sheet
from lsqlearn.course.exercises.checking.audit import judge_text
from lsqlearn.course.exercises.handout import students_file
from tests.course.grading.made_up import laid_out, nbgrader

SOURCE = Path(__file__).with_name("own_sheet.py")
SHEET = find_sheet(str(SOURCE))
SOLUTIONS = {name: exercise.solution_text for name, exercise in SHEET.exercises.items()}


def leaks(folder):
    contents = {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    assert contents
    return {
        name
        for name, content in contents.items()
        for packed in [b"", *re.findall(rb"'(gAS[\w+/=]+)'", content)]
        if b"secret" in content + base64.b64decode(packed)
    }


@pytest.fixture
def student(tmp_path, monkeypatch):
    """A notebook's namespace, in a folder that holds only the students' copy."""
    monkeypatch.chdir(laid_out(tmp_path, {"copy.py": students_file(SHEET).encode()}))
    main_module = type(sys)("__main__")
    monkeypatch.setitem(sys.modules, "__main__", main_module)
    namespace = vars(main_module)
    namespace.update(check=check, hint=hint, show_solution=show_solution)
    exec("import numpy as np\ndef dot(a, b): return np.sum(a * b)", namespace)
    begin("copy.py")
    return namespace


def test_the_copy_judges_every_answer_as_the_teachers_file_does(student):
    for name, exercise in SHEET.exercises.items():
        right = SOLUTIONS[name]
        variants = [*exercise.mistakes.values(), *exercise.alternatives]
        doubled = right.replace("    return ", "    return 2 * ")
        for text in [exercise.stub_text, doubled, *(variant(right) for variant in variants), right]:
            exec(f"{text}\nverdict = check({name})", student)
            theirs, ours = student["verdict"], judge_text(SHEET, exercise, text)
            assert (theirs.status, theirs.message) == (ours.status, ours.message)
            assert len(theirs.inputs) == len(ours.inputs)
        assert student["verdict"]
    exec("def bound(x, y): return x @ x + y @ y + (len(x) == 1)\nverdict = check(bound)", student)
    assert student["verdict"].message.endswith("One point is enough.")


def test_a_check_that_calls_another_answer_waits_for_it(student):
    exec(f"def slope(x, y): return 0.0\n{SOLUTIONS['steeper']}\nverdict = check(steeper)", student)
    assert student["verdict"].status == "todo" and "`slope`" in student["verdict"].message


def test_hints_are_given_and_solutions_are_not(student, capsys):
    exec("hint('slope'); show_solution('slope')", student)
    said = capsys.readouterr().out
    assert "Differentiate." in said and "has kept" in said and "show_solution" not in said


@pytest.mark.parametrize("number", ["02", "05", "10", "13"])
def test_the_courses_own_sheets_could_be_handed_out_in_this_way(tmp_path, number):
    sheet = find_sheet(number)
    copy = find_sheet(str(laid_out(tmp_path, {"c.py": students_file(sheet).encode()}) / "c.py"))
    twin = type(sheet)(sheet.name, "", "", sheet.imports)
    for name, exercise in sheet.exercises.items():
        # Above it lie the real solutions, as in the notebook of a learner who has done them.
        above = sheet.contents[: sheet.contents.index(exercise)]
        twin.contents = [*above, withheld := copy.exercises[name]]
        assert judge_text(twin, withheld, exercise.solution_text)
        for diagnosis, variant in exercise.mistakes.items():
            verdict = judge_text(twin, withheld, variant(exercise.solution_text))
            assert verdict.message.startswith(diagnosis)


def test_a_full_copy_left_by_an_earlier_release_works_and_is_replaced(tmp_path):
    old = Path(shutil.copy(SOURCE, tmp_path))
    py_compile.compile(old)
    sheet = find_sheet(str(old))
    assert judge_text(sheet, sheet.exercises["slope"], SOLUTIONS["slope"]) and leaks(tmp_path)
    assert main(["sheets", str(tmp_path), "--sheet", str(SOURCE)]) == 0
    assert not leaks(tmp_path)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("sheets mine --sheet mine/own.py", "holds your solutions"),
        ("sheets . --sheet mine/own.py --solutions", "holds your solutions"),
        ("sheets other --sheet mine/own.py", "not a students' copy"),
        ("grade mine --sheet copy.py", "is the students' copy"),
        ("sheets out --sheet spelled.py", "spells out the solution of bound"),
    ],
)
def test_what_would_leak_or_lose_solutions_is_refused(student, capsys, command, words):
    source = SOURCE.read_bytes()
    spelled = source.replace(b"got - bound(x, y)", b"got - (lambda secret: secret + x @ x)(y @ y)")
    files = {"mine/own.py": source, "other/own.py": source + b"# more", "spelled.py": spelled}
    laid_out(Path(), files)
    assert main(command.split()) == 1 and words in capsys.readouterr().err
    assert all(Path(name).read_bytes() == content for name, content in files.items())
    assert not list(Path().rglob("*.ipynb"))


def test_nbgrader_releases_no_solution_and_marks_on_unseen_inputs(tmp_path):
    api = pytest.importorskip("nbgrader.api")
    assert main(["sheets", str(tmp_path / "source/w"), "--sheet", str(SOURCE), "--solutions"]) == 0
    nbgrader(tmp_path, "generate_assignment", "w")
    assert not leaks(tmp_path / "release") and leaks(tmp_path / "source") == {"own.ipynb"}

    # One answer only knows the inputs that `check` showed.
    memorised = (
        "from lsqlearn.course.exercises.catalogue import find_sheet\n"
        "seen = find_sheet('own_sheet.py').exercises['bound'].recording\n"
        "table = {str(make()): seen.expected[key] for key, make in seen.inputs.items()}\n"
        "def bound(x, y):\n    return table.get(str((x, y)), 0.0)"
    )
    notebook = json.loads((tmp_path / "release/w/own.ipynb").read_bytes())
    for cell in notebook["cells"]:
        cell["source"] = (SOLUTIONS | {"bound": memorised}).get(cell["id"], cell["source"])
    laid_out(tmp_path, {"submitted/student-01/w/own.ipynb": json.dumps(notebook).encode()})
    nbgrader(tmp_path, "autograde", "w")
    with api.Gradebook(f"sqlite:///{tmp_path / 'gradebook.db'}") as book:
        grades = book.find_submission_notebook("own", "w", "student-01").grades
        scores = {grade.name.removesuffix("-check"): grade.score for grade in grades}
    assert scores == {"slope": 2, "descend": 3, "steeper": 1, "bound": 0, "why": 0}
