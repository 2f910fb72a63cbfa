"""Simulates the cases in tests/data/simulated, and computes their answers without Envelope.

Modes, values, gradients and Hessians come from mpmath, which differentiates numerically.
Posteriors come from importance sampling. Run: python scripts/cases.py (needs mpmath, numpy, scipy).
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import mpmath as mp
import numpy as np
from scipy import optimize, special, stats

FOLDER = Path(__file__).parent.parent / "tests/data/simulated"
DRAWS = 400_000
# The distances of the first points from the mode, in posterior standard deviations.
NEAR = [0.01, 1, 3, 10]
# The other points move a linear predictor by this much, unless that leaves the family's domain.
FAR = [5, 40, 200]

mp.mp.dps = 60
PRECISE = SimpleNamespace(
    exp=mp.exp,
    expm1=mp.expm1,
    log=mp.log,
    log1p=mp.log1p,
    lgamma=mp.loggamma,
    log_ndtr=lambda x: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x)),
    pi=mp.pi,
)
FAST = SimpleNamespace(
    exp=np.exp,
    expm1=np.expm1,
    log=np.log,
    log1p=np.log1p,
    lgamma=special.gammaln,
    log_ndtr=special.log_ndtr,
    pi=np.pi,
)


@dataclass
class Case:
    """A design with its model. The prior is N(0, 10^2) unless `precision` is given."""

    name: str
    family: str
    link: str
    predictors: dict[str, Any]
    y: Any
    wt: Any = 1.0
    offset: Any = 0.0
    extra: dict[str, Any] = field(default_factory=dict)
    params: dict[str, float] = field(default_factory=dict)
    precision: Any = None
    precision_prior: dict[str, float] | None = None

    def __post_init__(self) -> None:
        ones = np.ones(len(self.y))
        self.predictors = {"intercept": 1.0, **self.predictors}
        columns = {"y": self.y, "wt": self.wt, "offset": self.offset}
        columns |= self.extra | self.predictors
        self.columns = {name: ones * values for name, values in columns.items()}
        self.x = np.column_stack([self.columns[name] for name in self.predictors])
        if self.precision is None:
            self.precision = np.eye(self.x.shape[1]) / 100


def log_likelihood(case: Case, math: SimpleNamespace, row: dict[str, Any], eta: Any) -> Any:
    """Takes one row and mpmath's numbers, or whole columns and numpy's arrays."""
    y = row["y"]
    wt = row["wt"]
    if case.family == "binomial":
        if case.link == "logit":
            hit, miss = -math.log1p(math.exp(-eta)), -math.log1p(math.exp(eta))
        elif case.link == "probit":
            hit, miss = math.log_ndtr(eta), math.log_ndtr(-eta)
        else:
            hit, miss = math.log(-math.expm1(-math.exp(eta))), -math.exp(eta)
        ways = math.lgamma(wt + 1) - math.lgamma(wt * y + 1) - math.lgamma(wt - wt * y + 1)
        return ways + wt * (y * hit + (1 - y) * miss)
    if case.family == "poisson":
        return wt * (y * eta - math.exp(eta) - math.lgamma(y + 1))
    if case.family == "gamma":
        shape = wt / row["dispersion"]
        rate = shape * (eta if case.link == "inverse" else math.exp(-eta))
        return shape * math.log(rate * y) - rate * y - math.log(y) - math.lgamma(shape)
    if case.family == "gaussian":
        variance = row["dispersion"] / wt
        return -((y - eta) ** 2 / variance + math.log(2 * math.pi * variance)) / 2
    if case.family == "weibull":
        log_hazard = row["shape"] * (math.log(y) - eta)
        return wt * (
            row["event"] * (log_hazard + math.log(row["shape"] / y)) - math.exp(log_hazard)
        )
    assert case.family == "tobit"
    z = (y - eta) / row["sigma"]
    seen = -(z**2 + math.log(2 * math.pi)) / 2 - math.log(row["sigma"])
    return wt * (row["censored"] * math.log_ndtr(z) + (1 - row["censored"]) * seen)


def precise(case: Case, point: Any, order: int) -> list[Any]:
    """f and its gradient, and its Hessian if `order` is 2."""
    point = np.array([mp.mpf(value) for value in point])
    gradient = case.precision @ point
    value = point @ gradient / 2
    hessian = case.precision * mp.mpf(1)
    for i, x in enumerate(case.x * mp.mpf(1)):
        row = {name: mp.mpf(column[i]) for name, column in case.columns.items()}
        row |= {name: mp.mpf(param) for name, param in case.params.items()}
        eta = row["offset"] + x @ point
        terms = list(
            mp.diffs(lambda at, row=row: log_likelihood(case, PRECISE, row, at), eta, order)
        )
        value -= terms[0]
        gradient = gradient - x * terms[1]
        if order == 2:
            hessian = hessian - np.outer(x * terms[2], x)
    return [value, gradient, hessian][: order + 1]


def gamma_posterior(case: Case, points: Any) -> tuple[float, Any]:
    """The shape and rates of a Gaussian model's unknown precision, given the coefficients."""
    assert case.precision_prior
    squares = ((case.y - points @ case.x.T) ** 2).sum(axis=1)
    return case.precision_prior["shape"] + len(case.y) / 2, case.precision_prior[
        "rate"
    ] + squares / 2


