"""Run notebooks again, and save their new outputs in a form that compares cleanly.

The notebooks run on this installation. One that fails is reported and left as it was.
"""

import re
import sys
from argparse import ArgumentParser, Namespace

from lsqlearn.course.notebooks import chapters_folder, notebooks_named, refresh

_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "notebooks",
        nargs="*",
        metavar="NOTEBOOK",
        help="a file, a folder, or a chapter's number such as 02 (default: all of notebooks/)",
    )


def run(args: Namespace) -> int:
    from nbclient.exceptions import CellExecutionError, DeadKernelError

    failures = 0
    for path in notebooks_named(args.notebooks or [str(chapters_folder())]):
        print(path, end=": ", flush=True)
        try:
            print("saved" if refresh(path) else "unchanged")
        except (CellExecutionError, DeadKernelError, OSError, ValueError) as error:
            print("FAILED, and left as it was", flush=True)
            print(_COLOUR_CODE.sub("", str(error)), file=sys.stderr)
            failures += 1
    return 1 if failures else 0
