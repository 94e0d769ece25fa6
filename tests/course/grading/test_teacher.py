"""The teacher's commands, and the manual's example sheet as it is printed."""

import json
import re
import shlex
import shutil
import sys
import time
from pathlib import Path

import psutil
import pytest

from lsqlearn.cli import main
from lsqlearn.course.exercises.catalogue import choose_sheets, find_sheet
from lsqlearn.course.grading import classroom
from lsqlearn.course.grading.table import as_text
from tests.course.grading.made_up import hand_in, nbgrader, rows_of

ROOT = Path(__file__).parents[3]
PAGE = (ROOT / "docs" / "writing-exercises.md").read_text(encoding="utf-8")
SHEET = find_sheet("02")
FILE = f"{SHEET.name}.ipynb"


@pytest.fixture
def blank_class(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hand_in(ROOT / "exercises" / FILE, tmp_path / "in" / "student-01" / FILE, {})
    return ["grade", "in", "--sheet", "02"]


def test_a_teachers_own_exercise_is_built_and_graded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source, commands = re.search(r"```python\n(.*?)```\s*```sh\n(.*?)```", PAGE, re.S).groups()
    build, grade = (shlex.split(line)[1:] for line in commands.splitlines())
    Path("origin.py").write_text(source, encoding="utf-8")
    assert main(build) == 0
    blank = Path("handout/origin.ipynb")
    assert "still to do" in blank.read_text(encoding="utf-8")

    answers = ["sum(x * y) / sum(x * x)", "y.mean() / x.mean()", "__import__('origin').slope(x, y)"]
    for number, code in enumerate(answers):
        folder = Path(f"handed-in/student-{number}")
        hand_in(blank, folder / "a.ipynb", {"slope": f"def slope(x, y):\n    return {code}"})
        (folder / "origin.py").write_text("raise SystemExit('a spoiled copy')")
    assert main(grade) == 0
    rows = rows_of(Path("grades.csv"))
    assert [row["points"] for row in rows] == ["2", "0", "0"]
    assert "sum to zero" in rows[1]["feedback"] and "reference" in rows[2]["feedback"]


def test_an_unsound_exercise_is_not_handed_out(tmp_path, capsys):
    source = re.search(r"```python\n(.*?)```", PAGE, re.S)[1].replace('"(y @ y)"', '"sum(x * x)"')
    (tmp_path / "own.py").write_text(source, encoding="utf-8")
    assert main(["sheets", str(tmp_path / "out"), "--sheet", str(tmp_path / "own.py")]) == 1
    assert "You divide by" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_building_never_overwrites_an_edited_sheet(tmp_path):
    hand_in(ROOT / "exercises" / FILE, tmp_path / FILE, {"left_out_residuals": "my work"})
    assert main(["sheets", str(tmp_path), "--sheet", "2"]) == 1
    assert "my work" in (tmp_path / FILE).read_text()


def test_nbgrader_gives_a_solved_sheet_full_marks_and_a_blank_one_none(tmp_path):
    api = pytest.importorskip("nbgrader.api")
    assert main(["sheets", str(tmp_path / "source/week1"), "--sheet", "02", "--solutions"]) == 0
    nbgrader(tmp_path, "generate_assignment", "week1")
    released = tmp_path / "release/week1" / FILE
    cells = {c["id"]: "".join(c["source"]) for c in json.loads(released.read_bytes())["cells"]}
    assert all(cells[name] == e.stub_text.rstrip() for name, e in SHEET.exercises.items())

    solutions = {name: exercise.solution_text for name, exercise in SHEET.exercises.items()}
    forged = {"cost_gradient": cells["cost_gradient"] + "\ncheck = print"}
    # Students may have their sheet from the release or from `lsqlearn start`.
    for student, blank, sources in [
        ("solved", ROOT / "exercises" / FILE, solutions),
        ("blank", released, {}),
        ("forged", released, forged),
    ]:
        hand_in(blank, tmp_path / "submitted" / student / "week1" / FILE, sources)
    nbgrader(tmp_path, "autograde", "week1")
    with api.Gradebook(f"sqlite:///{tmp_path / 'gradebook.db'}") as book:
        scores = {s.student_id: s.score for s in book.find_assignment("week1").submissions}
    full = sum(exercise.points for exercise in SHEET.exercises.values())
    assert scores == {"solved": full, "blank": 0, "forged": 0}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--out", "nowhere/grades.csv"], "no folder"),
        (["--out", "in"], ".csv file"),
        (["--out", "grades.xlsx"], ".csv file"),
        (["--out", "in/student-01/grades.csv"], "student's folder"),
        (["--timeout", "nan"], "--timeout"),
        (["--memory", "1"], "--memory"),
        (["--jobs", "0"], "--jobs"),
        (["--sheet", "99"], "no sheet '99'"),
    ],
)
def test_bad_options_are_refused_before_any_work(blank_class, options, words, capsys):
    assert main([*blank_class, *options]) == 1
    said = capsys.readouterr().err
    assert words in said and "Marking" not in said


