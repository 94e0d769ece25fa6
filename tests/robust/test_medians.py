import numpy as np
import pytest

from lsqlearn.robust.medians import middle_and_spread


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("m", [1, 2, 5, 6, 101])
def test_the_spread_is_the_median_distance_of_the_values_that_differ(m, centred):
    rng = np.random.default_rng(m)
    dummy = 1.0 * (rng.random(m) < 0.2)
    for values in (rng.normal(size=m), 3 + rng.random(m), -rng.random(m), dummy, np.full(m, -2.0)):
        centre = np.sort(values)[m // 2] * centred
        distances = np.sort(np.abs(values - centre)[values != centre])
        spread = distances[len(distances) // 2] if len(distances) else abs(centre) or 1.0
        assert middle_and_spread(values, centred) == (centre, spread)
