"""Kernels are compiled once, kept on disk, and compiled again when their source changes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import dedent

import pytest

from lsqlearn.core import kernel
from lsqlearn.course.warmup import warm_up


def run(code, **options):
    command = [sys.executable, "-c", dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_second_process_compiles_nothing_even_for_a_new_model():
    warm_up()
    compiled = run("""
        import numpy as np, lsqlearn as lsq
        from numba.core.event import install_recorder
        from lsqlearn.course.warmup import small_fits

        x = np.linspace(1, 9, 30).astype("float32")[::-1]
        with install_recorder("numba:compile") as recorder:
            for fit in small_fits().values():
                fit()
            lsq.curve_fit(lambda x, a, b: a * np.arctan(x / b), x, np.sqrt(x), (1, 2))
            lsq.curve_fit(lambda x, a: float(a) * x, x, x + 1, 1, method="dogleg", loss="cauchy")
            lsq.robust_fit(list(range(30)), x)
        print(sorted({event.data["dispatcher"].__name__ for _, event in recorder.buffer}))
    """)
    assert compiled == "[]"


def test_importing_loads_no_plotting_and_no_jupyter():
    loaded = run("import sys, lsqlearn; print(*sys.modules)").split()
    assert not {"matplotlib", "IPython", "ipywidgets", "pandas", "narwhals"} & set(loaded)


def test_other_peoples_numba_code_still_compiles():
    printed = run("""
        import numba, lsqlearn

        @numba.njit
        def with_python_inside():
            with numba.objmode(n="i8"):
                n = len(str(10.0**30))
            return n

        @numba.jit(forceobj=True)
        def with_a_lifted_loop(count):
            total = len(str(object)) * 0
            for i in range(count):
                total += i
            return total

        print(with_python_inside(), with_a_lifted_loop(4))
    """)
    assert printed == "5 6"


def test_other_peoples_numba_code_can_call_kernels_that_share_a_callee():
    printed = run("""
        import numba, numpy as np
        from lsqlearn.kernels import dogleg_step, lm_step

        @numba.njit
        def both(J, r):
            return lm_step(J, r, 1.0)[0], dogleg_step(J, r, 9.0)[0]

        print(*np.round(both(np.eye(2), np.array([4.0, 0.0])), 9))
    """)
    assert printed == "-2.0 -4.0"


def test_other_peoples_numba_code_is_not_bound_to_a_kernels_reshaped_callee():
    """The optimiser drops arguments from the copy of a callee that a kernel has to itself."""
    printed = run("""
        import numba, numpy as np
        from lsqlearn.core.kernel import kernel

        scaled = kernel(inline=False)(lambda unused, a, factor: factor * a[1])
        a = np.arange(1.0, 4.0)
        print(kernel(lambda a: scaled(a, a, 2.0))(a), numba.njit(lambda a: scaled(a, a, 3.0))(a))
    """)
    assert printed == "4.0 6.0"


def test_the_first_curve_fit_compiles_only_its_own_method(tmp_path):
    code = """
        import numpy as np, lsqlearn as lsq
        from numba.core.event import install_recorder

        x = np.arange(9.0)
        with install_recorder("numba:compile") as recorder:
            lsq.curve_fit(lambda x, a, k: a * np.exp(-k * x), x, np.exp(-x) + x % 2 / 99, [1, 2])
        print(*{event.data["dispatcher"].__name__ for _, event in recorder.buffer})
    """
    compiled = run(code, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}).split()
    assert {name for name in compiled if name.endswith("_step")} == {"lm_step", "try_step"}


@pytest.fixture
def two_files(tmp_path):
    """A kernel that calls one in another file, in a package with the real decorator."""
    import lsqlearn.core

    core = tmp_path / "lsqlearn" / "core"
    core.mkdir(parents=True)
    for name in ("kernel.py", "linking.py", "progress.py"):
        with open(os.path.join(lsqlearn.core.__path__[0], name), "rb") as source:
            (core / name).write_bytes(source.read())
    (tmp_path / "lsqlearn" / "__init__.py").touch()
    header = "from lsqlearn.core.kernel import kernel\n"
    (core / "callee.py").write_text(header + "@kernel\ndef inner(x):\n    return x + 1\n")
    (core / "caller.py").write_text(
        header + "from lsqlearn.core.callee import inner\n"
        "@kernel\ndef outer(x):\n    return 10 * inner(x)\n"
    )
    return tmp_path


CALL = "from lsqlearn.core.caller import outer; print(outer(1), len(outer.stats.cache_hits))"


def test_a_change_in_a_callee_reaches_its_cached_caller(two_files):
    assert [run(CALL, cwd=two_files) for _ in range(2)] == ["20 0", "20 1"]
    callee = two_files / "lsqlearn" / "core" / "callee.py"
    callee.write_text(callee.read_text().replace("x + 1", "x + 100"))
    assert run(CALL, cwd=two_files) == "1010 0"


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_file_left_by_an_interrupted_compilation_is_not_run(two_files, is_damaged):
    variables = os.environ | {"NUMBA_CACHE_DIR": str(two_files / "cache")}
    assert run(CALL, cwd=two_files, env=variables) == "20 0"
    (compiled,) = (two_files / "cache").rglob("caller*.nbc")
    old = compiled.read_bytes()
    callee = two_files / "lsqlearn" / "core" / "callee.py"
    callee.write_text(callee.read_text().replace("x + 1", "x + 100"))
    run(CALL, cwd=two_files, env=variables)
    compiled.write_bytes(old[:99] if is_damaged else old)  # as if only the index had been written
    assert [run(CALL, cwd=two_files, env=variables) for _ in range(2)] == ["1010 0", "1010 1"]


def test_a_kernel_that_was_first_compiled_inside_another_can_return_an_array(two_files):
    callee = two_files / "lsqlearn" / "core" / "callee.py"
    callee.write_text("import numpy as np\n" + callee.read_text().replace("x + 1", "np.ones(x)"))
    both = "from lsqlearn.core.caller import inner, outer; print(outer(1), inner(1))"
    assert [run(both, cwd=two_files) for _ in range(2)] == ["[10.] [1.]"] * 2


@pytest.mark.parametrize(
    "line",
    [
        "from lsqlearn.family.nested import constants",
        "import lsqlearn.family.nested.constants as constants",
        "from lsqlearn.family import (\n    constants,\n)",
    ],
)
def test_the_stamp_follows_imports_through_packages(line, tmp_path, monkeypatch):
    nested = tmp_path / "lsqlearn" / "family" / "nested"
    nested.mkdir(parents=True)
    (nested.parent / "__init__.py").write_text("from lsqlearn.family.nested import constants")
    user = nested / "user.py"
    user.write_text(line)
    monkeypatch.setattr(kernel, "_ROOT", tmp_path)
    kernel._file_of.cache_clear()
    stamps = set()
    for value in (1, 2):
        (nested / "constants.py").write_text(f"import lsqlearn.family.nested.user\nC = {value}")
        stamps.add(kernel.source_stamp(user))
        for cached in (kernel.source_stamp, kernel._read, kernel._file_of):
            cached.cache_clear()
    assert len(stamps) == 2


def test_kernels_run_where_no_cache_can_be_written(two_files):
    blocked = two_files / "lsqlearn" / "core" / "__pycache__"
    blocked.touch()
    places = dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), str(blocked))
    assert run(CALL, cwd=two_files, env=os.environ | places) == "20 0"


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
@pytest.mark.parametrize("has_a_home", [True, False])
def test_a_second_user_of_a_read_only_installation_compiles_only_what_is_new(two_files, has_a_home):
    with TemporaryDirectory() as scratch:  # pytest's own folders are closed to other users
        os.chmod(scratch, 0o755)
        installed, home = Path(scratch, "installed"), Path(scratch, "home")
        shutil.copytree(two_files, installed)
        home.mkdir()
        home.chmod(0o777 if has_a_home else 0o555)
        variables = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
        assert run(CALL, cwd=installed, env=variables) == "20 0"
        for path in [installed, *installed.rglob("*")]:
            path.chmod(0o555)
        student = """
            import os, numba, lsqlearn.core.kernel
            numba.njit(lambda: 0)()  # loads the rest of Numba, while it can surely be read
            if os.getuid() == 0:  # whom permissions do not bind
                os.setuid(65534)
            from lsqlearn.core.caller import outer
            print(outer(1), len(outer.stats.cache_hits), outer(0.5), len(outer.stats.cache_hits))
        """
        variables |= {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
        twice = [run(student, cwd=installed, env=variables) for _ in range(2)]
    assert twice == ["20 1 15.0 1", f"20 1 15.0 {2 if has_a_home else 1}"]
