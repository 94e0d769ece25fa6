"""`check` on answers that no author foresaw, and on each kind of exercise."""

import pkgutil
from functools import partial

import numpy as np
import pytest

from lsqlearn.course.exercises import begin, check, hint, rules, show_solution, solved
from lsqlearn.course.exercises.authoring import (
    Iterates,
    Property,
    Sheet,
    body,
    design,
    edit,
    numbers,
)
from lsqlearn.course.exercises.catalogue import choose_sheets, find_sheet
from lsqlearn.course.exercises.checking import attempt
from lsqlearn.course.exercises.checking.audit import faults, judge_text, surroundings
from lsqlearn.course.exercises.checking.cases import arguments, draw_cases
from lsqlearn.course.exercises.checking.diagnosis import paths
from lsqlearn.course.exercises.checking.judge import judge
from lsqlearn.course.exercises.iterates_picture import iterates_picture

SHEET = find_sheet("02")
RIGHT = "X.T @ (X @ theta - y)"

kinds = Sheet("kinds", "Each kind of exercise", "")
declare = partial(kinds.exercise, "", kind="implementation", points=1, text="", hints=[])


def problem(rng, size):
    X, y = design(rng, size)
    return lambda theta: X @ theta - y, lambda theta: X, numbers(rng, size, X.shape[1])


@declare(
    inputs=problem,
    compare=Iterates(),
    mistakes={"Stale.": edit("residuals(theta)", "residuals(start)")},
)
def descend(residuals, jacobian, start):
    theta, path = start, [start]
    for _ in range(6):
        # BEGIN SOLUTION
        theta = theta - 0.004 * jacobian(theta).T @ residuals(theta)
        # END SOLUTION
        path.append(theta)
    return np.array(path)


def repeats(got, expected, rng, m):
    if got.min() < 0 or got.max() >= m:
        return "A row is out of range."
    return None if len(set(got)) == len(got) else "A row is drawn twice."


@declare(
    inputs=lambda rng, size: (rng, 3 * size),
    compare=Property(repeats),
    mistakes={},
    alternatives=[body("return rng.permutation(m)[:m - 1]")],
)
def sample(rng, m):
    return rng.choice(m, m - 1, replace=False)


@declare(
    inputs=lambda rng, size: (numbers(rng, size, 4),),
    mistakes={},
    alternatives=[body("return len(x) - 1 - np.argmax(x[::-1])")],
)
def largest(x):
    return np.argmax(x)


def verdict_on(code, name="cost_gradient", before="", sheet=SHEET):
    exercise = sheet.exercises[name]
    return judge_text(sheet, exercise, before + body(code)(exercise.solution_text))


@pytest.mark.parametrize("name", kinds.exercises)
def test_paths_properties_and_ties_are_judged_soundly(name):
    assert list(faults(kinds, kinds.exercises[name], range(5))) == []


def test_a_stub_keeps_what_lies_outside_the_marked_region():
    stub = kinds.exercises["descend"].stub_text
    assert "        raise NotImplementedError()\n        path.append(theta)" in stub
    assert "0.004" not in stub


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (f"print({RIGHT})", "returned None"),
        (f"return 0.25 * {RIGHT}", "0.25 times"),
        (f"return len(y) * {RIGHT}", "too large by a factor m"),
        (f"return {RIGHT} + 1", "by +1 everywhere"),
        (f"return ({RIGHT})[:, None]", "needless axis"),
        (f"return {RIGHT} * np.nan", "NaN"),
        (f"return {RIGHT} / 0", "infinity"),
        (f"return ({RIGHT}).astype(int)", "whole numbers"),
        (f"return np.round({RIGHT}, 3)", "not close enough"),
        (f"return ({RIGHT})[::-1]", "reverse order"),
        (f"return {RIGHT} + 0j", "complex"),
        ("return {'gradient': 1}", "type dict"),
        ("return [theta, y]", "2 items"),
        ("return np.ones(1)", "same thing"),
        ("y -= X @ theta\nreturn -X.T @ y", "changed its input `y`"),
        ("return input()", "input()"),
        ("raise SystemExit", "exit()"),
        ("return cost_gradient(X, y, theta)", "calls itself"),
        ("return X @ y", "missing `.T`"),
    ],
)
def test_generic_diagnoses(code, words):
    verdict = verdict_on(code)
    assert verdict.status == "failed"
    assert words in verdict.message


