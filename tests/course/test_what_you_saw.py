import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from lsqlearn.course.outputs import fold_answers
from lsqlearn.course.what_you_saw import SUMMARY, folded
from lsqlearn.course.workspace import shipped_files

CHAPTERS = {
    name: text
    for name, text in shipped_files().items()
    if name.startswith("notebooks/") and name.endswith(".ipynb")
}


@pytest.mark.parametrize("after", ["", "\n\nSo it goes on.\n\n1. Another list", "\n\n## Next"])
@pytest.mark.parametrize("gap", [" ", "\n\n"])
@pytest.mark.parametrize(
    "answers", ["It falls.", "1. Up.\n2. Down.", "1. Up, by\n\n   $$x$$\n\n   or so.\n\n2. Down."]
)
def test_the_answers_are_folded_once_and_nothing_else_is(answers, gap, after):
    once = folded(f"**What you saw.**{gap}{answers}{after}")
    assert once == f"<details>{SUMMARY}\n\n{answers}\n\n</details>{after}"
    assert folded(once) == once


@pytest.mark.parametrize(
    ("code", "changed"), [("ch01.by_hand.show()", True), ("plt.show()", False)]
)
def test_only_a_notebook_with_an_explorer_is_changed(code, changed):
    notebook = new_notebook(cells=[new_code_cell(code), new_markdown_cell("**What you saw.** No.")])
    fold_answers(notebook)
    assert (SUMMARY in notebook.cells[1].source) == changed


@pytest.mark.parametrize("name", CHAPTERS)
def test_no_chapter_leaves_its_answers_in_view(name):
    for cell in nbformat.reads(CHAPTERS[name].decode(), as_version=4).cells:
        assert "**What you saw" not in cell.source, "`lsqlearn refresh` folds them"
