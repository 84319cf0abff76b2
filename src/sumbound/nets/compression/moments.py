"""What data say about a layer: how its inputs vary together, and how much each of its outputs matters."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from sumbound.nets.compression.counts import Layout, weight_layers
from sumbound.nets.compression.quality import Judge
from sumbound.nets.graph import Graph, Node

# Wider layers are split into blocks that are taken to be uncorrelated.
INPUT_BLOCK, OUTPUT_BLOCK = 4608, 1024
PATCHES = 2**15
_BAND, _BUFFERED = 512, 2048


@dataclass(frozen=True)
class Spread:
    """Second moments about `mean`, by group: the root of each one's own, and blocks of correlations."""

    mean: NDArray[np.float64]
    scale: NDArray[np.float64]
    blocks: list[tuple[slice, NDArray[np.float32]]]
    samples: int


class Gram:
    """Gathers a `Spread` from rows of shape (groups, width), in float32 whatever their scale."""

    def __init__(self, block: int, centred: bool = False) -> None:
        self.block, self.centred, self.samples = block, centred, 0
        self._waiting: list[Tensor] = []
        self._sums: list[tuple[slice, Tensor]] = []

    def add(self, rows: Tensor) -> None:
        self._waiting.append(rows)
        if sum(map(len, self._waiting)) >= _BUFFERED:
            self._flush()

    def spread(self, total: float | None = None) -> Spread:
        """Sums are divided by `total`, which by default is the number of rows."""
        self._flush()
        offset = self._total / self.samples * self.centred
        scales, blocks = [], []
        for part, upper in self._sums:
            gram = upper.triu_() + upper.triu(1).mT
            gram -= self.samples * offset[:, part, None] * offset[:, None, part]
            roots = gram.diagonal(dim1=1, dim2=2).clamp(min=0).sqrt()
            roots *= roots > 1e-6 * math.sqrt(self.samples)
            inverse = roots.reciprocal().nan_to_num(posinf=0.0)
            blocks.append((part, gram.mul_(inverse[:, None]).mul_(inverse[..., None]).cpu().numpy()))
            scales.append(roots)
        scale = torch.cat(scales, 1).double() * self._unit / math.sqrt(total or self.samples)
        mean = self._origin.double() + offset.double() * self._unit
        self._sums = []
        return Spread(mean.cpu().numpy(), scale.cpu().numpy(), blocks, self.samples)

    def _flush(self) -> None:
        if not self._waiting:
            return
        rows, self._waiting = torch.cat(self._waiting), []
        if not self.samples:
            self._start(rows)
        rows = rows.sub_(self._origin).div_(self._unit)
        self.samples += len(rows)
        self._total += rows.sum(0)
        for part, upper in self._sums:
            block = rows[..., part].transpose(0, 1)
            for start in range(0, block.shape[2], _BAND):
                band = slice(start, start + _BAND)
                upper[:, band, start:] += block[..., band].mT @ block[..., start:]

    def _start(self, rows: Tensor) -> None:
        _, groups, width = rows.shape
        tops = rows.abs().amax(0)
        self._unit = tops.where(tops > 0, tops.max().clamp(min=1e-30))
        self._origin = rows.mean(0) * self.centred
        self._total = torch.zeros_like(tops)
        size = math.ceil(width / math.ceil(width / self.block))
        parts = [slice(start, min(start + size, width)) for start in range(0, width, size)]
        self._sums = [(p, rows.new_zeros(groups, p.stop - p.start, p.stop - p.start)) for p in parts]


@dataclass(frozen=True)
class Moments:
    """`drift` is the covariance of the inputs with the error that they bring to the outputs; `lag` its mean."""

    inputs: Spread
    outputs: Spread
    drift: NDArray[np.float64] | None = None
    lag: NDArray[np.float64] | None = None


def owns_bias(graph: Graph, layer: Node) -> bool:
    uses = Counter(key for node in graph.nodes for key in node.tensors.values())
    return "bias" in layer.tensors and all(uses[key] == 1 for key in layer.tensors.values())


def input_gram(graph: Graph, layer: Node) -> Gram:
    # An input's mean is left to the bias, but a transposed convolution's share of it varies with position.
    return Gram(INPUT_BLOCK, owns_bias(graph, layer) and layer.op != "conv_transpose")


