"""Writes tests/data/joint.csv: built-in families with all their parameters free, in mpmath.

Each line is a model whose designs are all columns of ones, at one point. It has the negative
log-likelihood, its gradient, and the lower triangle of its Hessian row by row.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path

from mpmath import mp
from tails import LARGEST, Number, Tails, cloglog, logistic, normal

mp.dps = 120
STEP = mp.mpf(10) ** -25
MODERATE = [-2.0, -0.4, 0.3, 1.25, 3.0]
FAR_ETAS = [-600.0, -40.0, -8.0, 9.0, 40.0, 600.0]
FAR_PARAMETERS = [-25.0, -7.0, 8.0, 25.0]
POINTS_EACH = 12
# A model with levels has one row of each, with these weights.
WEIGHTS = [1.0, 2.5, 0.5, 3.0]
draw = random.Random(1)
log, exp, lgamma = mp.log, mp.exp, mp.loggamma


@dataclass
class Family:
    """`row` takes the response, the weight, the further column and each coefficient."""

    name: str
    link: str
    parameters: list[str]
    row: Callable[..., Number]
    # Each is a response, a weight and the further column.
    rows: list[tuple[float, float, float]]
    column: str = ""
    etas: list[float] = field(default_factory=lambda: MODERATE + FAR_ETAS)


def expit(x: Number) -> Number:
    return 1 / (1 + exp(-x))


def poisson(y: Number, mu: Number) -> Number:
    return y * log(mu) - mu - lgamma(y + 1)


def negative_binomial(y: Number, mu: Number, theta: Number) -> Number:
    ways = lgamma(y + theta) - lgamma(theta) - lgamma(y + 1)
    return ways - theta * mp.log1p(mu / theta) - y * mp.log1p(theta / mu)


def gamma(y: Number, mu: Number, shape: Number) -> Number:
    return shape * log(shape * y / mu) - shape * y / mu - log(y) - lgamma(shape)


def gaussian(error: Number, variance: Number) -> Number:
    return -(log(2 * mp.pi * variance) + error**2 / variance) / 2


def lbeta(a: Number, b: Number) -> Number:
    return lgamma(a) + lgamma(b) - lgamma(a + b)


def inflated(y: Number, count: Number, odds: Number) -> Number:
    return log(expit(odds) + expit(-odds) * exp(count)) if y == 0 else log(expit(-odds)) + count


def hurdle(y: Number, positive: Callable[[], Number], odds: Number) -> Number:
    return log(expit(odds)) if y == 0 else log(expit(-odds)) + positive()


def beta(y: Number, wt: Number, _: Number, eta: Number, ln_phi: Number) -> Number:
    a, b = expit(eta) * exp(ln_phi), expit(-eta) * exp(ln_phi)
    return wt * ((a - 1) * log(y) + (b - 1) * log(1 - y) - lbeta(a, b))


def beta_binomial(y: Number, n: Number, _: Number, eta: Number, ln_phi: Number) -> Number:
    a, b, k = expit(eta) * exp(ln_phi), expit(-eta) * exp(ln_phi), y * n
    return log(mp.binomial(n, k)) + lbeta(k + a, n - k + b) - lbeta(a, b)


def student(y: Number, wt: Number, _: Number, mu: Number, ln_nu: Number, ln_sd: Number) -> Number:
    nu, z = exp(ln_nu), (y - mu) / exp(ln_sd)
    return wt * (-lbeta(nu / 2, 0.5) - ln_nu / 2 - ln_sd - (nu + 1) / 2 * mp.log1p(z * z / nu))


def weibull(y: Number, wt: Number, event: Number, eta: Number, ln_shape: Number) -> Number:
    z = exp(ln_shape) * (log(y) - eta)
    return wt * (event * (ln_shape - log(y) + z) - exp(min(z, 1000)))


def loglogistic(y: Number, wt: Number, event: Number, eta: Number, ln_shape: Number) -> Number:
    z = exp(ln_shape) * (log(y) - eta)
    return wt * (event * (ln_shape - log(y) + z) - (1 + event) * mp.log1p(exp(z)))


def lognormal(y: Number, wt: Number, event: Number, eta: Number, ln_sd: Number) -> Number:
    if event == 1:
        return wt * (gaussian(log(y) - eta, exp(2 * ln_sd)) - log(y))
    return wt * log(mp.ncdf((eta - log(y)) / exp(ln_sd)))


def tobit(y: Number, wt: Number, censored: Number, mu: Number, ln_sd: Number) -> Number:
    if censored == 1:
        return wt * log(mp.ncdf((y - mu) / exp(ln_sd)))
    return wt * gaussian(y - mu, exp(2 * ln_sd))


def quantile(y: Number, wt: Number, _: Number, mu: Number, odds: Number, ln_sd: Number) -> Number:
    z, p = (y - mu) / exp(ln_sd), expit(odds)
    return wt * (log(p * expit(-odds)) - ln_sd - z * (p - (1 if z < 0 else 0)))


def inverse_gaussian(y: Number, wt: Number, _: Number, eta: Number, ln_phi: Number) -> Number:
    return gaussian(y * exp(-eta) - 1, y * exp(ln_phi) / wt) - log(y)


def binomial_log(y: Number, n: Number, _: Number, eta: Number) -> Number:
    return log(mp.binomial(n, y * n)) + y * n * eta + (1 - y) * n * log(-mp.expm1(eta))


def families() -> Iterator[Family]:
    counts = [(0.0, 1.0, 0.0), (1.0, 2.5, 0.0), (37.0, 1.0, 0.0)]
    amounts = [(0.3, 1.0, 0.0), (12.0, 2.5, 0.0)]
    reals = [(-0.7, 1.0, 0.0), (12.0, 2.5, 0.0)]
    times = [(0.3, 1.0, 0.0), (0.3, 1.0, 1.0), (12.0, 2.5, 0.0), (12.0, 2.5, 1.0)]
    shares = [(0.0, 4.0, 0.0), (0.25, 40.0, 0.0), (1.0, 7.0, 0.0)]
    positive = [1e-9, 0.3, 1.25, 40.0, 1e6]
    yield Family("binomial", "log", [], binomial_log, shares, etas=[-eta for eta in positive])
    for link, power in [("identity", 1), ("sqrt", 2)]:
        yield Family(
            "poisson",
            link,
            [],
            lambda y, wt, _, eta, power=power: wt * poisson(y, eta**power),
            counts,
            etas=positive,
        )
    for link, mean, etas in [
        ("log", exp, MODERATE + FAR_ETAS),
        ("inverse", lambda x: 1 / x, positive),
    ]:
        yield Family(
            "gamma",
            link,
            ["dispersion"],
            lambda y, wt, _, eta, s, mean=mean: gamma(y, mean(eta), wt * exp(-s)),
            amounts,
            etas=etas,
        )
    yield Family(
        "gaussian",
        "identity",
        ["dispersion"],
        lambda y, wt, _, mu, s: gaussian(y - mu, exp(s) / wt),
        reals,
    )
    yield Family(
        "negative_binomial",
        "log",
        ["theta"],
        lambda y, wt, _, eta, s: wt * negative_binomial(y, exp(eta), exp(s)),
        counts,
    )
    yield Family("inverse_gaussian", "log", ["dispersion"], inverse_gaussian, amounts)
    yield Family("beta", "logit", ["phi"], beta, [(0.01, 1.0, 0.0), (0.7, 2.5, 0.0)])
    yield Family("student_t", "identity", ["nu", "sigma"], student, reals)
    yield Family("weibull", "log", ["shape"], weibull, times, "event")
    yield Family("tobit", "identity", ["sigma"], tobit, times, "censored")
    yield Family(
        "zero_inflated_poisson",
        "log",
        ["zero"],
        lambda y, wt, _, eta, odds: wt * inflated(y, poisson(y, exp(eta)), odds),
        counts,
    )
    yield Family(
        "zero_inflated_negative_binomial",
        "log",
        ["theta", "zero"],
        lambda y, wt, _, eta, s, z: wt * inflated(y, negative_binomial(y, exp(eta), exp(s)), z),
        counts,
    )
    yield Family(
        "hurdle_poisson",
        "log",
        ["zero"],
        lambda y, wt, _, eta, odds: (
            wt * hurdle(y, lambda: poisson(y, exp(eta)) - log(-mp.expm1(-exp(eta))), odds)
        ),
        counts,
    )
    yield Family(
        "hurdle_gamma",
        "log",
        ["dispersion", "zero"],
        lambda y, wt, _, eta, s, odds: wt * hurdle(y, lambda: gamma(y, exp(eta), exp(-s)), odds),
        [counts[0], *amounts],
    )
    yield Family("beta_binomial", "logit", ["phi"], beta_binomial, shares)
    yield Family("lognormal", "log", ["sigma"], lognormal, times, "event")
    yield Family("loglogistic", "log", ["shape"], loglogistic, times, "event")
    yield Family("asymmetric_laplace", "identity", ["quantile", "sigma"], quantile, reals)


def results(function: Callable[..., Number], point: Sequence[float]) -> list[Number]:
    """By central differences, at a precision where neither rounding nor the step matters."""

    def at(*moves: tuple[int, int]) -> Number:
        moved = [mp.mpf(x) for x in point]
        for axis, sign in moves:
            moved[axis] += sign * STEP
        return -function(*moved)

    axes = range(len(point))
    slopes = [(at((j, 1)) - at((j, -1))) / (2 * STEP) for j in axes]
    curvatures = [
        sum(a * b * at((j, a), (k, b)) for a in (1, -1) for b in (1, -1)) / (4 * STEP**2)
        for j in axes
        for k in range(j + 1)
    ]
    return [at(), *slopes, *curvatures]


def line(cells: list[str], function: Callable[..., Number], point: list[float]) -> Iterator[str]:
    value = function(*map(mp.mpf, point))
    if abs(value) < LARGEST:
        # A huge value must not swallow the steps in the other coefficients.
        with mp.workdps(mp.dps + int(mp.log10(1 + abs(value)))):
            numbers = results(function, point)
        if all(abs(x) < LARGEST for x in numbers):
            rounded = (f"{float(x) if abs(x) > 1e-14 else 0:.14g}" for x in numbers)
            yield ",".join([*cells, ";".join(f"{x:g}" for x in point), ";".join(rounded)])


def with_parameters() -> Iterator[str]:
    for family in families():
        for y, wt, further in family.rows:
            extra = f"{family.column}={further:g}" if family.column else ""
            cells = [
                family.name,
                family.link,
                ";".join(family.parameters),
                f"{y:g}",
                f"{wt:g}",
                extra,
            ]
            row = [mp.mpf(number) for number in (y, wt, further)]
            for index in range(POINTS_EACH if family.parameters else len(family.etas)):
                choices = MODERATE + (FAR_PARAMETERS if index % 2 else [])
                point = [family.etas[index % len(family.etas)]]
                point += [draw.choice(choices) for _ in family.parameters]
                yield from line(cells, partial(family.row, *row), point)


def ordinal(tails: Tails, eta: Number, *cuts: Number) -> Number:
    ends = [(mp.zero, mp.one), *(tails(cut - eta) for cut in cuts), (mp.one, mp.zero)]
    chances = [
        high[0] - low[0] if low[0] < 0.5 else low[1] - high[1] for low, high in pairwise(ends)
    ]
    return sum(weight * log(chance) for weight, chance in zip(WEIGHTS, chances, strict=True))


def categorical(*etas: Number) -> Number:
    total = log(1 + sum(exp(eta) for eta in etas))
    return sum(weight * (eta - total) for weight, eta in zip(WEIGHTS, (0, *etas), strict=True))


def with_levels() -> Iterator[str]:
    rows = ["", "1;2;3;4", ";".join(f"{weight:g}" for weight in WEIGHTS), ""]
    for eta in MODERATE + FAR_ETAS:
        for link, tails in [("logit", logistic), ("probit", normal), ("cloglog", cloglog)]:
            for cuts in ([-1.0, 0.5, 2.0], [-0.25, -0.249, 5.0]):
                yield from line(["ordinal", link, *rows], partial(ordinal, tails), [eta, *cuts])
        for _ in range(2):
            others = [draw.choice(MODERATE + FAR_ETAS) for _ in range(2)]
            yield from line(["categorical", "logit", *rows], categorical, [eta, *others])


def rates() -> Iterator[str]:
    means = {"log": exp, "identity": lambda eta: eta, "sqrt": lambda eta: eta**2}
    for link, mean in means.items():
        for eta in MODERATE + FAR_ETAS if link == "log" else [0.001, 0.3, 9.0, 600.0]:
            for y, wt in [(0.0, 2.5), (0.375, 8.0), (0.125, 3.0)]:
                yield from line(
                    ["poisson_rate", link, "", f"{y:g}", f"{wt:g}", ""],
                    lambda eta, y=y, wt=wt, mean=mean: poisson(mp.mpf(y * wt), wt * mean(eta)),
                    [eta],
                )


def main() -> None:
    header = "family,link,params,y,wt,extra,point,results"
    lines = [header, *with_parameters(), *with_levels(), *rates()]
    (Path(__file__).parents[1] / "tests/data/joint.csv").write_text("\n".join([*lines, ""]))


if __name__ == "__main__":
    main()
