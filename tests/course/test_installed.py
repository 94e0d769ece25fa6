"""The course as it arrives in a wheel, built from the sdist and used outside the checkout."""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

from lsqlearn.course.workspace import shipped_files

ROOT = Path(__file__).parents[2]


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_wheel_gives_a_course_that_runs(tmp_path):
    python("-m", "hatchling", "build", "-t", "sdist", "-d", tmp_path, cwd=ROOT)
    with tarfile.open(*tmp_path.glob("*.tar.gz")) as sdist:
        sdist.extractall(tmp_path / "source", filter="data")
    (source,) = (tmp_path / "source").iterdir()
    python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=source)
    site = tmp_path / "site"
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        wheel.extractall(site)
    # The same source compiles to the same kernels, so spare this test a minute.
    for cache in ROOT.glob("lsqlearn/**/__pycache__"):
        shutil.copytree(
            cache,
            site / cache.relative_to(ROOT),
            ignore=lambda _, names: [name for name in names if not name.endswith((".nbi", ".nbc"))],
        )

    environment = os.environ | {"PYTHONPATH": str(site), "JUPYTER_DATA_DIR": str(tmp_path / "data")}
    outside = {"cwd": tmp_path, "env": environment}
    assert str(site) in python("-c", "import lsqlearn; print(lsqlearn.__file__)", **outside)
    python("-m", "lsqlearn", "start", "my cöurse", "--no-lab", **outside)
    course = tmp_path / "my cöurse"
    assert {name: (course / name).read_bytes() for name in shipped_files()} == shipped_files()
    chapter = course / "notebooks/02-normal-equations.ipynb"
    python("-m", "pytest", "--nbval", "--nbval-current-env", chapter, **outside)
