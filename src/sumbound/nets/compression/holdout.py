"""A random choice of examples, of bounded size, split between calibration and measuring."""

from dataclasses import dataclass

import torch
from torch import Tensor

from sumbound.errors import InputError
from sumbound.nets.inputs.batches import Data, batch_size, batches

MOST_EXAMPLES, MOST_ENTRIES, FEWEST_KEPT = 2**15, 2**28, 64


@dataclass(frozen=True)
class Split:
    """Inputs are in batches. `labels` are those of `held_back`."""

    calibration: list[Tensor]
    held_back: list[Tensor]
    labels: Tensor | None


def split(data: Data, share: float, device: torch.device, rng: torch.Generator) -> Split:
    """Hold back this share of the examples that are kept. The data are read once, and may be in any order."""
    inputs: list[Tensor] = []
    labels: list[Tensor | None] = []
    seen = 0
    for x, y in batches(data, torch.empty(0, dtype=torch.float32, device=device)):
        room = max(FEWEST_KEPT, min(MOST_EXAMPLES, MOST_ENTRIES // x[0].numel()))
        places = (
            torch.rand(len(x), generator=rng, dtype=torch.float64) * (seen + 1 + torch.arange(len(x)))
        ).long()
        for row, place in enumerate(places.tolist()):
            if len(inputs) < room:
                place = len(inputs)
            if place < room:  # Reservoir sampling. A copy lets the rest of the batch go.
                inputs[place : place + 1] = [x[row].clone()]
                labels[place : place + 1] = [None if y is None else y[row].clone()]
        seen += len(x)
    if seen < 2:
        raise InputError("compressing needs at least 2 examples, as some are held back")
    order = torch.randperm(len(inputs), generator=rng)
    held = max(1, int(share * len(order)))

    def batched(chosen: Tensor) -> list[Tensor]:
        parts = chosen.split(batch_size(inputs[0].shape))
        return [torch.stack([inputs[place] for place in part.tolist()]) for part in parts]

    known = [label for place in order[:held].tolist() if (label := labels[place]) is not None]
    return Split(batched(order[held:]), batched(order[:held]), torch.stack(known) if known else None)