@torch.inference_mode(False)
@torch.enable_grad()
def gather(graph: Graph, inputs: Sequence[Tensor], judge: Judge, rng: torch.Generator) -> dict[str, Moments]:
    """Each weight's moments, by its key, from one pass forward and one back."""
    firsts = {node.tensors["weight"]: node for node in reversed(weight_layers(graph))}
    layers = [
        n
        for n in weight_layers(graph)
        if Layout.of(graph, n) == Layout.of(graph, firsts[n.tensors["weight"]])
    ]
    grams = {key: (input_gram(graph, node), Gram(OUTPUT_BLOCK)) for key, node in firsts.items()}
    examples = sum(map(len, inputs))
    outputs: dict[str, Tensor] = {}

    def watch(node: Node, values: list[Tensor]) -> Tensor:
        output = graph.apply(node, values)
        if node in layers:
            outputs[node.name] = output if output.requires_grad else output.requires_grad_()
            rows, _ = patches(graph, node, values[0].detach(), examples, rng)
            grams[node.tensors["weight"]][0].add(rows)
        return output

    for x in inputs:
        for _, value in graph.walk(x, watch):
            output = value
        probe = judge.probe(output.detach(), rng)
        slopes = torch.autograd.grad(output, [*outputs.values()], probe, materialize_grads=True)
        for node, slope in zip(layers, slopes, strict=True):
            rows = by_position(node, slope)
            kept = _some(len(rows), len(x), examples, rng)
            grams[node.tensors["weight"]][1].add(rows[kept] * math.sqrt(len(rows) / len(kept)))
    return {key: Moments(before.spread(), after.spread(examples)) for key, (before, after) in grams.items()}


def by_position(layer: Node, output: Tensor) -> Tensor:
    """A layer's output as rows of shape (groups, channels of a group)."""
    last = output if layer.op == "linear" else output.movedim(1, -1)
    return last.reshape(-1, last.shape[-1]).unflatten(1, (layer.attrs.get("groups", 1), -1))


def patches(
    graph: Graph, layer: Node, x: Tensor, examples: int, rng: torch.Generator
) -> tuple[Tensor, Tensor]:
    """What the layer's weights are multiplied by at some of its output positions, and those positions."""
    layout, attrs = Layout.of(graph, layer), layer.attrs
    if layer.op == "linear":
        windows = x.reshape(len(x), -1, x.shape[-1])
        grid = windows.shape[:2]
    else:
        reach = [gap * (size - 1) for gap, size in zip(attrs["dilation"], layout.kernel, strict=True)]
        sides, strides = [(pad, pad) for pad in attrs["padding"]], attrs["stride"]
        if layout.transposed:
            x, sides, strides = *_spaced(x, layer, reach), [1] * len(reach)
        windows = F.pad(x, [side for pair in reversed(sides) for side in pair])
        for axis, (span, stride, gap) in enumerate(zip(reach, strides, attrs["dilation"], strict=True)):
            windows = windows.unfold(2 + axis, span + 1, stride)[..., ::gap]
        windows = windows.movedim(1, 1 + len(reach))
        grid = windows.shape[: 1 + len(reach)]
    kept = _some(math.prod(grid), len(x), examples, rng)
    rows = windows[tuple(map(torch.from_numpy, np.unravel_index(kept.numpy(), grid)))]
    if layout.transposed:
        rows = rows.flip(list(range(2, rows.ndim)))
    return rows.reshape(len(kept), layout.groups, -1), kept


def _spaced(x: Tensor, layer: Node, reach: list[int]) -> tuple[Tensor, list[tuple[int, int]]]:
    """The input and padding of the plain convolution that a transposed one equals, with its kernel flipped."""
    strides = layer.attrs["stride"]
    spaced = x.new_zeros(*x.shape[:2], *((n - 1) * s + 1 for n, s in zip(x.shape[2:], strides, strict=True)))
    spaced[(..., *(slice(None, None, stride) for stride in strides))] = x
    pads = zip(reach, layer.attrs["padding"], layer.attrs["output_padding"], strict=True)
    return spaced, [(span - pad, span - pad + extra) for span, pad, extra in pads]


def _some(rows: int, batch: int, examples: int, rng: torch.Generator) -> Tensor:
    """This batch's share of `PATCHES` rows."""
    wanted = batch * math.ceil(PATCHES / examples)
    return torch.arange(rows) if rows <= wanted else torch.randint(rows, (wanted,), generator=rng)
