"""Times Envelope beside JAX, checks that their answers agree, and prints the ratios.

    python3 benchmarks/compare.py --device cpu    (or gpu)

Both compute f and its gradient in f64, for 297 rows and 14 coefficients. On the GPU, inputs and
outputs stay on the device for both.
"""

import argparse
import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import rust_side
from jax.scipy.special import gammaln, log_ndtr
from numpy.typing import NDArray

ROWS, COEFFICIENTS, RUNS, SAMPLE = 297, 14, 7, 2000
# Of the 14 axes, this many have three values, and the others one.
FULL_AXES = {"cpu": 12, "gpu": 14}
# JAX's block sizes, as powers of three.
BLOCK_POWERS = {"cpu": range(5, 13), "gpu": range(8, 15)}
Array = NDArray[np.float64]


def logit(y: jax.Array, eta: jax.Array) -> jax.Array:
    return jnp.logaddexp(0.0, (1.0 - 2.0 * y) * eta)


def probit(y: jax.Array, eta: jax.Array) -> jax.Array:
    return -log_ndtr((2.0 * y - 1.0) * eta)


def poisson(y: jax.Array, eta: jax.Array) -> jax.Array:
    return jnp.exp(eta) - y * eta


LIKELIHOODS = {
    "logit": ("binomial", "logit", logit),
    "probit": ("binomial", "probit", probit),
    "poisson": ("poisson", "log", poisson),
}


@dataclass(frozen=True)
class Workload:
    name: str
    x: Array
    y: Array
    precision: Array
    axes: list[list[float]]

    def count(self) -> int:
        return math.prod(len(axis) for axis in self.axes)

    def points(self) -> Array:
        mesh = np.meshgrid(*self.axes, indexing="ij")
        return np.stack([axis.ravel(order="F") for axis in mesh], axis=1)

    def sample(self) -> list[int]:
        return [int(j) for j in np.linspace(0, self.count() - 1, SAMPLE)]


@dataclass(frozen=True)
class Result:
    seconds: float
    values: Array
    gradients: Array
    note: str
    peak_bytes: int | None = None


def simulate(name: str, full_axes: int, rows: int = ROWS) -> Workload:
    random = np.random.default_rng(1)
    x = random.normal(size=(rows, COEFFICIENTS))
    x[:, 0] = 1.0
    centre = random.normal(scale=0.3, size=COEFFICIENTS)
    eta = x @ centre
    is_count = name == "poisson"
    y = random.poisson(np.exp(eta)) if is_count else random.random(rows) < 1 / (1 + np.exp(-eta))
    precision = x.T @ x / rows
    axes = [[b - 0.2, b, b + 0.2] if k < full_axes else [b] for k, b in enumerate(centre.tolist())]
    return Workload(name, x, np.asarray(y, dtype=np.float64), (precision + precision.T) / 2, axes)


def median_seconds(run: Callable[[], Any]) -> float:
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        jax.block_until_ready(run())
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def run_jax(work: Workload, device: str) -> Result:
    """The fastest of jit(vmap(value_and_grad)) over the block sizes."""
    nll = LIKELIHOODS[work.name][2]
    x, y, precision = (jnp.asarray(array) for array in (work.x, work.y, work.precision))
    constant = jnp.sum(gammaln(y + 1.0)) if work.name == "poisson" else 0.0

    def f(b: jax.Array) -> jax.Array:
        return 0.5 * b @ precision @ b + jnp.sum(nll(y, x @ b)) + constant

    batch = jax.vmap(jax.value_and_grad(f))
    in_blocks = jax.jit(lambda blocks: jax.lax.map(batch, blocks))
    points, sample = work.points(), np.array(work.sample())

    def at_block_size(size: int) -> Result:
        is_whole = size == len(points)
        compiled = jax.jit(batch) if is_whole else in_blocks
        blocks = jnp.asarray(points if is_whole else points.reshape(-1, size, COEFFICIENTS))
        values, gradients = compiled(blocks)
        sampled = values.reshape(-1)[sample], gradients.reshape(-1, COEFFICIENTS)[sample]
        seconds = median_seconds(lambda: compiled(blocks))
        return Result(seconds, np.asarray(sampled[0]), np.asarray(sampled[1]), f"blocks of {size}")

    results = []
    for power in BLOCK_POWERS[device]:
        try:
            results.append(at_block_size(3**power))
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
    return min(results, key=lambda result: result.seconds)


def run_envelope(work: Workload, device: str, points: str, binary: Path | None) -> Result:
    family, link, _ = LIKELIHOODS[work.name]
    job = {
        "family": family,
        "link": link,
        "x": work.x.tolist(),
        "y": work.y.tolist(),
        "mean": [0.0] * COEFFICIENTS,
        "precision": work.precision.tolist(),
        "axes": work.axes,
        "device": device,
        "points": points,
        "runs": RUNS,
        "sample": work.sample(),
    }
    answer = rust_side.run(job, binary)
    values, gradients = np.array(answer["values"]), np.array(answer["gradients"])
    seconds = statistics.median(answer["seconds"])
    return Result(seconds, values, gradients, answer["device"], answer["peak_bytes"])


def compare(name: str, device: str, binary: Path | None) -> None:
    work = simulate(name, FULL_AXES[device])
    ours = {points: run_envelope(work, device, points, binary) for points in ("given", "grid")}
    peer = run_jax(work, device)
    print(f"{name}, {work.count():,} points: JAX {peer.seconds * 1e3:.1f} ms ({peer.note})")
    for points, result in ours.items():
        np.testing.assert_allclose(result.values, peer.values, rtol=1e-10)
        np.testing.assert_allclose(result.gradients, peer.gradients, rtol=1e-9, atol=1e-9)
        timing = f"{result.seconds * 1e3:.1f} ms, {peer.seconds / result.seconds:.1f}x JAX"
        print(f"  Envelope, {points:5}: {timing}; answers agree ({result.note})", flush=True)


def report_memory(binary: Path | None) -> None:
    for rows in (ROWS, 10 * ROWS):
        work = simulate("logit", 11, rows)
        peak = run_envelope(work, "cpu", "grid", binary).peak_bytes
        if peak is not None:
            results = work.count() * (COEFFICIENTS + 1) * 8
            sizes = f"peak {peak / 1e6:.0f} MB, of which results {results / 1e6:.0f} MB"
            print(f"memory, {rows} rows x {work.count():,} points: {sizes}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=FULL_AXES, default="cpu")
    parser.add_argument("--families", nargs="+", choices=LIKELIHOODS, default=["logit"])
    rust_side.add_option(parser)
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_platforms", "cuda" if options.device == "gpu" else "cpu")
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}; median of {RUNS} runs")
    for name in options.families:
        compare(name, options.device, options.binary)
    if options.device == "cpu":
        report_memory(options.binary)


if __name__ == "__main__":
    main()
