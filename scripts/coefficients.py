"""Writes shards/src/coefficients.rs: `python3 scripts/coefficients.py` (needs mpmath).

Each table is the polynomial that interpolates a function at the Chebyshev nodes of an interval, or
half of a ratio that does so.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import mpmath as mp

mp.mp.dps = 120
Real: TypeAlias = mp.mpf
HALF = mp.mpf(1) / 2
GAMMA_CENTRE = 3
HAZARD_CENTRE = 5
TAIL_CENTRE, TAIL_END, TAIL_DEGREE = 4, 39, 9


@dataclass(frozen=True)
class Table:
    name: str
    meaning: str
    function: Callable[[Real], Real]
    low: str
    high: str
    degree: int


def stirling_error(x: Real) -> Real:
    return mp.loggamma(x + 1) - (x + HALF) * mp.log(x) + x - mp.log(2 * mp.pi) / 2


def of_gamma_variable(function: Callable[[Real], Real]) -> Callable[[Real], Real]:
    return lambda z: function(GAMMA_CENTRE * (1 + z) / (1 - z))


def of_inverse_square(function: Callable[[Real], Real]) -> Callable[[Real], Real]:
    return lambda w: function(1 / mp.sqrt(w))


def hazard_excess(z: Real) -> Real:
    t = HAZARD_CENTRE * (1 + z) / (1 - z)
    return (mp.npdf(t) / mp.ncdf(-t) - t) * (t + HAZARD_CENTRE)


def temme(order: int) -> Callable[[Real], Real]:
    """Coefficient c_order of Temme's expansion of the incomplete gamma function."""

    def coefficient(m: Real) -> Real:
        eta = mp.sign(m) * mp.sqrt(2 * (m - mp.log1p(m)))
        if order == 0:
            return 1 / m - 1 / eta
        if order == 1:
            return 1 / eta**3 - 1 / m**3 - 1 / m**2 - 1 / (12 * m)
        rational = 3 / m**5 + 5 / m**4 + 25 / (12 * m**3) + 1 / (12 * m**2) + 1 / (288 * m)
        return rational - 3 / eta**5

    return coefficient


DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46)
MIDDLE = ", where x = 3(1 + z)/(1 - z)"
FAR = ", where z = 1/x^2"
TABLES = [
    Table("EXP_SERIES", "(exp(z) - 1 - z)/z^2", lambda z: (mp.expm1(z) - z) / z**2,
          "-0.3466", "0.3467", 10),
    Table("EXP_WHOLE", "exp(z)", mp.exp, "-0.3466", "0.3466", 11),
    Table("LN_SERIES", "2(atanh(s) - s)/s^3, where z = s^2",
          lambda z: 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z, "0", "0.0295", 6),
    Table("WIDE_LN_SERIES", "2(atanh(s) - s)/s^3, where z = s^2",
          lambda z: 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z, "0", "0.1112", 9),
    Table("ATAN_SERIES", "(atan(s) - s)/s^3, where z = s^2",
          lambda z: (mp.atan(mp.sqrt(z)) / mp.sqrt(z) - 1) / z, "0", "1", 20),
    Table("HAZARD_EXCESS", "(t + 5)(phi(t)/Phi(-t) - t), where t = 5(1 + z)/(1 - z)",
          hazard_excess, "-1", "1", 27),
    Table("LGAMMA_MIDDLE", "lgamma(x)/((x - 1)(x - 2))" + MIDDLE,
          of_gamma_variable(lambda x: mp.loggamma(x) / ((x - 1) * (x - 2))), "-0.5", "0.4546", 26),
    Table("DIGAMMA_MIDDLE", "digamma(x)/(x - its root)" + MIDDLE,
          of_gamma_variable(lambda x: mp.digamma(x) / (x - DIGAMMA_ROOT)), "-0.5", "0.4546", 27),
    Table("TRIGAMMA_MIDDLE", "x^2 trigamma(x)/(x + 1)" + MIDDLE,
          of_gamma_variable(lambda x: x * x * mp.psi(1, x) / (x + 1)), "-0.5", "0.4546", 20),
    Table("STIRLERR_MIDDLE", "x stirlerr(x)" + MIDDLE,
          of_gamma_variable(lambda x: x * stirling_error(x)), "-0.5", "0.4546", 23),
    Table("STIRLERR_FAR", "x stirlerr(x)" + FAR,
          of_inverse_square(lambda x: x * stirling_error(x)), "0", "0.015625", 6),
    Table("DIGAMMA_FAR", "x^2 (digamma(x) - ln x + 1/(2x))" + FAR,
          of_inverse_square(lambda x: x * x * (mp.digamma(x) - mp.log(x) + 1 / (2 * x))),
          "0", "0.015625", 7),
    Table("TRIGAMMA_FAR", "x^3 (trigamma(x) - 1/x - 1/(2x^2))" + FAR,
          of_inverse_square(lambda x: x**3 * mp.psi(1, x) - x * x - x / 2), "0", "0.015625", 7),
    Table("TEMME_0", "Temme's c0 at x/shape = 1 + z", temme(0), "-0.25", "0.2501", 16),
    Table("TEMME_1", "Temme's c1 at x/shape = 1 + z", temme(1), "-0.25", "0.2501", 14),
    Table("TEMME_2", "Temme's c2 at x/shape = 1 + z", temme(2), "-0.25", "0.2501", 9),
]  # fmt: skip


