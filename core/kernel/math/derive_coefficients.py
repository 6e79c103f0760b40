"""Prints coefficients.h. Needs mpmath; run clang-format on the result."""

import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import mpmath as mp

Real = Any  # mpmath has no type stubs.
Function = Callable[[Real], Real]

SAMPLES = 200
REWEIGHTINGS = 25
TWO_OVER_PI_WORDS = 20


class Fit(NamedTuple):
    name: str
    meaning: str
    target: Function
    weight: Function  # Turns an error in the target into a relative error of the final result.
    low: float
    high: tuple[float, float]  # This and `terms` are for f32, then f64.
    terms: tuple[int, int]
    divisor_terms: tuple[int, int] = (1, 1)  # Of Q, whose first is 1.
    widens: bool = False  # Whether f32 results are computed in f64.


def atanh_rest(z: Real) -> Real:
    return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z


def of_root(function: Function) -> Function:
    return lambda z: function(mp.sqrt(z))


def relative(name: str, meaning: str, target: Function, *rest: Any) -> Fit:
    """For a target that is a factor of the final result."""
    fit = Fit(name, meaning, target, lambda x: 1 / target(x), 0, *rest)
    return fit._replace(widens=True)


def erf_inv_ratio(w: Real) -> Real:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def scaled_bessel_i1(x: Real) -> Real:
    return mp.besseli(1, x) * mp.exp(-x)


FITS = [
    Fit("Exp", "exp(r) = 1 + r + r^2 P(r)", lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.expm1(r), -0.3467, (0.3467, 0.3467), (5, 11)),
    Fit("Log", "log(1 + f) = f + f^2 P(f)", lambda f: (mp.log1p(f) - f) / f**2,
        lambda f: f**2 / mp.log1p(f), -0.2929, (0.4143, 0.4143), (8, 0)),
    Fit("Atanh", "2 atanh(s) = 2 s + s^3 P(s^2)", atanh_rest,
        lambda z: z / 2, 0, (0.0295, 0.0295), (0, 7)),
    Fit("LongAtanh", "2 atanh(s) = 2 s + 2/3 s^3 + s^5 P(s^2)",
        lambda z: (atanh_rest(z) - mp.mpf(2) / 3) / z,
        lambda z: z**2 / 2, 0, (0.0295, 0.0295), (0, 8)),
    Fit("Sin", "sin(r) = r + r^3 P(r^2)", of_root(lambda r: (mp.sin(r) - r) / r**3),
        of_root(lambda r: r**3 / mp.sin(r)), 0, (0.63, 0.617), (3, 6)),
    Fit("Cos", "cos(r) = 1 + r^2 P(r^2)", of_root(lambda r: (mp.cos(r) - 1) / r**2),
        of_root(lambda r: r**2 / mp.cos(r)), 0, (0.63, 0.617), (4, 7)),
    Fit("Atan", "atan(t) = t + t^3 P(t^2)", of_root(lambda t: (mp.atan(t) - t) / t**3),
        of_root(lambda t: t**3 / mp.atan(t)), 0, (1, 1), (8, 20)),
    Fit("Erf", "erf(x) = x + x P(x^2)", of_root(lambda x: mp.erf(x) / x - 1),
        of_root(lambda x: x / mp.erf(x)), 0, (1, 1), (7, 12)),
    Fit("Erfc", "log(erfc(1 + t)) = P(t)", lambda t: mp.log(mp.erfc(1 + t)),
        lambda t: mp.erfc(1 + t), 0, (3, 5), (0, 19)),
    Fit("RootOfErfc", "erfc(1 + t) = P(t)^2", lambda t: mp.sqrt(mp.erfc(1 + t)),
        lambda t: 2 * mp.sqrt(mp.erfc(1 + t)), 0, (3, 3), (11, 0)),
    Fit("Asin", "asin(s) = s + s^3 P(s^2)", of_root(lambda s: (mp.asin(s) - s) / s**3),
        of_root(lambda s: s**3 / mp.asin(s)), 0, (0.25, 0.25), (5, 12)),
    Fit("ShortExp", "exp(r) = 1 + r P(r)", lambda r: mp.expm1(r) / r,
        lambda r: r / mp.exp(r), -0.3467, (0.3467, 0.3467), (7, 0), widens=True),
    Fit("ShortAtanh", "2 atanh(s) = 2 s + s^3 P(s^2)", atanh_rest,
        lambda z: z / 2, 0, (0.0295, 0.0295), (4, 0), widens=True),
    Fit("Sinh", "sinh(r) = r + r^3 P(r^2)", of_root(lambda r: (mp.sinh(r) - r) / r**3),
        of_root(lambda r: r**3 / mp.sinh(r)), 0, (0.1202, 0.1202), (2, 5), widens=True),
    Fit("Cosh", "cosh(r) = 1 + r^2 P(r^2)", of_root(lambda r: (mp.cosh(r) - 1) / r**2),
        lambda z: z, 0, (0.1202, 0.1202), (3, 5), widens=True),
    relative("ScaledErfc", "erfc(x) = exp(-x^2) P(x) / Q(x)",
             lambda x: mp.erfc(x) * mp.exp(x * x), (10.5, 28), (5, 11), (6, 11)),
    relative("ErfInv", "erfinv(x) = x P(w) / Q(w), where w = -log(1 - x^2),",
             erf_inv_ratio, (6.25, 6.25), (5, 9), (5, 10)),
    relative("ErfInvTail", "erfinv(x) = x P(t) / Q(t), where t = sqrt(w) - 2.5,",
             lambda t: erf_inv_ratio((t + 2.5) ** 2), (1.5, 3.51), (5, 12), (5, 12)),
    relative("BesselI1", "exp(-x) I1(x) = x P(x) / Q(x)",
             lambda x: scaled_bessel_i1(x) / x, (14, 14), (7, 13), (8, 14)),
    relative("BesselI1Tail", "exp(-1 / u) I1(1 / u) = sqrt(u) P(u)",
             lambda u: scaled_bessel_i1(1 / u) / mp.sqrt(u), (1 / 14, 1 / 14), (5, 18)),
    relative("Lgamma", "lgamma(1 + t) = t (t - 1) P(t) / Q(t)",
             lambda t: mp.loggamma(1 + t) / (t * (t - 1)), (7, 7), (5, 10), (6, 10)),
    Fit("Stirling", "lgamma(1 / u) = (1 / u - 1/2) (-log(u) - 1) + log(2 pi / e) / 2 + u P(u^2)",
        of_root(lambda u: (mp.loggamma(1 / u) + (1 / u - 0.5) * (mp.log(u) + 1)
                           - (mp.log(2 * mp.pi) - 1) / 2) / u),
        of_root(lambda u: u / mp.loggamma(1 / u)), 0, (1 / 64, 1 / 64), (2, 6), widens=True),
    Fit("Digamma", "digamma(1 + x) = log(1 + x) + P(x) / Q(x)",
        lambda x: mp.digamma(1 + x) - mp.log1p(x),
        lambda x: mp.mpf(1) / 4, 0, (mp.inf, mp.inf), (3, 8), (4, 9), widens=True),
]  # fmt: skip


