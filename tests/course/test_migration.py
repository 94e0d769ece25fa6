"""A folder made by version 0.1.0, with every notebook edited, after ``lsqlearn start``.

released_folder.json has that version's manifest and code cells. Every exercise is answered, and
sheets 01 and 02 have the records of their checks. ``-k notebooks/02`` runs one notebook.
"""

import json
import os
from contextlib import redirect_stdout
from hashlib import sha256
from io import StringIO
from pathlib import Path

import nbformat
import pytest
from nbformat.sign import NotebookNotary
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from lsqlearn.cli import main
from lsqlearn.course.exercises.progress import records
from lsqlearn.course.migration import migrate_folder
from lsqlearn.course.notebooks import refresh
from lsqlearn.course.workspace import BEFORE_UPGRADE, MANIFEST, update_folder

RELEASED = json.loads(Path(__file__).with_name("released_folder.json").read_bytes())
OLD_IMPORT = "from lsqlearn.core.factor import cholesky"
NEW_IMPORT = "from lsqlearn.kernels import cholesky"


def write(path, sources):
    path.parent.mkdir(parents=True, exist_ok=True)
    cells = [*map(new_code_cell, sources), new_markdown_cell(f"My note: é, and {OLD_IMPORT}")]
    nbformat.write(new_notebook(cells=cells), path)


def make_released(folder):
    for name, sources in RELEASED["notebooks"].items():
        write(folder / name, [f"{source}  # mine" for source in sources])
    for name, text in {**RELEASED["text"], MANIFEST: json.dumps(RELEASED["manifest"])}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(text.encode())


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def lsqlearn(command, folder):
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(StringIO()) as said:
        patch.setenv("JUPYTER_DATA_DIR", str(folder.parent / "jupyter"))
        patch.setattr("lsqlearn.course.warmup.small_fits", lambda: {"a kernel": list})
        assert main([*command.split(), str(folder)]) == 0
    return said.getvalue()


@pytest.fixture(scope="module")
def upgrade(tmp_path_factory):
    folder = tmp_path_factory.mktemp("upgrade") / "course"
    make_released(folder)
    before = contents(folder)
    return folder, before, lsqlearn("start --no-lab", folder)


def test_only_imports_change_and_each_original_is_kept_and_named(upgrade):
    folder, before, said = upgrade
    assert "may not run" not in said
    changed = [
        name for name in RELEASED["notebooks"] if (folder / name).read_bytes() != before[Path(name)]
    ]
    assert len(changed) >= 17 and f"The originals are in {BEFORE_UPGRADE}" in said
    for name in changed:
        assert (folder / BEFORE_UPGRADE / name).read_bytes() == before[Path(name)]
        assert f"  {Path(name)}\n" in said
        old, new = (nbformat.read(top / name, 4) for top in (folder / BEFORE_UPGRADE, folder))
        for cell in old.cells + new.cells:
            if cell.cell_type == "code":
                code = cell.source.replace("lsqlearn.kernels.", "factor.").splitlines()
                imports = ("from lsqlearn", "import lsqlearn")
                cell.source = [line for line in code if not line.startswith(imports)]
        assert new == old


def test_progress_is_kept_even_where_an_answer_imported_a_kernel(upgrade):
    report = lsqlearn("progress", upgrade[0]).splitlines()
    assert report[0].endswith(" 5 of 5 done") and report[1].endswith(" 5 of 5 done")


def test_a_second_start_changes_nothing(upgrade):
    before = contents(upgrade[0])
    assert "imports" not in lsqlearn("start --no-lab", upgrade[0])
    assert contents(upgrade[0]) == before


@pytest.mark.parametrize("name", RELEASED["notebooks"])
def test_it_still_runs(upgrade, name):
    refresh(upgrade[0] / name)


def test_an_untouched_file_that_has_left_the_course_is_removed(tmp_path):
    make_released(folder := tmp_path / "course")
    manifest = json.loads((folder / MANIFEST).read_bytes())
    for name in "gone.ipynb", "gone-but-edited.ipynb":
        write(path := folder / "notebooks" / name, ["1"])
        manifest["originals"][f"notebooks/{name}"] = [sha256(path.read_bytes()).hexdigest()]
    write(path, ["2"])
    (folder / MANIFEST).write_text(json.dumps(manifest))
    assert "1 no longer in the course and removed" in lsqlearn("start --no-lab", folder)
    assert list(folder.glob("notebooks/gone*")) == [path]


