"""Set up a private environment in .venv if that is needed, and run one task in it.

    python3 run.py course [FOLDER] [OPTIONS]   open the course (lsqlearn start)
    python3 run.py test [OPTIONS]              run the tests (pytest)
    python3 run.py book                        build the static site in build/book (sphinx)
    python3 run.py progress|guard|refresh|sheets|grade [...]   those lsqlearn commands

This needs nothing but Python 3.11 to 3.14, and the network the first time.
"""

import hashlib
import os
import platform
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
MADE_HERE = VENV / "made-by-run-py"  # an environment without this is someone's own: never remove it
UNFINISHED = VENV / "unfinished"
BOOK = ["build/book", "--doctree-dir=build/doctrees"]
# An older wheel is better than a newer source that would need a compiler.
PIP_OPTIONS = ["--disable-pip-version-check", "--prefer-binary"]
COMMANDS = ("progress", "guard", "refresh", "sheets", "grade")

# The extras that each task needs, and the module that it runs.
TASKS = {
    "course": ("", ["lsqlearn", "start"]),
    **{name: ("", ["lsqlearn", name]) for name in COMMANDS},
    "test": ("[test]", ["pytest", "--numprocesses=auto", "--maxprocesses=4"]),
    "book": ("[book]", ["sphinx", "--fail-on-warning", "-c", "docs", ".", *BOOK]),
}


def receipt_for(extras: str) -> Path:
    """A file that says what was installed. That points at this folder, so a move is a change."""
    project = (ROOT / "pyproject.toml").read_bytes() + os.fsencode(ROOT)
    return VENV / f"installed-{hashlib.sha256(project).hexdigest()[:16]}{extras}"


def set_up(extras: str) -> None:
    receipt = receipt_for(extras)
    if receipt.exists() and PYTHON.exists() and not UNFINISHED.exists():
        return
    print(f"Setting up {VENV}. The first time, this takes a few minutes.", flush=True)
    if MADE_HERE.exists() and (UNFINISHED.exists() or not PYTHON.exists()):
        clear()  # an installer that was cut short may have left half a package
    if not VENV.exists():
        VENV.mkdir()
        MADE_HERE.touch()
    UNFINISHED.touch()
    if not PYTHON.exists():
        step(sys.executable, "-m", "venv", VENV)
    step(PYTHON, "-m", "ensurepip", quiet=True)
    step(PYTHON, "-m", "pip", "install", *PIP_OPTIONS, "-e", f".{extras}")
    for earlier in VENV.glob("installed-*"):
        if not earlier.name.startswith(receipt.name.removesuffix(extras)):
            earlier.unlink()
    receipt.touch()
    UNFINISHED.unlink()


def clear() -> None:
    """Empty the environment but keep its two marks, so that this can be interrupted too."""
    UNFINISHED.touch()
    for entry in set(VENV.iterdir()) - {MADE_HERE, UNFINISHED}:
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink()


def step(*command: object, quiet: bool = False) -> None:
    words = [str(word) for word in command]
    if subprocess.call(words, cwd=ROOT, stdout=subprocess.DEVNULL if quiet else None):
        sys.exit(f"run.py: `{' '.join(words)}` failed. Mend the cause above, and run this again.")


def hand_over(command: list) -> None:
    if os.name != "nt":
        os.execv(command[0], command)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the task to answer
    sys.exit(subprocess.call(command))


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 (this file is what an older Python meets first)
        sys.exit(f"run.py: this is Python {sys.version.split()[0]}. Use 3.11 or later.")
    if sys.platform == "darwin" and platform.machine() == "x86_64" and sys.version_info >= (3, 14):
        sys.exit("run.py: on an Intel Mac, Numba needs Python 3.11, 3.12 or 3.13.")
    task, *arguments = sys.argv[1:] or [""]
    if task not in TASKS:
        print(__doc__)
        sys.exit(0 if task in ("-h", "--help") else 2)
    extras, module = TASKS[task]
    try:
        set_up(extras)
    except KeyboardInterrupt:
        sys.exit("\nrun.py: interrupted. Run this again to finish setting up.")
    except OSError as error:
        sys.exit(f"run.py: cannot set up {VENV}: {error}")
    if task in ("test", "book"):
        os.chdir(ROOT)
    hand_over([str(PYTHON), "-m", *module, *arguments])


if __name__ == "__main__":
    main()