def minimax(
    fit: Fit, high: float, terms: int, divisor_terms: int
) -> tuple[list[Real], list[Real], Real]:
    """Lawson's method: least squares, reweighted towards the points with the largest error.

    It is linear in the coefficients of P - target * Q, which it divides by the previous Q.
    """
    nodes = [(1 - mp.cospi((i + 0.5) / SAMPLES)) / 2 for i in range(SAMPLES)]
    points = [
        fit.low + (node / (1 - node) if high == mp.inf else (high - fit.low) * node)
        for node in nodes
    ]
    weights = [fit.weight(x) for x in points]
    wanted = [w * fit.target(x) for x, w in zip(points, weights, strict=True)]
    rows = [
        [w * x**k for k in range(terms)] + [-y * x**k for k in range(1, divisor_terms)]
        for x, w, y in zip(points, weights, wanted, strict=True)
    ]
    columns = list(zip(*rows, strict=True))
    emphasis = [mp.mpf(1)] * SAMPLES
    divisors = [(1 + x) ** (divisor_terms - 1) for x in points]
    for _ in range(REWEIGHTINGS):
        factors = [e / q**2 for e, q in zip(emphasis, divisors, strict=True)]
        scaled = [[f * v for f, v in zip(factors, c, strict=True)] for c in columns]
        normal = mp.matrix([[mp.fdot(a, b) for b in columns] for a in scaled])
        solution = list(
            mp.lu_solve(normal, mp.matrix([mp.fdot(a, wanted) for a in scaled]))
        )
        divisor = [mp.mpf(1), *solution[terms:]]
        divisors = [mp.fsum(c * x**k for k, c in enumerate(divisor)) for x in points]
        errors = [
            abs((mp.fdot(r, solution) - w) / q)
            for r, w, q in zip(rows, wanted, divisors, strict=True)
        ]
        worst = max(errors)
        emphasis = [
            e * error / worst for e, error in zip(emphasis, errors, strict=True)
        ]
    return solution[:terms], divisor, worst


def literal(value: Real, bits: int) -> str:
    if bits == 64:
        return repr(float(value))
    return f"{struct.unpack('f', struct.pack('f', float(value)))[0]:.9g}"


def print_fit(fit: Fit) -> None:
    sizes = zip((32, 64), fit.high, fit.terms, fit.divisor_terms, strict=True)
    for bits, high, terms, divisor_terms in sizes:
        if terms == 0:
            continue
        p, q, error = minimax(fit, high, terms, divisor_terms)
        interval = f"[{fit.low}, {float(high):g}]"
        print(f"\n// {fit.meaning} for P on {interval}, within {float(error):.1e}.")
        for name, polynomial in (fit.name, p), (f"{fit.name}Divisor", q):
            values = [literal(c, 64 if fit.widens else bits) for c in polynomial]
            if len(values) > 1:
                print(
                    f"inline constexpr double k{name}{bits}[] = {{{', '.join(values)}}};"
                )


def main() -> None:
    mp.mp.dps = 90
    print(
        "// Written by derive_coefficients.py. Polynomials list the constant term first."
    )
    print("#pragma once\n\n#include <cstdint>\n\nnamespace tenon::math {")
    for fit in FITS:
        print_fit(fit)
    with mp.workprec(64 * TWO_OVER_PI_WORDS + 64):
        scales = (mp.mpf(2) ** (64 * i) for i in range(TWO_OVER_PI_WORDS))
        words = ", ".join(
            f"0x{int(scale * 2 / mp.pi) % 2**64:016x}" for scale in scales
        )
    print("\n// The bits of 2 / pi, from the 64 before the point.")
    print(f"inline constexpr uint64_t kTwoOverPi[] = {{{words}}};")
    print("\n}  // namespace tenon::math")


if __name__ == "__main__":
    main()
