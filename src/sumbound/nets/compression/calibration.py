"""A whole network's counts at a given step, from its moments on calibration examples."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from sumbound.nets.compression import moments
from sumbound.nets.compression.counts import Counts, Layout, weight_layers
from sumbound.nets.compression.moments import Moments
from sumbound.nets.compression.quality import Judge
from sumbound.nets.compression.rounding import round_bias, round_layer
from sumbound.nets.graph import Graph, Node

FLOAT_PRECISION = 10
# Refitting holds every example's activations, and gathers moments anew for each step that is tried.
REFIT_ACTIVATIONS, REFIT_PRODUCTS = 2**27, 2e11


class Calibration:
    def __init__(self, graph: Graph, inputs: Sequence[Tensor], judge: Judge, rng: torch.Generator) -> None:
        self.graph, self.inputs, self.seed = graph, inputs, rng.initial_seed()
        self.examples = sum(map(len, inputs))
        self.moments = moments.gather(graph, inputs, judge, rng)
        self.layers = {node.tensors["weight"]: node for node in reversed(weight_layers(graph))}
        products = sum(
            m.inputs.samples * block.size for m in self.moments.values() for _, block in m.inputs.blocks
        )
        widest = max(math.prod(node.shape) for node in graph.nodes)
        self.refits = widest * self.examples <= REFIT_ACTIVATIONS and products <= REFIT_PRODUCTS

    def forecast(self) -> tuple[np.ndarray, ...]:
        """Rising steps, from lossless to empty, each with a rough size, number of paths and error."""
        shares, samples = [], []
        for key, found in self.moments.items():
            harms = np.abs(self._matrices(key) * found.inputs.scale[:, None] * found.outputs.scale[..., None])
            samples.append(
                np.quantile(harms.ravel()[:: 1 + 2 * (harms.size >> 17)], (np.arange(128) + 0.5) / 128)
            )
            shares.append(harms.size / 128)
        table, share = np.array(samples), np.array(shares)
        typical = math.sqrt(share @ np.square(table).sum(1) / share.sum() / 128) or 1.0
        steps = typical * np.exp2(np.arange(-20, 16, 1 / 8))
        ratios = table / steps[:, None, None]
        sizes = np.log2(1 + 4 * ratios**2).sum(2) @ share / 16
        paths = (np.floor(ratios / 2 + 0.5).sum(2) * share).max(1)
        return steps, sizes, paths, steps * np.sqrt(np.minimum(ratios**2, 1 / 12).sum(2) @ share)

    @torch.no_grad()
    def counts(self, step: float) -> dict[str, Counts]:
        rounded = {
            *self.layers,
            *(n.tensors["bias"] for n in self.layers.values() if moments.owns_bias(self.graph, n)),
        }
        others = {key: tensor for key, tensor in self.graph.tensors.items() if key not in rounded}
        counts = {key: Counts.of_floats(tensor, FLOAT_PRECISION) for key, tensor in others.items()}
        for layer, found in self._refitted(counts) if self.refits else self._unchanged():
            counts |= self._round(layer, found, step)
        return counts

    def _unchanged(self) -> Iterator[tuple[Node, Moments]]:
        return ((layer, self.moments[key]) for key, layer in self.layers.items())

    def _refitted(self, counts: dict[str, Counts]) -> Iterator[tuple[Node, Moments]]:
        """Run the two networks side by side. The caller adds each layer to `counts` before it is run."""
        rng = torch.Generator().manual_seed(self.seed)

        def advance(node: Node, pairs: list[tuple[list[Tensor], list[Tensor]]]) -> tuple:
            originals, smalls = ([*zip(*side, strict=True)] for side in zip(*pairs, strict=True))
            return [self.graph.apply(node, values) for values in originals], smalls

        small = self.graph
        for node, (originals, values) in self.graph.walk((self.inputs, values := [*self.inputs]), advance):
            if node.op == "input":
                continue
            key = node.tensors.get("weight", "")
            if key in self.layers and key not in counts:
                yield node, self._drifted(node, originals, [x for (x,) in values], rng)
            small = small.with_tensors(
                {k: counts[k].tensor().to(small.device) for k in node.tensors.values()}
            )
            # In place, since later nodes read this list as the small network's values.
            values[:] = [small.apply(node, inputs) for inputs in values]

    def _drifted(
        self, layer: Node, wanted: list[Tensor], inputs: list[Tensor], rng: torch.Generator
    ) -> Moments:
        found = self.moments[layer.tensors["weight"]]
        is_shared = sum(layer.tensors["weight"] in node.tensors.values() for node in self.graph.nodes) > 1
        if is_shared or len(found.inputs.blocks) > 1:
            return found
        if layer.inputs[0] in self._exact():
            return replace(found, drift=np.zeros(Layout.of(self.graph, layer).size))
        gram = moments.input_gram(self.graph, layer)
        drift, lag = torch.zeros((2, 1, 1, 1), dtype=torch.float64, device=self.graph.device)
        for x, output in zip(inputs, wanted, strict=True):
            rows, places = moments.patches(self.graph, layer, x, self.examples, rng)
            errors = moments.by_position(layer, output - self.graph.apply(layer, [x]))[places].double()
            drift = drift + errors.permute(1, 2, 0) @ rows.transpose(0, 1).double()
            lag = lag + errors.sum(0)[..., None]
            gram.add(rows)
        spread = gram.spread()
        product, mean = (total.cpu().numpy() / spread.samples for total in (drift, lag))
        return Moments(
            spread, found.outputs, product - mean * spread.mean[:, None], mean[..., 0] * gram.centred
        )

    def _exact(self) -> set[str]:
        """The nodes that no tensor comes before."""
        names: set[str] = set()
        for node in self.graph.nodes:
            if not node.tensors and names.issuperset(node.inputs):
                names.add(node.name)
        return names

    def _round(self, layer: Node, found: Moments, step: float) -> dict[str, Counts]:
        weight = self._matrices(key := layer.tensors["weight"])
        counts = {key: round_layer(Layout.of(self.graph, layer), weight, found, step)}
        if moments.owns_bias(self.graph, layer):
            shift = np.einsum("gjk,gk->gj", weight - counts[key].matrices(), found.inputs.mean)
            bias = self.graph.tensors[layer.tensors["bias"]].cpu().numpy()
            bias = bias + (shift if found.lag is None else shift + found.lag).ravel()
            counts[layer.tensors["bias"]] = round_bias(Layout(bias.shape), bias, found.outputs, step)
        return counts

    def _matrices(self, key: str) -> np.ndarray:
        return Layout.of(self.graph, self.layers[key]).matrices(self.graph.tensors[key]).cpu().numpy()
