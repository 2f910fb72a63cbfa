"""Measures the pilot's estimates, and how time and memory grow at ten times the usual size.

    python3 benchmarks/runtime.py --device cpu    (or gpu)

Each job is a logistic model on simulated data, in a process of its own.
"""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

import rust_side


class Job(NamedTuple):
    kind: str
    rows: int
    coefficients: int
    size: int

    def __str__(self) -> str:
        unit = "draws" if self.kind == "sample" else f"points ({self.kind})"
        return f"{self.rows:,} x {self.coefficients}, {self.size:,} {unit}"


LONG_JOBS = {
    "cpu": [
        Job("chunks", 297, 14, 20_000_000),
        Job("whole", 20_000, 10, 300_000),
        Job("sample", 297, 14, 2_000_000),
        Job("sample", 500, 20, 500_000),
    ],
    "gpu": [
        Job("chunks", 297, 14, 200_000_000),
        Job("whole", 200_000, 10, 6_000_000),
        Job("sample", 20_000, 14, 6_000_000),
        Job("sample", 2_000, 27, 6_000_000),
    ],
}
USUAL_JOBS = {
    "cpu": [Job("whole", 300, 6, 500_000), Job("chunks", 300, 6, 500_000)],
    "gpu": [Job("whole", 3000, 6, 5_000_000), Job("chunks", 3000, 6, 5_000_000)],
}
USUAL_DRAWS = Job("sample", 300, 6, 200_000)


def run(job: Job, device: str, binary: Path | None) -> dict[str, Any]:
    return rust_side.run(job._asdict() | {"task": "runtime", "device": device}, binary)


def report_pilot(device: str, binary: Path | None) -> None:
    for job in LONG_JOBS[device]:
        answer = run(job, device, binary)
        if answer["estimate"] is None:
            print(f"{job}: {answer['seconds']:.1f} s, which is too little work for a pilot")
            continue
        error = answer["estimate"] / answer["seconds"] - 1
        silence = f"at most {answer['longest_silence']:.2f} s between calls of the hook"
        print(f"{job}: {answer['seconds']:.1f} s, estimate {error:+.0%}; {silence}", flush=True)
    print(f"on {answer['device']}")


def report_growth(device: str, binary: Path | None) -> None:
    for usual in [*USUAL_JOBS[device], USUAL_DRAWS]:
        base = run(usual, device, binary)
        print(f"{usual}: {base['seconds']:.3f} s, peak {base['peak_bytes'] / 1e6:.0f} MB")
        fields = ["rows", "size"] if usual.kind == "sample" else ["rows", "coefficients", "size"]
        for field in fields:
            larger = run(usual._replace(**{field: 10 * getattr(usual, field)}), device, binary)
            time, memory = (larger[key] / base[key] for key in ("seconds", "peak_bytes"))
            print(f"  10 x {field}: {time:.1f} x the time, {memory:.1f} x the memory", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=LONG_JOBS, default="cpu")
    rust_side.add_option(parser)
    options = parser.parse_args()
    report_pilot(options.device, options.binary)
    report_growth(options.device, options.binary)


if __name__ == "__main__":
    main()
