import numpy as np

from lsqlearn.nonlinear.robust.spikes import drop_spikes
from lsqlearn.nonlinear.verdict.explained import row_orders


def spikes(x, y, n=3):
    kept = np.ones((1, len(y)))
    drop_spikes(y[None], row_orders(x[None]), n, kept)
    return set(np.flatnonzero(kept == 0))


def test_spikes_are_found_in_any_order_of_the_rows_and_a_steep_slope_has_none():
    rng = np.random.default_rng(0)
    x = rng.permutation(np.linspace(0, 10, 80))
    y = 50 * np.tanh(2 * x - 4) + rng.normal(0, 0.05, 80)
    assert spikes(x, y) == set()
    bad = np.flatnonzero(x > 4)[:6]
    y[bad] += 5
    assert spikes(x, y) == set(bad)


def test_enough_rows_are_always_left_to_fit():
    x = np.arange(10.0)
    y = 0.01 * np.sin(x) + 9 * (x == 4)
    assert (spikes(x, y, n=3), spikes(x, y, n=5)) == ({4}, set())
