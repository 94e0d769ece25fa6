"""What to say of a call that returned nothing usable: it raised, hung or spoilt its input."""

from lsqlearn.course.exercises.checking.attempt import Outcome

TROUBLES = {
    "timeout": "Your function did not finish in time, even on a small input. Look for a loop whose "
    "condition never changes.",
    "input": "Your function calls `input()`. All that it needs is in its arguments.",
    "exit": "Your function calls `exit()`. Use `return` to hand back the answer.",
    "numba": "Your function is right as plain Python, but Numba cannot compile it. Numba knows "
    "only a part of NumPy, and each variable must keep one type. Write the line below with loops "
    "or simpler calls, and put `@njit` on any function of yours that it calls.",
}
# By a piece of the error's text. The first that fits is given.
ERROR_ADVICE = {
    "NameError": "Check the spelling, and run the cells above this one.",
    "No module named": "That package is not installed here. The exercises need none beyond the "
    "course's own.",
    "UnboundLocalError": "A variable is read before it has been given a value.",
    "IndexError": "Indices run from 0 to the length minus 1, with at most one for each axis.",
    "ZeroDivisionError": "Something that you divide by is zero on this input.",
    "RecursionError": "It calls itself without end.",
    "Singular matrix": "The matrix that you solve with has no inverse. Is it the one you meant?",
    "must be square": "Only a square matrix can be solved with or inverted.",
    "mismatch in its core": "The sizes do not fit. `A @ B` needs as many columns in A as rows in "
    "B: print the shapes, and look for a missing `.T`.",
    "broadcast": "The shapes do not fit. `*` works entry by entry, and `@` is the matrix product.",
    "truth value": "`if`, `and`, `max` and `min` take single values. For arrays use `np.where`, "
    "`&`, `np.maximum` and `np.minimum`.",
    "same number of dimensions": "`np.hstack`, `np.vstack` and `np.concatenate` do not turn a flat "
    "vector into a column. `np.column_stack([X, v])` does, and so does `v[:, None]`.",
    "must match exactly": "The pieces that you stack do not fit. Side by side they need equally "
    "many rows, and one above the other equally many columns: print their shapes.",
    "stack() takes": "The pieces to stack go in one list: `np.column_stack([X, v])`.",
    "as a data type": "A shape is one argument, in brackets of its own: `np.ones((m, 1))`.",
    "not aligned": "The sizes do not fit. A product needs as many columns on its left as rows on "
    "its right: print the shapes, and look for a missing `.T`.",
    "dimensional array given": "That function needs a matrix, and was given a vector or a number. "
    "The product of two flat vectors is one number, and `np.outer` makes a matrix of them.",
    "inhomogeneous": "The items of a list differ in shape, so they cannot form an array.",
    "with a sequence": "A whole array is being stored in the place of one number.",
    "converted to Python scalars": "An array is used where one number is needed. The functions of "
    "`math` take one number, and those of `np` take arrays.",
    "values to unpack": "The names on the left of `=` are not as many as the items on its right.",
    "interpreted as an integer": "A count must be a whole number. `/` always gives a float, and "
    "`//` keeps whole numbers whole.",
    "Cannot cast ufunc": "An integer array cannot take fractions. Make it with `dtype=float`.",
    "bitwise_xor": "A power is `**` in Python. `^` is an operation on bits.",
    "for ^:": "A power is `**` in Python. `^` is an operation on bits.",
    "not callable": "Round brackets call a function. Index with square ones, and write `*` in a "
    "product such as `2 * (x - c)`.",
    "'NoneType'": "Something is None. `append` and `sort` change a list in place and return "
    "None, as does a function with no `return`.",
    "'list'": "A list has no arithmetic. Make it an array first, with `np.array`.",
}


def trouble_with(outcome: Outcome) -> str | None:
    if outcome.trouble == "error":
        advice = next((text for sign, text in ERROR_ADVICE.items() if sign in outcome.detail), "")
        return f"Your function raised an error. {advice}".strip()
    if outcome.trouble:
        return TROUBLES.get(outcome.trouble, "Your function failed.")
    if outcome.changed:
        name = outcome.changed
        return (
            f"Your function changed its input `{name}`, which belongs to the caller. `{name} -= …` "
            f"and `{name}[i] = …` write into that array: begin with `{name} = {name}.copy()`."
        )
    return None
