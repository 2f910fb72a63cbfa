"""Writes mpmath's values of nmath's distribution functions and Bessel functions.

tests/data/distributions.csv gets values at random and extreme arguments, each with the error that
nmath allows. tests/declarations/distributions.txt gets derivatives, in the form of tails.py.
"""

import random
from collections.abc import Callable, Iterator
from pathlib import Path

from mpmath import mp
from tails import Case, Number, Row, cloglog, gamma, lines, logistic, normal

Pair = tuple[Number, Number]
ROWS_EACH = 60
MOST_TERMS = 10**7
MODERATE_ETAS = [-40.0, -5.0, -0.5, 0.0, 0.3, 1.25, 4.0, 9.0]
draw = random.Random(1)


def beta_series(x: Number, y: Number, a: Number, b: Number) -> Number:
    """The lower tail, by a hypergeometric series of positive terms."""
    series = mp.hypsum(2, 1, ("R", "R", "R"), [a + b, mp.one, a + 1], x, maxterms=MOST_TERMS)
    ln_beta = mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)
    return mp.exp(a * mp.log(x) + b * mp.log(y) - ln_beta) / a * series


def beta(x: Number, y: Number, a: Number, b: Number) -> Pair:
    a, b = mp.mpf(a), mp.mpf(b)
    if x == 0 or y == 0:
        return x, y
    # The series is quickest below the mean, but is hopeless near 1.
    if y < 1e-3 or (x * b > y * a and x >= 1e-3):
        return beta(y, x, b, a)[::-1]
    # Above the mean, the upper tail is what a subtraction leaves.
    with mp.workdps(mp.dps + 30 + int(b * x if x * b > y * a else 0)):
        lower = beta_series(x, 1 - x if x < 0.5 else y, a, b)
        return lower, 1 - lower


def student(x: Number, df: Number) -> Pair:
    beyond = beta(df / (df + x * x), x * x / (df + x * x), df / 2, 0.5)[0] / 2
    return (beyond, 1 - beyond) if x < 0 else (1 - beyond, beyond)


def negative_binomial(k: Number, size: Number, mu: Number) -> Pair:
    return beta(size / (size + mu), mu / (size + mu), size, k + 1)


def binomial(k: Number, n: Number, p: Number, q: Number) -> Pair:
    return beta(q, p, n - k, k + 1)


def bessel_i(x: Number, nu: Number) -> Number:
    return mp.besseli(nu, x, maxterms=10**4) * mp.exp(-x)


def bessel_k(x: Number, nu: Number) -> Number:
    return mp.besselk(nu, x, maxterms=10**4, maxprec=10**5) * mp.exp(x)


def ln(pair: Pair) -> Number:
    return mp.log(pair[0]) if pair[0] < 0.5 else mp.log1p(-pair[1])


def size(low: float, high: float) -> float:
    return float(f"{10 ** draw.uniform(low, high):.4g}")


def near(mean: float, sd: float) -> float:
    """A positive number that is within a few standard deviations of the mean, or far out."""
    score = draw.gauss(0, 1) * draw.choice([0.3, 2, 10])
    return float(mean * mp.exp(score * min(sd / mean, 3)))


def beta_arguments() -> list[float]:
    a, b = size(-2, 4), size(-2, 4)
    odds = near(a / b, a / b * (1 / a + 1 / b) ** 0.5)
    return [min(odds / (1 + odds), 1 - 1e-15), a, b]


def binomial_arguments() -> list[float]:
    n, p = round(size(0, 5)), draw.choice([size(-4, 0), draw.random()])
    return [min(int(near(n * p, (n * p * (1 - p)) ** 0.5)), n - 1), n, p]


def count_arguments(*shapes: float) -> list[float]:
    mean = size(-2, 3.5)
    variance = mean + sum(mean * mean / shape for shape in shapes)
    return [min(int(near(mean, variance**0.5)), 10**5), *shapes, mean]


def signed(low: float, high: float) -> float:
    return draw.choice([-1, 1]) * size(low, high)


