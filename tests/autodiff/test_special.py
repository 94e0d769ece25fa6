import mpmath as mp
import numpy as np
import pytest
from scipy import special

from lsqlearn.autodiff.tape import trace

POSITIVE = np.array([1e-6, 0.02, 0.7, 2.9, 11.3, 29.0, 31.0, 150.0])
SIGNED = np.r_[-POSITIVE[1:5], 0.0, POSITIVE]
WIDE = np.r_[SIGNED, 1e3, 1e6]
UNIT = np.array([1e-12, 1e-3, 0.3, 0.8, 0.999])


def faddeeva(z):
    return mp.exp(-z * z) * mp.erfc(-1j * z)


def normal(x):
    return mp.erfc(-x / mp.sqrt(2)) / 2


def fixed(function, *first):
    return lambda x: function(*first, x)


# SciPy's function, the same in high precision, and where to compare their slopes.
CASES = {
    "erf": (special.erf, mp.erf, SIGNED[:-4]),
    "erfc": (special.erfc, mp.erfc, SIGNED[1:-3]),
    "erfcx": (special.erfcx, lambda x: faddeeva(1j * x).real, WIDE),
    "dawsn": (special.dawsn, lambda x: faddeeva(x).imag * mp.sqrt(mp.pi) / 2, np.r_[WIDE, -40]),
    "erfi": (special.erfi, mp.erfi, SIGNED[:-3]),
    "erfinv": (special.erfinv, mp.erfinv, UNIT),
    "erfcinv": (special.erfcinv, lambda x: mp.erfinv(1 - x), UNIT),
    "ndtr": (special.ndtr, normal, -SIGNED[1:-1]),
    "ndtri": (special.ndtri, lambda x: mp.sqrt(2) * mp.erfinv(2 * x - 1), UNIT),
    "log_ndtr": (special.log_ndtr, lambda x: mp.log(normal(x)), -WIDE[1:]),
    "gamma": (special.gamma, mp.gamma, np.r_[POSITIVE, -2.5]),
    "gammaln": (special.gammaln, mp.loggamma, np.r_[POSITIVE, 1e8]),
    "loggamma": (special.loggamma, mp.loggamma, POSITIVE),
    "psi": (special.digamma, mp.digamma, np.r_[POSITIVE, 1e8, -2.5]),
    "zeta": (fixed(special.zeta, 2.5), fixed(mp.zeta, 2.5), POSITIVE),
    "gammainc": (
        fixed(special.gammainc, 2.5),
        lambda x: -mp.gammainc(2.5, x, mp.inf, True),
        POSITIVE,
    ),
    "gammaincc": (fixed(special.gammaincc, 0.5), lambda x: mp.erfc(mp.sqrt(x)), POSITIVE),
    **{
        f"gammainc in its shape, at {x}": (
            lambda a, x=x: special.gammainc(a, x),
            lambda a, x=x: mp.gammainc(a, 0, x, True),
            np.array([0.02, 0.7, 1, 2, 4.5, 11.3, 150]) + x // 2,
        )
        for x in (0.01, 1.5, 4.0)
    },
    **{
        f"gammaincc in its shape, at {x}": (
            lambda a, x=x: special.gammaincc(a, x),
            lambda a, x=x: mp.gammainc(a, x, mp.inf, True),
            np.array([0.02, 0.7, 1, 2, 0.9 * x, x]),
        )
        for x in (3.0, 40.0, 500.0)
    },
    "beta": (lambda x: special.beta(x, 2 * x), lambda x: mp.beta(x, 2 * x), POSITIVE),
    "betaln": (lambda x: special.betaln(x, 2 * x), lambda x: mp.log(mp.beta(x, 2 * x)), POSITIVE),
    "poch": (lambda x: special.poch(x, x / 2), lambda x: mp.rf(x, x / 2), POSITIVE[1:-1]),
    "owens_t": (
        lambda x: special.owens_t(x, 1.0),
        lambda x: normal(x) * normal(-x) / 2,
        SIGNED[:-3],
    ),
    "owens_t in a": (fixed(special.owens_t, 0.0), lambda x: mp.atan(x) / 2 / mp.pi, WIDE),
    "stdtr": (fixed(special.stdtr, 2), lambda x: x / 2 / mp.sqrt(2 + x * x), WIDE),
    **{
        f"{kind}{v}": (getattr(special, f"{kind}{v}"), fixed(getattr(mp, f"bessel{kind}"), v), at)
        for kind, at in zip("jyik", (SIGNED, POSITIVE) * 2, strict=True)
        for v in (0, 1)
    },
    **{
        f"{kind}v, {v}": (
            fixed(getattr(special, f"{kind}v"), v),
            fixed(getattr(mp, f"bessel{kind}"), v),
            POSITIVE,
        )
        for kind in "jyik"
        for v in (-1.5, 2)
    },
    "jv at zero": (fixed(special.jv, 1), fixed(mp.besselj, 1), SIGNED),
    "i0e": (special.i0e, lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), SIGNED),
    "i1e": (special.i1e, lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), SIGNED[SIGNED != 0]),
    "ive": (fixed(special.ive, 1.5), lambda x: mp.besseli(1.5, x) * mp.exp(-x), POSITIVE),
    "k0e": (special.k0e, lambda x: mp.besselk(0, x) * mp.exp(x), POSITIVE),
    "k1e": (special.k1e, lambda x: mp.besselk(1, x) * mp.exp(x), POSITIVE),
    "kve": (fixed(special.kve, 1.5), lambda x: mp.besselk(1.5, x) * mp.exp(x), POSITIVE),
    **{
        f"airy {k}": (
            lambda x, k=k: special.airy(x)[k],
            lambda x, k=k: (mp.airyai, mp.airybi)[k // 2](x, k % 2),
            SIGNED[:-1],
        )
        for k in range(4)
    },
    "exp1": (special.exp1, mp.e1, POSITIVE),
    "expi": (special.expi, mp.ei, POSITIVE),
    "si": (lambda x: special.sici(x)[0], mp.si, SIGNED),
    "ci": (lambda x: special.sici(x)[1], mp.ci, POSITIVE),
    "fresnel s": (lambda x: special.fresnel(x)[0], mp.fresnels, SIGNED[:-3]),
    "fresnel c": (lambda x: special.fresnel(x)[1], mp.fresnelc, SIGNED[:-3]),
    "expit": (special.expit, lambda x: 1 / (1 + mp.exp(-x)), SIGNED[:-1]),
    "log_expit": (special.log_expit, lambda x: -mp.log1p(mp.exp(-x)), np.r_[SIGNED, -1e4]),
    "logit": (special.logit, lambda x: mp.log(x / (1 - x)), UNIT),
    "wrightomega": (special.wrightomega, lambda x: mp.lambertw(mp.exp(x)), WIDE),
    "lambertw": (lambda x: special.lambertw(x).real, mp.lambertw, np.r_[POSITIVE, -0.3, 0, 1e200]),
    "xlog1py": (lambda x: special.xlog1py(x, x), lambda x: x * mp.log1p(x), POSITIVE),
}


