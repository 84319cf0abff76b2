"""Bound a model count, an Ising model and a permanent; then train, measure and sample a small network."""

import numpy as np
import torch
from sklearn.datasets import load_digits

import sumbound
from sumbound import nets

random = np.random.default_rng(0)


def show(title, result):
    print(f"\n{title}\n{'-' * len(title)}\n{result}", flush=True)


def formula(variables=60, clauses=150):
    picks = [1 + random.choice(variables, 3, replace=False) for _ in range(clauses)]
    return sumbound.CNF(picks * random.choice([-1, 1], (clauses, 3)), variables=variables)


def spin_glass(spins=100):
    couplings = np.triu(random.normal(0, 0.03, (spins, spins)), 1)
    return sumbound.Ising(random.uniform(-1, 1, spins), couplings + couplings.T)


def trained_network(x, y):
    torch.manual_seed(0)
    layers = torch.nn.Linear(64, 32, bias=False), torch.nn.ReLU(), torch.nn.Linear(32, 10, bias=False)
    model = torch.nn.Sequential(*layers)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(300):
        optimiser.zero_grad()
        penalty = 0.05 * nets.ln_path_norm(model, (64,))
        (torch.nn.functional.cross_entropy(model(x), y) + penalty).backward()
        optimiser.step()
    return model.eval()


print("The first run compiles its numerical loops, which takes about half a minute.", flush=True)
show("Models of a random 3-CNF on 60 variables", sumbound.count(formula(), time=3, seed=0))
show("100 fully connected spins", sumbound.count(spin_glass(), time=3, seed=0))
matrix = sumbound.Permanent(random.random((60, 60)))
show("The permanent of a 60x60 matrix", sumbound.count(matrix, time=3, seed=0))

digits = load_digits()
x, y = torch.tensor(digits.data / 16, dtype=torch.float32), torch.tensor(digits.target)
train, test = slice(0, 1400), slice(1400, None)
model = trained_network(x[train], y[train])
show("A network trained on handwritten digits", nets.measure(model, (x[train], y[train])))
sampled = nets.sample(model, (x[train], y[train]), paths=10_000, seed=0)
show("10,000 of its paths", sampled)
for name, network in ("original", model), ("sampled", sampled.module()):
    accuracy = (network(x[test]).argmax(1) == y[test]).float().mean()
    print(f"Accuracy of the {name} network on new digits: {accuracy:.1%}")