# Each function's two tails, its random arguments, and its extreme ones.
TAILS: dict[str, tuple[Callable[..., Pair], Callable[[], list[float]], list[list[float]]]] = {
    "pbeta": (
        lambda x, a, b: beta(x, 1 - x, a, b),
        beta_arguments,
        [
            *([0.3, a, b] for a in (1e-12, 0.015, 1.0) for b in (1e-12, 0.5, 2.0)),
            *([x, 1e-9, 1e7] for x in (1e-300, 1e-8, 3e-7)),
            *([0.25 + gap, 3e7, 9e7] for gap in (0, -2e-5, 3e-4)),
            *([0.25 + gap, 1.1e8, 3.3e8] for gap in (0, -1.9e-5, 1e-5, 2.2e-5)),
            [1e-300, 3.0, 4.0],
            [1 - 1e-12, 2e12, 1.5],
        ],
    ),
    "pt": (
        student,
        lambda: [signed(-3, 1.6), size(-1, 6)],
        [[-1e200, 0.7], [1e-200, 3.0], [-1e9, 30.0], [-6.0, 1e15], [0.3, 1e-8]],
    ),
    "pbinom": (lambda k, n, p: binomial(k, n, p, 1 - p), binomial_arguments, [[2, 9, 1e-200]]),
    "ppois": (lambda k, mean: gamma(k + 1, mean)[::-1], count_arguments, [[3, 1e-200]]),
    "pnbinom_mu": (
        negative_binomial,
        lambda: count_arguments(size(-1, 4)),
        [[39, 6e16, 54.6], [0, 1e-9, 3.0], [4, 2.0, 1e200]],
    ),
    "plogis": (
        lambda x, location, scale: logistic((x - location) / scale),
        lambda: [signed(-2, 3), signed(-2, 1), size(-1, 1)],
        [],
    ),
    "plnorm": (
        lambda x, mean, sd: normal((mp.log(x) - mean) / sd),
        lambda: [size(-9, 9), signed(-1, 1), size(-1, 1)],
        [],
    ),
    "pweibull": (
        lambda x, shape, scale: cloglog(shape * mp.log(x / scale)),
        lambda: [size(-3, 2), size(-1, 1), size(-1, 1)],
        [[1e-200, 4.0, 1.0]],
    ),
}
# Each function's logarithm, and its random arguments.
DENSITIES: dict[str, tuple[Callable[..., Number], Callable[[], list[float]]]] = {
    "dlogis": (
        lambda x, location, scale: mp.log(mp.fprod(logistic((x - location) / scale)) / scale),
        TAILS["plogis"][1],
    ),
    "dlnorm": (
        lambda x, mean, sd: mp.log(mp.npdf(mp.log(x), mean, sd) / x),
        TAILS["plnorm"][1],
    ),
    "dweibull": (
        lambda x, shape, scale: mp.log(shape / x * (x / scale) ** shape) - (x / scale) ** shape,
        TAILS["pweibull"][1],
    ),
}
# At an edge, the answer is what R gives.
EDGES = """
pbeta,-1,2,3,1,0,0 pbeta,2,2,3,1,0,1 pbeta,0,2,3,0,1,0 pbeta,0.5,0,3,1,0,1 pbeta,0.5,2,0,1,0,0
pbeta,0.2,0,0,1,0,0.5 pbeta,0.5,inf,3,1,0,0 pbeta,0.5,-1,3,1,0,nan pbeta,nan,2,3,1,0,nan
pt,-inf,3,1,0,,0 pt,inf,3,1,1,,0 pt,1,0,1,0,,nan pt,0,inf,1,0,,0.5 pt,nan,3,1,0,,nan
pbinom,-1,5,0.5,1,0,0 pbinom,5,5,0.5,0,1,-inf pbinom,2,5,0,1,0,1 pbinom,2,5,1,1,0,0
pbinom,4.9999999999,5,0.5,1,0,1 pbinom,4.5,5,1,1,0,0
pbinom,2,5.5,0.5,1,0,nan pbinom,2,5,1.5,1,0,nan ppois,-1,0,1,0,,0 ppois,2,0,1,0,,1
ppois,inf,2,1,0,,1 ppois,2,inf,1,0,,0 ppois,2,-1,1,0,,nan pnbinom_mu,2,3,0,1,0,1
pnbinom_mu,2,0,3,1,0,1 pnbinom_mu,-1,2,3,0,0,1 pnbinom_mu,2,-1,3,1,0,nan
plogis,inf,0,1,1,0,1 plogis,-inf,0,1,1,1,-inf plogis,1,0,0,1,0,nan dlogis,inf,0,1,0,,0
plnorm,0,0,1,1,0,0 plnorm,-2,0,1,0,0,1 plnorm,1,0,-1,1,0,nan dlnorm,0,0,1,0,,0
dlnorm,-1,0,1,1,,-inf pweibull,0,2,1,1,1,-inf pweibull,-1,2,1,0,0,1 pweibull,inf,2,1,1,0,1
pweibull,nan,2,1,1,1,nan pweibull,1,0,1,1,0,nan dweibull,0,0.5,1,0,,inf dweibull,0,1,1,0,,1
dweibull,0,2,1,0,,0 dweibull,inf,2,1,0,,0 logspace_sub,1,1,,,,-inf logspace_sub,1,-inf,,,,1
logspace_sub,1,2,,,,nan bessel_i,0,0,0,,,1 bessel_i,0,2,0,,,0 bessel_i,0,-2,0,,,0
bessel_i,0,-0.5,0,,,inf bessel_i,inf,1,1,,,0 bessel_i,inf,1,0,,,inf bessel_i,-1,0,0,,,nan
bessel_k,0,1,0,,,inf bessel_k,inf,1,0,,,0 bessel_k,-1,0,0,,,nan
"""


