"""List the displayed equations that are too wide for JupyterLab in a small window.

python -m benchmarks.equations 01 02 exercises/02

With no names it measures every notebook. None is run: their equations are gathered in one cell, and
typeset with the file browser open. The exit status is 1 if any overflows.
"""

import re
from argparse import ArgumentParser
from pathlib import Path
from typing import NamedTuple

import nbformat

from benchmarks.browser import new_course, notebooks_named

ROOT = Path(__file__).parents[1]
WINDOW = 1024
SCROLL_BAR = 15  # pixels, which a headless browser does not set aside

CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
DISPLAYED = re.compile(r"^([> ]*)[^\n]*?(\$\$.+?\$\$)", re.DOTALL | re.MULTILINE)
# Squeezed to nothing, an equation overflows by just the width that it needs.
MEASURE = """equations => equations.map(equation => {
    const room = equation.parentElement.clientWidth;
    equation.style.width = "0";
    return [equation.scrollWidth, room];
})"""


class Equation(NamedTuple):
    place: str
    markdown: str


def equations_in(path: Path) -> list[Equation]:
    """Each keeps the marks of the blockquote that it is in, since a box has less room."""
    return [
        Equation(f"{path.parent.name}/{path.name[:2]}[{index}]", quote.lstrip() + formula)
        for index, cell in enumerate(nbformat.read(path, as_version=4).cells)
        if cell.cell_type == "markdown"
        for quote, formula in DISPLAYED.findall(CODE.sub("", cell.source))
    ]


def measure(equations: list[Equation]) -> list[tuple[int, int]]:
    """The pixels that each equation needs, and those that it has."""
    cell = nbformat.v4.new_markdown_cell("\n\n---\n\n".join(one.markdown for one in equations))
    with new_course() as (lab, folder):
        nbformat.write(nbformat.v4.new_notebook(cells=[cell]), folder / "equations.ipynb")
        lab.page.set_viewport_size({"width": WINDOW, "height": 768})
        lab.command("filebrowser:activate")
        no_kernel = {"shouldStart": False, "canStart": False}
        lab.command("docmanager:open", path="equations.ipynb", kernelPreference=no_kernel)
        typeset = lab.notebook.locator("mjx-container[display='true']")
        typeset.nth(len(equations) - 1).wait_for(state="attached")
        lab.page.evaluate("document.fonts.ready")
        return [(needs, room - SCROLL_BAR) for needs, room in typeset.evaluate_all(MEASURE)]


def main() -> None:
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", help="a chapter such as 02, or exercises/02")
    paths = [ROOT / path for path in notebooks_named(parser.parse_args().names)]
    if not (equations := [one for path in paths for one in equations_in(path)]):
        parser.error("no notebook of such a name has a displayed equation")
    too_wide = 0
    for (place, markdown), (needs, room) in zip(equations, measure(equations), strict=True):
        if needs > room:
            too_wide += 1
            print(f"{place} needs {needs} px of {room}: {' '.join(markdown.split())[:90]}")
    print(f"{too_wide} of {len(equations)} equations overflow a window of {WINDOW} px")
    raise SystemExit(too_wide > 0)


if __name__ == "__main__":
    main()
