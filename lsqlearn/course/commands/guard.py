"""Run notebooks again, and fail if they print anything other than what was saved.

The comparison is nbval's. It would pass a cell that was saved without being run, whatever the
data, so such a notebook is refused first. No file is changed.
"""

import os
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from lsqlearn.course.notebooks import notebooks_named, read_notebook

# Neither the settings of a project around the notebook nor other plug-ins may change the verdict.
PYTEST = ["-c", os.devnull, "--noconftest", "-p", "no:cacheprovider", "-p", "nbval.plugin"]
ENVIRONMENT = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
CHOSEN = "LSQLEARN_GUARDED"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "notebooks",
        nargs="+",
        metavar="NOTEBOOK",
        help="a file, a folder, or a chapter's number such as 02",
    )


def run(args: Namespace) -> int:
    paths = notebooks_named(args.notebooks)
    for path in paths:
        _require_outputs(path)
    failed = [path for path in paths if not _prints_the_same(path.absolute())]
    for path in paths:
        verdict = "FAILED, for the reasons above" if path in failed else "prints what was saved"
        print(f"{path}: {verdict}.")
    return 1 if failed else 0


def _require_outputs(path: Path) -> None:
    cells = read_notebook(path.read_bytes(), path).cells
    code = [cell for cell in cells if cell.cell_type == "code" and cell.source.strip()]
    for cell in code:
        if cell.get("execution_count") is None:
            raise ValueError(
                f"{path} has no saved output to compare for the cell that begins "
                f"{cell.source.strip().splitlines()[0][:50]!r}. While the results are right, "
                f"run every cell and save, or type: lsqlearn refresh {path}"
            )
    outputs = [output.get("data", output) for cell in code for output in cell.get("outputs", [])]
    if not any("image/png" not in output and output for output in outputs):
        raise ValueError(
            f"{path} has no saved output to compare, since pictures do not count. "
            "Print the numbers that you rely on, run every cell and save."
        )


def _prints_the_same(path: Path) -> bool:
    options = ["-q", "--nbval", "--nbval-current-env", "--rootdir=.", *PYTEST]
    command = [sys.executable, "-P", "-m", "pytest", *options, "-p", __name__]
    environment = os.environ | ENVIRONMENT | {CHOSEN: path.name}
    return subprocess.call(command, cwd=path.parent, env=environment) == 0


def pytest_ignore_collect(collection_path: Path) -> bool:
    """pytest's hook picks the file, since its command line would misread "fit [2].ipynb"."""
    return collection_path.name != os.environ[CHOSEN]
