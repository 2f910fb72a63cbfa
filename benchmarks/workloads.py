"""The simulated models and points that `compare.py` and `curvature.py` time."""

import math
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
HEADLINES = ["logit", "probit", "poisson"]
# Each likelihood's family, link and parameters.
FAMILIES: dict[str, tuple[str, str, dict[str, float]]] = {
    "logit": ("binomial", "logit", {}),
    "probit": ("binomial", "probit", {}),
    "poisson": ("poisson", "log", {}),
    "cloglog": ("binomial", "cloglog", {}),
    "cauchit": ("binomial", "cauchit", {}),
    "gamma-log": ("gamma", "log", {"dispersion": 0.5}),
    "gamma-inverse": ("gamma", "inverse", {"dispersion": 0.5}),
    "gaussian": ("gaussian", "identity", {"dispersion": 0.5}),
    "negative-binomial": ("negative_binomial", "log", {"theta": 2.5}),
    "inverse-gaussian": ("inverse_gaussian", "log", {"dispersion": 0.5}),
    "beta": ("beta", "logit", {"phi": 8.0}),
    "student-t": ("student_t", "identity", {"nu": 4.0, "sigma": 1.5}),
    "weibull": ("weibull", "log", {"shape": 1.5}),
    "tobit": ("tobit", "identity", {"sigma": 1.5}),
    "weighted-logit": ("binomial", "logit", {}),
    "grouped-logit": ("binomial", "logit", {}),
    "free-negative-binomial": ("negative_binomial", "log", {"theta": 2.5}),
    "free-weibull": ("weibull", "log", {"shape": 1.5}),
    "zero-inflated": ("zero_inflated_poisson", "log", {"zero": 0.3}),
    "ordinal": ("ordinal", "logit", {}),
}
# The likelihoods whose rows have several predictors, and their coefficients after those of `x`.
FURTHER = {
    "free-negative-binomial": [0.9],
    "free-weibull": [0.4],
    "zero-inflated": [-0.8, 0.3, -0.2, 0.1],
    "ordinal": [-1.5, -0.5, 0.5, 1.5],
}
# Logit models: rows, coefficients, and the lengths of the axes that have more than one value.
SHAPES = {
    "narrow": (25, 2, [2500, 4000]),
    "long": (20_000, 10, [3] * 10),
    "wide": (5000, 64, [10] * 5),
    "widest": (2000, 200, [10] * 4),
    "tall-1": (1_000_000, 20, []),
    "tall-16": (1_000_000, 20, [2] * 4),
}
NAMES = [*FAMILIES, *SHAPES]
# A GPU also does these from host memory to host memory.
FROM_HOST = [*HEADLINES, "tall-1", "tall-16"]
SAMPLE = 2000


@dataclass(frozen=True)
class Workload:
    likelihood: str
    x: Array
    precision: Array
    axes: list[list[float]]
    # `y`, `wt`, any further ones, and `z`, the design of a free parameter.
    columns: dict[str, Array] = field(default_factory=dict)

    def count(self) -> int:
        return math.prod(len(axis) for axis in self.axes)

    def points(self) -> Array:
        points, run = np.empty((self.count(), len(self.axes))), 1
        for k, axis in enumerate(self.axes):
            points.reshape(-1, len(axis), run, len(self.axes))[..., k] = np.array(axis)[:, None]
            run *= len(axis)
        return points

    def sample(self) -> list[int]:
        return sorted({*np.linspace(0, self.count() - 1, SAMPLE).astype(int).tolist()})


def respond(likelihood: str, eta: Array, random: np.random.Generator) -> dict[str, Array]:
    rows, (family, link, _) = len(eta), FAMILIES[likelihood]
    chance, wt = 1 / (1 + np.exp(-eta)), np.ones(len(eta))
    if likelihood == "grouped-logit":
        wt = random.integers(1, 40, rows).astype(float)
    if family == "binomial":
        y = random.binomial(wt.astype(int), chance) / wt
    elif family in ("poisson", "negative_binomial"):
        y = random.poisson(np.exp(eta)).astype(float)
    elif family == "zero_inflated_poisson":
        y = random.poisson(np.exp(eta)) * (random.random(rows) > 0.3).astype(float)
    elif family == "ordinal":
        y = np.searchsorted(FURTHER["ordinal"], eta + random.logistic(size=rows)).astype(float)
    elif family == "beta":
        y = np.clip(random.beta(8 * chance, 8 * (1 - chance)), 1e-3, 1 - 1e-3)
    elif link == "identity":
        y = eta + random.normal(size=rows)
    else:
        y = random.gamma(2.0, 0.5, rows) * (1 / eta if link == "inverse" else np.exp(eta))
    if likelihood == "weighted-logit":
        wt = random.uniform(0.5, 2.0, rows)
    further = {"weibull": "event", "tobit": "censored"}.get(family)
    flags = {further: (random.random(rows) < 0.4).astype(float)} if further else {}
    return {"y": y, "wt": wt, **flags}


@cache
def simulate(name: str, device: str) -> Workload:
    full_axes = 14 if device == "gpu" and name in HEADLINES else 12
    usual = [10] * 5 if name == "hessians" else [3] * full_axes
    rows, width, lengths = SHAPES.get(name, (297, 14, usual))
    likelihood, random = name if name in FAMILIES else "logit", np.random.default_rng(1)
    x = random.normal(size=(width, rows)).T
    x[:, 0] = 1.0
    centre = random.normal(scale=0.3 * min(1.0, math.sqrt(14 / width)), size=width)
    if likelihood == "gamma-inverse":
        centre[0] = 12.0
    precision = x.T @ x / rows
    axes = [[b] for b in centre.tolist()]
    for k, length in enumerate(lengths):
        axes[k] = (centre[k] + np.linspace(-0.2, 0.2, length)).tolist()
    columns = respond(likelihood, x @ centre, random)
    if further := FURTHER.get(name):
        precision = np.pad(precision, (0, len(further)))
        precision[width:, width:] = np.eye(len(further))
        axes += [[b] for b in further]
        columns |= {} if name == "ordinal" else {"z": x[:, : len(further)].copy()}
    return Workload(likelihood, x, (precision + precision.T) / 2, axes, columns)