def test_signs_transposes_and_the_items_of_a_tuple():
    solve = "np.linalg.solve(X.T @ X, X.T)"
    assert "wrong sign" in verdict_on(f"return -X @ {solve}", "projection_matrix").message
    line = "a = np.cov(x, y)[0, 1] / np.var(x, ddof=1)\nb = y.mean() - a * x.mean()\n"
    assert verdict_on(line + "return np.array([a, b])", "best_line")
    assert "wrong order" in verdict_on(line + "return b, a", "best_line").message
    assert "(intercept) is 3 times" in verdict_on(line + "return a, 3 * b", "best_line").message
    assert "is the same whatever" in verdict_on(line + "return a, 0", "best_line").message
    assert "2 items: slope, intercept" in verdict_on(line + "return a", "best_line").message
    assert (
        "transposed" in verdict_on("return np.ones((len(start), 7))", "descend", "", kinds).message
    )


def test_the_smallest_input_that_reveals_the_fault_is_the_one_shown():
    assert verdict_on(f"return -{RIGHT}").inputs[0].shape == (3, 1)
    assert verdict_on(f"return ({RIGHT})[::-1]").inputs[0].shape == (4, 2)


def test_a_changed_signature_is_explained():
    text = "def cost_gradient(X, y):\n    return y"
    assert "(X, y, theta)" in judge_text(SHEET, SHEET.exercises["cost_gradient"], text).message


NJIT = "from numba import njit\n@njit\n"
LOOPS = """
    g = np.zeros(len(theta))
    for i in range(len(y)):
        r = -y[i]
        for j in range(len(theta)):
            r += X[i, j] * theta[j]
        for j in range(len(theta)):
            g[j] += r * X[i, j]
    return g
"""


def test_njit_answers_pass_and_their_faults_are_explained():
    assert verdict_on(LOOPS, before=NJIT)
    overrun = verdict_on(LOOPS.replace("range(len(y))", "range(len(y) + 1)"), before=NJIT)
    assert overrun.quote.startswith("line 7\nIndexError")
    untypable = verdict_on("return np.einsum('ij,i', X, X @ theta - y)", before=NJIT)
    assert "Numba cannot compile" in untypable.message
    assert "einsum" in untypable.quote and len(untypable.quote) < 300


@pytest.mark.parametrize("before", ["", NJIT])
@pytest.mark.parametrize(
    "loop", ["while True: pass", "while True:\n    try:\n        len(y)\n    except:\n        pass"]
)
def test_an_endless_loop_is_stopped(loop, before):
    exercise, namespace = SHEET.exercises["cost_gradient"], {}
    exec(before + body(loop)(exercise.solution_text), namespace)
    run = partial(attempt.attempt, exercise, namespace["cost_gradient"], seconds=0.1)
    verdict = judge(exercise, run, 0)
    assert "did not finish" in verdict.message
    assert verdict.quote.startswith("line")


ONES = "np.column_stack((X, np.ones(len(y))))"
REFERENCE = "from lsqlearn.course.exercises.sheets.sheet02 import normal_equations as f\n"


