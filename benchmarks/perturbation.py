"""The perturbation methods on public instances and on the paper's Ising sweep.

    python benchmarks/perturbation.py DATA corpus      # every instance, through the command
    python benchmarks/perturbation.py DATA widths      # ours against the published interval, at 5 solves
    python benchmarks/perturbation.py DATA published   # our published interval against the authors' means
    python benchmarks/perturbation.py DATA blocks      # each method's ends in equal time
    python benchmarks/perturbation.py DATA large       # a million spins, a million clauses, 10,000 rows

DATA is a folder with a manifest.json. `--only 0:20` takes a slice of the instances.
"""

import argparse
import json
import math
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import scipy.sparse
from corpus import geometric_mean, holds, instances, load, print_header, print_row
from lattices import ising, lattice_edges

import sumbound
from sumbound.experiments.ising import STRENGTHS, attractive_grid


def corpus(args, entries):
    print_header("instance", "seconds", "lower", "reference", "upper", "verdict")
    for entry in entries:
        command = [sys.executable, "-m", "sumbound", "count", Path(args.data, entry["file"]), "--json"]
        command += ["--method", args.method, "--time", str(args.time), "--seed", "0"]
        command += ["--evidence", Path(args.data, entry["evidence"])] if entry["evidence"] else []
        start = time.perf_counter()
        run = subprocess.run(command, capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - start
        if run.returncode:
            expected = run.returncode == 2 and "refuse" in entry
            print_row(entry["name"], seconds, "", "", "", "refused" if expected else f"FAILED: {run.stderr}")
            continue
        result = json.loads(run.stdout)
        lower, upper = float(result["ln_lower"]), float(result["ln_upper"])
        faults = {
            "NOT REFUSED": "refuse" in entry,
            "MISSED": holds(entry, lower, upper) is False,
            "INFINITE": entry["ln_z"] not in (None, -math.inf) and not math.isfinite(upper - lower),
            "LATE": seconds > args.time + 2,
        }
        verdict = [fault for fault, seen in faults.items() if seen] + result["notes"]
        reference = "" if entry["ln_z"] is None else f"{entry['ln_z']:.1f}"
        print_row(
            entry["name"], seconds, f"{lower:.1f}", reference, f"{upper:.1f}", "; ".join(verdict) or "ok"
        )


def _widths(problem, args, seed):
    return [
        sumbound.count(problem, args.time, methods=[method], samples=5, seed=seed).width
        for method in ("rademacher-published", "rademacher")
    ]


def widths(args, entries):
    print_header("problem", "published", "ours", "ratio")
    random, ratios = np.random.default_rng(0), []
    for strength in STRENGTHS:
        runs = [_widths(attractive_grid(7, strength, random), args, random.integers(2**32)) for _ in range(5)]
        published, ours = map(geometric_mean, zip(*runs, strict=True))
        ratios.append(published / ours)
        print_row(f"7x7, couplings up to {strength}", published, ours, ratios[-1])
    print_row("**Ising, geometric mean**", "", "", geometric_mean(ratios))
    ratios = []
    for entry in entries:
        if "weighted-rademacher" in entry["origin"].get("repo", ""):
            published, ours = _widths(load(args.data, entry), args, 0)
            # An exact answer would make the mean infinite.
            ratios.append(published / max(ours, 1))
            print_row(entry["name"], f"{published:.1f}", f"{ours:.1f}", ratios[-1])
    if ratios:
        print_row("**CNF, geometric mean**", "", "", geometric_mean(ratios))


def published(args, entries):
    print_header("instance", "estimate", "authors'", "z", "upper end", "authors'", "z")
    for entry in entries:
        if theirs := entry.get("published_k1"):
            problem, cells = load(args.data, entry), []
            runs = [
                sumbound.count(problem, args.time, 0.9004, ["rademacher-published"], samples=1, seed=seed)
                for seed in range(args.runs)
            ]
            for field, key in (("ln_estimate", "rademacher_estimate"), ("ln_upper", "rademacher_upper")):
                values = np.array([getattr(run, field) for run in runs])
                # The authors' figure is a mean of 100 runs, rounded.
                error = max(values.std(ddof=1) * math.sqrt(1 / args.runs + 1 / 100), 1e-3)
                cells += [
                    f"{values.mean():.1f}",
                    f"{theirs[key]:.1f}",
                    f"{(values.mean() - theirs[key]) / error:.1f}",
                ]
            print_row(entry["name"], *cells)


def blocks(args, entries):
    methods = ["rademacher", "gumbel", "block-gumbel"]
    print_header("problem", *methods)
    problems = {
        f"{side}x{side}, {'attractive' if attractive else 'mixed'}": ising(
            lattice_edges(side, side), 1.0, attractive, seed=0
        )
        for side, attractive in ((7, True), (20, True), (20, False))
    }
    problems |= {e["name"]: load(args.data, e) for e in entries if e["name"].startswith("Promedus_11")}
    for name, problem in problems.items():
        exact = sumbound.count(problem, 60, methods=["elimination"])
        ln_z = exact.ln_estimate if exact.exact else math.nan
        runs = [sumbound.count(problem, args.time, methods=[method], seed=0) for method in methods]
        print_row(name, *(f"{run.ln_lower - ln_z:+.1f}, {run.ln_upper - ln_z:+.1f}" for run in runs))


def _large_problems():
    random = np.random.default_rng(0)
    for attractive in (True, False):
        grid = ising(lattice_edges(1000, 1000), 1.0, attractive, seed=0)
        yield f"1000x1000 grid, {'attractive' if attractive else 'mixed'}", grid
    literals = random.integers(1, 400_001, (10**6, 3)) * random.choice([-1, 1], (10**6, 3))
    yield "a million clauses, 400,000 variables", sumbound.CNF(literals, 400_000)
    matrix = scipy.sparse.random_array((10_000, 10_000), density=1e-3, rng=random)
    yield "10,000 rows, 11 entries a row", sumbound.Permanent(matrix + scipy.sparse.eye_array(10_000))


def large(args, entries):
    print_header("problem", "seconds", "first narrowed at", "trivial ends", "ends")
    sumbound.count(ising(lattice_edges(3, 3), 1, True, 0), methods=[args.method], samples=1)
    for name, problem in _large_problems():
        start = time.perf_counter()
        result = sumbound.count(problem, args.time, methods=[args.method], seed=0)
        seconds = time.perf_counter() - start
        first, last = result.history[0], result.history[-1]
        narrowed = result.history[1].seconds if len(result.history) > 1 else "never"
        ends = [f"{moment.ln_lower:,.0f} to {moment.ln_upper:,.0f}" for moment in (first, last)]
        print_row(name, seconds, narrowed, *ends, *result.notes)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("table", choices=["corpus", "widths", "published", "blocks", "large"])
    parser.add_argument("--only", default=":", help="a slice of the manifest, as START:STOP")
    parser.add_argument("--time", type=float, default=10)
    parser.add_argument("--method", default="rademacher", help="for the corpus and large tables")
    parser.add_argument("--runs", type=int, default=20, help="for the published table")
    args = parser.parse_args()
    chosen = slice(*(int(end) if end else None for end in args.only.split(":")))
    globals()[args.table](args, list(instances(args.data))[chosen])


if __name__ == "__main__":
    main()
