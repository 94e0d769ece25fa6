"""How often a curve fit that is given no starting values finds the answer, and how long it takes.

Run as ``python -m benchmarks.starts``. A fit has found a simulated problem when its sum of squares
is no more than at the true parameters, and one of NIST's when it reaches the certified sum.

The ten families here were written down before the search was tried on them. They measure it only
for as long as they are left as they are.

Differential evolution needs bounds. Each parameter is given the range from zero to ten times its
true value, which tells the peer every sign and order of magnitude. lsqlearn is told nothing.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

import lsqlearn as lsq
from benchmarks.reference import model_of, nist, script
from benchmarks.tables import print_row, start_table

Model = Callable[..., Any]
Draw = tuple[Model, Any, tuple[float, ...]]  # the model, x and the true parameters


class Problem(NamedTuple):
    model: Model
    x: Any
    y: Any
    truth: Any
    slack: float = 0.0  # by how much the sum of squares may exceed that at the truth

    def squares(self, params: Any) -> float:
        total = np.sum((self.model(self.x, *params) - self.y) ** 2)
        return float(total) if np.isfinite(total) else np.inf


class Outcome(NamedTuple):
    found: bool
    raised: bool
    seconds: float
    cpu_seconds: float


def _unit(rng: np.random.Generator) -> float:
    return 10 ** rng.uniform(-6, 6)


def _grid(rng: np.random.Generator, span: float) -> Any:
    return np.linspace(0, span, rng.integers(100, 400))


def fano(rng: np.random.Generator) -> Draw:
    """An asymmetric resonance on a sloping background, far from the origin of energy."""

    def model(energy, strength, q, resonance, width, level, slope):
        reduced = 2 * (energy - resonance) / width
        return strength * (q + reduced) ** 2 / (1 + reduced**2) + level + slope * energy

    u, span, size = rng.uniform, _unit(rng), _unit(rng)
    start, slope = span * rng.choice([1, 10, 200]), size / span * u(-1, 1)
    line = size, u(0.4, 3) * rng.choice([-1, 1]), start + span * u(0.2, 0.8), span * u(0.02, 0.15)
    return model, start + _grid(rng, span), (*line, size * u(1, 4) - slope * start, slope)


def grey_body(rng: np.random.Generator) -> Draw:
    """Planck's law in SI units, with an emissivity that is a power of the frequency."""

    def model(hertz, scale, kelvin, beta):
        return scale * hertz ** (3 + beta) / np.expm1(6.626e-34 * hertz / (1.381e-23 * kelvin))

    u = rng.uniform
    kelvin, beta = 10 ** u(0.5, 4), u(0.5, 2.2)
    thermal = 2.084e10 * kelvin
    hertz = thermal * np.geomspace(u(0.2, 1), u(8, 20), rng.integers(12, 60))
    return model, hertz, (_unit(rng) / thermal ** (3 + beta), kelvin, beta)


def shear_thinning(rng: np.random.Generator) -> Draw:
    """The Carreau-Yasuda viscosity of a polymer, fitted as its logarithm."""

    def model(rate, at_rest, at_speed, relaxation, a, n):
        thinning = (1 + (relaxation * rate) ** a) ** ((n - 1) / a)
        return np.log10(at_speed + (at_rest - at_speed) * thinning)

    u, relaxation, size = rng.uniform, 10 ** rng.uniform(-4, 3), _unit(rng)
    rate = np.geomspace(10 ** u(-3, -1.5), 10 ** u(4, 6), rng.integers(30, 90)) / relaxation
    return model, rate, (size, size * 10 ** u(-2.5, -1.5), relaxation, u(0.7, 2.5), u(0.2, 0.5))


def oral_dose(rng: np.random.Generator) -> Draw:
    """A drug in the blood: a lag, then absorption and elimination, in a few uneven samples."""

    def model(t, volume, absorption, elimination, lag):
        since = np.maximum(t - lag, 0)
        shape = np.exp(-elimination * since) - np.exp(-absorption * since)
        return 100 * absorption / (volume * (absorption - elimination)) * shape

    u, span = rng.uniform, _unit(rng)
    t, elimination = span * np.linspace(0, 1, rng.integers(14, 30)) ** 2, u(2, 6) / span
    return model, t, (_unit(rng), elimination * u(3, 12), elimination, span * u(0.01, 0.08))


