"""The posteriors that `sampling.py` draws from."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rust_side
from numpy.typing import NDArray

Array = NDArray[np.float64]
LINKS = {"binomial": "logit", "poisson": "log"}
# Simulated logits: their rows, their coefficients, and the sd of the true coefficients.
SIMULATED = {
    "simulated": (2000, 30, 0.3),
    "simulated-wide": (20_000, 100, 0.15),
    "simulated-tall": (1_000_000, 10, 0.3),
}


@dataclass(frozen=True)
class Regression:
    family: str
    x: Array
    y: Array
    mean: Array
    precision: Array


@dataclass(frozen=True)
class Whitened:
    """A posterior in z, where b = centre + basis z.

    A logit's rows are signed by their outcomes. A Poisson's counts are part of the prior's slopes.
    """

    x: Array
    offset: Array
    prior_slopes: Array
    precision: Array
    centre: Array
    basis: Array


def load(name: str, folders: list[Path], binary: Path | None) -> Regression | None:
    """A case's folder has a ready design, or a CSV file with the arguments of `envelope fit`."""
    if name in SIMULATED:
        rows, width, sd = SIMULATED[name]
        random = np.random.default_rng(1)
        x = np.column_stack([np.ones(rows), random.normal(size=(rows, width - 1))])
        chance = 1 / (1 + np.exp(-x @ random.normal(scale=sd, size=width)))
        y = 1.0 * (random.random(rows) < chance)
        return Regression("binomial", x, y, np.zeros(width), np.eye(width) / 100)
    folder = next((folder / name for folder in folders if (folder / name).is_dir()), None)
    if folder is None:
        return None
    case = json.loads((folder / "case.json").read_text())
    if "args" not in case:
        table = np.loadtxt(folder / "data.csv", delimiter=",", skiprows=1)
        prior = (np.array(case["prior"][key]) for key in ("mean", "precision"))
        return Regression(case["family"], table[:, 3:], table[:, 0], *prior)
    options = dict(zip(case["args"][::2], case["args"][1::2], strict=True))
    family = options["--family"]
    job = {"task": "design", "data": str(folder.resolve() / "data.csv")}
    job |= {"formula": options["--formula"], "family": family, "link": LINKS[family]}
    with tempfile.NamedTemporaryFile() as file:
        rows = rust_side.run(job | {"file": file.name}, binary)["rows"]
        table = np.fromfile(file.name).reshape(-1, rows).T
    width = table.shape[1] - 1
    precision = np.eye(width) / float(options["--prior-sd"]) ** 2
    return Regression(family, table[:, 1:], table[:, 0], np.zeros(width), precision)


def in_frame(model: Regression, centre: Array, basis: Array) -> Whitened:
    is_logit = model.family == "binomial"
    x = model.x * (2 * model.y - 1)[:, None] if is_logit else model.x
    pull = basis.T @ model.precision
    slopes = pull @ (centre - model.mean) - (0 if is_logit else basis.T @ (x.T @ model.y))
    return Whitened(x @ basis, x @ centre, slopes, pull @ basis, centre, basis)


def at_mode(model: Regression) -> Whitened:
    is_logit = model.family == "binomial"
    centre = np.zeros(len(model.mean))
    centre[0] = 0 if is_logit else np.log(model.y.mean())
    for _ in range(30):
        eta = model.x @ centre
        mean = 1 / (1 + np.exp(-eta)) if is_logit else np.exp(eta)
        hessian = (
            model.x.T * (mean * (1 - mean) if is_logit else mean)
        ) @ model.x + model.precision
        slopes = model.x.T @ (model.y - mean) - model.precision @ (centre - model.mean)
        centre += np.linalg.solve(hessian, slopes)
    return in_frame(model, centre, np.linalg.inv(np.linalg.cholesky(hessian)).T)