def row(name: str, function: Callable[..., Number], numbers: list[float], flags: list[int]) -> str:
    arguments = [mp.mpf(number) for number in numbers]
    value = function(*arguments)
    step = mp.mpf(10) ** -25
    tolerance = (1e-13 if name.startswith("bessel") else 1e-14) * abs(value)
    for index in range(len(arguments)):
        moved = [x * (1 - step) if k == index else x for k, x in enumerate(arguments)]
        tolerance += 8 * 2.0**-53 * abs(function(*moved) - value) / step
    cells = [*map(repr, numbers), *map(str, flags), "", "", ""][:5]
    margin = float(tolerance) + 1e-322 if abs(value) < 1e308 else 0
    return ",".join([name, *cells, repr(float(value)), f"{margin:.2e}"])


def values() -> Iterator[str]:
    for name, (tails, arguments, extremes) in TAILS.items():
        chosen = [(arguments(), draw.randrange(2), draw.randrange(2)) for _ in range(ROWS_EACH)]
        chosen += [(numbers, lower, 1) for numbers in extremes for lower in (0, 1)]
        for numbers, lower, log in chosen:

            def tail(
                *x: Number, f: Callable[..., Pair] = tails, lower: int = lower, log: int = log
            ) -> Number:
                pair = f(*x)[:: 1 if lower else -1]
                return ln(pair) if log else pair[0]

            yield row(name, tail, numbers, [lower, log])
    for name, (density, arguments) in DENSITIES.items():
        for _ in range(ROWS_EACH // 2):
            yield row(name, density, arguments(), [1])
            yield row(name, lambda *x, f=density: mp.exp(f(*x)), arguments(), [0])
    for _ in range(ROWS_EACH):
        larger = signed(-2, 3)
        numbers = [larger, larger - size(-9, 2.5)]
        yield row("logspace_sub", lambda x, y: mp.log(mp.exp(x) - mp.exp(y)), numbers, [])
    for name, scaled, sign in (("bessel_i", bessel_i, 1), ("bessel_k", bessel_k, -1)):
        orders = [lambda: draw.randrange(3), lambda: size(-3, 2), lambda: signed(-1, 1)]
        pairs = [[size(-3, 3.3), draw.choice(orders)()] for _ in range(ROWS_EACH)]
        pairs += [[x, nu] for x in (1e-200, 2999.0, 3001.0, 1e7, 1e200) for nu in (0, 0.75)]
        for numbers in [*pairs, [2100.0, 2100.5], [2200.0, 2200.5], [3.0, -2.0]]:
            if numbers[0] < 700 and draw.randrange(2):

                def plain(x: Number, nu: Number, f: Number = scaled, sign: int = sign) -> Number:
                    return f(x, nu) * mp.exp(sign * x)

                yield row(name, plain, numbers, [0])
            else:
                yield row(name, scaled, numbers, [1])
    yield from (f"{edge},0" for edge in EDGES.split())


def in_place() -> Iterator[Case]:
    """Eta is in the argument that a GLM would put it in, and goes far into the tails."""
    shares: list[Row] = [(2.0, 7.0, 0.4), (30.0, 45.0, 3.0)]
    times: list[Row] = [(2.0, 3.0, 1.5), (0.0, 3.0, 0.5)]
    tails: dict[str, tuple[str, Callable[..., Pair], list[Row]]] = {
        "pbeta(mu, a, Y": ("logit", lambda y, z, a, eta: beta(*logistic(eta), a, y), shares),
        "pbinom(Y, 50.0, mu": (
            "probit",
            lambda y, z, a, eta: binomial(y, 50, *normal(eta)),
            shares[:1],
        ),
        "ppois(Y, mu": ("log", lambda y, z, a, eta: gamma(y + 1, mp.exp(eta))[::-1], shares),
        "pnbinom_mu(Y, a, mu": (
            "log",
            lambda y, z, a, eta: negative_binomial(y, a, mp.exp(eta)),
            shares,
        ),
        "pt(Y - eta, a": (
            "identity",
            lambda y, z, a, eta: student(y - eta, a),
            [(0.0, 1.0, 3.0), (0.3, 2.0, 500.0)],
        ),
        "plogis(Y, eta, a": ("identity", lambda y, z, a, eta: logistic((y - eta) / a), times),
        "plnorm(Y, eta, a": ("log", lambda y, z, a, eta: normal((mp.log(y) - eta) / a), times),
        "pweibull(Y, a, mu": ("log", lambda y, z, a, eta: cloglog(a * (mp.log(y) - eta)), times),
    }
    for start, (link, pair, rows) in tails.items():
        name = start.split("(")[0]
        for lower in (True, False):
            yield Case(
                f"{name}_{'lower' if lower else 'upper'}",
                link,
                f"{start.replace('Y', 'y')}, {str(lower).lower()}, true)",
                lambda *x, pair=pair, lower=lower: ln(pair(*x)[:: 1 if lower else -1]),  # type: ignore[misc]
                [row for row in rows if row[0] > 0 or link != "log"],
            )
        if name == "pbeta":
            continue

        def interval(y: Number, z: Number, a: Number, eta: Number, pair: Number = pair) -> Number:
            low, high = pair(y, z, a, eta), pair(z, z, a, eta)
            return mp.log(low[1] - high[1] if low[0] > 0.5 else high[0] - low[0])

        high, low = (f"{start.replace('Y', end)}, true, false)" for end in "zy")
        body = f"({high} - {low}).ln()"
        yield Case(f"{name}_interval", link, body, interval, rows, is_compiled=name == "pt")
    orders: list[Row] = [(1.0, 0.0, 0.0), (1.0, 0.0, 2.5), (0.5, 0.0, -0.3)]
    for name, function in (("bessel_i", bessel_i), ("bessel_k", bessel_k)):
        yield Case(
            name,
            "log",
            f"{name}(y * mu, a, true).ln()",
            lambda y, z, a, eta, f=function: mp.log(f(y * mp.exp(eta), a)),  # type: ignore[misc]
            orders,
            etas=[-200.0, *MODERATE_ETAS, 7.9, 40.0, 800.0],
        )


def in_shape() -> Iterator[Case]:
    """Eta is in a shape, which is whole at eta = 0. With `z`, it moves the first argument too."""
    first = "y * (z * eta).exp()"
    forms: dict[str, tuple[str, Callable[..., Number], list[tuple[float, float]]]] = {
        "pgamma_lower": (
            "pgamma(X, a * mu, 1.0, true, true)",
            lambda x, shape: ln(gamma(shape, x)),
            [(0.4, 1.0), (3.0, 2.0), (1e-30, 0.5)],
        ),
        "pgamma_upper": (
            "pgamma(X, a * mu, 1.0, false, true)",
            lambda x, shape: ln(gamma(shape, x)[::-1]),
            [(0.4, 1.0), (3.0, 1.0), (900.0, 3.0)],
        ),
        "pbeta_first": (
            "pbeta(X, a * mu, 2.0, false, true)",
            lambda x, shape: ln(beta(x, 1 - x, shape, 2)[::-1]),
            [(0.05, 1.0), (0.6, 1.0), (0.6, 3.0)],
        ),
        "pbeta_second": (
            "pbeta(X, 0.7, a * mu, true, true)",
            lambda x, shape: ln(beta(x, 1 - x, 0.7, shape)),
            [(0.05, 2.0), (0.6, 1.0)],
        ),
        "pbeta_both": (
            "pbeta(X, a * mu, 5.0 * mu, true, true)",
            lambda x, shape: ln(beta(x, 1 - x, shape, 1.25 * shape)),
            [(0.3, 4.0), (0.45, 4.0)],
        ),
        "pnbinom_size": (
            "pnbinom_mu(3.0, a * mu, X, true, true)",
            lambda x, shape: ln(negative_binomial(3, shape, x)),
            [(0.5, 1.0), (20.0, 2.0)],
        ),
        "pt_freedom": (
            "pt(X, a * mu, true, true)",
            lambda x, shape: ln(student(x, shape)),
            [(0.0, 2.0), (-0.5, 2.0), (-9.0, 1.0), (2.0, 4.0)],
        ),
        "bessel_i_order": (
            "bessel_i(X, a * mu, true).ln()",
            lambda x, order: mp.log(bessel_i(x, order)),
            [(0.01, 1.0), (30.0, 0.25)],
        ),
        "bessel_k_order": (
            "bessel_k(X, a * mu, true).ln()",
            lambda x, order: mp.log(bessel_k(x, order)),
            [(0.01, 1.0), (30.0, 0.25)],
        ),
    }
    for name, (text, function, pairs) in forms.items():

        def reference(y: Number, z: Number, a: Number, eta: Number, f: Number = function) -> Number:
            return f(y * mp.exp(z * eta), a * mp.exp(eta))

        rows = [(y, z, a) for y, a in pairs for z in (0.0, 0.03125)]
        is_compiled = name in ("pgamma_upper", "pbeta_both", "bessel_k_order")
        body = text.replace("X", first)
        yield Case(name, "log", body, reference, rows, is_compiled=is_compiled, etas=MODERATE_ETAS)
    yield Case(
        "pgamma_large_shape",
        "identity",
        "pgamma(y, a + 100.0 * eta, 1.0, true, true)",
        lambda y, z, a, eta: ln(gamma(a + 100 * eta, y)),
        [(2e4, 0.0, 2e4)],
        etas=MODERATE_ETAS,
    )


def main() -> None:
    tests = Path(__file__).parents[1] / "tests"
    text = "".join(f"{line}\n" for case in [*in_place(), *in_shape()] for line in lines(case))
    (tests / "declarations/distributions.txt").write_text(text)
    rows = ["function,a1,a2,a3,a4,a5,value,tol", *values()]
    (tests / "data/distributions.csv").write_text("".join(f"{row}\n" for row in rows))


if __name__ == "__main__":
    main()