def fast(case: Case, points: Any) -> Any:
    """f at each point in double precision, with an unknown precision integrated out."""
    prior = ((points @ case.precision) * points).sum(axis=1) / 2
    if case.precision_prior:
        shape, rate = case.precision_prior["shape"], case.precision_prior["rate"]
        constant = shape * np.log(rate) - special.gammaln(shape)
        constant -= len(case.y) / 2 * np.log(2 * np.pi)
        shape, rates = gamma_posterior(case, points)
        return prior - constant - special.gammaln(shape) + shape * np.log(rates)
    with np.errstate(all="ignore"):
        rows = log_likelihood(
            case, FAST, case.columns | case.params, case.offset + points @ case.x.T
        )
    return np.nan_to_num(prior - rows.sum(axis=1), nan=np.inf, posinf=np.inf)


def find_mode(case: Case) -> tuple[Any, Any]:
    """A rough search in double precision, and then Newton's method in high precision."""
    start = np.zeros(case.x.shape[1])
    start[0] = np.log(case.y.mean()) - np.mean(case.offset) if case.link == "log" else 0.05
    # A trial step may leave the family's domain, where f is infinite.
    with np.errstate(invalid="ignore"):
        point = optimize.minimize(lambda b: fast(case, b[None])[0], start).x * mp.mpf(1)
    for _ in range(50):
        _, gradient, hessian = precise(case, point, 2)
        step = np.linalg.solve(hessian.astype(float), gradient.astype(float))
        point = point - step
        if step @ gradient < 1e-40:
            return point.astype(float), hessian.astype(float)
    raise RuntimeError(f"{case.name} has no mode")


def evaluations(case: Case, mode: Any, hessian: Any, random: np.random.Generator) -> dict:
    """The answers at the mode, near it and far from it."""
    root = np.linalg.cholesky(np.linalg.inv(hessian))
    points = [mode]
    for index, distance in enumerate(NEAR + FAR):
        direction = random.normal(size=len(mode))
        step = root @ direction
        step *= distance / (
            np.linalg.norm(direction) if index < len(NEAR) else abs(case.x @ step).max()
        )
        while case.link == "inverse" and (case.x @ (mode + step)).min() <= 0:
            step /= -2
        points.append(mode + step)
    answers = [precise(case, point, 1) for point in points]
    return {
        "points": np.array(points),
        "values": [float(value) for value, _ in answers],
        "gradients": [gradient.astype(float) for _, gradient in answers],
        "mode": mode,
        "hessian": precise(case, mode, 2)[2].astype(float),
    }


