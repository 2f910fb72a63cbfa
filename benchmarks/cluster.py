"""Times ranks of one thread each beside one process with as many threads, on one machine.

cargo build --release -p envelope-benchmarks --features mpi
python3 benchmarks/cluster.py --ranks 8
"""

import argparse
import json
import math
import os
import statistics
import subprocess
from pathlib import Path

import rust_side

WIDTH = 20
# Each kind of work, with its rows and its runs. Chains go through all rows at every step.
WORK = [
    ("evaluation", 4_000_000, 3),
    ("mode", 4_000_000, 3),
    ("exact draws", 4_000_000, 3),
    ("chains", 400_000, 1),
]
HEADING = """\
| Work | Rows | Threads | Ranks | Speed | Memory, threads | Memory, each rank | Share |
|---|--:|--:|--:|--:|--:|--:|--:|"""


def launch(binary: Path, job: str, ranks: int, threads: int) -> tuple[float, float, float]:
    """Returns the slowest rank's time, the largest peak of memory, and the result."""
    options = ["-n", str(ranks), "--allow-run-as-root", "--bind-to", "none"]
    variables = os.environ | {"RAYON_NUM_THREADS": str(threads)}
    text = subprocess.check_output(["mpirun", *options, binary, job], env=variables, text=True)
    answers = [json.loads(line) for line in text.splitlines()]
    seconds = max(statistics.median(answer["seconds"]) for answer in answers)
    return seconds, max(answer["peak_bytes"] for answer in answers), answers[0]["result"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=8)
    rust_side.add_option(parser)
    options = parser.parse_args()
    binary = (options.binary or rust_side.ROOT / "target/release/envelope-benchmarks").resolve()
    print(HEADING)
    for work, rows, runs in WORK:
        job = json.dumps({"work": work, "shape": [rows, WIDTH], "runs": runs})
        alone, whole, expected = launch(binary, job, 1, options.ranks)
        split, part, result = launch(binary, job, options.ranks, 1)
        # The evidence has a Monte Carlo error, and the other results only that of rounding.
        tolerance = 1e-5 if work in ("evaluation", "mode") else 0.1
        if not math.isclose(result, expected, rel_tol=0, abs_tol=tolerance):
            raise SystemExit(f"{work}: the ranks give {result}, and the threads {expected}")
        times = f"{alone:.2f} s | {split:.2f} s | {alone / split:.0%}"
        memory = f"{whole / 1e6:,.0f} MB | {part / 1e6:,.0f} MB | 1/{whole / part:.1f}"
        print(f"| {work} | {rows:,} | {times} | {memory} |", flush=True)


if __name__ == "__main__":
    main()
