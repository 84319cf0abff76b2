"""What the benchmarks of sums share: the manifest of public instances, and Markdown tables."""

import json
import math
from pathlib import Path

import sumbound


def instances(folder, kind=None):
    """The entries of folder/manifest.json, with `ln_z` as a float or None."""
    for entry in json.loads(Path(folder, "manifest.json").read_text()):
        if kind in (None, entry["kind"]):
            yield {**entry, "ln_z": None if entry["ln_z"] is None else float(entry["ln_z"])}


def load(folder, entry):
    evidence = entry["evidence"] and Path(folder, entry["evidence"])
    return sumbound.load(Path(folder, entry["file"]), evidence=evidence)


def holds(entry, ln_lower, ln_upper):
    """Whether the ends hold the reference, within its tolerance; None if there is no reference."""
    if entry["ln_z"] is None:
        return None
    return ln_lower - entry["tolerance"] <= entry["ln_z"] <= ln_upper + entry["tolerance"]


def geometric_mean(values):
    values = list(values)
    return math.exp(sum(map(math.log, values)) / len(values))


def print_row(*cells):
    print(
        "|",
        " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def print_header(*names):
    print_row(*names)
    print_row(*["---"] * len(names))
