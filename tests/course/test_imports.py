"""However a learner wrote an import of code that has moved, it reaches the same code."""

import pytest

import lsqlearn
from lsqlearn import kernels
from lsqlearn.course.imports import FIRST_HOMES, home_of, update_imports

BOTH = kernels.cholesky, kernels.back_substitute


def test_every_kernel_of_the_first_chapters_is_still_offered():
    for module, names in FIRST_HOMES.items():
        for name in names.split():
            assert hasattr(kernels, home_of(f"lsqlearn.{module}", name)[1])


@pytest.mark.parametrize(
    ("imports", "use"),
    [
        ("from lsqlearn.core.factor import cholesky, back_substitute", "cholesky, back_substitute"),
        ("from  lsqlearn.core.factor  import cholesky as c,back_substitute as b # x", "c, b"),
        (
            "from lsqlearn.core.factor import (\n  cholesky,  # (2.9)\n  back_substitute as b,\n)",
            "cholesky, b",
        ),
        ("from lsqlearn.core.factor import cholesky as c, \\\n  back_substitute as b", "c, b"),
        ("x = 1; from lsqlearn.core.factor import cholesky as c, back_substitute as b; x", "c, b"),
        (
            "if True:\n\tfrom lsqlearn.core.factor import cholesky as c, back_substitute as b",
            "c, b",
        ),
        ("if True: from lsqlearn.core.factor import cholesky as c, back_substitute as b", "c, b"),
        ("from lsqlearn.core.factor import *", "cholesky, back_substitute"),
        ("from lsqlearn.core import factor, kernel", "factor.cholesky, factor.back_substitute"),
        ("from lsqlearn.core import factor as f", "f.cholesky, f.back_substitute"),
        ("import math, lsqlearn.core.factor as f", "f.cholesky, f.back_substitute"),
        (
            "import lsqlearn.core.factor",
            "lsqlearn.core.factor.cholesky, lsqlearn.core.factor.back_substitute",
        ),
        ("import lsqlearn as lsq", "lsq.core.factor.cholesky, lsq.core.factor.back_substitute"),
        ("from lsqlearn import core", "core.factor.cholesky, core.factor.back_substitute"),
    ],
)
def test_each_way_to_import(imports, use):
    cells, lost = update_imports([imports, f"found = {use}"])
    exec("\n".join(cells), namespace := {})
    assert namespace["found"] == BOTH and not lost
    assert update_imports(cells) == (cells, [])
    assert ("# (2.9)" in imports) == ("# (2.9)" in cells[0])


def test_a_name_that_no_chapter_printed_is_followed_to_its_file():
    code = "from lsqlearn.linear.lasso import lasso_path\nimport lsqlearn.linear.blocks as b\n"
    cells, lost = update_imports([code, "found = lasso_path, b.Design.__name__, b.multiply"])
    exec("\n".join(cells), namespace := {})
    assert namespace["found"] == (lsqlearn.lasso_path, "Design", kernels.multiply) and not lost


@pytest.mark.parametrize(
    "module", ["linear.lasso", "linear.ridge", "robust.irls", "robust.ransac", "robust.ssr3"]
)
def test_a_function_whose_file_became_a_folder_is_not_taken_for_the_file_inside(module):
    name = module.partition(".")[2]
    for code in (
        f"from lsqlearn.{module} import {name}\nfound = {name}",
        f"import lsqlearn.{module} as m\nfound = m.{name}",
        f"import lsqlearn as lsq\nfound = lsq.{module}.{name}",
        f"from lsqlearn.{module} import {name}\nfound = {name}.{name}",
        f"from lsqlearn.{module}.{name} import {name} as found",
    ):
        cells, lost = update_imports([code])
        exec(cells[0], namespace := {})
        assert namespace["found"] is getattr(lsqlearn, name) and not lost
        assert update_imports(cells) == (cells, [])


@pytest.mark.parametrize(
    "use",
    [
        'found = "#1, from it\'s", blocks.Design.__name__',
        'found = 1, f"{blocks.Design.__name__}"',
        "twice = lambda blocks: 2 * blocks\nfound = 1, blocks.Design.__name__",
    ],
)
def test_a_use_is_followed_past_strings_and_namesakes(use):
    cells, lost = update_imports(["from lsqlearn.linear import blocks", use])
    exec("\n".join(cells), namespace := {})
    assert namespace["found"][1] == "Design" and not lost


def test_magics_and_unfinished_code_are_no_obstacle():
    cell = "%%time\n!ls\nfrom lsqlearn.{} import cholesky\ndef f(:\n"
    assert update_imports([cell.format("core.factor")]) == ([cell.format("kernels")], [])


@pytest.mark.parametrize(
    "code",
    [
        "# old: from lsqlearn.core.factor import cholesky",
        "print('write: from lsqlearn.core.factor import cholesky')",
        "import lsqlearn as lsq\nlsq.ols(X, y).params, lsq.datasets.longley().X, lsq.ols.__doc__",
        "from lsqlearn import (datasets,\n  ols, __version__)\ndatasets.longley()",
        "from lsqlearn import *\nfrom lsqlearn.kernels import *",
        "from lsqlearn.course.chapters import ch02\nch02.projection.show()",
        "from lsqlearn.robust.contestants import CONTESTANTS, compete",
        "import lsqlearn as lsq\nlsq = least_squares(f, p0)\nlsq.cost, lsq.jacobian",
        "import lsqlearn as lsq\ndef show(lsq):\n    return lsq.leverage",
        "from lsqlearn import datasets\nfor datasets in groups:\n    datasets.count(1)",
        "import lsqlearn as lsq\nprint(\"it's not lsq.weight\", f'{1} nor lsq.rho')  # lsq.rho",
        "from lsqlearner.core.factor import cholesky",
        "from lsqlearn.core.factor import (",
    ],
)
def test_what_works_or_is_no_import_of_ours_is_left_as_written(code):
    assert update_imports([code]) == ([code], [])


def test_what_is_lost_is_named_and_imported_last():
    cells, lost = update_imports(["from lsqlearn.core.factor import vanished, cholesky"])
    assert lost == ["lsqlearn.core.factor.vanished"]
    assert cells == [
        "from lsqlearn.kernels import cholesky\nfrom lsqlearn.core.factor import vanished"
    ]