def chebyshev_nodes(low: Real, high: Real, count: int) -> list[Real]:
    return [low + (high - low) * (1 + mp.cospi((k + HALF) / count)) / 2 for k in range(count)]


def interpolate(function: Callable[[Real], Real], low: Real, high: Real, terms: int) -> list[float]:
    # mpmath's own chebyfit samples the ends of the interval, where several functions are 0/0.
    nodes = chebyshev_nodes(low, high, terms)
    powers = mp.matrix([[z**power for power in reversed(range(terms))] for z in nodes])
    return [float(c) for c in mp.lu_solve(powers, [function(z) for z in nodes])]


def render(table: Table) -> str:
    low, high = mp.mpf(table.low), mp.mpf(table.high)
    rounded = interpolate(table.function, low, high, table.degree + 1)
    probes = [low + (high - low) * (k + HALF) / 500 for k in range(500)]
    error = max(abs(mp.polyval(rounded, z) / table.function(z) - 1) for z in probes)
    return constant(
        table.name,
        table.meaning,
        f"for z from {table.low} to {table.high}; measured relative error {float(error):.0e}",
        rounded,
    )


def constant(name: str, meaning: str, validity: str, coefficients: list[float]) -> str:
    body = "".join(f"    {c!r},\n".replace("e-0", "e-") for c in coefficients)
    return (
        f"\n/// {meaning}.\n/// Degree {len(coefficients) - 1}, {validity}.\n"
        f"pub const {name}: [f64; {len(coefficients)}] = [\n{body}];\n"
    )


def normal_tail() -> str:
    """A ratio whose coefficients are all positive, so that neither half cancels."""

    def tail(z: Real) -> Real:
        return mp.ncdf(-z) * mp.exp(z * z / 2)

    end = mp.mpf(TAIL_END - TAIL_CENTRE) / (TAIL_END + TAIL_CENTRE)
    nodes = [TAIL_CENTRE * (1 + u) / (1 - u) for u in chebyshev_nodes(-1, end, 2 * TAIL_DEGREE + 2)]
    powers = range(TAIL_DEGREE, -1, -1)
    rows = [[z**p for p in powers] + [-tail(z) * z ** (p + 1) for p in powers] for z in nodes]
    solved = [float(c) for c in mp.lu_solve(mp.matrix(rows), [tail(z) for z in nodes])]
    above, below = solved[: len(powers)], [*solved[len(powers) :], 1.0]
    probes = [TAIL_END * (mp.mpf(k) / 500) ** 2 for k in range(501)]
    error = max(abs(mp.polyval(above, z) / mp.polyval(below, z) / tail(z) - 1) for z in probes)
    validity = (
        f"for z from 0 to {TAIL_END}; the ratio's measured relative error is {float(error):.0e}"
    )
    return "".join(
        constant(
            f"NORMAL_TAIL_{half.upper()}", f"The {half} of Phi(-z) exp(z^2/2)", validity, table
        )
        for half, table in (("numerator", above), ("denominator", below))
    )


def main() -> None:
    header = "//! Polynomials in z, highest power first. Written by `scripts/coefficients.py`.\n"
    target = Path(__file__).parent.parent / "shards/src/coefficients.rs"
    target.write_text(header + "".join(render(table) for table in TABLES) + normal_tail())


if __name__ == "__main__":
    main()