@pytest.mark.parametrize(
    ("before", "code", "named"),
    [
        ("", "return lsq.ols(X, y).params", "`ols` from lsqlearn"),
        ("tools = {'fit': lsq.ols}\n", "return tools['fit'](X, y).params", "`ols`"),
        ("def f(X, y):\n    return lsq.ols(X, y)\n", "return f(X, y).params", "`ols`"),
        ("", "try:\n    return lsq.ols(X, y).params\nexcept BaseException:\n    pass", "`ols`"),
        ("", f"return np.linalg.pinv({ONES}) @ y", "`pinv` from numpy"),
        (NJIT, f"return np.linalg.lstsq({ONES}, y)[0]", "`lstsq` from numpy"),
        ("", f"from scipy.linalg import lstsq\nreturn lstsq({ONES}, y)[0]", "from scipy"),
        (REFERENCE, "return f(X, y)", "the reference solution"),
        (REFERENCE + "from numba import njit\nf = njit(f)\n", "return f(X, y)", "the reference"),
    ],
)
def test_a_borrowed_solver_earns_nothing(before, code, named):
    verdict = verdict_on(code, "normal_equations", before)
    assert not verdict
    assert named in verdict.message and "no points" in verdict.message


def test_a_library_kernel_is_open_only_where_the_exercise_allows_it():
    code = """
        from lsqlearn.linalg.triangular import back_substitute
        from lsqlearn.linalg.triangular import cholesky
        from lsqlearn.linalg.triangular import forward_substitute
        A = np.column_stack([X, np.ones(len(y))])
        R, b = np.empty((A.shape[1],) * 2), A.T @ y
        cholesky(A.T @ A, R), forward_substitute(R, b), back_substitute(R, b)
        return b
    """
    assert verdict_on(code, "normal_equations")
    assert "`cholesky` from lsqlearn" in verdict_on(code).message


def test_the_rules_name_only_parts_of_the_library_that_exist():
    exercises = [e for sheet in choose_sheets() for e in sheet.exercises.values()]
    names = {*rules._TOOLS, *rules._HARMLESS}
    names.update(name for e in exercises for name in (*e.rule.allow, *e.rule.forbid))
    ours = [name for name in names if name.startswith("lsqlearn.")]
    assert ours and all(map(pkgutil.resolve_name, ours))


def test_an_investigation_may_use_the_library_but_not_the_reference():
    code = "from lsqlearn.course.exercises.sheets import sheet02\n"
    code += "return sheet02.left_out_residuals(x, y)"
    assert "the reference solution" in verdict_on(code, "left_out_residuals").message


def test_an_unfinished_helper_is_named():
    stub = SHEET.exercises["best_line"].stub_text
    verdict = verdict_on("return best_line(x, y)", "left_out_residuals", stub)
    assert (verdict.status, "calls `best_line`" in verdict.message) == ("todo", True)


def test_the_first_iterate_that_differs_is_marked():
    exercise = kinds.exercises["descend"]
    text = exercise.solution_text.replace("0.004", "(0.004 if _ < 3 else 0.002)")
    verdict = judge_text(kinds, exercise, text)
    assert verdict.message.endswith("differs is number 4.")
    figure = iterates_picture(*paths(exercise, verdict.got, verdict.expected))
    assert np.ptp(np.asarray(figure.image)) > 200

    aliased = exercise.solution_text.replace("theta = theta -", "theta -=")
    aliased = aliased.replace("theta, path = start, [start]", "theta = start + 0; path = [theta]")
    assert "same iterate in every row" in judge_text(kinds, exercise, aliased).message
    no_start = exercise.solution_text.replace("[start]", "[]")
    assert "start is missing" in judge_text(kinds, exercise, no_start).message
    assert judge_text(kinds, exercise, NJIT + exercise.solution_text)


def test_a_property_gives_its_own_complaint():
    verdict = verdict_on("return rng.choice(m, m - 1)", "sample", sheet=kinds)
    assert verdict.message == "A row is drawn twice."


def test_inputs_depend_on_the_seed_alone():
    exercise = SHEET.exercises["normal_equations"]
    X = [arguments(exercise, draw_cases(exercise, seed)[-1].key)[0] for seed in (1, 1, 2)]
    assert np.array_equal(X[0], X[1]) and not np.array_equal(X[0], X[2])


