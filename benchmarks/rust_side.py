"""Sends a job to the benchmarks' Rust program."""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parent.parent


def add_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--binary", type=Path, help="a built envelope-benchmarks, to skip cargo")


def saved(folder: str, name: str, array: NDArray[np.float64]) -> dict[str, Any]:
    """Writes an array for a job, column by column."""
    array.T.tofile(Path(folder, name))
    return {"file": str(Path(folder, name)), "rows": len(array)}


def run(job: dict[str, Any], binary: Path | None) -> dict[str, Any]:
    by_cargo = ["cargo", "run", "--quiet", "--release", "--package", "envelope-benchmarks"]
    command = [str(binary.resolve())] if binary else by_cargo
    return json.loads(subprocess.check_output(command, input=json.dumps(job), text=True, cwd=ROOT))
