"""Train a network of a few hundred bytes on 28x28 images, and certify its true error.

Usage: python examples/certificate.py DATA [-o OUT.sbn] [--steps N]
DATA is MNIST or Fashion-MNIST: an .npz file, or a folder of the published IDX files.
"""

import argparse

import torch
from torch import nn

from sumbound import nets


class Abs(nn.Module):
    """One filter then finds an edge of either sign, where ReLU needs two."""

    def forward(self, x):
        return x.abs()


def network():
    """Pooling costs almost no bits, and leaves few weights to store."""
    return nn.Sequential(
        *(nn.Conv2d(1, 6, 3), Abs(), nn.AvgPool2d(2)),
        *(nn.AvgPool2d(2), nn.Conv2d(6, 12, 3, bias=False), nn.ReLU()),
        *(nn.AvgPool2d(2), nn.Flatten(), nn.Linear(48, 10, bias=False)),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("-o", "--output", default="certified.sbn")
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.set_num_threads(1)  # The network is too small to gain from more.
    torch.manual_seed(args.seed)
    model = network()
    data = nets.load_data(args.data, model)
    nets.train_to_certify(model, data, args.steps, seed=args.seed).save(args.output)
    print(nets.certify(nets.load(args.output), data))


if __name__ == "__main__":
    main()
