"""`sumbound count`."""

import argparse
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from sumbound.cli.common import add_output_arguments, complain, print_json, write_report
from sumbound.errors import InputError, SumboundError

if TYPE_CHECKING:
    from sumbound.sums.driver.result import Result
    from sumbound.sums.problems.base import Problem

_COUNT_OPTIONS = ("time", "confidence", "methods", "samples", "seed", "jobs", "memory", "width")
_LOAD_OPTIONS = ("evidence", "format", "sample", "symmetric", "beta", "convention")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="a CNF, UAI, matrix or Ising file; may be compressed")
    add("--time", type=float, default=10, metavar="SECONDS", help="for each file (default 10)")
    add("--confidence", type=float, default=0.95, help="for both ends together (default 0.95)")
    add("--width", type=float, metavar="NATS", help="stop once the interval is this narrow")
    add("--method", dest="methods", action="append", metavar="NAME", help="run only this; may be repeated")
    add("--samples", type=int, metavar="K", help="the number of perturbed solves")
    add("--seed", type=int, metavar="N")
    add("--jobs", type=int, metavar="N", help="cores to use (default all)")
    add("--memory", type=float, metavar="GB", help="working memory (default 4, or half of what is free)")
    add("--cluster", metavar="ADDRESS", help="a Dask scheduler to do the work")
    add_output_arguments(parser)
    add("--competition", choices=["mcc", "uai"], help="print in that competition's format")
    add = parser.add_argument_group("reading").add_argument
    add("--evidence", metavar="FILE", help="for a UAI model (default: the .evid file beside it)")
    add("--no-evidence", dest="evidence", action="store_false", default=None, help="ignore that file")
    add("--evidence-sample", dest="sample", type=int, metavar="N", help="which record of the evidence")
    add("--format", help="cnf, uai, mtx, numpy, table, edges or ising, where the file does not tell")
    add("--symmetric", action=argparse.BooleanOptionalAction, help="whether an edge `i j` also gives `j i`")
    add("--beta", type=float, help="the inverse temperature of an Ising list")
    add("--convention", choices=["physics", "dimod"], help="attractive is J > 0 in physics, J < 0 in dimod")


@contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _show_progress(result: "Result") -> None:
    from sumbound.sums.driver.result import outward

    line = f"{result.seconds:6.1f} s  ln Z in {outward(result.ln_lower, result.ln_upper)}  width {result.width:.3g}"
    print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)


def _print(args: argparse.Namespace, name: str, problem: "Problem", result: "Result") -> None:
    from sumbound.cli import competitions

    if args.json:
        print_json({"file": name, **result.as_dict()})
    elif args.competition:
        print(competitions.FORMATS[args.competition](problem, result), flush=True)
    else:
        print(
            f"{name}: {problem!r}", *(f"  {line}" for line in repr(result).splitlines()), sep="\n", flush=True
        )


def run(args: argparse.Namespace) -> int:
    from sumbound import count, count_each, load
    from sumbound.sums.driver.options import Options

    if args.json and args.competition:
        raise InputError("choose one of --json and --competition")
    options: dict[str, Any] = {name: getattr(args, name) for name in _COUNT_OPTIONS}
    Options.checked(**options)
    results: dict[str, Result] = {}
    codes = [0]

    def problems() -> Iterator[tuple[str, "Problem"]]:
        for name in args.files:
            try:
                yield name, load(name, **{option: getattr(args, option) for option in _LOAD_OPTIONS})
            except (SumboundError, OSError) as error:
                codes.append(complain(error))

    def count_here(problem: "Problem") -> "Result | SumboundError":
        on_terminal = sys.stderr.isatty()
        try:
            return count(
                problem, cluster=args.cluster, progress=_show_progress if on_terminal else None, **options
            )
        except SumboundError as error:
            return error
        finally:
            print("\r\x1b[K" * on_terminal, end="", file=sys.stderr)

    with _terminate_as_interrupt():
        try:
            if args.cluster and len(args.files) > 1:
                named = list(problems())
                counted = count_each((problem for _, problem in named), cluster=args.cluster, **options)
                outcomes: Any = zip(named, counted, strict=True)
            else:
                outcomes = ((pair, count_here(pair[1])) for pair in problems())
            for (name, problem), outcome in outcomes:
                if isinstance(outcome, SumboundError):
                    codes.append(complain(outcome, about=name))
                    continue
                results[name] = outcome
                _print(args, name, problem, outcome)
                if outcome.stopped == "interrupt":
                    break
        except KeyboardInterrupt:
            codes.append(130)
    write_report(args, results)
    return 1 if 1 in codes else max(codes)
