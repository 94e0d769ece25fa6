"""The manual's examples run, and it mentions every public name."""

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