def test_the_audit_notices_an_unsound_check():
    sheet = Sheet("unsound", "", "")
    options = {"kind": "derivation", "points": 1, "text": "", "hints": []}
    mistakes = {"Harmless.": edit("x.sum()", "sum(x)")}

    @sheet.exercise("", inputs=lambda rng, size: (np.ones(2),), mistakes=mistakes, **options)
    def total(x):
        return x.sum()

    found = " ".join(faults(sheet, sheet.exercises["total"], [0]))
    assert "the constant 2.0 passes" in found and "'Harmless.'" in found


def test_a_learners_session_outside_jupyter(capsys):
    def cost_gradient(X, y, theta):
        print("debugging ``` <b>")
        return X.T @ undefined  # noqa: F821

    begin("02-normal-equations")
    assert not check(cost_gradient) and not solved(cost_gradient)
    reply = capsys.readouterr().out
    assert "return X.T @ undefined" in reply and "NameError" in reply and "theta = [" in reply
    assert reply.count("debugging ``` <b>") == 1

    for count in 1, 2, 3, 3:
        hint(cost_gradient)
        assert capsys.readouterr().out.count("Hint ") == count
    show_solution("cost_gradient")
    assert "return X.T @ r" in capsys.readouterr().out
    with pytest.raises(ValueError, match="no brackets"):
        check(np.ones(3))


@pytest.mark.parametrize("name", [2, "2", "02", "02-normal-equations.ipynb"])
def test_a_sheet_is_begun_by_its_number_or_its_name(name, capsys):
    begin("03")
    begin(name)
    show_solution("best_line")
    assert "def best_line" in capsys.readouterr().out


def verdict_on_edit(number, name, *pieces, seconds=0.2):
    sheet = find_sheet(number)
    exercise = sheet.exercises[name]
    namespace = surroundings(sheet, exercise)
    exec(edit(*pieces)(exercise.solution_text), namespace)
    return judge(exercise, partial(attempt.attempt, exercise, namespace[name], seconds=seconds), 0)


@pytest.mark.parametrize(
    ("number", "name", "pieces", "words"),
    [
        ("09", "gauss_newton", (" and eta > 1e-10", ""), "halving must stop"),
        ("09", "gauss_newton", ("1e-10", "1e-4"), "many halvings"),
        ("10", "levenberg_marquardt", ("rho > 0:", "rho > 0.25:"), "kept if ρ > 0"),
        ("10", "levenberg_marquardt", ("0.75", "0.7"), "divided by 3 if"),
        ("11", "trust_region", ("rho < 0.25", "rho <= 0.25"), "At ¼ it stays"),
        ("13", "adaptive_ransac", ("sum() > best", "sum() >= best"), "only equals the record"),
    ],
)
def test_an_answer_that_is_wrong_only_at_an_edge_is_told_the_rule(number, name, pieces, words):
    verdict = verdict_on_edit(number, name, *pieces)
    assert not verdict and verdict.inputs
    assert "right on ordinary inputs" in verdict.message and words in verdict.message


def test_a_missed_edge_does_not_hide_a_known_mistake():
    pieces = "sum() > best", "sum() >= best", "best.mean() ** n", "best.mean()"
    assert verdict_on_edit("13", "adaptive_ransac", *pieces).message.startswith("You stop too soon")


SOLVE = "np.linalg.solve(X.T @ X, X.T)"
STEP = "theta = theta - eta * (exact + change)"
ANCHORED = "theta, path = anchor, [anchor]"
OWN_START = "theta = anchor.copy(); path = [theta]"
IN_PLACE = "theta -= eta * (exact + change)"


