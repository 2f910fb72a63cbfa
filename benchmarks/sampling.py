"""Times Envelope's samplers beside their peers, in effective draws per second.

    python3 benchmarks/sampling.py --device gpu --method exact --cases FOLDER ...

The peers get every advantage: the posterior already whitened, a start at its centre, a short
warm-up, and no charge for compilation. Exact draws are compared by the peer's worst coefficient,
and chains by the worst of all means and squares on each side. All means must agree.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import jax
import markov_peers
import numpy as np
import numpyro
import rust_side
from markov_peers import Chains
from regressions import LINKS, Regression, load

LOGITS = ["cleveland-logit", "german-logit", "simulated"]
WIDE = [*LOGITS, "anes96-logit20", "churn-logit-collinear"]
# For each device and method, the models and their numbers of draws.
JOBS: dict[tuple[str, str], list[tuple[str, int]]] = {
    ("gpu", "exact"): [*((name, 1_000_000) for name in WIDE), ("simulated-wide", 10_000)],
    ("cpu", "exact"): [
        *((name, 40_000) for name in ["anes96-logit", *WIDE, "nmes-poisson-interactions"]),
        ("simulated-wide", 10_000),
        ("simulated-tall", 100),
        ("simulated-tall", 1_000_000),
    ],
    ("gpu", "chains"): [(name, 4_000_000) for name in [*LOGITS, "attrition-logit"]],
    ("cpu", "chains"): [(name, 40_000) for name in [*LOGITS, "attrition-logit"]],
}
# The peers would take minutes on these.
WITHOUT_PEERS = ["simulated-wide", "simulated-tall"]
NUMPYRO_CHAINS = 8192
HMC_CHAINS = 32_768


def run_envelope(model: Regression, draws: int, options: argparse.Namespace) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        job: dict[str, Any] = {"task": "sample", "device": options.device, "method": options.method}
        job |= {key: rust_side.saved(folder, key, getattr(model, key)) for key in ("x", "y")}
        job |= {"mean": model.mean.tolist(), "precision": model.precision.tolist()}
        job |= {"family": model.family, "link": LINKS[model.family], "file": f"{folder}/draws"}
        ours = rust_side.run(job | {"draws": draws, "runs": options.runs}, options.binary)
        seconds, warm_up = np.median(ours["times"][1:], axis=0)
        effective = float(draws)
        if chains := ours.get("chains"):
            saved = np.fromfile(job["file"]).reshape(len(model.mean), -1, chains["saved"]).T
            share = Chains(seconds, saved, "").effective(True) / saved[..., 0].size
            effective *= share
            print(f"    {chains}; {share:.2f} effective; warm-up {warm_up:.3f} s")
    # The peer on a GPU is timed after its warm-up too.
    timed = seconds - warm_up if options.device == "gpu" else seconds
    print(f"  Envelope {timed:7.3f} s {effective / timed:11,.0f} per s ({ours['device']})")
    counts = (
        f"{ours['candidates'] / draws:.1f} candidates per draw, {ours['evaluations']:,} evaluations"
    )
    memory = f"peak {(ours['peak_bytes'] or 0) / 1e6:.0f} MB"
    print(f"    {ours['method']}: {counts}; {memory}; first run {ours['times'][0][0]:.1f} s")
    return ours | {"effective": effective, "rate": effective / timed}


def run_peer(model: Regression, draws: int, options: argparse.Namespace) -> tuple[str, Chains]:
    if options.device == "cpu":
        return "nuts-rs", markov_peers.run_nuts_rs(model, draws, options.binary)
    if options.method == "exact":
        return "NumPyro", markov_peers.run_numpyro(model, draws, NUMPYRO_CHAINS)
    return "JAX HMC", markov_peers.run_tuned_hmc(model, HMC_CHAINS)


def compare(
    model: Regression, draws: int, ours: dict[str, Any], options: argparse.Namespace
) -> bool:
    """Prints the peer's rate, and returns whether its means agree with ours."""
    peer, chains = run_peer(model, draws, options)
    effective = chains.effective(options.method == "chains")
    means, sds = np.array(ours["moments"]).T
    errors = sds * np.sqrt(1 / ours["effective"] + 1 / effective)
    rate = effective / chains.seconds
    ratio = ours["rate"] / rate
    print(f"  {peer:8} {rate:11,.0f} per s ({chains.note}); Envelope is {ratio:.2f}x this")
    return bool(np.all(abs(chains.draws.mean(axis=(0, 1)) - means) < 5 * errors))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--method", choices=["exact", "chains"], default="exact")
    parser.add_argument(
        "--cases", type=Path, nargs="*", default=[], help="folders of further cases"
    )
    parser.add_argument("--only", nargs="+", help="the models to run")
    parser.add_argument("--runs", type=int, default=3, help="Envelope's timed runs")
    rust_side.add_option(parser)
    options = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_platforms", "cuda" if options.device == "gpu" else "cpu")
    kind = jax.devices()[0].device_kind
    print(f"NumPyro {numpyro.__version__} and JAX {jax.__version__} on {kind}")
    folders = [rust_side.ROOT / "tests/data/cases", *options.cases]
    differing = []
    for name, draws in JOBS[options.device, options.method]:
        if options.only and name not in options.only:
            continue
        model = load(name, folders, options.binary)
        if model is None:
            print(f"{name}: skipped, since no folder of --cases holds it")
            continue
        print(f"{name}, {model.x.shape[0]} x {model.x.shape[1]}, {draws:,} draws", flush=True)
        ours = run_envelope(model, draws, options)
        if name not in WITHOUT_PEERS and not compare(model, draws, ours, options):
            differing.append(name)
    if differing:
        sys.exit(f"The means differ for {', '.join(differing)}")


if __name__ == "__main__":
    main()
