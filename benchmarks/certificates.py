"""Certified errors, and how often a certificate misses.

Usage: python benchmarks/certificates.py [--mnist FILE] [--fashion FILE] [--synthetic RUNS]
Each file is anything that `--data` takes, with the splits train and test.
"""

import argparse
import json
import math
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from corpus import print_header, print_row
from torch import nn

from sumbound import nets
from sumbound.confidence import kl_upper
from sumbound.display import percent_up

EXAMPLE = Path(__file__).parents[1] / "examples" / "certificate.py"
# Lotfi et al. 2022, without a data-dependent prior.
RECORDS = {"mnist": 0.116, "fashion": 0.328}


def run(*words):
    """A Python command's output, and its CPU seconds."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    output = subprocess.run([sys.executable, *words], check=True, stdout=subprocess.PIPE).stdout
    return output, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def certified(name, data, folder):
    file = Path(folder, f"{name}.sbn")
    _, training = run(EXAMPLE, data, "-o", file)
    output, certifying = run("-m", "sumbound", "certify", file, "--data", data, "--json")
    found, network = json.loads(output), nets.load(file)
    model = network.module()
    test_error = nets.measure(model, nets.load_data(data, model, "test")).error
    shares = RECORDS[name], found["training_error"], test_error
    sizes = found["bits"], network.size, network.nonzeros
    bound = percent_up(found["error_bound"])
    return name, bound, *(f"{share:.2%}" for share in shares), *sizes, round(training), certifying


def synthetic(noise, examples, penalty, runs):
    """The label is the majority of 3 signs among 10, flipped with probability `noise`."""
    points = torch.cartesian_prod(*[torch.tensor([-1.0, 1.0])] * 10)
    chances = torch.where(points[:, :3].sum(1) > 0, 1 - noise, noise)
    rows = []
    for seed in range(runs):
        torch.manual_seed(seed)
        chosen = torch.randint(len(points), (examples,))
        data = points[chosen], chances[chosen].bernoulli()
        model = nn.Sequential(nn.Linear(10, 32, bias=False), nn.ReLU(), nn.Linear(32, 2, bias=False))
        network = nets.train_to_certify(model, data, 150, penalty, seed)
        found = nets.certify(network, data, 0.5)
        truth = torch.where(network.module()(points).argmax(1) == 1, 1 - chances, chances).mean().item()
        unpaid = kl_upper(found.training_error, math.log(2) / examples)
        rows.append((found.training_error, truth, found.error_bound, unpaid))
    training, truths, bounds, unpaid = np.transpose(rows)
    shares = (f"{share:.1%}" for share in (training.mean(), truths.mean(), bounds.min()))
    return (
        noise,
        examples,
        penalty,
        *shares,
        *(f"{(ends < truths).sum()}/{runs}" for ends in (bounds, unpaid)),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in RECORDS:
        parser.add_argument(f"--{name}", metavar="FILE")
    parser.add_argument("--synthetic", type=int, metavar="RUNS")
    args = parser.parse_args()
    if given := {name: getattr(args, name) for name in RECORDS if getattr(args, name)}:
        errors = "certified", "published record", "training error", "test error"
        print_header(
            "data", *errors, "bits paid", "file, bytes", "non-zeros", "training, CPU s", "certify, CPU s"
        )
        with tempfile.TemporaryDirectory() as folder:
            for name, data in given.items():
                print_row(*certified(name, data, folder))
    if args.synthetic:
        errors = "training error", "true error", "lowest bound"
        print_header("label noise", "examples", "penalty", *errors, "misses", "misses if the code were free")
        for setting in (0.1, 100, 0), (0.1, 20_000, 1), (0.5, 100, 0), (0.5, 20_000, 1):
            print_row(*synthetic(*setting, args.synthetic))
