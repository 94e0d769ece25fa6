"""A small book, built with the real configuration, and read from disk in Chromium."""

import os
import subprocess
import sys
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from PIL import Image

from benchmarks.book import layout_faults, open_page, press, wake
from benchmarks.browser import chromium, find_browser
from lsqlearn.course.book.formulas import plain
from lsqlearn.course.book.lessons import lessons_in
from lsqlearn.course.book.recording import is_recorded
from lsqlearn.course.chapters import ch01, ch05
from lsqlearn.course.outputs import EXPLORER, fold_answers, normalise

TEXT = r"""# The $\lambda$ chapter

The valley has $\theta_1 = X^\top y$, and $LONG$ in a line.

$$
\lVert r \rVert^2 = r_1^2 + r_2^2 + r_3^2 + r_4^2 + r_5^2 + r_6^2 + r_7^2 + r_8^2 + r_9^2 \tag{1.1}
$$

> **Predict, then move.**
>
> 1. Set the rate to 1.9, choose `tc and hdl`, and step. What happens?
""".replace("LONG", "+".join("abcdefghijklmnopq"))


def shown(name, explorer):
    data, metadata = explorer.picture()._repr_mimebundle_()
    output = new_output("display_data", data | {"text/plain": EXPLORER}, metadata=metadata)
    return new_code_cell(f"{name}.show()", outputs=[output])


def build(source):
    docs = Path(__file__).parents[3] / "docs"
    options = ["-W", "-c", docs, "-D", "record=ch05", "-D", "root_doc=notebooks/one"]
    done = subprocess.run(
        [sys.executable, "-m", "sphinx", *options, source, source / "site"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("book")
    cells = [
        new_markdown_cell(TEXT),
        shown("ch05.two_modes", ch05.two_modes),
        new_markdown_cell("**What you saw.**\n\n1. It bounces."),
        shown("ch01.by_hand", ch01.by_hand),
    ]
    notebook = new_notebook(cells=cells)
    normalise(notebook)
    fold_answers(notebook)
    (folder / "notebooks").mkdir()
    nbformat.write(notebook, folder / "notebooks/one.ipynb")
    assert "0 up to date, 1 to record" in build(folder)
    return folder


@pytest.fixture(scope="module")
def browser():
    if find_browser() is None and os.environ.get("CI") != "true":
        pytest.skip("no Chromium was found")
    with chromium() as opened:
        yield opened


@pytest.fixture
def page(browser, source):
    page = browser.new_page(viewport={"width": 390, "height": 900}, has_touch=True)
    assert open_page(page, source / "site/notebooks/one.html") < 2e6
    yield page
    page.close()


@pytest.fixture
def explorer(page):
    box = page.locator("[data-recording]").first
    assert wake(box)
    return box


def setting_of(explorer):
    rate, step = explorer.locator(".value").all_text_contents()
    return {
        "rate": float(rate),
        "step": int(step),
        "pair": explorer.locator("select").input_value(),
    }


def wrong_pixels(explorer, **values):
    """How many differ plainly from the notebook's picture, below its read-out."""
    explorer.page.set_viewport_size({"width": 1280, "height": 900})
    explorer.and_(explorer.page.locator("[aria-busy=false]")).wait_for()
    canvas = explorer.locator("canvas")
    # At its own size and on whole pixels, so that nothing is resampled.
    canvas.evaluate("c => c.style = 'position: fixed; inset: 0; z-index: 99; width: auto'")
    ours = np.asarray(Image.open(BytesIO(canvas.screenshot())).convert("RGB")).astype(int)
    canvas.evaluate("c => c.style = ''")
    paint = ch05.two_modes.painter()
    paint({"pair": values["pair"]})
    theirs = np.asarray(paint(values).image)[-len(ours) :]
    return (abs(ours - theirs).max(axis=2) > 60).sum()


def test_the_setting_asked_for_is_reached_by_keys_and_matches_the_notebook(explorer):
    rate, step = explorer.get_by_role("slider").all()
    while (before := setting_of(explorer)["rate"]) < 1.9:
        press(explorer, rate, "ArrowRight")
        assert setting_of(explorer)["rate"] > before
    explorer.locator("select").select_option("tc and hdl")
    press(explorer, step, "Home")
    for k in range(1, 4):
        press(explorer, step, "ArrowRight")
        assert setting_of(explorer) == {"rate": 1.9, "step": k, "pair": "tc and hdl"}
    values = setting_of(explorer)
    assert wrong_pixels(explorer, **values) == 0
    assert wrong_pixels(explorer, **values | {"step": 4}) > 20
    layers = ch05.two_modes.scenes()(values).layers(ch05.two_modes.state(**values))
    assert explorer.locator(".readout").text_content() == layers.readout


def test_the_controls_tell_the_truth_wherever_they_are_tapped(explorer):
    rng = np.random.default_rng(0)
    settings = set()
    for turn in range(6):
        slider = explorer.get_by_role("slider").nth(turn % 2)
        slider.tap(position={"x": rng.uniform(0.1, 0.9) * slider.bounding_box()["width"], "y": 15})
        explorer.get_by_role("button", name="up").nth(turn % 2).tap()
        settings.add(str(setting_of(explorer)))
        assert wrong_pixels(explorer, **setting_of(explorer)) == 0
    assert len(settings) == 6


def test_an_explorer_that_is_not_recorded_keeps_its_picture_and_says_so(page):
    box = page.locator("[data-recording]").last
    assert not wake(box)
    assert box.locator("img").get_attribute("alt") == ch01.by_hand.picture().caption


def test_a_phone_shows_the_number_of_a_wide_equation_and_enlarges_a_figure(page, explorer):
    assert not page.get_by_text("It bounces").is_visible()
    assert page.locator(".equation > .formula").evaluate("e => e.scrollWidth > e.clientWidth")
    assert page.locator(".equation > .number").text_content() == "(1.1)"
    assert explorer.locator("canvas").bounding_box()["width"] < 390
    explorer.get_by_text("Enlarge").tap()
    assert explorer.locator("canvas").bounding_box()["width"] > 700
    assert layout_faults(page) == []


def test_a_search_quotes_no_latex(page, source):
    page.goto((source / "site/search.html").as_uri() + "?q=valley")
    assert page.locator("ul.search a").first.text_content() == "The λ chapter"
    html = (source / "site/notebooks/one.html").read_text("utf-8")
    quoted = page.evaluate("html => Search.htmlToText(html)", html)
    assert "θ₁ = Xᵀ" in quoted and "\\" not in quoted


def test_maths_as_plain_text():
    assert plain(r"\tfrac12 \lVert r \rVert^2 \le 10^{-4}").replace(" ", "") == "1/2‖r‖²≤10⁻⁴"
    assert plain(r"\frac{a + b}{c} x_{k+1}") == "(a + b)/c x_(k+1)"


def test_only_a_change_in_the_values_named_is_recorded_again(source):
    assert "1 up to date, 0 to record" in build(source)
    lesson, _ = lessons_in(nbformat.read(source / "notebooks/one.ipynb", as_version=4))
    folder = source / "site/_explorers/ch05.two_modes"
    for addition, stands in [(" Why?", True), (" Try 1.35.", False)]:
        edited = replace(lesson, questions=lesson.questions + addition)
        assert is_recorded(ch05.two_modes, edited, folder) == stands