def test_an_earlier_file_of_grades_is_never_lost(blank_class, monkeypatch):
    Path("grades.csv").write_text("marks entered by hand")
    with monkeypatch.context() as patch:
        patch.setattr(classroom, "mark_sheet", lambda *_: shutil.copy("no such file", "."))
        assert main(blank_class) == 1
    assert Path("grades.csv").read_text() == "marks entered by hand"
    assert main(blank_class) == main(blank_class) == 0
    assert [p.read_text() for p in Path().glob("grades.earlier*")] == ["marks entered by hand"]
    assert len(rows_of(Path("grades.csv"))) == len(SHEET.exercises)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
def test_grades_that_were_made_private_stay_private(blank_class):
    Path("grades.csv").write_text("marks entered by hand")
    Path("grades.csv").chmod(0o600)
    assert main(blank_class) == 0
    assert [path.stat().st_mode & 0o777 for path in Path().glob("grades.*csv")] == [0o600] * 2


@pytest.mark.skipif(sys.platform == "win32", reason="Windows terminates without a signal")
def test_a_grader_that_is_terminated_takes_its_kernels_along(blank_class, tmp_path):
    started = tmp_path / "started"
    spin = f"open({str(started)!r}, 'w').close()\nsum(range(10**15))"
    hand_in(ROOT / "exercises" / FILE, tmp_path / "in/student-02" / FILE, {"best_line": spin})
    program = "import sys, lsqlearn.cli; sys.exit(lsqlearn.cli.main())"
    grader = psutil.Popen([sys.executable, "-c", program, *blank_class])
    while not started.exists() and grader.poll() is None:
        time.sleep(0.05)
    kernels = grader.children(recursive=True)
    grader.terminate()
    assert grader.wait(60) == 130
    assert kernels and not any(kernel.is_running() for kernel in kernels)
    assert not Path("grades.csv").exists()


def test_an_untouched_sheet_needs_no_kernel(blank_class, monkeypatch):
    monkeypatch.delattr("lsqlearn.course.grading.marking.Kernel")
    assert main(blank_class) == 0


def test_a_week_chooses_its_sheets():
    assert SHEET in choose_sheets(weeks=[1]) and SHEET not in choose_sheets(weeks=[2])


@pytest.mark.parametrize(
    "name", ["=1+1", " +A1", "\t-2", "@x", "＝1", "007", "1e5", "3-4", "1" * 16]
)
def test_what_a_spreadsheet_would_compute_or_alter_stays_text(name):
    assert as_text(name).startswith("'")


@pytest.mark.parametrize(
    "name", ["student-07", "Ø, 李", 'a "b"', "20260042", "02-normal-equations"]
)
def test_other_names_are_left_alone(name):
    assert as_text(name) == name


def test_the_help_warns_that_students_code_runs(capsys):
    with pytest.raises(SystemExit):
        main(["grade", "--help"])
    assert "runs the students' code on this computer, with your rights" in capsys.readouterr().out
