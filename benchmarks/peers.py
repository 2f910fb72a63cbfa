"""JAX and torch.compile, in processes of their own, so that workloads can compile at once."""

import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from likelihoods import JOINT, TERMS, constant, prepared
from workloads import FAMILIES, FROM_HOST, HEADLINES, NAMES, Array, Workload, simulate

RUNS = 5
# Blocks of points have at most this many points times rows. A GPU needs large ones.
BLOCK_SIZES = {"cpu": [1 << 14, 1 << 16, 1 << 18, 1 << 24], "gpu": [1 << 26]}
# JAX also tries these for a GPU's headline rows. The larger takes all the points at once.
FURTHER_BLOCK_SIZES = [1 << 23, 1 << 31]


@dataclass(frozen=True)
class Candidate:
    name: str
    # Gives the values and the gradients of each block, once they are complete.
    run: Callable[[], list[Any]]
    is_from_host: bool = False


@dataclass(frozen=True)
class Timing:
    name: str
    seconds: float
    is_from_host: bool
    # At the workload's sample of points: the gradient, and then the value.
    results: Array


@cache
def jax_on(device: str) -> Any:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_platforms", "cuda" if device == "gpu" else "cpu")
    return jax


def library(arrays: Any, special: Any) -> Any:
    wanted = "exp expm1 log log1p abs where arctan concatenate".split()
    names = {name: getattr(arrays, name) for name in wanted}
    return SimpleNamespace(
        erfc=special.erfc, lgamma=special.lgamma, digamma=special.digamma, **names
    )


def two_products(work: Workload, xp: Any) -> Callable[..., Any]:
    parameters = FAMILIES[work.likelihood][2]

    def batch(b: Any, x: Any, precision: Any, columns: dict[str, Any]) -> Any:
        if work.likelihood in JOINT:
            values, gradients = JOINT[work.likelihood](xp, b, x, columns)
        else:
            terms, slopes = TERMS[work.likelihood](xp, b @ x.T, {**columns, **parameters})
            values, gradients = terms.sum(1), slopes @ x
        pull = b @ precision
        return values + 0.5 * (b * pull).sum(1), gradients + pull

    return batch


def by_autodiff(work: Workload, jax: Any) -> Callable[..., Any]:
    """The line of JAX that most would write."""
    jnp = jax.numpy
    nll = {
        "logit": lambda y, eta: jnp.logaddexp(0.0, (1 - 2 * y) * eta),
        "probit": lambda y, eta: -jax.scipy.special.log_ndtr((2 * y - 1) * eta),
        "poisson": lambda y, eta: jnp.exp(eta) - y * eta,
    }[work.likelihood]

    def f(b: Any, x: Any, precision: Any, columns: dict[str, Any]) -> Any:
        return 0.5 * b @ precision @ b + jnp.sum(nll(columns["y"], x @ b))

    return jax.vmap(jax.value_and_grad(f), in_axes=(0, None, None, None))