def test_the_learners_own_copies_and_scripts_are_updated_wherever_they_lie(tmp_path):
    mine = ["notebooks/02-Copy1.ipynb", "my work/week 1/ideas.ipynb", "newer-versions/a.ipynb"]
    left = [".ipynb_checkpoints/a.ipynb", f"{BEFORE_UPGRADE}/notebooks/02-Copy1.ipynb"]
    for name in mine + left:
        write(tmp_path / name, [OLD_IMPORT])
    (tmp_path / "tools.py").write_bytes(b"# \xb5g\r\n" + OLD_IMPORT.encode() + b"\r\n")
    (tmp_path / "damaged.ipynb").write_text('{"cells": lsqlearn')
    before = contents(tmp_path)
    done = migrate_folder(tmp_path, {})
    assert set(done.originals) == {tmp_path / name for name in [*mine, "tools.py"]}
    assert {nbformat.read(tmp_path / name, 4).cells[0].source for name in mine} == {NEW_IMPORT}
    assert (tmp_path / "tools.py").read_bytes() == b"# \xb5g\r\n" + NEW_IMPORT.encode() + b"\r\n"
    assert set(before.values()) <= set(contents(tmp_path).values())


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_a_private_script_and_its_original_stay_private(tmp_path):
    (script := tmp_path / "tools.py").write_text(OLD_IMPORT)
    script.chmod(0o700)
    original = migrate_folder(tmp_path, {}).originals[script]
    assert [path.stat().st_mode & 0o777 for path in (script, original)] == [0o700] * 2


def test_a_record_in_a_saved_output_follows_the_answer(tmp_path):
    answer = "{}\ndef solve(A):\n    return cholesky(A, A)"
    record = {"code": records.fingerprint([answer.format(OLD_IMPORT)], "solve")}
    record["exercise"] = "solve"
    output = new_output("display_data", {}, metadata={"lsqlearn": record})
    cell = new_code_cell(answer.format(OLD_IMPORT), outputs=[output])
    nbformat.write(new_notebook(cells=[cell]), tmp_path / "sheet.ipynb")
    migrate_folder(tmp_path, {})
    (output,) = nbformat.read(tmp_path / "sheet.ipynb", 4).cells[0].outputs
    assert output.metadata.lsqlearn.code == records.fingerprint(
        [answer.format(NEW_IMPORT)], "solve"
    )


def test_links_follow_a_chapter_to_its_new_number(tmp_path):
    update_folder(tmp_path, {"notebooks/18-appendix.ipynb": b"{}"})
    note = "18-appendix.ipynb: [rules](../notebooks/{}-appendix.ipynb#rules)"
    nbformat.write(new_notebook(cells=[new_markdown_cell(note.format(18))]), tmp_path / "a.ipynb")
    update_folder(tmp_path, shipped := {"notebooks/99-appendix.ipynb": b"{}"})
    migrate_folder(tmp_path, shipped)
    assert nbformat.read(tmp_path / "a.ipynb", 4).cells[0].source == note.format(99)


def test_a_name_that_is_gone_is_reported(tmp_path):
    write(tmp_path / "course/mine.ipynb", ["from lsqlearn.core.factor import no_such_thing"])
    said = lsqlearn("start --no-lab", tmp_path / "course")
    assert "mine.ipynb may not run: it uses lsqlearn.core.factor.no_such_thing" in said


def test_an_updated_notebook_is_trusted_only_if_it_was_before(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "jupyter"))
    paths = [tmp_path / "course" / name for name in ("mine.ipynb", "downloaded.ipynb")]
    for path in paths:
        write(path, [OLD_IMPORT, f"# {path.name}"])
    (tmp_path / "course/tools.py").write_text(OLD_IMPORT)
    notary = NotebookNotary()
    notary.sign(nbformat.read(paths[0], 4))
    notary.store.close()
    lsqlearn("start --no-lab", tmp_path / "course")
    notary = NotebookNotary()
    assert [notary.check_signature(nbformat.read(path, 4)) for path in paths] == [True, False]
    notary.store.close()
