"""Measures what one declaration adds to its author's build: `python3 benchmarks/build_time.py`.

Each built-in declaration is copied into a crate of its own and compiled from scratch, without
incremental state. A crate with one plain function is the baseline.
"""

import os
import re
import statistics
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CRATE = ROOT / "target/build-time"
MANIFEST = f"""[package]
name = "author"
version = "0.0.0"
edition = "2024"
[dependencies]
envelope-rt = {{ path = "{(ROOT / "envelope-rt").as_posix()}" }}
[workspace]
"""
IMPORTS = "#![allow(unused)]\nuse envelope_rt::{Generator, family, nmath::*};\n"
DECLARATION = r"^#\[family\(\s*link = (\[.*?\]|\w+).*?pub fn (\w+).*?^}"
HELPER = r"^(?:use std::|const )[^\n]*\n|^fn .*?^}\n"
PROFILES = ("dev", "release")


def build_seconds(source: str, profile: str) -> float:
    command = ["cargo", "build", "--quiet", "--profile", profile]
    times = []
    for run in range(3):
        (CRATE / "src/lib.rs").write_text(f"{IMPORTS}{source}\n// {run}\n")
        start = time.perf_counter()
        subprocess.run(command, cwd=CRATE, env=os.environ | {"CARGO_INCREMENTAL": "0"}, check=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    (CRATE / "src").mkdir(parents=True, exist_ok=True)
    (CRATE / "Cargo.toml").write_text(MANIFEST)
    (CRATE / "Cargo.lock").write_text((ROOT / "Cargo.lock").read_text())
    baseline = {p: build_seconds("pub fn plain(y: f64) -> f64 { y }", p) for p in PROFILES}
    families = (ROOT / "envelope-rt/src/families.rs").read_text().replace("#[crate::", "#[")
    helpers = "".join(re.findall(HELPER, families, re.MULTILINE | re.DOTALL))
    for found in re.finditer(DECLARATION, families, re.MULTILINE | re.DOTALL):
        links = found[1].count(",") + 1
        source = f"use envelope_rt::families::*;\n{helpers}{found[0].replace('#[shard]', '')}"
        costs = [f"{p} {(build_seconds(source, p) - baseline[p]) / links:.2f}" for p in PROFILES]
        print(f"{found[2]:18} seconds per link: {', '.join(costs)}", flush=True)


if __name__ == "__main__":
    main()
