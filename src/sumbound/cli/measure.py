"""`sumbound measure`: path norms, capacity and bounds of one or more checkpoints."""

import argparse
from typing import TYPE_CHECKING

from sumbound.cli.common import add_output_arguments, check_outputs, complain, print_json, write_report
from sumbound.cli.networks import MODEL_HELP, add_data_arguments, on_device, read_data
from sumbound.errors import InputError, SumboundError

if TYPE_CHECKING:
    from sumbound.nets import Measurement


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("models", nargs="+", metavar="MODEL", help=f"{MODEL_HELP}, or an .sbn file")
    add(
        "--weights", nargs="+", action="extend", metavar="FILE", help="several for one model, or one for each"
    )
    add(
        "--untrained",
        action="store_true",
        help="a library's model with random weights, not its published ones",
    )
    add_data_arguments(parser, required=False)
    add("--q", type=float, default=1.0, help="which V_q and zeta_q, from 1 to inf (default: 1)")
    add("--confidence", type=float, default=0.95, help="of the bounds (default: 0.95)")
    add("--gamma", type=float, help="the margin of the bounds (default: the best for each)")
    add(
        "--input-range", type=float, metavar="R", help="a limit on the inputs' size that was known beforehand"
    )
    add("--norms", action="store_true", help="also the slow figures: operator norms, and the product's norms")
    add("--csv", metavar="OUT.csv", help="also write a row for each checkpoint")
    add_output_arguments(parser)


def run(args: argparse.Namespace) -> int:
    checkpoints = _checkpoints(args)
    if not (args.data or args.input_shape):
        raise InputError("give --data or --input-shape")
    sources = [name.rpartition(":")[0] for name in args.models]
    check_outputs([args.csv, args.report], [*args.models, *sources, *(args.weights or []), args.data])
    from sumbound.nets import Comparison

    results, code = {}, 0
    for label, (name, weights) in checkpoints.items():
        try:
            results[label], note = _measure(name, weights, args)
        except SumboundError as error:
            code = complain(
                error if len(checkpoints) == 1 or label in str(error) else InputError(str(error), label)
            )
            continue
        if args.json:
            print_json({"model": name, "weights": weights, "inputs": note, **results[label].fields()})
        elif len(checkpoints) == 1:
            print(label, *([f"inputs: {note}"] if note else []), results[label], sep="\n")
    if results and len(checkpoints) > 1 and not args.json:
        print(Comparison(results))
    if results and args.csv:
        Comparison(results).save_csv(args.csv)
    write_report(args, results)
    return code


def _checkpoints(args: argparse.Namespace) -> dict[str, tuple[str, str | None]]:
    if not args.weights:
        return {name: (name, None) for name in args.models}
    if len(args.models) == 1:
        return {weights: (args.models[0], weights) for weights in args.weights}
    if len(args.models) != len(args.weights):
        raise InputError("with several models, give one weight file for each")
    return {
        f"{name} {weights}": (name, weights) for name, weights in zip(args.models, args.weights, strict=True)
    }


def _measure(name: str, weights: str | None, args: argparse.Namespace) -> tuple["Measurement", str | None]:
    from sumbound import nets

    if name.lower().endswith(".sbn") and not weights:
        model = on_device(nets.load(name).module(), args)
    else:
        model = on_device(nets.load_model(name, weights, pretrained=not args.untrained), args)
    data = read_data(args, model, name) if args.data else None
    options = {key: getattr(args, key) for key in ("confidence", "gamma", "input_range", "norms")}
    shape = None if data else args.input_shape
    return nets.measure(model, data, args.q, input_shape=shape, **options), data.note if data else None
