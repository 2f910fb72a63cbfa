"""Times Hessians beside JAX, and algebra on batches beside PyTorch, and checks that they agree.

    python3 benchmarks/curvature.py --device cpu    (or gpu)

On the GPU, inputs and outputs stay on the device.
"""

import argparse
import os
import statistics
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import peers
import rust_side
from compare import milliseconds, run_envelope
from likelihoods import softplus
from workloads import Array, simulate

BATCHES = [(14, 100_000), (72, 5000)]
# Points in a block.
BLOCKS = {"cpu": [50, 250, 1000], "gpu": [20_000, 100_000]}
RUNS = 15


def median_seconds(run: Callable[[], Any]) -> float:
    run()
    return statistics.median(peers.seconds(run) for _ in range(RUNS))


def hessian_forms(jax: Any) -> dict[str, Callable[..., Any]]:
    """Each gives the values, the gradients and the Hessians of a block of points."""
    jnp, work = jax.numpy, simulate("hessians", "any")
    x, precision = jnp.asarray(work.x), jnp.asarray(work.precision)
    sign, (rows, width) = jnp.asarray(1 - 2 * work.columns["y"]), work.x.shape

    def f(b: Any) -> Any:
        return 0.5 * b @ precision @ b + jnp.sum(jnp.logaddexp(0.0, sign * (x @ b)))

    def by_hand(entries: Any) -> Callable[..., Any]:
        products = (x[:, :, None] * x[:, None, :]).reshape(rows, -1)[:, entries]
        prior = precision.reshape(-1)[entries]

        def block(b: Any) -> Any:
            values, chances = softplus(jnp, sign * (b @ x.T))
            pull, curvatures = b @ precision, chances * (1 - chances)
            value = values.sum(1) + 0.5 * (b * pull).sum(1)
            return value, (sign * chances) @ x + pull, curvatures @ products + prior

        return block

    return {
        "jax.hessian": jax.vmap(lambda b: (*jax.value_and_grad(f)(b), jax.hessian(f)(b))),
        "by hand, whole matrices": by_hand(np.arange(width**2)),
        "by hand, triangles": by_hand(np.flatnonzero(np.tri(width))),
    }


def time_form(jax: Any, form: Callable[..., Any], device: str) -> tuple[float, Array]:
    """Times at the best block size, with one caller for each of a CPU's cores."""
    work, callers = simulate("hessians", "any"), len(os.sched_getaffinity(0))
    points, pool, block = work.points(), ThreadPoolExecutor(callers), jax.jit(form)
    loop = jax.jit(lambda blocks: jax.lax.map(form, blocks))

    def runner(size: int) -> Callable[[], list[Any]]:
        blocks = points.reshape(-1, size, points.shape[1])
        if device == "gpu":
            resident = jax.device_put(list(blocks))
            return lambda: jax.block_until_ready([block(b) for b in resident])
        shares = jax.device_put(np.array_split(blocks, callers))
        return lambda: list(pool.map(lambda b: jax.block_until_ready(loop(b)), shares))

    runs = [runner(size) for size in BLOCKS[device]]
    best = min(runs, key=lambda run: min(peers.seconds(run) for _ in range(3)))
    parts = [np.concatenate(part).reshape(len(points), -1) for part in zip(*best(), strict=True)]
    return median_seconds(best), np.hstack(parts)[work.sample()]


def compare_hessians(options: argparse.Namespace) -> None:
    jax, width = peers.jax_on(options.device), simulate("hessians", "any").x.shape[1]
    routes: dict[str, dict[str, Any]] = {"hessians, from host to host": {"points": "host"}}
    if options.device == "gpu":
        resident: dict[str, dict[str, Any]] = {
            "the kernels of hessians, triangles": {"points": "resident"},
            "the same without tensor cores": {"points": "resident", "tensor_cores": False},
            "batch_hessians, whole matrices": {"points": "batch"},
        }
        routes = resident | routes
    ours = {
        name: run_envelope("hessians", options, task="hessians", runs=RUNS, **job)
        for name, job in routes.items()
    }
    print(f"Hessians of a 297 x 14 logit at 100,000 points, beside JAX {jax.__version__}")
    for name, answer in ours.items():
        print(f"  Envelope, {name}: {milliseconds(answer['seconds'])} ({answer['device']})")
    in_triangle = np.concatenate([np.ones(1 + width), np.tri(width).reshape(-1)]) > 0
    for name, form in hessian_forms(jax).items():
        seconds, results = time_form(jax, form, options.device)
        for answer in ours.values():
            own = np.array(answer["results"])
            own = own if own.shape == results.shape else own[:, in_triangle]
            np.testing.assert_allclose(own, results, rtol=1e-10, atol=1e-10)
        ratios = ", ".join(f"{seconds / answer['seconds']:.2g}" for answer in ours.values())
        print(f"  JAX, {name}: {milliseconds(seconds)}; ratios {ratios}", flush=True)


def compare_algebra(side: int, count: int, options: argparse.Namespace) -> None:
    import torch

    is_gpu, sample = options.device == "gpu", [0, count // 3, count - 1]
    arrays = np.random.default_rng(1).normal(size=(2, count, side, side))
    a, b = torch.from_numpy(arrays).to("cuda" if is_gpu else "cpu")
    operations = {"product": lambda: torch.bmm(a, b), "inverse": lambda: torch.linalg.inv(a)}
    job = {"task": "algebra", "device": options.device, "side": side, "runs": RUNS}
    with tempfile.TemporaryDirectory() as folder:
        for key, array in zip("ab", arrays, strict=True):
            np.ascontiguousarray(array.transpose(0, 2, 1)).tofile(Path(folder, key))
            job[key] = {"file": str(Path(folder, key))}
        for name, operation in operations.items():

            def finished(operation: Callable[[], Any] = operation) -> Any:
                result = operation()
                if is_gpu:
                    torch.cuda.synchronize()
                return result

            answer = rust_side.run(job | {"operation": name, "sample": sample}, options.binary)
            own, theirs = statistics.median(answer["seconds"]), median_seconds(finished)
            expected = finished()[sample].mT.cpu().numpy().reshape(len(sample), -1)
            np.testing.assert_allclose(answer["results"], expected, rtol=1e-9, atol=1e-9)
            print(
                f"{name}, {side} x {side} x {count:,}: {milliseconds(own)} ({answer['device']}); "
                f"PyTorch {torch.__version__} {milliseconds(theirs)}; ratio {theirs / own:.2g}",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=BLOCKS, default="cpu")
    parser.add_argument("--only", choices=["hessians", "algebra"])
    rust_side.add_option(parser)
    options = parser.parse_args()
    if options.only != "algebra":
        compare_hessians(options)
    for side, count in BATCHES if options.only != "hessians" else []:
        compare_algebra(side, count, options)


if __name__ == "__main__":
    main()