def step_response(rng: np.random.Generator) -> Draw:
    """An underdamped second-order system with dead time."""

    def model(t, gain, omega, zeta, delay, level):
        since, root = np.clip(t - delay, 0, None), np.sqrt(1 - zeta**2)
        swing = np.sin(omega * root * since + np.arccos(zeta)) / root
        return level + gain * (1 - np.exp(-zeta * omega * since) * swing)

    u, span, size = rng.uniform, _unit(rng), _unit(rng)
    system = size * rng.choice([-1, 1]), u(12, 60) / span, u(0.08, 0.7), span * u(0.05, 0.35)
    return model, _grid(rng, span), (*system, size * u(-5, 5))


def chirp(rng: np.random.Generator) -> Draw:
    """A tone whose frequency rises steadily."""

    def model(t, height, frequency, sweep, phase):
        return height * np.cos(2 * np.pi * (frequency * t + sweep * t**2 / 2) + phase)

    u, span = rng.uniform, _unit(rng)
    return model, _grid(rng, span), (_unit(rng), u(2, 10) / span, u(2, 15) / span**2, u(-3, 3))


def double_slit(rng: np.random.Generator) -> Draw:
    """Interference fringes under the envelope of one slit's diffraction."""

    def model(x, brightness, centre, envelope, spacing, dark):
        fringes = np.cos(np.pi * (x - centre) / spacing) ** 2
        return brightness * np.sinc((x - centre) / envelope) ** 2 * fringes + dark

    u, span, size = rng.uniform, _unit(rng), _unit(rng)
    envelope = span * u(0.15, 0.35)
    pattern = size, span * u(0.35, 0.65), envelope, envelope / u(2.5, 6), size * u(0, 0.3)
    return model, np.linspace(0, span, rng.integers(250, 500)), pattern


def tailing_peak(rng: np.random.Generator) -> Draw:
    """A chromatogram's peak: a Gaussian convolved with an exponential."""

    def model(t, area, retention, width, tail, baseline):
        decay = np.exp(width**2 / (2 * tail**2) - (t - retention) / tail)
        rise = special.erfc((width / tail - (t - retention) / width) / np.sqrt(2))
        return area / (2 * tail) * decay * rise + baseline

    u, span, size = rng.uniform, _unit(rng), _unit(rng)
    start, width = span * rng.choice([0, 1, 10]), span * u(0.015, 0.05)
    peak = size * width, start + span * u(0.2, 0.55), width, width * u(0.7, 4)
    return model, start + _grid(rng, span), (*peak, size * u(0, 0.3))


def transit(rng: np.random.Generator) -> Draw:
    """The trapezoid that a planet cuts from its star's light, at uneven Julian dates."""

    def model(day, flux, depth, middle, duration, ingress):
        covered = np.clip((duration / 2 - np.abs(day - middle)) / ingress, 0, 1)
        return flux * (1 - depth * covered)

    u, span = rng.uniform, rng.uniform(0.2, 1)
    start, duration = rng.choice([0, 59_000, 2_459_000]), span * u(0.15, 0.45)
    dip = 10 ** u(-3.5, -1.5), start + span * u(0.3, 0.7), duration, duration * u(0.08, 0.3)
    return model, start + np.sort(u(0, span, rng.integers(150, 400))), (_unit(rng), *dip)


def volcano(rng: np.random.Generator) -> Draw:
    """Mogi's uplift above a swelling magma chamber, at scattered stations on a map grid."""

    def model(place, volume, east, north, depth):
        squared = (place[0] - east) ** 2 + (place[1] - north) ** 2 + depth**2
        return 0.75 / np.pi * volume * depth / squared**1.5

    u, metre = rng.uniform, rng.choice([1e-3, 1.0])
    span, corner = metre * u(1e4, 4e4), metre * np.array([u(3e5, 7e5), u(1e6, 7e6)])
    stations = corner[:, None] + u(0, span, (2, rng.integers(30, 120)))
    volume = metre**3 * 10 ** u(5, 8) * rng.choice([-1, 1])
    return model, stations, (volume, *(corner + span * u(0.25, 0.75, 2)), span * u(0.08, 0.3))


FAMILIES = (
    fano,
    grey_body,
    shear_thinning,
    oral_dose,
    step_response,
    chirp,
    double_slit,
    tailing_peak,
    transit,
    volcano,
)


def simulated(family: Callable[[np.random.Generator], Draw], seed: int) -> Problem:
    """One problem of the family, with noise of 0.5% to 5% of the curve's range."""
    rng = np.random.default_rng([seed, FAMILIES.index(family)])
    model, x, truth = family(rng)
    curve = model(x, *truth)
    noise = rng.normal(0, rng.uniform(0.005, 0.05) * np.ptp(curve), curve.shape)
    return Problem(model, x, curve + noise, np.array(truth))