def block_points(work: Workload, size: int) -> int:
    """The largest divisor of the number of points that fits."""
    most = min(work.count(), max(1, size // len(work.x)))
    return next(points for points in range(most, 0, -1) if work.count() % points == 0)


def in_jax(name: str, device: str, points: Array, limits: list[int]) -> list[Candidate]:
    jax, work = jax_on(device), simulate(name, device)
    data = jax.device_put((np.ascontiguousarray(work.x), work.precision, prepared(work)))
    forms = {"JAX": two_products(work, library(jax.numpy, jax.lax))}
    if name in HEADLINES:
        forms["JAX autodiff"] = by_autodiff(work, jax)

    def on_gpu(form: str, blocks: Array) -> list[Candidate]:
        batch, resident = jax.jit(forms[form]), jax.device_put(list(blocks))

        def from_host() -> list[Any]:
            return jax.device_get([batch(block, *data) for block in blocks])

        label = f"{form}, blocks of {blocks.shape[1]}"
        run = Candidate(label, lambda: jax.block_until_ready([batch(b, *data) for b in resident]))
        is_timed_from_host = name in FROM_HOST and form == "JAX"
        return [run, Candidate(label, from_host, True)] if is_timed_from_host else [run]

    def on_cpu(form: str, blocks: Array) -> list[Candidate]:
        loop = jax.jit(lambda blocks, *data: jax.lax.map(lambda b: forms[form](b, *data), blocks))

        def with_threads(threads: int) -> Candidate:
            shares, pool = (
                jax.device_put(np.array_split(blocks, threads)),
                ThreadPoolExecutor(threads),
            )
            return Candidate(
                f"{form}, blocks of {blocks.shape[1]}, {threads} callers",
                lambda: list(pool.map(lambda b: jax.block_until_ready(loop(b, *data)), shares)),
            )

        # JAX spreads only large blocks over the cores by itself.
        cores = min(len(blocks), len(os.sched_getaffinity(0)))
        return [with_threads(n) for n in ({1, cores} if blocks.shape[1] == sizes[-1] else {cores})]

    sizes = sorted({block_points(work, size) for size in limits})
    make, width = on_gpu if device == "gpu" else on_cpu, points.shape[1]
    return [c for form in forms for n in sizes for c in make(form, points.reshape(-1, n, width))]


def in_torch(name: str, points: Array) -> list[Candidate]:
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    import torch

    torch._dynamo.config.recompile_limit = len(NAMES)
    work = simulate(name, "gpu")
    batch = torch.compile(two_products(work, library(torch, torch)), dynamic=False)
    columns = {key: torch.tensor(column).cuda() for key, column in prepared(work).items()}
    data = torch.tensor(work.x).contiguous().cuda(), torch.tensor(work.precision).cuda(), columns
    blocks = torch.from_numpy(points).split(block_points(work, BLOCK_SIZES["gpu"][0]))
    resident = [block.cuda() for block in blocks]

    def run() -> list[Any]:
        results = [batch(block, *data) for block in resident]
        torch.cuda.synchronize()
        return results

    def from_host() -> list[Any]:
        """Copies through pinned memory, so that the host's copies overlap the device's work."""
        results = [batch(block.pin_memory().cuda(non_blocking=True), *data) for block in blocks]
        pinned = [[part.to("cpu", non_blocking=True) for part in pair] for pair in results]
        torch.cuda.synchronize()
        whole = np.empty(len(points)), np.empty(points.shape)
        for parts, target in zip(zip(*pinned, strict=True), whole, strict=True):
            torch.cat(parts, out=torch.from_numpy(target))
        return [whole]

    candidates = [Candidate("torch.compile", run), Candidate("torch.compile", from_host, True)]
    return candidates if name in FROM_HOST else candidates[:1]


PREPARED: dict[str, list[Candidate]] = {}


def release_memory() -> None:
    """The other processes need the GPU's memory."""
    if "torch" in sys.modules:
        sys.modules["torch"].cuda.empty_cache()


def prepare(name: str, device: str) -> None:
    points = simulate(name, device).points()
    PREPARED[name] = in_jax(name, device, points, BLOCK_SIZES[device]) + (
        in_torch(name, points) if device == "gpu" else []
    )
    for candidate in PREPARED[name]:
        candidate.run()
    release_memory()


def seconds(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    kept = run()
    elapsed = time.perf_counter() - start
    del kept
    return elapsed


def sampled(work: Workload, blocks: list[Any]) -> Array:
    def on_host(part: Any) -> Array:
        return np.asarray(part.cpu() if hasattr(part, "cpu") else part)

    width, wanted, first, rows = len(work.axes), np.array(work.sample()), 0, []
    for values, gradients in blocks:
        count = math.prod(values.shape)
        own = wanted[(wanted >= first) & (wanted < first + count)] - first
        if len(own) > 0:
            slopes, values = on_host(gradients).reshape(-1, width), on_host(values).reshape(-1)
            rows.append(np.column_stack([slopes[own], values[own] + constant(work)]))
        first += count
    return np.concatenate(rows)


def timed(work: Workload, candidate: Candidate) -> Timing:
    results, first = sampled(work, candidate.run()), seconds(candidate.run)
    runs = 3 if first > 0.3 else RUNS if first > 0.003 else 10 * RUNS
    median = statistics.median(seconds(candidate.run) for _ in range(runs))
    return Timing(candidate.name, median, candidate.is_from_host, results)


def at_further_sizes(name: str) -> list[Timing]:
    """JAX keeps all the memory that it has asked for, so nothing else can run after this."""
    work, timings = simulate(name, "gpu"), []
    for size in FURTHER_BLOCK_SIZES:
        for candidate in in_jax(name, "gpu", work.points(), [size]):
            try:
                timings += [] if candidate.is_from_host else [timed(work, candidate)]
            except RuntimeError as error:
                if "RESOURCE_EXHAUSTED" not in str(error):
                    raise
                print(f"{name}, {candidate.name}: out of memory", file=sys.stderr)
    return timings


def measure(name: str, device: str) -> list[Timing]:
    """Times each peer at the block size that was fastest in one trial run of each size."""
    peers: dict[tuple[str, bool], list[Candidate]] = {}
    for candidate in PREPARED.pop(name):
        peers.setdefault((candidate.name.split(",")[0], candidate.is_from_host), []).append(
            candidate
        )
    timings = []
    for candidates in peers.values():
        best = min(candidates, key=lambda c: seconds(c.run)) if candidates[1:] else candidates[0]
        timings.append(timed(simulate(name, device), best))
    release_memory()
    return timings + (at_further_sizes(name) if device == "gpu" and name in HEADLINES else [])


def peak(device: str) -> tuple[str, float]:
    """The peers' versions, and the f64 operations per second of a large matrix product."""
    jax, size = jax_on(device), 8192 if device == "gpu" else 3000
    versions = f"JAX {jax.__version__}"
    if device == "gpu":
        import torch

        versions += f", PyTorch {torch.__version__}"
    square = (jax.numpy if device == "gpu" else np).full((size, size), 1 / 3)
    best = min(seconds(lambda: jax.block_until_ready(square @ square)) for _ in range(RUNS))
    return versions, 2 * size**3 / best


def bus(name: str) -> tuple[float, float]:
    """The time to copy the points in and the results out, from and to pinned memory.

    The first time is for one copy after the other, and the second is for both at once.
    """
    import torch

    work = simulate(name, "gpu")
    sizes = [work.count() * (len(work.axes) + more) for more in (0, 1)]
    points, results = (torch.ones(size, dtype=torch.float64, pin_memory=True) for size in sizes)
    pairs = [(points.cuda(), points), (results, results.cuda())]

    def copy(streams: list[Any]) -> None:
        for stream, (target, source) in zip(streams, pairs, strict=True):
            with torch.cuda.stream(stream):
                target.copy_(source, non_blocking=True)
        torch.cuda.synchronize()

    def median(streams: list[Any]) -> float:
        return statistics.median(seconds(lambda: copy(streams)) for _ in range(RUNS))

    first, second = torch.cuda.Stream(), torch.cuda.Stream()
    return median([first, first]), median([first, second])
