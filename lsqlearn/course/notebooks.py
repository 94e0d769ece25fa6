"""Finding the notebooks that a command names, reading them, and running them again.

Jupyter's packages are imported when they are needed, so that `lsqlearn --help` does not wait.
"""

import os
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

from lsqlearn.course.files import write_if_unchanged
from lsqlearn.course.outputs import KERNEL, fold_answers, normalise
from lsqlearn.course.workspace import clone_around, course_around


def refresh(path: Path) -> bool:
    """Run one notebook in its own folder, save it, and return whether it changed."""
    import nbformat
    from jupyter_client.manager import AsyncKernelManager
    from nbclient import NotebookClient

    from lsqlearn.course.lab import ThisInstallation

    path = path.resolve()
    before = path.read_bytes()
    notebook = read_notebook(before, path)
    manager = AsyncKernelManager(kernel_name=KERNEL["name"], kernel_spec_manager=ThisInstallation())
    client = NotebookClient(notebook, manager, coalesce_streams=True, store_widget_state=False)
    client.execute(cwd=str(path.parent), cleanup_kc=True, stderr=DEVNULL)
    normalise(notebook)
    fold_answers(notebook)
    after = (nbformat.writes(notebook) + "\n").encode()
    if after == before:
        return False
    if not write_if_unchanged(path, before, after):
        raise ValueError("The file was edited while it ran. Run this command again.")
    return True


def read_notebook(content: bytes, path: Path) -> Any:
    import nbformat

    try:
        return nbformat.reads(content.decode(), as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError) as error:
        raise ValueError(f"{path.name} is damaged, or is not a notebook.") from error


def notebooks_named(names: list[str]) -> list[Path]:
    """Each name is a file, a folder, or the number of a chapter."""
    return [path for name in names for path in _named(name)]


def chapters_folder() -> Path:
    root = course_around(Path()) or clone_around(Path()) or Path()
    return Path(os.path.relpath(root / "notebooks"))


def _named(name: str) -> list[Path]:
    path = Path(name)
    if path.is_file():
        return [path]
    if path.is_dir():
        found = sorted(path.glob("[!.]*.ipynb"))
    else:
        found = sorted(chapters_folder().glob(f"{name:0>2}-*.ipynb")) if name.isdigit() else []
    if not found:
        raise ValueError(f"No notebook was found for {name!r}. Give the path of one.")
    return found
