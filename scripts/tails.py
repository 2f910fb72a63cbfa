"""Writes tests/declarations/tails.txt: textbook likelihoods, with their values far into the tails.

Each case has the declaration as an author would type it, and the same likelihood in mpmath. The
derivatives are central differences at a precision where neither rounding nor the step matters.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mpmath import mp

mp.dps = 90
STEP = mp.mpf(10) ** -20
LARGEST = 1e300
# A tail whose logarithm is below minus this counts as 0, since mpmath is slow to find it.
BEYOND = 1e305
ETAS = [-800.0, -600.0, -370.0, -40.0, -5.0, 0.0, 0.3, 1.25, 15.0, 40.0, 370.0, 600.0, 800.0]

Number = Any
Tails = Callable[[Number], tuple[Number, Number]]
Row = tuple[float, float, float]


@dataclass
class Case:
    """A log-likelihood of `y`, a column `z`, a parameter `a` and eta."""

    name: str
    link: str
    body: str
    reference: Callable[[Number, Number, Number, Number], Number]
    rows: list[Row]
    # The conditions on `y`, `z` and `a`.
    conditions: tuple[str, str, str] = ("", "", "")
    # Whether rustc compiles it too. All are interpreted.
    is_compiled: bool = False
    etas: list[float] = field(default_factory=lambda: ETAS)


def normal(x: Number) -> tuple[Number, Number]:
    if abs(x) > 1e8:
        tail = mp.npdf(x) / abs(x) * (1 - x**-2 + 3 * x**-4) if x * x < BEYOND else mp.zero
        return (tail, 1 - tail) if x < 0 else (1 - tail, tail)
    return mp.ncdf(x), mp.ncdf(-x)


def logistic(x: Number) -> tuple[Number, Number]:
    return 1 / (1 + mp.exp(-x)), 1 / (1 + mp.exp(x))


def cloglog(x: Number) -> tuple[Number, Number]:
    hazard = mp.exp(x)
    return (mp.one, mp.zero) if hazard > BEYOND else (-mp.expm1(-hazard), mp.exp(-hazard))


def loglog(x: Number) -> tuple[Number, Number]:
    return cloglog(-x)[::-1]


def cauchy(x: Number) -> tuple[Number, Number]:
    return 0.5 + mp.atan(x) / mp.pi, 0.5 - mp.atan(x) / mp.pi


def gamma(shape: Number, x: Number) -> tuple[Number, Number]:
    if x < shape:
        lower = mp.gammainc(shape, 0, x, regularized=True)
        return lower, 1 - lower
    if x > BEYOND:
        return mp.one, mp.zero
    if x > 1e12:
        series = 1 + (shape - 1) / x * (1 + (shape - 2) / x)
        upper = mp.exp((shape - 1) * mp.log(x) - x - mp.loggamma(shape)) * series
    else:
        upper = mp.gammainc(shape, x, mp.inf, regularized=True)
    return 1 - upper, upper


def between(tails: Tails, low: Number, high: Number) -> Number:
    (below_low, above_low), (below_high, above_high) = tails(low), tails(high)
    return above_low - above_high if below_low > 0.5 else below_high - below_low


def lbeta(a: Number, b: Number) -> Number:
    with mp.workdps(450):
        return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


# Each link's tails, and its distribution function of `X` as it is typed.
LINKS: dict[str, tuple[Tails, str]] = {
    "logit": (logistic, "1.0 / (1.0 + (-(X)).exp())"),
    "probit": (normal, "pnorm5(X, 0.0, 1.0, true, false)"),
    "cloglog": (cloglog, "1.0 - (-(X).exp()).exp()"),
    "loglog": (loglog, "(-(-(X)).exp()).exp()"),
    "cauchit": (cauchy, "0.5 + (X).atan() / std::f64::consts::PI"),
}
TIMES: list[Row] = [(2.0, 3.0, 1.5), (0.0, 3.0, 0.5), (100.0, 100.125, 4.0)]
KNOWN_TIMES = ("y >= 0.0", "z > y", "a > 0.0")
CUTS: list[Row] = [(0.0, 1.0, 1.0), (-0.7, -0.69, 0.3), (0.5, 0.5 + 2.0**-30, 2.0)]


def ordinal() -> Iterator[Case]:
    spellings = {
        "odds": (logistic, "(X).exp() / (1.0 + (X).exp())"),
        "tanh": (logistic, "0.5 * (1.0 + (0.5 * (X)).tanh())"),
        "exp_m1": (cloglog, "-(-(X).exp()).exp_m1()"),
    }
    for name, (tails, text) in (LINKS | spellings).items():
        upper, lower = (text.replace("X", f"({cut} - eta) / a") for cut in "zy")
        start = f"let (upper, lower) = ({upper}, {lower});"

        def chance(y: Number, z: Number, a: Number, eta: Number, tails: Tails = tails) -> Number:
            return mp.log(between(tails, (y - eta) / a, (z - eta) / a))

        def truncated(y: Number, z: Number, a: Number, eta: Number, tails: Tails = tails) -> Number:
            return chance(y, z, a, eta, tails) - mp.log(tails((z - eta) / a)[0])

        body = f"{start} (upper - lower).ln()"
        yield Case(
            f"ordinal_{name}",
            "identity",
            body,
            chance,
            CUTS,
            is_compiled=name in ("logit", "cauchit"),
        )
        if name not in ("logit", "probit", "cauchit"):
            continue
        others = {
            "survival": "((1.0 - lower) - (1.0 - upper)).ln()",
            "rest": "(1.0 - (lower + (1.0 - upper))).ln()",
            "turned": "(-(lower - upper)).ln()",
            "size": "(lower - upper).abs().ln()",
            "mixed": "let p = upper - lower; (0.2 * p + p.powi(2)).ln() - (0.2 + p).ln()",
            "inflated": "(f64::from(y > 5.0) + 0.5 * (upper - lower)).ln() - 0.5_f64.ln()",
            "cured": "((0.2 + 0.8 * upper) - (0.2 + 0.8 * lower)).ln() - 0.8_f64.ln()",
        }
        for form, end in others.items():
            yield Case(
                f"{form}_{name}",
                "identity",
                f"{start} {end}",
                chance,
                CUTS[:1],
                ("", "", "a > 0.0"),
            )
        yield Case(
            f"truncated_{name}",
            "identity",
            f"{start} ((upper - lower) / upper).ln()",
            truncated,
            CUTS[:1],
        )
    for link, (tails, text) in LINKS.items():

        def below_mean(
            y: Number, z: Number, a: Number, eta: Number, tails: Tails = tails
        ) -> Number:
            return mp.log(between(tails, eta - a, eta))

        body = f"(mu - ({text.replace('X', 'eta - a')})).ln()"
        yield Case(f"below_mean_{link}", link, body, below_mean, CUTS[:1])


def censored() -> Iterator[Case]:
    def lognormal(y: Number, z: Number, a: Number, eta: Number) -> Number:
        return mp.log(between(normal, (mp.log(y) - eta) / a, (mp.log(z) - eta) / a))

    def weibull(y: Number, z: Number, a: Number, eta: Number) -> Number:
        return mp.log(between(cloglog, a * (mp.log(y) - eta), a * (mp.log(z) - eta)))

    def hazards(y: Number, z: Number, a: Number, eta: Number) -> Number:
        return mp.log(between(cloglog, a * mp.log(y) + eta, a * mp.log(z) + eta))

    def loglogistic(y: Number, z: Number, a: Number, eta: Number) -> Number:
        return mp.log(between(logistic, a * (mp.log(y) - eta), a * (mp.log(z) - eta)))

    def of_gamma(y: Number, z: Number, a: Number, eta: Number) -> Number:
        return mp.log(between(lambda t: gamma(a, a * t / mp.exp(eta)), y, z))

    def of_normal(y: Number, z: Number, a: Number, eta: Number) -> Number:
        return mp.log(between(normal, (y - mp.exp(eta)) / a, (z - mp.exp(eta)) / a))

    # A distribution function or a survival function of `T`.
    spellings = {
        "lognormal": (lognormal, "pnorm5(T.ln(), eta, a, true, false)", ""),
        "lognormal_upper": (
            lognormal,
            "",
            "pnorm5((T.ln() - mu.ln()) / a, 0.0, 1.0, false, false)",
        ),
        "weibull": (weibull, "", "(-(T / mu).powf(a)).exp()"),
        "weibull_lower": (weibull, "1.0 - (-(T / mu).powf(a)).exp()", ""),
        "weibull_logs": (weibull, "", "(-(a * (T.ln() - eta)).exp()).exp()"),
        "weibull_hazard": (weibull, "", "(-T.powf(a) * (-a * eta).exp()).exp()"),
        "baseline": (hazards, "", "(-T.powf(a)).exp().powf(mu)"),
        "baseline_lower": (hazards, "1.0 - (-T.powf(a)).exp().powf(mu)", ""),
        "loglogistic": (loglogistic, "", "1.0 / (1.0 + (T / mu).powf(a))"),
        "loglogistic_lower": (loglogistic, "T.powf(a) / (mu.powf(a) + T.powf(a))", ""),
        "gamma": (of_gamma, "pgamma(T, a, mu / a, true, false)", ""),
        "gamma_upper": (of_gamma, "", "pgamma(T * a / mu, a, 1.0, false, false)"),
        "normal": (of_normal, "pnorm5(T, mu, a, true, false)", ""),
    }
    for name, (reference, lower, upper) in spellings.items():
        first, second = ((lower or upper).replace("T", end) for end in ("zy" if lower else "yz"))
        body = f"(({first}) - ({second})).ln()"
        is_compiled = name in ("lognormal", "weibull", "gamma")
        rows = [*TIMES, (2.0, 3.0, 0.5)] if name == "lognormal" else TIMES
        yield Case(name, "log", body, reference, rows, KNOWN_TIMES, is_compiled)
        yield Case(f"unconditioned_{name}", "log", body, reference, TIMES)
    body = "-(y / mu).powf(a)"
    yield Case(
        "steep", "log", body, lambda y, z, a, eta: -((y / mp.exp(eta)) ** a), [(3e6, 0.0, 120.0)]
    )


def guessing() -> Iterator[Case]:
    rows: list[Row] = [(0.0, 1.0, 0.25), (1.0, 1.0, 0.25), (0.0, 1.0, 0.0), (1.0, 1.0, 0.0)]
    bernoulli = "y * p.ln() + (1.0 - y) * (1.0 - p).ln()"
    lines = {
        "guess": "a + (1.0 - a) * mu",
        "weighted": "a * (1.0 - mu) + mu",
        "expanded": "a + mu - a * mu",
        "lapse": "a + (z - a) * mu",
        "missed": "1.0 - (1.0 - a) * (1.0 - mu)",
    }
    uses = {
        "branch": "if y == 1.0 { p.ln() } else { (-p).ln_1p() }",
        "logarithm": "if y == 1.0 { p.ln() } else { (1.0 - p.ln().exp()).ln() }",
        "density": "dbinom(y, 1.0, p, true)",
        "product": "(p.powf(y) * (1.0 - p).powf(1.0 - y)).ln()",
    }
    for link, (tails, _) in LINKS.items():

        def answer(y: Number, z: Number, a: Number, eta: Number, tails: Tails = tails) -> Number:
            lower, upper = tails(eta)
            return mp.log(a + (z - a) * lower if y else (1 - z) + (z - a) * upper)

        def one_in(y: Number, z: Number, a: Number, eta: Number, tails: Tails = tails) -> Number:
            return answer(y, z, 1 / a, eta, tails)

        forms = {name: f"let p = {line}; {bernoulli}" for name, line in lines.items()}
        forms |= {name: f"let p = {lines['guess']}; {use}" for name, use in uses.items()}
        for name, body in forms.items():
            if name != "guess" and link not in ("logit", "cloglog"):
                continue
            own = [*rows, (0.0, 1 - 2.0**-40, 0.25)] if name == "lapse" else rows
            yield Case(
                f"{name}_{link}",
                link,
                body,
                answer,
                own,
                is_compiled=name == "guess" and link == "probit",
            )
            known = ("y >= 0.0 && y <= 1.0", "", "a >= 0.0 && a < 1.0")
            yield Case(
                f"known_{name}_{link}",
                link,
                body,
                answer,
                own[:3],
                known,
                name == "guess" and link == "logit",
            )
        choices: list[Row] = [(0.0, 1.0, 3.0)]
        yield Case(
            f"choices_{link}",
            link,
            f"let p = 1.0 / a + (a - 1.0) / a * mu; {bernoulli}",
            one_in,
            choices,
        )
        yield Case(
            f"thirds_{link}",
            link,
            f"let p = 1.0 / 3.0 + 2.0 / 3.0 * mu; {bernoulli}",
            one_in,
            choices,
        )


def curvatures() -> Iterator[Case]:
    def beta_binomial(y: Number, z: Number, a: Number, eta: Number) -> Number:
        hits, misses = (a * tail for tail in logistic(eta))
        return lbeta(y + hits, z - y + misses) - lbeta(hits, misses)

    def beta(y: Number, z: Number, a: Number, eta: Number) -> Number:
        hits, misses = (a * tail for tail in logistic(eta))
        return (hits - 1) * mp.log(y) + (misses - 1) * mp.log(1 - y) - lbeta(hits, misses)

    counts: list[Row] = [(0.0, 10.0, 5.0), (3.0, 10.0, 5.0), (10.0, 10.0, 40.0)]
    shapes = "let (p, q) = (mu * a, (1.0 - mu) * a);"
    by_gammas = (
        "lgammafn(y + p) + lgammafn(z - y + q) - lgammafn(z + a)"
        " - lgammafn(p) - lgammafn(q) + lgammafn(a)"
    )
    body = f"{shapes} lbeta(y + p, z - y + q) - lbeta(p, q)"
    yield Case(
        "beta_binomial",
        "logit",
        body,
        beta_binomial,
        counts,
        ("y >= 0.0", "z >= y", "a > 0.0"),
        True,
    )
    yield Case("unconditioned_beta_binomial", "logit", body, beta_binomial, counts)
    yield Case("beta_binomial_by_gammas", "logit", f"{shapes} {by_gammas}", beta_binomial, counts)
    body = "lbeta(y + mu * a, z - y + a - mu * a) - lbeta(mu * a, a - mu * a)"
    yield Case("beta_binomial_expanded", "logit", body, beta_binomial, counts)
    yield Case(
        "beta", "logit", f"{shapes} dbeta(y, p, q, true)", beta, [(0.3, 0.0, 5.0)], is_compiled=True
    )

    rows: list[Row] = [(2.0, 0.0, 2.5), (3.0, 0.0, 0.3), (2.0, 0.0, 40.0)]
    of_mean: dict[str, tuple[str, Callable[[Number, Number, Number], Number]]] = {
        "lower_gamma": (
            "pgamma(y, a, mu, true, true)",
            lambda y, a, mu: mp.log(gamma(a, y / mu)[0]),
        ),
        "upper_gamma": (
            "pgamma(y, a, mu, false, true)",
            lambda y, a, mu: mp.log(gamma(a, y / mu)[1]),
        ),
        "plain_gamma": ("pgamma(y, a, mu, false, false)", lambda y, a, mu: gamma(a, y / mu)[1]),
        "beta_function": ("lbeta(mu, a)", lambda y, a, mu: lbeta(mu, a)),
        "gamma_function": ("lgammafn(mu)", lambda y, a, mu: mp.loggamma(mu)),
        "normal_tail": (
            "pnorm5(y, mu, a, false, true)",
            lambda y, a, mu: mp.log(normal((y - mu) / a)[1]),
        ),
        "plain_normal": ("pnorm5(y, mu, a, true, false)", lambda y, a, mu: normal((y - mu) / a)[0]),
        "softplus": ("log1pexp(y - mu)", lambda y, a, mu: mp.log1p(mp.exp(y - mu))),
        "two_parts": (
            "((-mu).exp() + 1.0 / mu).ln()",
            lambda y, a, mu: mp.log(mp.exp(-mu) + 1 / mu),
        ),
    }
    for name, (body, function) in of_mean.items():

        def reference(
            y: Number, z: Number, a: Number, eta: Number, function: Any = function
        ) -> Number:
            return function(y, a, mp.exp(eta))

        yield Case(name, "log", body, reference, rows, is_compiled=name == "lower_gamma")


def zeros() -> Iterator[Case]:
    def saturating(y: Number, z: Number, a: Number, eta: Number) -> Number:
        return 1 / (mp.exp(-eta) + a)

    def counts(y: Number, z: Number, a: Number, eta: Number) -> Number:
        mean = saturating(y, z, a, eta)
        return y * mp.log(mean) - mean - mp.loggamma(y + 1)

    def capped(y: Number, z: Number, a: Number, eta: Number) -> Number:
        return -0.5 * (y - min(saturating(y, z, a, eta), 5)) ** 2

    rows: list[Row] = [(2.0, 0.0, 0.0), (2.0, 0.5, 0.5)]
    for name, factor in (("parameter", "a"), ("column", "z")):
        mean = f"mu / (1.0 + {factor} * mu)"
        known = ("", "z >= 0.0", "a >= 0.0")
        body = f"-0.5 * (y - ({mean}).min(5.0)).powi(2)"
        yield Case(
            f"saturating_{name}",
            "log",
            f"dpois(y, {mean}, true)",
            counts,
            rows,
            known,
            factor == "a",
        )
        yield Case(f"capped_{name}", "log", body, capped, rows, known, factor == "z")
        yield Case(f"unconditioned_{name}", "log", body, capped, rows)
    body = "eta + (mu / z).atan() + (-mu / z).exp() + 1.0 / (1.0 + mu / z)"
    yield Case("infinite_ratio", "log", body, lambda y, z, a, eta: eta + mp.pi / 2, rows[:1])


def lines(case: Case) -> Iterator[str]:
    roles = zip(("obs", "obs", "param"), "yza", case.conditions, strict=True)
    y, z, a = (f"#[{role}{f'({rule})' if rule else ''}] {name}: f64" for role, name, rule in roles)
    use = "compiled" if case.is_compiled else "interpreted"
    function = f"fn tail({y}, {z}, eta: f64, mu: f64, {a}) -> f64 {{ {case.body} }}"
    yield f"{use} {case.name} {case.link} {function}"
    for row in case.rows:
        exact_y, exact_z, exact_a = (mp.mpf(number) for number in row)
        for eta in case.etas:
            below, here, above = (
                -case.reference(exact_y, exact_z, exact_a, eta + step)
                for step in (-STEP, mp.zero, STEP)
            )
            results = (here, (above - below) / (2 * STEP), (above - 2 * here + below) / STEP**2)
            if all(abs(result) < LARGEST for result in results):
                # Only the error relative to 1 plus a result's size is judged.
                rounded = [
                    f"{float(x) if abs(x) > 1e-14 else 0:.{n}g}"
                    for x, n in zip(results, (14, 12, 9), strict=True)
                ]
                yield " ".join(
                    [
                        *(f"{number:.17g}".replace("e+0", "e") for number in row),
                        f"{eta:g}",
                        *rounded,
                    ]
                )


def main() -> None:
    cases = [*zeros(), *ordinal(), *censored(), *guessing(), *curvatures()]
    text = "".join(f"{line}\n" for case in cases for line in lines(case))
    (Path(__file__).parents[1] / "tests/declarations/tails.txt").write_text(text)


if __name__ == "__main__":
    main()
