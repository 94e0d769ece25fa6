import inspect

import pytest
from markdown_it import MarkdownIt

from lsqlearn.course import show_source
from lsqlearn.kernels import cholesky, dot


@pytest.fixture
def shown(monkeypatch):
    outputs = []
    monkeypatch.setattr("IPython.display.display", lambda data, raw: outputs.append(data))
    return outputs


def test_show_source_prints_the_real_kernel(shown):
    show_source(cholesky)
    heading, code = shown[0]["text/plain"].split("\n", 1)
    assert heading == "# In lsqlearn.linalg.triangular" and code.startswith("@kernel")
    with open(cholesky.py_func.__code__.co_filename, encoding="utf-8") as file:
        assert code in file.read()


def test_a_folded_listing_is_the_same_code_inside_a_closed_element(shown):
    show_source(cholesky, dot)
    show_source(cholesky, dot, folded=True)
    plain, folded = (MarkdownIt().render(data["text/markdown"]) for data in shown)
    before, listing, after = folded.partition(plain)
    assert listing and before.startswith("<details><summary>Optional")
    assert "<code>cholesky</code>, <code>dot</code>" in before and after == "</details>"
    assert inspect.getsource(inspect.unwrap(dot)).rstrip() in shown[1]["text/plain"]