def posterior(case: Case, centre: Any, covariance: Any, random: np.random.Generator) -> dict:
    """Importance sampling from a t distribution, which two short rounds fit to the posterior."""
    for count in [20_000, 20_000, DRAWS]:
        proposal = stats.multivariate_t(centre, covariance, df=7, seed=random)
        draws = proposal.rvs(count)
        values = np.concatenate([fast(case, part) for part in np.split(draws, count // 2000)])
        log_weights = -values - proposal.logpdf(draws)
        weights = special.softmax(log_weights)
        centre = weights @ draws
        covariance = (draws - centre).T * weights @ (draws - centre)
    size = 1 / (weights @ weights)
    assert size > DRAWS / 2, f"{case.name}: the effective size is only {size}"
    prior_constant = np.linalg.slogdet(case.precision / (2 * np.pi))[1] / 2
    answers = {
        "mean": centre,
        "sd": np.sqrt(covariance.diagonal()),
        "mean_se": np.sqrt(weights**2 @ (draws - centre) ** 2),
        "log_evidence": special.logsumexp(log_weights) - np.log(DRAWS) + prior_constant,
        "method": f"importance sampling: {DRAWS} draws, effective size {size:.0f}",
    }
    quantiles = np.quantile(
        draws, [0.025, 0.5, 0.975], axis=0, weights=weights, method="inverted_cdf"
    )
    answers |= dict(zip(["q025", "q50", "q975"], quantiles, strict=True))
    if case.precision_prior:
        shape, rates = gamma_posterior(case, draws)
        mean = weights @ rates / (shape - 1)
        square = weights @ rates**2 / ((shape - 1) * (shape - 2))
        answers |= {"dispersion_mean": mean, "dispersion_sd": np.sqrt(square - mean**2)}
    return answers


def indicators(name: str, levels: Any) -> dict[str, Any]:
    """A column for each level but the first."""
    return {f"{name}{level + 1}": levels == level for level in range(1, levels.max() + 1)}


def measurements(rows: int, count: int, random: np.random.Generator) -> dict[str, Any]:
    """Correlated predictors of unequal scales, whose means are away from zero."""
    shared = random.normal(size=rows)
    return {
        f"x{k + 1}": ((2 + 0.5 * shared + random.normal(size=rows)) * 4 ** (k % 3)).round(1)
        for k in range(count)
    }


def effect(predictors: dict[str, Any], size: float, random: np.random.Generator) -> Any:
    """A centred linear predictor, in which each column has an effect of about this size."""
    return sum(random.normal(0, size) * (x - x.mean()) / x.std() for x in predictors.values())


def binomial_cases(random: np.random.Generator) -> Iterator[Case]:
    # The doses are far from zero, so the two coefficients are almost perfectly correlated.
    dose = np.linspace(9, 17.5, 25).round(2)
    trials = random.integers(80, 400, 25)
    shares = random.binomial(trials, special.expit(1.6 * (dose - 13))) / trials
    for link in ["logit", "probit", "cloglog"]:
        yield Case(f"doses-{link}", "binomial", link, {"dose": dose}, shares, wt=trials)

    predictors = measurements(300, 13, random)
    outcomes = random.binomial(1, special.expit(effect(predictors, 0.5, random)))
    case = Case("wide-logit", "binomial", "logit", predictors, outcomes)
    # Zellner's prior has a full precision matrix. This one is worth three rows.
    products = case.x.T @ case.x
    case.precision = (products + products.T) / 800
    yield case

    is_small = np.arange(150) < 50
    length = np.where(is_small, random.normal(-1.3, 0.1, 150), random.uniform(-0.4, 1.7, 150))
    width = random.normal(np.where(is_small, 0.8, -0.4), 0.8)
    predictors = {"length": length.round(2), "width": width.round(2)}
    yield Case("split-logit", "binomial", "logit", predictors, is_small, precision=np.eye(3) / 6.25)


def other_cases(random: np.random.Generator) -> Iterator[Case]:
    outcome, treatment = np.indices((3, 3)).reshape(2, -1)
    predictors = indicators("outcome", outcome) | indicators("treatment", treatment)
    yield Case("table-poisson", "poisson", "log", predictors, random.poisson(20 - 3 * outcome))

    area, age = np.indices((5, 6)).reshape(2, -1)
    predictors = indicators("area", area) | indicators("age", age)
    exposure = random.integers(20, 2000, 30)
    counts = random.poisson(exposure * np.exp(effect(predictors, 0.1, random) - 2))
    yield Case("rates-poisson", "poisson", "log", predictors, counts, offset=np.log(exposure))

    claims = random.integers(500, 200_000, 30)
    costs = random.gamma(claims / 8, np.exp(effect(predictors, 0.05, random) - 1) * 8 / claims)
    params = {"dispersion": 8.0}
    yield Case("costs-gamma-log", "gamma", "log", predictors, costs, wt=claims, params=params)

    dose = np.linspace(1.5, 4.5, 9)
    times = random.gamma(500, 0.002 / (0.015 * dose - 0.015)).round(1)
    params = {"dispersion": 0.002}
    yield Case("times-gamma-inverse", "gamma", "inverse", {"dose": dose}, times, params=params)

    predictors = measurements(100, 13, random)
    y = random.normal(20 + effect(predictors, 2, random), 4.5).round(1)
    yield Case("wide-gaussian", "gaussian", "identity", predictors, y, params={"dispersion": 20.0})
    prior = {"shape": 2.0, "rate": 40.0}
    yield Case("wide-normal-gamma", "gaussian", "identity", predictors, y, precision_prior=prior)

    predictors = measurements(100, 3, random)
    lives = np.ceil(np.exp(6 + effect(predictors, 0.3, random)) * random.weibull(1.4, 100))
    ends = random.integers(100, 1200, 100)
    y = np.minimum(lives, ends)
    extra = {"event": lives <= ends}
    yield Case("lives-weibull", "weibull", "log", predictors, y, extra=extra, params={"shape": 1.4})

    predictors = measurements(20, 2, random)
    y = random.normal(effect(predictors, 2, random) - 1, 5).round(1).clip(0)
    extra = {"censored": y == 0}
    params = {"sigma": 5.0}
    yield Case("floor-tobit", "tobit", "identity", predictors, y, extra=extra, params=params)


def write(case: Case) -> None:
    random = np.random.default_rng(list(case.name.encode()))
    facts: dict[str, Any] = {
        "source": "simulated by scripts/cases.py",
        "family": case.family,
        "link": case.link,
        "params": case.params,
        "extra": list(case.extra),
        "predictors": list(case.predictors),
        "prior": {"mean": np.zeros(case.x.shape[1]), "precision": case.precision},
    }
    if case.precision_prior:
        facts["precision_prior"] = case.precision_prior
        tau = case.precision_prior["shape"] / case.precision_prior["rate"]
        hessian = case.precision + tau * case.x.T @ case.x
        mode = np.linalg.solve(hessian, tau * case.x.T @ case.y)
    else:
        mode, hessian = find_mode(case)
        facts |= evaluations(case, mode, hessian, random)
    facts["posterior"] = posterior(case, mode, np.linalg.inv(hessian), random)

    folder = FOLDER / case.name
    folder.mkdir(parents=True, exist_ok=True)
    entries = [f' "{key}": {json.dumps(facts[key], default=np.ndarray.tolist)}' for key in facts]
    (folder / "case.json").write_text("{\n" + ",\n".join(entries) + "\n}\n")
    rows = np.column_stack(list(case.columns.values())).tolist()
    lines = [",".join(repr(cell).removesuffix(".0") for cell in row) for row in rows]
    (folder / "data.csv").write_text("\n".join([",".join(case.columns), *lines, ""]))


if __name__ == "__main__":
    for simulate in [binomial_cases, other_cases]:
        for case in simulate(np.random.default_rng(1)):
            write(case)
