"""Time xsampler beside its peers, and print the tables of docs/benchmarks.md."""

import argparse
import gc
import importlib.metadata
import os
import platform
from pathlib import Path

import blocks
import budgets
import changes
import constraints
import lengths
import loading
import mixing
import peers
import reader
import records
import scale
import seeds
import tokens
import updates
import waits
import watching

PARTS = {
    "peers": peers,
    "mixing": mixing,
    "loading": loading,
    "records": records,
    "lengths": lengths,
    "budgets": budgets,
    "constraints": constraints,
    "blocks": blocks,
    "reader": reader,
    "seeds": seeds,
    "tokens": tokens,
    "updates": updates,
    "changes": changes,
    "scale": scale,
    "waits": waits,
    "watching": watching,
}


def machine():
    info = Path("/proc/cpuinfo")
    models = [line for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    processor = models[0].split(": ")[1] if models else platform.machine()
    names = "numpy", "torch", "mindspore", "transformers", "pytorch-metric-learning", "grain", "pandas"
    found = {one.name: one.version for one in importlib.metadata.distributions()}
    versions = ", ".join(f"{name} {found[name]}" for name in (*names, "megatron-core", "lhotse") if name in found)
    return f"{processor}, {os.cpu_count()} cores; Python {platform.python_version()}, {versions}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=PARTS, help="run this part alone")
    parser.add_argument("--only", default="", help="run only the cases with this in their name")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--lengths", help="for the part on lengths: a file with one length a line")
    parser.add_argument("--max-tokens", type=int, default=512, help="the length of a row, for that file")
    args = parser.parse_args()
    print(machine())
    gc.freeze()  # or each collection would walk both frameworks
    for name in [args.part] if args.part else PARTS:
        PARTS[name].report(args.rounds, args.only, *(args.lengths, args.max_tokens) * (name == "lengths"))
