"""``lsqlearn progress`` after a real session in a kernel, saved in different ways."""

import json
import shutil

import nbformat
import pytest

from lsqlearn.cli import main
from lsqlearn.course.exercises.catalogue import find_sheet
from lsqlearn.course.exercises.notebook import build
from lsqlearn.course.exercises.progress.records import FOLDER
from lsqlearn.course.notebooks import refresh
from tests.course.grading.made_up import filled

SHEET = find_sheet("02")
FILE = f"{SHEET.name}.ipynb"
ANSWERS = {
    "cost_gradient": "def residuals(X, y, theta):\n    return X @ theta - y\n"
    "def cost_gradient(X, y, theta):\n    return X.T @ residuals(X, y, theta)",
    "best_line": "def best_line(x, y):\n    return 1, 2",
}


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    folder = tmp_path_factory.mktemp("session")
    nbformat.write(nbformat.from_dict(filled(build(SHEET), ANSWERS)), folder / FILE)
    refresh(folder / FILE)
    return folder


@pytest.fixture
def ran(session):
    return json.loads((session / FILE).read_bytes())


@pytest.fixture
def progress(session, tmp_path, capsys):
    def report(notebook, with_records=True, name=FILE):
        folder = tmp_path / "exercises"
        folder.mkdir(exist_ok=True)
        if with_records:
            shutil.copytree(session / FOLDER, folder / FOLDER, dirs_exist_ok=True)
        (folder / name).write_text(notebook if isinstance(notebook, str) else json.dumps(notebook))
        assert main(["progress", str(tmp_path), "--sheet", "02"]) == 0
        return capsys.readouterr().out

    return report


def assert_one_done(report):
    assert "cost_gradient: done" in report and "best_line: checked, and not right" in report
    assert "left_out_residuals: not started" in report and "Next: best_line" in report


def test_the_saved_outputs_alone_are_enough(progress, ran):
    assert_one_done(progress(ran, with_records=False, name="renamed.ipynb"))


def test_the_file_of_records_alone_is_enough(progress):
    assert_one_done(progress(filled(build(SHEET), ANSWERS)))


def test_a_comment_is_no_edit(progress, ran):
    assert_one_done(progress(filled(ran, {"cost_gradient": "# mine\n" + ANSWERS["cost_gradient"]})))


@pytest.mark.parametrize(
    "change", [("X.T @", "2 * X.T @"), ("theta - y", "theta + y"), (":\n", "\n")]
)
def test_an_edit_to_the_answer_or_its_helper_needs_a_new_check(progress, ran, change):
    report = progress(filled(ran, {"cost_gradient": ANSWERS["cost_gradient"].replace(*change)}))
    assert "0 of 5 done" in report and "cost_gradient: passed once" in report


def test_run_but_not_saved(progress):
    report = progress(build(SHEET))
    assert "0 of 5 done" in report and "save it in Jupyter" in report


def test_written_but_never_run(progress):
    report = progress(filled(build(SHEET), ANSWERS), with_records=False)
    assert "0 of 5 done" in report and "cost_gradient: written, but not checked" in report


def test_records_that_are_damaged_or_of_a_later_version_prove_nothing(progress, session, tmp_path):
    records = (session / FOLDER / f"{SHEET.name}.jsonl").read_bytes()
    target = tmp_path / "exercises" / FOLDER / f"{SHEET.name}.jsonl"
    target.parent.mkdir(parents=True)
    target.write_bytes(b"\xff{\n[]\n" + records.replace(b'"version": 1', b'"version": 2'))
    assert "0 of 5 done" in progress(filled(build(SHEET), ANSWERS), with_records=False)


def test_a_damaged_sheet_is_reported(progress, ran):
    report = progress(json.dumps(ran)[:500])
    assert "damaged" in report and "0 of 5 exercises done" in report


def test_a_folder_without_sheets_is_an_error(tmp_path, capsys):
    assert main(["progress", str(tmp_path), "--sheet", "02"]) == 1
    assert "no exercise sheets" in capsys.readouterr().err
