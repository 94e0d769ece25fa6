"""Sheet 17, whose parts are written in words and marked by hand."""

import json
import re
import shutil
from pathlib import Path

import pytest

from lsqlearn.cli import main
from lsqlearn.course.exercises.catalogue import find_sheet
from tests.course.grading.made_up import hand_in, nbgrader

EXERCISES = Path(__file__).parents[3] / "exercises"
SHEET = find_sheet("17")
FILE = f"{SHEET.name}.ipynb"
PARTS = [
    cell for cell in SHEET.contents if cell.kind == "written" and cell.name not in SHEET.problems
]
ANSWERS = {part.name: f"My answer on the {part.name}." for part in PARTS}


def test_the_rubric_has_the_points_of_the_parts():
    rubric = SHEET.contents[0].source
    points = [int(found) for found in re.findall(r"^\| \d\. \w+ \| (\d+) \|", rubric, re.M)]
    assert points == [part.points for part in PARTS] and f"**{sum(points)}**" in rubric


def test_the_learners_copy_has_a_blank_for_each_part_and_no_marking_notes():
    cells = json.loads((EXERCISES / FILE).read_bytes())["cells"]
    sources = {cell["id"]: "".join(cell["source"]) for cell in cells}
    assert {sources[part.name] for part in PARTS} == {"YOUR ANSWER HERE"}
    assert not any(part.source in text for part in PARTS for text in sources.values())


def test_progress_finds_the_project_under_any_name(tmp_path, capsys):
    hand_in(EXERCISES / FILE, tmp_path / "pendulum.ipynb", ANSWERS)
    assert main(["progress", str(tmp_path), "--sheet", "17"]) == 0
    said = capsys.readouterr().out
    assert "marked by hand" in said and "pendulum.ipynb" in said


def test_grade_leaves_the_project_to_a_person(tmp_path, capsys):
    hand_in(EXERCISES / FILE, tmp_path / "in" / "student" / FILE, ANSWERS)
    shutil.copy(EXERCISES / "16-the-contest.ipynb", tmp_path / "in" / "student")
    command = [
        "grade",
        str(tmp_path / "in"),
        "--out",
        str(tmp_path / "grades.csv"),
        "--sheet",
        "17",
    ]
    assert main(command) == 0 and "wait to be marked" in capsys.readouterr().out
    assert main([*command, "--sheet", "16"]) == 0
    grades = (tmp_path / "grades.csv").read_text(encoding="utf-8")
    assert "16-the-contest" in grades and SHEET.name not in grades


def test_nbgrader_releases_it_blank_and_queues_written_answers_for_marking(tmp_path):
    api = pytest.importorskip("nbgrader.api")
    assert main(["sheets", str(tmp_path / "source/project"), "--sheet", "17", "--solutions"]) == 0
    nbgrader(tmp_path, "generate_assignment", "project")
    released = tmp_path / "release/project" / FILE
    assert "One point each" not in released.read_text(encoding="utf-8")

    submitted = tmp_path / "submitted"
    shutil.copytree(released.parent, submitted / "blank/project")
    hand_in(EXERCISES / FILE, submitted / "written/project" / FILE, ANSWERS)
    nbgrader(tmp_path, "autograde", "project")
    with api.Gradebook(f"sqlite:///{tmp_path / 'gradebook.db'}") as book:
        found = {
            work.student_id: (work.score, work.max_score, work.needs_manual_grade)
            for work in book.find_assignment("project").submissions
        }
    assert found == {"blank": (0, 39, False), "written": (0, 39, True)}