def certified(description: dict[str, Any]) -> Problem:
    """The certified sum is to be met to six digits, or to the rounding of y where it is zero."""
    x, y, truth = (np.array(description[key]) for key in ("x", "y", "params"))
    problem = Problem(model_of(description), x, y, truth)
    enough = description["rss"] * (1 + 1e-6) + np.sum((1e-14 * y) ** 2)
    return problem._replace(slack=enough - problem.squares(truth))


def collections(seeds: Sequence[int]) -> dict[str, dict[str, list[Problem]]]:
    """The problems of each family, in each collection that is at hand."""
    found = {}
    if curves := script("curves.py"):
        found["Everyday curves"] = {
            kind: [Problem(*curves["make"](kind, seed)) for seed in seeds]
            for kind in curves["KINDS"]
        }
    found["Ten other families"] = {
        family.__name__: [simulated(family, seed) for seed in seeds] for family in FAMILIES
    }
    if problems := nist("nonlinear"):
        found["NIST"] = {each["name"]: [certified(each)] for each in problems}
    return found


def with_no_start(problem: Problem) -> Any:
    return lsq.curve_fit(problem.model, problem.x, problem.y).params


def from_ones(problem: Problem) -> Any:
    return optimize.curve_fit(problem.model, problem.x, problem.y, np.ones(len(problem.truth)))[0]


def by_evolution(problem: Problem) -> Any:
    bounds = [sorted((0, 10 * value)) for value in problem.truth]
    start = optimize.differential_evolution(problem.squares, bounds, seed=0).x
    try:
        return optimize.curve_fit(problem.model, problem.x, problem.y, start)[0]
    except RuntimeError:  # what evolution found may be good enough
        return start


SOLVERS = {
    "lsqlearn": with_no_start,
    "SciPy `differential_evolution`, then `curve_fit`": by_evolution,
    "SciPy `curve_fit` from ones": from_ones,
}


def attempt(solve: Callable[[Problem], Any], problem: Problem) -> Outcome:
    began, cpu_began = time.perf_counter(), time.process_time()
    try:
        params = solve(problem)
    except (RuntimeError, ValueError):  # it did not converge, or met a NaN
        params = None
    times = time.perf_counter() - began, time.process_time() - cpu_began
    if params is None:
        return Outcome(False, True, *times)
    found = problem.squares(params) <= problem.squares(problem.truth) + problem.slack
    return Outcome(found, False, *times)


COLUMNS = "Found", "Another answer", "Raised", "Median ms", "Median CPU ms"


def summary(outcomes: list[Outcome]) -> list[Any]:
    found, raised, seconds, cpu_seconds = np.array(outcomes).T
    return [
        f"{found.sum():.0f} of {len(found)} ({found.mean():.1%})",
        f"{len(found) - found.sum() - raised.sum():.0f}",
        f"{raised.sum():.0f}",
        f"{1e3 * np.median(seconds):.1f}",
        f"{1e3 * np.median(cpu_seconds):.1f}",
    ]


def print_families(title: str, families: dict[str, list[Problem]]) -> None:
    """A row for each family, and the total. Of lone problems, only those missed have a row."""
    start_table(title, *COLUMNS)
    everything = []
    for name, problems in families.items():
        outcomes = [attempt(with_no_start, problem) for problem in problems]
        if len(outcomes) > 1 or not outcomes[0].found:
            print_row(name, *summary(outcomes))
        everything += outcomes
    print_row("All", *summary(everything))


def print_peers(seeds: Sequence[int]) -> None:
    start_table("Problems", "Solver", *COLUMNS)
    for title, families in collections(seeds).items():
        problems = [problem for family in families.values() for problem in family]
        for name, solve in SOLVERS.items():
            print_row(title, name, *summary([attempt(solve, problem) for problem in problems]))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.starts", description=__doc__)
    parser.add_argument("--repeats", type=int, default=100, help="problems of each family")
    parser.add_argument("--peer-repeats", type=int, default=12, help="the same, beside SciPy")
    parser.add_argument("--seed", type=int, default=70_000, help="the first problem's seed")
    options = parser.parse_args(arguments)
    if min(options.repeats, options.peer_repeats, options.seed) < 0:
        parser.error("--repeats, --peer-repeats and --seed must not be negative")
    warnings.simplefilter("ignore")
    attempt(with_no_start, simulated(fano, 0))  # so that no time includes compiling
    if options.repeats:
        seeds = range(options.seed, options.seed + options.repeats)
        for title, families in collections(seeds).items():
            print_families(title, families)
    if options.peer_repeats:
        print_peers(range(options.seed, options.seed + options.peer_repeats))


if __name__ == "__main__":
    main()
