"""How far a small network's answers are from the original's, and which changes in its outputs matter."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from sumbound.errors import InputError
from sumbound.nets.capacity.margins import margins
from sumbound.nets.graph import Graph

SHARPNESS = 4.0  # Of the softmax that weighs classes, in units of the median gap between the two best.


class Judge:
    """Compares networks with `original` on some examples.

    A network with a vector of two or more outputs is a classifier. Any other is judged by relative error.
    """

    def __init__(self, original: Graph, inputs: Sequence[Tensor], labels: Tensor | None) -> None:
        self.inputs, self.outputs = inputs, outputs_of(original, inputs)
        if not self.outputs.isfinite().all():
            raise InputError("the model's outputs on the data are not finite")
        self.classifies = _classifies(original)
        self.labels = labels if self.classifies else None

    @property
    def metric(self) -> str:
        if not self.classifies:
            return "relative error"
        return "disagreement" if self.labels is None else "accuracy drop"

    def assess(self, graph: Graph) -> tuple[float, float, float]:
        """The drop, its standard error, and the drop without labels, which is inf for a useless network."""
        outputs = outputs_of(graph, self.inputs)
        if not outputs.isfinite().all():
            return 1.0, 0.0, math.inf
        if not self.classifies:
            squares = ((outputs.double() - self.outputs) / _root_mean_square(self.outputs)).square().sum(1)
            error = math.sqrt(squares.mean())
            change = math.inf if _is_flat(outputs, self.outputs) else error
            return error, _standard_error(squares) / (2 * error or 1), change
        answers, expected = outputs.argmax(1), self.outputs.argmax(1)
        losses = changed = (answers != expected).double()
        if self.labels is not None:
            before, after = (margins(scores, self.labels) > 0 for scores in (self.outputs, outputs))
            losses = before.double() - after.double()
        change = math.inf if _is_flat(answers, expected) else float(changed.mean())
        return float(losses.mean()), _standard_error(losses), change


class Probe:
    """Draws a direction for each example's outputs, as likely as a change along it is to matter.

    For a classifier its covariance is the Fisher information of a softened softmax.
    """

    def __init__(self, some_outputs: Tensor, graph: Graph, examples: int) -> None:
        self.classifies, self.unit = _classifies(graph), _root_mean_square(some_outputs)
        if self.classifies:
            self.unit = -float(some_outputs.topk(2).values.diff().median()) or self.unit
        # With few examples for each class, those that were not seen matter too.
        self.evenness = min(max(some_outputs.shape[1] / examples, 0.01), 0.2)

    def __call__(self, outputs: Tensor, rng: torch.Generator) -> Tensor:
        noise = (2 * torch.randint(2, outputs.shape, generator=rng) - 1).to(outputs).reshape(len(outputs), -1)
        if self.classifies:
            shares = (outputs.flatten(1) * (SHARPNESS / self.unit)).softmax(1)
            shares = (1 - self.evenness) * shares + self.evenness / shares.shape[1]
            noise *= shares.sqrt()
            noise -= shares * noise.sum(1, keepdim=True)
        return noise.reshape(outputs.shape) / self.unit


@torch.no_grad()
def outputs_of(graph: Graph, inputs: Sequence[Tensor]) -> Tensor:
    graph = channels_last(graph.with_tensors({k: t.to(inputs[0].device) for k, t in graph.tensors.items()}))
    return torch.cat([graph(x).reshape(len(x), -1) for x in inputs])


def channels_last(graph: Graph) -> Graph:
    """Convolutions are faster so, and pass the layout on to their outputs."""
    kernels = {key: tensor for key, tensor in graph.tensors.items() if tensor.ndim == 4}
    return graph.with_tensors({k: t.to(memory_format=torch.channels_last) for k, t in kernels.items()})


def _classifies(graph: Graph) -> bool:
    shape = graph.nodes[-1].shape
    return math.prod(shape) == max(shape, default=1) > 1


def _root_mean_square(outputs: Tensor) -> float:
    return float(outputs.double().square().sum(1).mean().sqrt()) or 1.0


def _standard_error(values: Tensor) -> float:
    return float(values.std(correction=0)) / math.sqrt(len(values))


def _is_flat(found: Tensor, expected: Tensor) -> bool:
    return bool((found == found[0]).all() and (expected != expected[0]).any())
