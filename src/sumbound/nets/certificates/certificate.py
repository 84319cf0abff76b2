"""A bound on the true error from the length of a network's code. docs/certificates.md derives it."""

import math
from dataclasses import dataclass
from typing import Any

import torch

from sumbound.confidence import failure_probability, kl_upper
from sumbound.display import Displayable, percent_up
from sumbound.errors import InputError
from sumbound.nets.capacity.margins import margins
from sumbound.nets.compression import sbn
from sumbound.nets.compression.network import Compressed
from sumbound.nets.graph import Graph
from sumbound.nets.graph.precision import full_precision
from sumbound.nets.inputs.batches import Data, batches
from sumbound.nets.inputs.datasets import Examples

# A margin below this share of the largest output could change its sign with the order of float32 sums.
NEAR_TIE = 1e-5


@dataclass(frozen=True, repr=False)
class Certificate(Displayable):
    """`parts` splits the `bits` that were paid for. A `vacuous` bound is no better than guessing."""

    error_bound: float
    confidence: float
    training_error: float
    examples: int
    bits: int
    vacuous: bool
    parts: dict[str, float]
    assumptions: tuple[str, ...]

    def fields(self) -> dict[str, Any]:
        return dict(vars(self))

    def summary(self) -> list[tuple[str, str]]:
        verdict = " (vacuous: no better than guessing)" if self.vacuous else ""
        return [
            ("true error", f"at most {percent_up(self.error_bound)}{verdict}"),
            ("confidence", f"{100 * self.confidence:.10g}%"),
            ("training error", f"{self.training_error:.2%} of {self.examples:,} examples"),
            ("code", f"{self.bits:,} bits"),
        ]

    def rows(self) -> list[tuple[str, str]]:
        parts = [(f"  {name}", f"{bits:,.0f}") for name, bits in self.parts.items()]
        return [*self.summary(), *parts, *(("assumes", text) for text in self.assumptions)]


def certify(
    network: Compressed,
    data: Data,
    confidence: float = 0.95,
    *,
    architecture_fixed: bool = False,
    preprocessing: str = "",
    device: str | torch.device | None = None,
) -> Certificate:
    """Bound the true error of the network in `network`'s file, from labelled data that it may be fitted to.

    Set `architecture_fixed` only if the architecture was chosen before the data were seen.
    If the data had a say in how the inputs were prepared, as with a mean taken from them, `preprocessing`
    must spell out those choices, and its bytes are paid for. Those of `load_data` are added to it.
    """
    if not isinstance(network, Compressed):
        raise InputError(
            f"certify takes a compressed network, not {type(network).__name__}: compress it first"
        )
    failure = failure_probability(confidence)
    contents, graph = sbn.decode(network.contents.content)
    errors, examples = _count_errors(
        graph, data, torch.empty(0, device=device or network.like.device).float()
    )

    loaded = data.steps.choices() if isinstance(data, Examples) and data.steps else ""
    choices = f"{loaded};{preprocessing}" if preprocessing else loaded
    # The text ends with a byte that UTF-8 never uses, which keeps the code prefix-free.
    other_parts = {"preprocessing": 8 * (len(choices.encode(errors="surrogatepass")) + 1)}
    if not architecture_fixed:
        other_parts["architecture"] = 8 * contents.architecture_bytes
    bits = 8 * contents.weight_bytes + sum(other_parts.values())
    parts = {f"tensor {key}": size for key, size in contents.tensor_bits.items()} | other_parts
    parts["shapes and framing"] = bits - math.fsum(parts.values())

    bound = kl_upper(errors / examples, (bits * math.log(2) - math.log(failure)) / examples)
    guessing = 1 - 1 / max(2, math.prod(graph.nodes[-1].shape))
    assumptions = _assumptions(architecture_fixed, choices)
    return Certificate(
        bound, confidence, errors / examples, examples, bits, bound >= guessing, parts, assumptions
    )


@torch.no_grad()
def _count_errors(graph: Graph, data: Data, like: torch.Tensor) -> tuple[int, int]:
    graph = graph.with_tensors({key: tensor.to(like) for key, tensor in graph.tensors.items()})
    errors = examples = 0
    with full_precision(like.device):
        for x, y in batches(data, like):
            if y is None:
                raise InputError("a certificate needs labelled data")
            if x.shape[1:] != graph.input_shape:
                raise InputError(
                    f"the network takes inputs of shape {graph.input_shape}, not {(*x.shape[1:],)}"
                )
            outputs = graph(x).reshape(len(x), -1)
            errors += int((margins(outputs, y) <= NEAR_TIE * outputs.abs().amax(1)).sum())
            examples += len(x)
    return errors, examples


def _assumptions(architecture_fixed: bool, choices: str) -> tuple[str, ...]:
    prepared = f"the data had no say in how the inputs are prepared{f', beyond {choices}' if choices else ''}"
    return (
        "the examples are independent draws, and the true error is on their distribution",
        "no example was repeated, augmented or picked for its result",
        prepared,
        *(["the architecture was chosen before the data were seen"] if architecture_fixed else []),
        "the network is the one in the file, not the one that it was made from",
    )
