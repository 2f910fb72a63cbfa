"""Times PSIS-LOO beside ArviZ's on the same draws: `python3 benchmarks/loo.py`.

ArviZ is given the matrix of log-likelihoods, whereas Envelope's time includes computing them.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import arviz
import numpy as np
import rust_side
from numpy.typing import NDArray

Array = NDArray[np.float64]
COEFFICIENTS = 10
DRAWS = 4000
ROWS = 20_000


def simulate(rows: int, draws: int) -> tuple[Array, Array, Array]:
    """Returns a logit's design and response, and draws from about its posterior."""
    random = np.random.default_rng(1)
    x = random.normal(size=(rows, COEFFICIENTS))
    truth = random.normal(size=COEFFICIENTS) / 3
    chance = 1 / (1 + np.exp(-x @ truth))
    y = (random.random(rows) < chance).astype(float)
    covariance = np.linalg.inv(x.T @ (x * (chance * (1 - chance))[:, None]))
    return x, y, random.multivariate_normal(truth, covariance, draws)


def ours(x: Array, y: Array, draws: Array, binary: Path | None) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        arrays = {"x": x, "y": y, "draws": draws}
        job = {name: rust_side.saved(folder, name, array) for name, array in arrays.items()}
        prior = {"mean": [0.0] * COEFFICIENTS, "precision": np.eye(COEFFICIENTS).tolist()}
        names = {"task": "loo", "family": "binomial", "link": "logit"}
        answer = rust_side.run(job | prior | names, binary)
    answer["seconds"] = statistics.median(answer["times"])
    peak = answer["peak_bytes"] / 1e6
    print(f"{len(draws):,} draws x {len(y):,} rows: {answer['seconds']:.2f} s, peak {peak:.0f} MB")
    return answer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    rust_side.add_option(parser)
    binary = parser.parse_args().binary
    x, y, draws = simulate(ROWS, DRAWS)
    answer = ours(x, y, draws, binary)

    values = -np.logaddexp(0, (draws @ x.T) * (1 - 2 * y))
    data = arviz.from_dict(posterior={"b": draws[None]}, log_likelihood={"y": values[None]})
    times = []
    for _ in range(3):
        start = time.perf_counter()
        peer = arviz.loo(data, pointwise=True, reff=1.0)
        times.append(time.perf_counter() - start)
    np.testing.assert_allclose(answer["pointwise"], peer.loo_i, atol=1e-8)
    np.testing.assert_allclose(answer["pareto_k"], peer.pareto_k, atol=1e-6)
    seconds = statistics.median(times)
    print(f"ArviZ {arviz.__version__}: {seconds:.1f} s, ratio {seconds / answer['seconds']:.1f}")

    for rows, count in [(10 * ROWS, DRAWS), (ROWS, 10 * DRAWS)]:
        ours(*simulate(rows, count), binary)


if __name__ == "__main__":
    main()
