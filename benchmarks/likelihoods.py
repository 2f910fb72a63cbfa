"""Each likelihood as one would write it for speed in JAX or PyTorch.

A function takes the array library, eta and the data, and gives the negative log-likelihood and its
slope. Constants are left out, and so are weights of 1 and any care for the far tails.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import gammaln
from workloads import FAMILIES, Workload

Terms = tuple[Any, Any]
Data = dict[str, Any]
LOG_2PI = math.log(2 * math.pi)


def softplus(xp: Any, z: Any) -> Terms:
    small = xp.exp(-xp.abs(z))
    return xp.where(z > 0, z, 0.0) + xp.log1p(small), xp.where(z > 0, 1.0, small) / (1 + small)


def normal_tail(xp: Any, z: Any) -> Terms:
    """Minus the logarithm of the chance above z."""
    chance = 0.5 * xp.erfc(z * math.sqrt(0.5))
    return -xp.log(chance), xp.exp(-0.5 * (z * z + LOG_2PI)) / chance


def cauchy_tail(xp: Any, z: Any) -> Terms:
    angle = 0.5 * math.pi - xp.arctan(z)
    return -xp.log(angle / math.pi), 1 / (angle * (1 + z * z))


def symmetric(tail: Callable[[Any, Any], Terms]) -> Callable[[Any, Any, Data], Terms]:
    def terms(xp: Any, eta: Any, d: Data) -> Terms:
        sign = 1 - 2 * d["y"]
        value, slope = tail(xp, sign * eta)
        return value, sign * slope

    return terms


def weighted_logit(xp: Any, eta: Any, d: Data) -> Terms:
    value, slope = softplus(xp, eta)
    return d["wt"] * (value - d["y"] * eta), d["wt"] * (slope - d["y"])


def poisson(xp: Any, eta: Any, d: Data) -> Terms:
    mu = xp.exp(eta)
    return mu - d["y"] * eta, mu - d["y"]


def cloglog(xp: Any, eta: Any, d: Data) -> Terms:
    hazard = xp.exp(eta)
    mu, is_hit = -xp.expm1(-hazard), d["y"] > 0
    return xp.where(is_hit, -xp.log(mu), hazard), hazard * xp.where(is_hit, 1 - 1 / mu, 1.0)


def gamma_log(xp: Any, eta: Any, d: Data) -> Terms:
    ratio = d["y"] * xp.exp(-eta)
    return (ratio + eta) / d["dispersion"], (1 - ratio) / d["dispersion"]


def gamma_inverse(xp: Any, eta: Any, d: Data) -> Terms:
    scale = 1 / d["dispersion"]
    return (d["y"] * eta - xp.log(eta)) * scale, (d["y"] - 1 / eta) * scale


def gaussian(_: Any, eta: Any, d: Data) -> Terms:
    slope = (eta - d["y"]) / d["dispersion"]
    return 0.5 * (eta - d["y"]) * slope, slope


def negative_binomial(xp: Any, eta: Any, d: Data) -> Terms:
    mu, total = xp.exp(eta), d["y"] + d["theta"]
    return total * xp.log(mu + d["theta"]) - d["y"] * eta, total * mu / (mu + d["theta"]) - d["y"]


def inverse_gaussian(xp: Any, eta: Any, d: Data) -> Terms:
    ratio, scale = d["y"] * xp.exp(-eta), 1 / (d["dispersion"] * d["y"])
    return 0.5 * scale * (ratio - 1) ** 2, -scale * (ratio - 1) * ratio


def beta(xp: Any, eta: Any, d: Data) -> Terms:
    a = d["phi"] / (1 + xp.exp(-eta))
    b, odds = d["phi"] - a, xp.log(d["y"] / (1 - d["y"]))
    slope = (xp.digamma(a) - xp.digamma(b) - odds) * a * b / d["phi"]
    return xp.lgamma(a) + xp.lgamma(b) - a * odds, slope


def student_t(xp: Any, eta: Any, d: Data) -> Terms:
    error, spread = eta - d["y"], d["nu"] * d["sigma"] ** 2
    value = 0.5 * (d["nu"] + 1) * xp.log1p(error * error * (1 / spread))
    return value, (d["nu"] + 1) * error / (spread + error * error)


def weibull(xp: Any, eta: Any, d: Data) -> Terms:
    hazard = xp.exp(d["shape"] * (xp.log(d["y"]) - eta))
    return hazard + d["event"] * d["shape"] * eta, d["shape"] * (d["event"] - hazard)


def tobit(xp: Any, eta: Any, d: Data) -> Terms:
    z, is_censored = (eta - d["y"]) * (1 / d["sigma"]), d["censored"] > 0
    value, slope = normal_tail(xp, z)
    return xp.where(is_censored, value, 0.5 * z * z), xp.where(is_censored, slope, z) / d["sigma"]


TERMS: dict[str, Callable[[Any, Any, Data], Terms]] = {
    "logit": symmetric(softplus),
    "probit": symmetric(normal_tail),
    "cauchit": symmetric(cauchy_tail),
    "weighted-logit": weighted_logit,
    "grouped-logit": weighted_logit,
    **{
        terms.__name__.replace("_", "-"): terms
        for terms in [poisson, cloglog, gamma_log, gamma_inverse, gaussian, negative_binomial]
        + [inverse_gaussian, beta, student_t, weibull, tobit]
    },
}


# With several predictors, a function takes the points and `x` in place of eta. It gives each
# point's value and gradient, and computes what it can once for each point or each distinct count.


def free_negative_binomial(xp: Any, b: Any, x: Any, d: Data) -> Terms:
    eta, ln_theta = b[:, :-1] @ x.T, b[:, -1:]
    theta, rows = xp.exp(ln_theta), x.shape[0]
    total, (growth, share) = d["y"] + theta, softplus(xp, eta - ln_theta)
    slopes = total * share - d["y"]
    shifted = theta + d["counts"]
    ways = rows * xp.lgamma(theta[:, 0]) - xp.lgamma(shifted) @ d["tallies"]
    rise = rows * xp.digamma(theta[:, 0]) - xp.digamma(shifted) @ d["tallies"]
    values = (total * growth - d["y"] * (eta - ln_theta)).sum(1) + ways
    own = (theta * growth - slopes).sum(1) + theta[:, 0] * rise
    return values, xp.concatenate([slopes @ x, own[:, None]], axis=1)


def free_weibull(xp: Any, b: Any, x: Any, d: Data) -> Terms:
    shape = xp.exp(b[:, -1:])
    z = shape * (xp.log(d["y"]) - b[:, :-1] @ x.T)
    hazard, events = xp.exp(z), d["event"].sum()
    excess = hazard - d["event"]
    values, own = (hazard - d["event"] * z).sum(1) - events * b[:, -1], (excess * z).sum(1) - events
    return values, xp.concatenate([-shape * (excess @ x), own[:, None]], axis=1)


def zero_inflated(xp: Any, b: Any, x: Any, d: Data) -> Terms:
    width, is_zero = x.shape[1], d["y"] == 0
    eta, ln_odds = b[:, :width] @ x.T, b[:, width:] @ d["z"].T
    mu, odds = xp.exp(eta), xp.exp(ln_odds)
    sampled = xp.exp(-mu)
    rest = xp.where(is_zero, odds + sampled, 1.0)
    values = xp.log((1 + odds) / rest) + xp.where(is_zero, 0.0, mu - d["y"] * eta)
    slopes = xp.where(is_zero, mu * sampled / rest, mu - d["y"])
    own = odds / (1 + odds) - xp.where(is_zero, odds / rest, 0.0)
    return values.sum(1), xp.concatenate([slopes @ x, own @ d["z"]], axis=1)


def ordinal(xp: Any, b: Any, x: Any, d: Data) -> Terms:
    width, above, below = x.shape[1], d["above"], d["below"]
    eta, cuts = b[:, :width] @ x.T, b[:, width:]
    high, rise = (above.sum(1) * part for part in softplus(xp, eta - cuts @ above.T))
    low, fall = (below.sum(1) * part for part in softplus(xp, cuts @ below.T - eta))
    gaps, tallies = cuts @ d["gaps"], above.sum(0)[1:]
    values = (high + low).sum(1) - xp.log(-xp.expm1(-gaps)) @ tallies
    own = fall @ below - rise @ above - (tallies / xp.expm1(gaps)) @ d["gaps"].T
    return values, xp.concatenate([(rise - fall) @ x, own], axis=1)


JOINT: dict[str, Callable[[Any, Any, Any, Data], Terms]] = {
    terms.__name__.replace("_", "-"): terms
    for terms in [free_negative_binomial, free_weibull, zero_inflated, ordinal]
}


def prepared(work: Workload) -> Data:
    """The columns, with what the terms above need to have been worked out from them."""
    y = work.columns["y"]
    if work.likelihood == "free-negative-binomial":
        counts, tallies = np.unique(y, return_counts=True)
        return work.columns | {"counts": counts, "tallies": tallies.astype(float)}
    if work.likelihood == "ordinal":
        levels, cuts = np.eye(int(y.max()) + 1)[y.astype(int)], np.eye(int(y.max()))
        return {"above": levels[:, :-1], "below": levels[:, 1:], "gaps": np.diff(cuts)}
    return work.columns


def constant(work: Workload) -> float:
    """What the terms above leave out."""
    (family, _, p), c = FAMILIES[work.likelihood], work.columns
    y, wt = c["y"], c["wt"]
    match family:
        case "ordinal":
            rows = 0 * y
        case "weibull" if work.likelihood in JOINT:
            rows = c["event"] * np.log(y)
        case _ if work.likelihood in JOINT:
            rows = gammaln(y + 1)
        case "binomial":
            rows = gammaln(wt * y + 1) + gammaln(wt * (1 - y) + 1) - gammaln(wt + 1)
        case "poisson":
            rows = gammaln(y + 1)
        case "gamma":
            shape = 1 / p["dispersion"]
            rows = gammaln(shape) - shape * np.log(shape * y) + np.log(y)
        case "gaussian":
            rows = 0.5 * wt * (LOG_2PI + math.log(p["dispersion"]))
        case "negative_binomial":
            theta = p["theta"]
            rows = gammaln(theta) + gammaln(y + 1) - gammaln(y + theta) - theta * math.log(theta)
        case "inverse_gaussian":
            rows = 0.5 * (LOG_2PI + np.log(p["dispersion"] * y**3))
        case "beta":
            rows = np.log(y) + (1 - p["phi"]) * np.log1p(-y) - gammaln(p["phi"])
        case "student_t":
            ratio = gammaln(p["nu"] / 2) - gammaln((p["nu"] + 1) / 2)
            rows = wt * (ratio + 0.5 * math.log(p["nu"] * math.pi * p["sigma"] ** 2))
        case "weibull":
            rows = -c["event"] * (math.log(p["shape"]) + (p["shape"] - 1) * np.log(y))
        case _:
            rows = (1 - c["censored"]) * (0.5 * LOG_2PI + math.log(p["sigma"]))
    return float(np.sum(rows))
