"""`count` with defaults beside pyGMs, on the corpus's UAI models or on generated wide ones."""

import argparse
import math
import time

import corpus
import lattices
import pygms_peer

import sumbound


def compare(name, graph, entry, args):
    start = time.monotonic()
    result = sumbound.count(graph, time=args.time, seed=args.seed)
    seconds = time.monotonic() - start
    lower, upper = pygms_peer.interval(graph, args.peer_time) if args.peer_time else (math.nan, math.nan)
    held = entry and corpus.holds(entry, result.ln_lower, result.ln_upper)
    corpus.print_row(
        name,
        f"{result.ln_estimate:.4f}",
        "exact" if result.exact else result.width,
        " / ".join(dict.fromkeys([result.lower_method, result.upper_method])),
        seconds,
        {True: "yes", False: "NO", None: ""}[held],
        "exact" if lower == upper else upper - lower,
        "; ".join(result.notes),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="holds manifest.json; without it, models are generated")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the names to run")
    parser.add_argument("--time", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--peer-time", type=float, default=10, help="0 leaves pyGMs out")
    args = parser.parse_args()
    if args.folder:
        entries = corpus.instances(args.folder, "uai")
        cases = ((entry["name"], corpus.load(args.folder, entry), entry) for entry in entries)
    else:
        cases = ((name, graph, None) for name, graph in lattices.wide_models(args.seed))
    corpus.print_header("Model", "ln Z", "Width", "Methods", "Seconds", "Holds", "pyGMs' width", "Notes")
    for name, graph, entry in cases:
        if any(part in name for part in args.only):
            compare(name, graph, entry, args)


if __name__ == "__main__":
    main()
