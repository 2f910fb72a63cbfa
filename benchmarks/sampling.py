"""Times Envelope's sampler beside NumPyro's NUTS and nuts-rs, in effective draws per second.

    python3 benchmarks/sampling.py --device gpu --cases FOLDER    (or --device cpu)

The peers get every advantage: the posterior already whitened at its mode, a start there, a short
warm-up, and no charge for compilation. On a GPU, NumPyro runs many vectorised chains. A
sampler's effective draws are those of its worst coefficient. All means must agree.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import rust_side
from numpy.typing import NDArray
from numpyro.diagnostics import effective_sample_size
from numpyro.infer.hmc import hmc

Array = NDArray[np.float64]
DRAWS = {
    "gpu": {"cleveland-logit": 1_000_000, "anes96-logit20": 100_000, "simulated": 1_000},
    "cpu": {"cleveland-logit": 10_000, "anes96-logit": 10_000, "anes96-logit20": 1_000},
}
CHAINS = {"gpu": 8192, "cpu": 1}
# Shorter chains would leave the effective size too uncertain.
WARM_UP, SHORTEST = 100, 100
# This is enough for a whitened posterior. Vectorised chains all wait for the deepest tree.
TREE_DEPTH = 3


@dataclass(frozen=True)
class Logit:
    x: Array
    y: Array
    mean: Array
    precision: Array


@dataclass(frozen=True)
class Whitened:
    """In z, where b = centre + basis z, with each row signed by its outcome."""

    x: Array
    offset: Array
    prior_slopes: Array
    precision: Array
    centre: Array
    basis: Array


@dataclass(frozen=True)
class Chains:
    seconds: float
    draws: Array
    note: str

    def effective(self) -> float:
        return float(effective_sample_size(self.draws).min())


def load(name: str, folders: list[Path]) -> Logit | None:
    if name == "simulated":
        random = np.random.default_rng(1)
        x = np.column_stack([np.ones(2000), random.normal(size=(2000, 29))])
        chance = 1 / (1 + np.exp(-x @ random.normal(scale=0.3, size=30)))
        return Logit(x, 1.0 * (random.random(2000) < chance), np.zeros(30), np.eye(30) / 100)
    for folder in folders:
        if (folder / name).is_dir():
            case = json.loads((folder / name / "case.json").read_text())
            table = np.loadtxt(folder / name / "data.csv", delimiter=",", skiprows=1)
            prior = (np.array(case["prior"][key]) for key in ("mean", "precision"))
            return Logit(table[:, 3:], table[:, 0], *prior)
    return None


def whiten(model: Logit) -> Whitened:
    signed, centre = model.x * (2 * model.y - 1)[:, None], np.zeros(len(model.mean))
    for _ in range(30):
        miss = 1 / (1 + np.exp(signed @ centre))
        hessian = (signed.T * miss * (1 - miss)) @ signed + model.precision
        centre += np.linalg.solve(
            hessian, signed.T @ miss - model.precision @ (centre - model.mean)
        )
    basis = np.linalg.inv(np.linalg.cholesky(hessian)).T
    pull = basis.T @ model.precision
    slopes = pull @ (centre - model.mean)
    return Whitened(signed @ basis, signed @ centre, slopes, pull @ basis, centre, basis)


def run_numpyro(model: Whitened, draws: int, chains: int) -> Chains:
    def potential(z: jax.Array) -> jax.Array:
        prior = z @ (model.prior_slopes + 0.5 * model.precision @ z)
        return prior + jnp.sum(jnp.logaddexp(0.0, -(model.offset + model.x @ z)))

    start, step = hmc(potential, algo="NUTS")
    length = max(SHORTEST, -(-draws // chains))

    def chain(key: jax.Array) -> jax.Array:
        origin = jnp.zeros(len(model.centre))
        settings = {"step_size": 0.5, "adapt_mass_matrix": False, "max_tree_depth": TREE_DEPTH}
        state = start(origin, WARM_UP, rng_key=key, **settings)

        def advance(state: Any, _: None) -> tuple[Any, jax.Array]:
            state = step(state)
            return state, state.z

        return jax.lax.scan(advance, state, length=WARM_UP + length)[1][WARM_UP:]

    keys = jax.random.split(jax.random.PRNGKey(1), chains)
    compiled = jax.jit(jax.vmap(chain)).lower(keys).compile()
    began = time.perf_counter()
    z = np.asarray(compiled(keys))
    seconds = time.perf_counter() - began
    return Chains(seconds, model.centre + z @ model.basis.T, f"{chains} chains of {length}")


def run_nuts_rs(model: Whitened, draws: int, binary: Path | None) -> Chains:
    job: dict[str, Any] = {key: value.tolist() for key, value in vars(model).items()}
    job |= {"task": "nuts", "draws": draws, "warm_up": WARM_UP, "shortest": SHORTEST}
    with tempfile.NamedTemporaryFile() as file:
        answer = rust_side.run(job | {"file": file.name}, binary)
        z = np.fromfile(file.name).reshape(answer["chains"], -1, len(model.centre))
    note = f"{len(z)} chains of {z.shape[1]}"
    return Chains(answer["seconds"], model.centre + z @ model.basis.T, note)


def run_envelope(name: str, model: Logit, device: str, binary: Path | None) -> dict[str, Any]:
    draws = DRAWS[device][name]
    job: dict[str, Any] = {key: value.tolist() for key, value in vars(model).items()}
    job |= {"task": "sample", "family": "binomial", "link": "logit", "device": device}
    ours = rust_side.run(job | {"draws": draws, "runs": 1 if name == "simulated" else 5}, binary)
    seconds = statistics.median(ours["seconds"])
    print(f"{name}, {model.x.shape[0]} x {model.x.shape[1]}, {draws:,} draws")
    print(f"  Envelope {seconds:7.3f} s {draws / seconds:11,.0f} per s ({ours['device']})")
    counts = ", ".join(f"{ours[key]:,} {key}" for key in ("cells", "candidates", "evaluations"))
    memory = f"peak {(ours['peak_bytes'] or 0) / 1e6:.0f} MB"
    print(f"    {counts}; {memory}; cold start {ours['cold_start']:.1f} s", flush=True)
    return ours | {"draws": draws, "seconds": seconds}


def compare(
    name: str, model: Logit, ours: dict[str, Any], device: str, binary: Path | None
) -> None:
    whitened, draws, seconds = whiten(model), ours["draws"], ours["seconds"]
    print(f"{name}, by NUTS")
    peers = {
        "NumPyro": run_numpyro(whitened, draws, CHAINS[device]),
        "nuts-rs": run_nuts_rs(whitened, draws, binary),
    }
    for peer, chains in peers.items():
        effective = chains.effective()
        errors = np.array(ours["sds"]) * np.sqrt(1 / draws + 1 / effective)
        np.testing.assert_array_less(
            abs(chains.draws.mean(axis=(0, 1)) - ours["means"]), 5 * errors
        )
        rate = effective / chains.seconds
        ratio = f"Envelope is {draws / seconds / rate:.2g}x this"
        print(f"  {peer:8} {chains.seconds:7.3f} s {rate:11,.0f} per s ({chains.note}); {ratio}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=DRAWS, default="cpu")
    parser.add_argument("--cases", type=Path, help="a folder with cleveland-logit")
    parser.add_argument("--only", nargs="+", help="the jobs to run")
    rust_side.add_option(parser)
    options = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_platforms", "cuda" if options.device == "gpu" else "cpu")
    kind = jax.devices()[0].device_kind
    print(f"NumPyro {numpyro.__version__} and JAX {jax.__version__} on {kind}")
    folders = [rust_side.ROOT / "tests/data/cases", *filter(None, [options.cases])]
    done = []
    for name in options.only or DRAWS[options.device]:
        if model := load(name, folders):
            done.append((name, model, run_envelope(name, model, options.device, options.binary)))
        else:
            print(f"{name}: skipped, since --cases does not hold it")
    for name, model, ours in done:
        compare(name, model, ours, options.device, options.binary)


if __name__ == "__main__":
    main()
