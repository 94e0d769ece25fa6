"""The manual's examples run, it mentions every public name, and the files that it names exist."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import lsqlearn as lsq

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Their examples are parts of larger files, and are tested where those files are.
FRAGMENTS = {"writing-explorers.md", "exercises.md", "writing-exercises.md", "regression-tests.md"}


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if p.name not in FRAGMENTS and examples(p)], ids=lambda p: p.name
)
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), namespace)
        fits = [value for value in namespace.values() if isinstance(value, lsq.Fit)]
        assert all(np.isfinite(fit.params).all() for fit in fits)
    plt.close("all")


@pytest.mark.parametrize("name", lsq.__all__)
def test_every_public_name_is_in_the_manual(name):
    manual = "".join(page.read_text("utf-8") for page in PAGES[1:])
    assert re.search(rf"(`|lsq\.){name}\b", manual)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_every_source_file_that_a_page_names_exists(page):
    made_up = {"origin.py", "helpers.py", "helpers-1.py", "chNN.py", "test_chNN.py"}
    reference_data = {"contamination.py", "curves.py", "pose_graphs.py"}
    folders = (ROOT / name for name in ("lsqlearn", "benchmarks", "tests", "docs"))
    files = [*ROOT.glob("*.py"), *(path for folder in folders for path in folder.rglob("*.py"))]
    named = set(re.findall(r"\w[\w/-]*\.py\b", page.read_text("utf-8")))
    missing = {name for name in named if not any(path.match(name) for path in files)}
    assert {Path(name).name for name in missing} <= made_up | reference_data
