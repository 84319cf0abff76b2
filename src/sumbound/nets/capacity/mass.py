"""The path mass into every unit of a graph, without overflow or underflow.

Masses are plain float64 while they stay in a range where no product can leave float64's.
From the first node where one does, each unit carries its logarithm instead.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from sumbound.errors import InputError
from sumbound.nets.graph import Graph, Node, Rule, rule_of

MASS_RANGE = 1e200
WEIGHT_RANGE = 1e100
BAND_NATS = 220.0
MAX_P = 16  # An averaging weight to this power stays within WEIGHT_RANGE.
FLOAT32_FROM = 10**7  # multiplications in one layer
FLOAT32_FLOOR = 1e-22

Edges = Callable[[Node], tuple[Tensor | None, Tensor | None]]


@dataclass(frozen=True)
class Mass:
    """The mass into each unit of a node, as a batch of one, or its logarithm."""

    values: Tensor
    logarithmic: bool = False

    def ln(self) -> Tensor:
        return self.values if self.logarithmic else ln(self.values)

    def ln_total(self) -> Tensor:
        return ln_sum(self.ln().flatten())


def ln(values: Tensor) -> Tensor:
    """The logarithm, with gradient 0 rather than NaN at 0."""
    zero = values == 0
    return values.masked_fill(zero, 1).log().masked_fill(zero, -math.inf)


def ln_sum(logs: Tensor) -> Tensor:
    """logsumexp over the first axis, with gradient 0 rather than NaN where every term is 0."""
    top = logs.detach().amax(0).nan_to_num(neginf=0.0)
    return ln((logs - top).exp().sum(0)) + top


def masses(
    graph: Graph,
    p: float = 1,
    input_mass: Tensor | float = 1.0,
    edges: Edges | None = None,
    precise: bool = False,
) -> Iterator[tuple[Node, Mass]]:
    """For each node, the sum over the paths into each unit of |product of weights|^p.

    A path from an input is also multiplied by `input_mass`. `edges` stands in for `graph.edges`.
    Unless `precise`, large layers on the CPU multiply in float32 wherever nothing is lost to underflow.
    """

    def step(node: Node, inputs: list[Mass]) -> Mass:
        weight, bias = (None if t is None else t.to(graph.device) for t in (edges or graph.edges)(node))
        with torch.autocast(graph.device.type, enabled=False):
            plain = _plain(node, inputs, weight, bias, p, precise)
            mass = _logarithmic(node, inputs, weight, bias, p) if plain is None else Mass(plain)
        # A tensor of its own, so that a gradient by it counts only the paths through this node.
        return Mass(mass.values.view_as(mass.values), mass.logarithmic)

    start = torch.as_tensor(input_mass, dtype=torch.float64, device=graph.device).expand(
        1, *graph.input_shape
    )
    return graph.walk(Mass(start.clone()) if _within(start, MASS_RANGE) else Mass(ln(start), True), step)


def output_mass(
    graph: Graph,
    p: float = 1,
    input_mass: Tensor | float = 1.0,
    edges: Edges | None = None,
    precise: bool = False,
) -> Mass:
    for _, mass in masses(graph, p, input_mass, edges, precise):
        last = mass
    return last


def _within(values: Tensor, limit: float) -> bool:
    """Whether every entry is 0 or within a factor `limit` of 1."""
    values = values.detach()
    low, high = map(float, torch.aminmax(values))
    if low == 0:
        low = float(values.masked_fill(values == 0, 1).amin())
    return low >= 1 / limit and high <= limit


def _power(weights: Tensor, p: float) -> Tensor | None:
    """|weights|^p in float64, or None if that leaves the range."""
    sizes = weights.abs().double()
    # No finite float32 can leave the range for these powers, and infinities show in the result.
    fits = (p <= 2 and weights.dtype != torch.float64) or _within(sizes, WEIGHT_RANGE ** (1 / max(p, 1)))
    return None if not fits else sizes if p == 1 else _positive_power(sizes, p)


def _positive_power(sizes: Tensor, p: float) -> Tensor:
    return sizes**p if p >= 1 else sizes.masked_fill(sizes == 0, 1) ** p * (sizes != 0)


def _plain(
    node: Node, inputs: Sequence[Mass], weight: Tensor | None, bias: Tensor | None, p: float, precise: bool
) -> Tensor | None:
    if any(mass.logarithmic for mass in inputs):
        return None
    rule, values = rule_of(node), [mass.values for mass in inputs]
    if weight is None:
        total = rule.spread(node, values, None, p)
        if bias is None and rule.kind in ("move", "pointwise"):
            return total
    elif precise or (total := _in_float32(rule, node, values[0], weight, p)) is None:  # type: ignore[assignment]
        if (powers := _power(weight, p)) is None:
            return None
        total = rule.spread(node, values, powers, p)
    if bias is not None:
        if (powers := _power(bias, p)) is None:
            return None
        total = total + powers
    return total if _within(total, MASS_RANGE) else None


def _in_float32(rule: Rule, node: Node, mass: Tensor, weight: Tensor, p: float) -> Tensor | None:
    """A large layer at float32's speed, or None if some output is so small that underflow could matter."""
    work = weight.numel() * math.prod(node.shape[1:])
    if (
        work < FLOAT32_FROM
        or len(node.inputs) > 1
        or p < 1
        or weight.dtype == torch.float64
        or not mass.is_cpu
    ):
        return None
    if weight.ndim == 2 and torch.get_float32_matmul_precision() != "highest":
        return None
    powers = weight.float().square() if p == 2 else weight.float().abs()
    powers = powers if p in (1, 2) else powers**p
    scale = float(mass.detach().amax()) or 1.0
    total = rule.spread(node, [(mass / scale).float()], powers, p)
    low, high = map(float, torch.aminmax(total.detach()))
    if not FLOAT32_FLOOR * max(1.0, float(powers.detach().amax())) <= low <= high <= 1 / FLOAT32_FLOOR:
        return None
    return total.double().mul_(scale)


