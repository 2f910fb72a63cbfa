"""Times Envelope beside its peers, checks that their answers agree, and prints a table.

    python3 benchmarks/compare.py --device cpu    (or gpu)

All compute f and its gradient in f64. On the GPU, inputs and outputs stay on the device, except in
the rows that say "host", "reused" or "pinned".
"""

import argparse
import itertools
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import peers
import rust_side
from workloads import FAMILIES, FROM_HOST, HEADLINES, NAMES, SHAPES, Array, simulate

BASELINES: dict[str, dict[str, Any]] = {
    "plain kernel": {"task": "plain"},
    "no tensor cores": {"tensor_cores": False},
}
HEADING = """\
| Device | Model | Points | Time | Peer | Ratio | Of peak | Memory | Cold start |
|---|---|---|--:|--:|--:|--:|--:|--:|"""


def run_envelope(name: str, options: argparse.Namespace, **more: Any) -> dict[str, Any]:
    work = simulate(name, options.device)
    family, link, parameters = FAMILIES[work.likelihood]
    with tempfile.TemporaryDirectory() as folder:
        saved = partial(rust_side.saved, folder)
        columns = {key: saved(key, column) for key, column in work.columns.items()}
        job = {
            "family": family,
            "link": link,
            "parameters": parameters,
            "x": saved("x", work.x),
            "y": columns.pop("y"),
            "predictors": {name: columns.pop("z") for name in parameters if "z" in columns},
            "columns": columns,
            "mean": [0.0] * len(work.axes),
            "precision": work.precision.tolist(),
            "axes": work.axes,
            "device": options.device,
            "runs": 7 if work.count() > 100 else 51,
            "sample": work.sample(),
        }
        answer = rust_side.run(job | more, options.binary)
    return answer | {"seconds": statistics.median(answer["seconds"])}


def check(ours: dict[str, Any], theirs: Array) -> None:
    results = np.array(ours["results"])
    np.testing.assert_allclose(results[:, -1], theirs[:, -1], rtol=1e-10)
    np.testing.assert_allclose(results, theirs, rtol=1e-9, atol=1e-9)


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f} ms" if seconds >= 0.1 else f"{seconds * 1e3:#.3g} ms"


def compare(
    name: str, timings: list[peers.Timing], peak: float, options: argparse.Namespace
) -> list[dict[str, Any]]:
    work, is_gpu = simulate(name, options.device), options.device == "gpu"
    kinds = ["given"] + ["grid"] * (name in HEADLINES) + ["host"] * (is_gpu and name in FROM_HOST)
    kinds += ["reused", "pinned"] * (is_gpu and name in HEADLINES)
    label = "logit, {:,} x {}".format(*work.x.shape) if name in SHAPES else name
    rows = []
    for kind in kinds:
        one_point = (name, kind, is_gpu) == ("logit", "given", False)
        ours = run_envelope(name, options, points=kind, one_point=one_point)
        is_from_host = kind not in ("given", "grid")
        rivals = [timing for timing in timings if timing.is_from_host == is_from_host]
        for rival in rivals:
            check(ours, rival.results)
        peer, seconds = min(rivals, key=lambda rival: rival.seconds), ours["seconds"]
        memory = ours["device_bytes"] if is_gpu and not is_from_host else ours["peak_bytes"] or 0
        cells = [
            options.device.upper(),
            label,
            f"{work.count():,} {kind}",
            milliseconds(seconds),
            milliseconds(peer.seconds) + (" T" if "torch" in peer.name else ""),
            f"{peer.seconds / seconds:.1f}",
            f"{4 * work.x.size * work.count() / seconds / peak:.0%}",
            f"{memory / 1e6:,.0f} MB",
            f"{max(0.0, ours['first_seconds'] - seconds):.1f} s" if is_gpu else "",
        ]
        print("| " + " | ".join(cells) + " |", flush=True)
        others = {rival.name: rival.seconds for rival in rivals}
        rows.append({"name": name, "label": label, "points": kind, "device": ours["device"]})
        rows[-1] |= {"seconds": seconds, "ratio": peer.seconds / seconds, "others": others}
        if one_point:
            share = {"share of the batch": seconds / work.count()}
            others |= dict(zip(["evaluate_one", "one row"], ours["one_point"], strict=True)) | share
    if is_gpu and name in HEADLINES:
        for baseline, job in BASELINES.items():
            answer = run_envelope(name, options, points="given", **job)
            check(answer, timings[0].results)
            rows[0]["others"][baseline] = answer["seconds"]
    return rows


def prepare_or_report(name: str) -> None:
    try:
        peers.prepare(name, "gpu")
    except Exception:
        traceback.print_exc()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES, metavar="WORKLOAD")
    parser.add_argument("--json", type=Path, help="where to save the rows, for chart.py")
    rust_side.add_option(parser)
    options = parser.parse_args()
    # The headlines come last, since JAX's largest blocks need the other workloads' memory.
    names, device = sorted(options.only, key=HEADLINES.__contains__), options.device

    # For a GPU, compiling takes longer than timing, so it is all done first and at once.
    cores = max(1, len(os.sched_getaffinity(0)) * 3 // 4) if device == "gpu" else 1

    def start() -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    # A headline has a process to itself. Each ends after its last workload, which frees memory.
    shared = itertools.cycle([start() for _ in range(max(1, cores - len(HEADLINES)))])
    worker = {name: start() if name in HEADLINES else next(shared) for name in names}
    last_workload = {process: name for name, process in worker.items()}
    if device == "gpu":
        wait([worker[name].submit(prepare_or_report, name) for name in names])
    # NVIDIA's own cache of programs would hide the cold start.
    os.environ["CUDA_CACHE_DISABLE"] = "1"
    versions, peak = worker[names[0]].submit(peers.peak, device).result()
    print(f"{versions}; a large matrix product reaches {peak / 1e9:,.0f} GFLOP/s")
    if device == "gpu" and names[-1] in HEADLINES:
        in_turn, at_once = map(milliseconds, worker[names[0]].submit(peers.bus, names[-1]).result())
        print(f"The bus moves a headline's numbers in {in_turn}, or in {at_once} both ways at once")
    print(f"\n{HEADING}")
    rows, failed = [], []
    for name in names:
        if device == "cpu":
            worker[name].submit(peers.prepare, name, device).result()
        timings = worker[name].submit(peers.measure, name, device)
        if last_workload[worker[name]] == name:
            worker[name].shutdown()
        try:
            rows += compare(name, timings.result(), peak, options)
        except Exception:
            traceback.print_exc()
            failed.append(name)
        if options.json:
            options.json.write_text(json.dumps(sorted(rows, key=lambda r: NAMES.index(r["name"]))))
    print(f"\nEnvelope ran on {rows[0]['device']}. All that was timed, in ms:")
    for row in rows:
        others = "; ".join(f"{key} {seconds * 1e3:.4g}" for key, seconds in row["others"].items())
        print(f"{row['name']}, {row['points']}: {others}")
    if failed:
        sys.exit(f"These failed, or their answers differ: {', '.join(failed)}")


if __name__ == "__main__":
    main()
