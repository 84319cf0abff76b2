"""The path distribution's flow through each weight, and its marginal on each unit."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import torch
from torch import Tensor

from sumbound.nets.capacity.mass import masses
from sumbound.nets.graph import Graph, Node


@dataclass(frozen=True)
class Flows:
    """Each mapping is by node name, in float64.

    `weights` and `biases` have the shapes of `graph.edges(node)`; a convolution's are summed over positions.
    `marginals` and `ln_masses` (the path mass into each unit) have the node's shape.
    """

    ln_variation: float
    weights: dict[str, Tensor]
    biases: dict[str, Tensor]
    marginals: dict[str, Tensor]
    ln_masses: dict[str, Tensor]


@torch.inference_mode(False)
@torch.enable_grad()
def flows(
    graph: Graph,
    input_weights: Tensor | float = 1.0,
    units: Collection[str] | None = None,
    edges: bool = True,
) -> Flows:
    """The flow of an edge or unit is its value times the derivative of ln V by it: one backward pass.

    `units` names the nodes whose marginals are wanted (by default all). Without `edges`, only those are found.
    """
    leaves: dict[tuple[int, str], Tensor] = {}

    def tracked(node: Node) -> tuple[Tensor | None, Tensor | None]:
        with torch.no_grad():
            pair = [None if tensor is None else tensor.double().abs() for tensor in graph.edges(node)]
        for role, tensor in enumerate(pair):
            if tensor is not None and edges:
                leaves[role, node.name] = tensor.requires_grad_()
        return pair[0], pair[1]

    start = torch.as_tensor(input_weights, dtype=torch.float64).detach().clone().requires_grad_()
    kept = {}
    for node, mass in masses(graph, 1, start, tracked, precise=True):
        if units is None or node.name in units:
            kept[node.name] = mass
        ln_variation = mass
    total = ln_variation.ln_total()
    sources = [*leaves.values(), *(mass.values for mass in kept.values())]
    slopes = iter(_gradients(total, sources))
    found: list[dict[str, Tensor]] = [{}, {}]
    with torch.no_grad():
        for (role, name), leaf in leaves.items():
            found[role][name] = (leaf * next(slopes)).nan_to_num(0.0)
        marginals = {
            name: (next(slopes) * (1 if mass.logarithmic else mass.values)).nan_to_num(0.0)[0]
            for name, mass in kept.items()
        }
        return Flows(
            float(total), found[0], found[1], marginals, {name: m.ln()[0] for name, m in kept.items()}
        )


def _gradients(total: Tensor, sources: list[Tensor]) -> list[Tensor]:
    live = [source for source in sources if source.requires_grad] if total > -math.inf else []
    slopes = torch.autograd.grad(total, live, materialize_grads=True) if live else ()
    by_source = {id(source): slope for source, slope in zip(live, slopes, strict=True)}
    return [by_source[id(s)] if id(s) in by_source else torch.zeros_like(s) for s in sources]