def _bands(logs: Sequence[Tensor]) -> Iterator[tuple[float, list[Tensor]]]:
    """Split numbers, given as logarithms, by size: each part is a shift and entries of exp(log - shift)."""
    ceiling = math.inf
    while (
        top := max(float(t.detach().masked_fill(t > ceiling, -math.inf).amax()) for t in logs)
    ) > -math.inf:
        floor = top - BAND_NATS
        yield top, [(t - top).masked_fill((t > top) | (t <= floor), -math.inf).exp() for t in logs]
        ceiling = floor


def _logarithmic(
    node: Node, inputs: Sequence[Mass], weight: Tensor | None, bias: Tensor | None, p: float
) -> Mass:
    if not all(tensor is None or bool(tensor.isfinite().all()) for tensor in (weight, bias)):
        raise InputError(f"{node.name} has a weight or bias that is not finite")
    rule, logs = rule_of(node), [mass.ln() for mass in inputs]
    if rule.kind == "pointwise" and weight is None and bias is None:
        return Mass(logs[0], True)
    weights = [(0.0, [None])] if weight is None else [*_bands([_ln_power(weight, p)])]
    terms = [
        ln(rule.spread(node, parts, powers, p)) + (shift + weight_shift)
        for shift, parts in _bands(logs)
        for weight_shift, (powers,) in weights
    ]
    if bias is not None:
        terms.append(_ln_power(bias, p).expand(1, *node.shape))
    if not terms:
        terms.append(logs[0].new_full((1, *node.shape), -math.inf))
    return Mass(functools.reduce(lambda a, b: ln_sum(torch.stack([a, b])), terms), True)


def _ln_power(weights: Tensor, p: float) -> Tensor:
    return ln(weights.abs().double()) * p
