"""Bound a small network's path sum with `count`, and compare it with `nets.ln_path_norm`.

A path picks one unit in each layer, and its weight is a product over neighbouring picks.
So the sum over paths is the partition function of a chain of factors.
"""

import itertools

import torch
from torch import nn

import sumbound
from sumbound import nets


def path_problem(layers):
    """A variable for each layer of units. A layer's last state is the constant 1, where biases start."""
    tables = []
    for layer in layers:
        table = torch.block_diag(layer.weight, torch.ones(1, 1))
        table[:-1, -1] = layer.bias
        tables.append(table.detach().double().abs().T.numpy())
    tables[-1] = tables[-1][:, :-1]  # The constant is not an output.
    sizes = [len(tables[0]), *(table.shape[1] for table in tables)]
    return sumbound.FactorGraph(sizes, [((i, i + 1), table) for i, table in enumerate(tables)])


def main():
    torch.manual_seed(0)
    widths = [16, 24, 24, 24, 4]
    layers = [nn.Linear(before, after) for before, after in itertools.pairwise(widths)]
    model = nn.Sequential(*[part for layer in layers for part in (layer, nn.ReLU())])
    problem = path_problem(layers)

    print(f"ln_path_norm  {nets.ln_path_norm(model, widths[:1]).item():.6f}")
    print(f"count         {sumbound.count(problem).ln_estimate:.6f}")
    for method in ("rademacher", "gumbel"):
        result = sumbound.count(problem, methods=[method], samples=200, seed=0)
        print(f"{method:<12}  {result.ln_lower:.6f} to {result.ln_upper:.6f}")


if __name__ == "__main__":
    main()