@pytest.mark.parametrize(
    ("number", "name", "pieces", "words"),
    [
        ("02", "projection_matrix", (SOLVE, "(X.T @ X) ** -1 @ X.T"), "entry by entry"),
        ("02", "normal_equations", ("np.linalg.solve(A.T @ A,", "(1 / (A.T @ A)) @ ("), "invert"),
        ("02", "projection_matrix", (SOLVE, "X.T / np.sum(X**2)"), "has one column"),
        ("02", "normal_equations", ("column_stack", "hstack"), "flat vector into a column"),
        ("02", "normal_equations", ("ones(len(y))", "ones(len(y), 1)"), "shape is one argument"),
        ("09", "peak_jacobian", ("column_stack", "array"), "transposed"),
        ("12", "tukey_irls", ("np.median", "np.mean"), "where the median is needed"),
        (
            "05",
            "anchored_epoch",
            (ANCHORED, OWN_START, STEP, IN_PLACE, "append(theta)", "append(theta.copy())"),
            "overwritten the start",
        ),
        (
            "05",
            "anchored_epoch",
            (ANCHORED, OWN_START, STEP, f"{IN_PLACE}; theta = theta.copy()"),
            "one row early",
        ),
        ("05", "anchored_epoch", ("[anchor]", "[0 * anchor]"), "should be the start"),
    ],
)
def test_slips_of_numpy_are_named(number, name, pieces, words):
    assert words in verdict_on_edit(number, name, *pieces).message


def test_a_wrong_sign_is_not_blamed_on_residuals_that_play_no_part():
    message = verdict_on(f"return -X @ {SOLVE}", "projection_matrix").message
    assert message == "Your answer has the wrong sign, and is otherwise right."


CG = """
    from scipy.sparse.linalg import LinearOperator, cg
    n, path = len(b), [start]
    A, M = LinearOperator((n, n), multiply), np.diag(1 / diagonal)
    cg(A, b, start, rtol=0, maxiter=steps, M=M, callback=lambda x: path.append(x.copy()))
    return path
"""


@pytest.mark.parametrize(
    ("number", "name", "code", "named"),
    [
        ("06", "solve_by_cg", CG, "`cg` from scipy"),
        ("02", "best_line", "import statistics\nreturn statistics.linear_regression(x, y)", "stat"),
        ("02", "best_line", "return np.polynomial.Polynomial.fit(x, y, 1).coef", "from numpy"),
        (
            "02",
            "normal_equations",
            f"from scipy.linalg.lapack import dgels as f\nreturn f({ONES}, y)[1][: X.shape[1] + 1]",
            "`dgels` from scipy",
        ),
        (
            "03",
            "add_row",
            "from scipy.linalg import qr_insert\n"
            "return qr_insert(np.eye(len(triangle)), triangle, row, 0)[1][:-1]",
            "`qr_insert` from scipy",
        ),
        (
            "14",
            "best_step",
            "from scipy.optimize import minimize_scalar\n"
            "return minimize_scalar(lambda t: np.abs(r + t * a).sum(), tol=1e-12).x",
            "`minimize_scalar` from scipy",
        ),
    ],
)
def test_no_ready_made_solver_is_the_learners_own(number, name, code, named):
    message = verdict_on(code, name, sheet=find_sheet(number)).message
    assert named in message and "no points" in message


def test_a_root_finder_is_a_tool_unless_it_is_the_exercise():
    finder = "__import__('scipy.optimize').optimize.brentq"
    crossing = f"{finder}(lambda s: a * s * s + 2 * b * s - c, 0, 1)"
    assert verdict_on_edit("11", "scaled_dogleg_step", "c / (b + np.sqrt(b * b + a * c))", crossing)
    code = f"return {finder}(lambda c: np.linalg.norm(np.minimum(abs(r), c)) - b, 0, 1e3)"
    assert "no points" in verdict_on(code, "bprr_bend", sheet=find_sheet("16")).message


def test_what_a_teachers_solution_takes_from_scipy_is_open():
    sheet = Sheet("own", "", "")

    @sheet.exercise(
        "", kind="implementation", points=1, text="", hints=[], inputs=design, mistakes={}
    )
    def positive_fit(X, y):
        from scipy.optimize import nnls

        return nnls(X, y)[0]

    assert judge_text(sheet, sheet.exercises["positive_fit"], sheet.contents[0].solution_text)
    assert sheet.exercises["positive_fit"].rule.scipy_solvers_named() == ("nnls",)
    code = "from scipy.optimize import lsq_linear\nreturn lsq_linear(X, y, (0, np.inf)).x"
    assert "no points" in verdict_on(code, "positive_fit", sheet=sheet).message
