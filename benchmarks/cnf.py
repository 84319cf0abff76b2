"""`count` with defaults on the corpus's formulas, beside pyganak and `rademacher-published`.

Without a folder, it times reading and counting generated formulas of up to a million clauses.
"""

import argparse
import math
import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import corpus
import numpy as np

import sumbound

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from formulas import random_3sat

GANAK_IN_TIME = 7


def pyganak_alone(formula, answers):
    import pyganak

    sys.set_int_max_str_digits(0)
    start = time.monotonic()
    counter = pyganak.WeightedCounter() if formula.weighted else pyganak.Counter()
    counter.new_vars(formula.variables)
    counter.add_clauses(formula.clauses())
    if formula.projected:
        counter.set_sampling_set((np.flatnonzero(formula.shown) + 1).tolist())
    for row in np.flatnonzero(formula.ln_weights.any(axis=1)).tolist():
        for literal, ln_weight in zip((-row - 1, row + 1), formula.ln_weights[row], strict=True):
            counter.set_lit_weight(literal, math.exp(ln_weight))
    count = counter.count()
    answers.send(time.monotonic() - start if 0 < count < math.inf else None)


def pyganak_seconds(formula, limit):
    """None if it ran out of time, or its answer left the range of doubles."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=pyganak_alone, args=(formula, theirs))
    process.start()
    seconds = ours.recv() if ours.poll(limit) else None
    process.kill()
    process.join()
    return seconds


def timed(formula, **options):
    start = time.monotonic()
    result = sumbound.count(formula, **options)
    return result, time.monotonic() - start


def methods_of(result):
    return " / ".join(dict.fromkeys([result.lower_method, result.upper_method]))


def compare(args):
    names = "Formula", "ln Z", "Width", "Methods", "Seconds", "Holds", "pyganak's seconds", "Published width"
    corpus.print_header(*names)
    for entry in corpus.instances(args.folder, "cnf"):
        if entry.get("refuse") or not any(part in entry["name"] for part in args.only):
            continue
        if any(part in entry["name"] for part in args.skip):
            continue
        formula, options = corpus.load(args.folder, entry), {"time": args.time, "seed": args.seed}
        result, seconds = timed(formula, **options)
        ganak = published = ""
        if not args.no_peers:
            ganak = pyganak_seconds(formula, args.time) or "no answer"
            if ganak == "no answer" or ganak > GANAK_IN_TIME:
                published = sumbound.count(formula, methods=["rademacher-published"], **options).width
        corpus.print_row(
            entry["name"],
            f"{result.ln_lower:.2f}" + ("" if result.exact else f" to {result.ln_upper:.2f}"),
            "exact" if result.exact else result.width,
            methods_of(result),
            seconds,
            {True: "yes", False: "NO", None: ""}[corpus.holds(entry, result.ln_lower, result.ln_upper)],
            ganak,
            published,
        )
        if args.verbose:
            ends = {name: f"{lower:.1f} {upper:.1f}" for name, (lower, upper) in result.methods.items()}
            print(ends, *result.notes, file=sys.stderr)


def scale(args):
    names = "Clauses", "Seconds to read", "Seconds to count", "ln Z", "Methods", "Largest process, GB"
    corpus.print_header(*names)
    for clauses in args.clauses:
        generated = random_3sat(args.seed, clauses // 2, 2.0)
        with tempfile.TemporaryDirectory() as folder:
            rows = np.column_stack((generated.literals.reshape(-1, 3), np.zeros(clauses, int)))
            header = f"p cnf {generated.variables} {clauses}"
            np.savetxt(path := Path(folder, "formula.cnf"), rows, "%d", header=header, comments="")
            start = time.monotonic()
            formula = sumbound.load(path)
            reading = time.monotonic() - start
        result, seconds = timed(formula, time=args.time, seed=args.seed, memory=args.memory)
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
        ends = f"{result.ln_lower:,.0f} to {result.ln_upper:,.0f}"
        corpus.print_row(f"{clauses:,}", reading, seconds, ends, methods_of(result), peak)
        if args.verbose:
            print(dict(result.methods), *result.notes, file=sys.stderr)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="holds manifest.json")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the names to run")
    parser.add_argument("--skip", nargs="+", default=[], help="parts of the names to leave out")
    parser.add_argument("--clauses", nargs="+", type=int, default=[10**4, 10**5, 10**6])
    parser.add_argument("--time", type=float, default=10)
    parser.add_argument("--memory", type=float)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--verbose", action="store_true", help="print each method's own ends")
    args = parser.parse_args()
    sumbound.count(random_3sat(0, 200, 3.0), time=0.5)  # loads the compiled code
    compare(args) if args.folder else scale(args)


if __name__ == "__main__":
    main()