def on_tape(function, n):
    tape, theta = trace(function, n, as_vector=False), np.zeros(n)
    values, J = np.empty(tape.shape), np.empty((n, *tape.shape))
    tape.values(theta, values)
    tape.jacobian(theta, J)
    return values, J


def slope(function, x):
    with mp.workdps(60):
        x, h = mp.mpf(x), mp.mpf(abs(x) or 1) * 1e-18
        return complex((function(x + h) - function(x - h)) / (2 * h))


@pytest.mark.parametrize("name", CASES)
def test_values_are_scipys_and_slopes_are_right_in_the_tails_too(name):
    function, exact, x = CASES[name]
    values, J = on_tape(lambda p: function(x + p[0]), 1)
    np.testing.assert_allclose(values, function(x), rtol=1e-15)
    expected = [slope(exact, at).real for at in x]
    np.testing.assert_allclose(J[0], expected, rtol=2e-11, atol=1e-30 * (x == 0).any())


@pytest.mark.parametrize("b", [-3.0, 0.0, 1e-4, 0.02, 1.0, 25.0, 1e4])
def test_the_faddeeva_function_in_both_directions(b):
    a = np.r_[WIDE, -45.0]
    expected = np.array([slope(lambda x: faddeeva(x + 1j * b), at) for at in a])
    found = [
        on_tape(lambda p, part=part: part(special.wofz(a + p[0] + 1j * (b + p[1]))), 2)
        for part in (np.real, np.imag)
    ]
    values, J = (real + 1j * imaginary for real, imaginary in zip(*found, strict=True))
    for part in (np.real, np.imag):
        np.testing.assert_allclose(part(values), part(special.wofz(a + 1j * b)), rtol=3e-13)
    np.testing.assert_allclose(J, [expected, 1j * expected], rtol=1e-10)


@pytest.mark.parametrize(
    ("sigma", "gamma"), [(1, 1), (1, 0), (0, 1), (1e-3, 1), (1, 1e-6), (-1, 2)]
)
def test_a_voigt_profile_from_gaussian_to_lorentzian(sigma, gamma):
    def exact(x, sigma, gamma):
        if abs(sigma) < 1e-15:
            return gamma / mp.pi / (x * x + gamma * gamma)
        return faddeeva((x + 1j * gamma) / sigma / mp.sqrt(2)).real / sigma / mp.sqrt(2 * mp.pi)

    values, J = on_tape(lambda p: special.voigt_profile(WIDE + p[0], sigma + p[1], gamma + p[2]), 3)
    np.testing.assert_allclose(values, special.voigt_profile(WIDE, sigma, gamma), rtol=1e-12)
    for column, e in zip(J, np.eye(3, dtype=int).tolist(), strict=True):
        expected = [
            slope(
                lambda h, x=x, e=e: exact(x + h * e[0], sigma + h * e[1], gamma + h * e[2]), 0
            ).real
            for x in WIDE.tolist()
        ]
        np.testing.assert_allclose(column, expected, atol=1e-11 * np.abs(J).max())
