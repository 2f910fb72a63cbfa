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


def constant(work: Workload) -> float:
    """What the terms above leave out."""
    (family, _, p), c = FAMILIES[work.likelihood], work.columns
    y, wt = c["y"], c["wt"]
    match family:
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
