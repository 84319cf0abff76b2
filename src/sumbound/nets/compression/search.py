"""Compressing a network to a target, by trying values of the one step that sets every weight's grid."""

import itertools
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from sumbound.errors import InputError, TargetError
from sumbound.nets.compression.calibration import Calibration
from sumbound.nets.compression.counts import weight_layers
from sumbound.nets.compression.folding import folded
from sumbound.nets.compression.holdout import split
from sumbound.nets.compression.network import Compressed, check_storable, packed
from sumbound.nets.compression.quality import Judge
from sumbound.nets.compression.targets import Target, Trial, checked_seed, coarsest_good, fill_room
from sumbound.nets.graph import example_tensor, record
from sumbound.nets.inputs.batches import Data

# The share held back: more where the measurement decides the size.
HELD_FOR_SIZE, HELD_FOR_DROP = 1 / 5, 2 / 5
THINNING, FEWEST_THINNED = 0.55, 16

Found = tuple[Trial, Compressed]


@dataclass(frozen=True, repr=False, eq=False)
class Compression(Compressed):
    """`drop` is the `metric` on `held_back` examples, which had no part in choosing the counts."""

    metric: str
    drop: float
    standard_error: float
    held_back: int
    paths: int
    original_weights: int
    trials: tuple[Trial, ...]

    def fields(self) -> dict[str, Any]:
        own = ("metric", "drop", "standard_error", "held_back", "paths", "original_weights")
        trials = [*map(asdict, self.trials)]
        return {**{name: getattr(self, name) for name in own}, **super().fields(), "trials": trials}

    def rows(self) -> list[tuple[str, str]]:
        ratio = 4 * self.original_weights / self.size
        measured = f"standard error {self.standard_error:.2%}, on {self.held_back:,} examples held back"
        return [
            *super().rows(),
            ("original", f"{self.original_weights:,} weights; as float32, {ratio:,.1f} times the size"),
            ("paths", f"{self.paths:,}"),
            (self.metric, f"{self.drop:.2%} ({measured})"),
        ]


def compress(
    model: nn.Module,
    data: Data,
    max_drop: float | None = None,
    max_bytes: int | None = None,
    paths: int | None = None,
    seed: int | None = 0,
    callback: Callable[[Trial], None] | None = None,
) -> Compression:
    """The smallest network found within `max_drop` (default 0.01), or the best in `max_bytes` or `paths`.

    Raises `TargetError` unless every given target is met. `callback` gets each network that is tried.
    """
    target = Target.of(max_drop, max_bytes, paths)
    if not isinstance(model, nn.Module):
        raise InputError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
    like, rng = example_tensor(model), torch.Generator().manual_seed(checked_seed(seed))
    with torch.inference_mode(False), torch.no_grad(), torch.autocast(like.device.type, enabled=False):
        examples = split(data, HELD_FOR_SIZE if target.limits_size else HELD_FOR_DROP, like.device, rng)
        recorded = record(model, examples.held_back[0].shape[1:])
        check_storable(recorded)
        graph = folded(recorded)
        judge = Judge(graph, examples.held_back, examples.labels)
        search = Search(judge, target, callback, rng)
        trial, network = search.run(Calibration(graph, examples.calibration, rng))
    weights = sum(tensor.numel() for tensor in recorded.tensors.values())
    figures = judge.metric, trial.drop, trial.standard_error, len(judge.outputs), trial.paths, weights
    return Compression(network.contents, *figures, tuple(search.trials), like=like)


class Search:
    def __init__(
        self, judge: Judge, target: Target, callback: Callable[[Trial], None] | None, rng: torch.Generator
    ) -> None:
        self.judge, self.target, self.callback, self.rng = judge, target, callback, rng
        self.trials: list[Trial] = []

    def run(self, calibration: Calibration) -> Found:
        if not (best := self._best_step(calibration)):
            raise TargetError(f"the target cannot be met: {self._shortfall()}")
        while (thinner := self._thinned(calibration, best)) and (
            rival := self._best_step(thinner, best[0].step)
        ):
            if (
                rival[0].change >= best[0].change
                if self.target.limits_size
                else rival[0].size >= best[0].size
            ):
                break
            calibration, best = thinner, rival
        return best

    def _best_step(self, calibration: Calibration, start: float | None = None) -> Found | None:
        target, (steps, sizes, paths) = self.target, calibration.forecast()
        passed: list[Found] = []

        def attempt(step: float) -> Trial:
            network = Compressed(packed(calibration.graph, calibration.counts(step)))
            self.trials.append(trial := self._trial(step, network))
            if self.callback:
                self.callback(trial)
            if max(target.strain(trial), self._load(trial)) <= 1:
                passed.append((trial, Compressed(network.contents)))
                passed[:] = [
                    min(passed, key=lambda found: found[0].step if target.limits_size else found[0].size)
                ]
            return trial

        if target.limits_size:
            fitting = (
                step for step, *room in zip(steps, sizes, paths, strict=True) if target.load(*room) <= 1
            )
            fill_room(
                lambda step: self._load(attempt(step)), start or next(fitting, steps[-1]), *steps[[0, -1]]
            )
        else:
            weights = sum(tensor.numel() for tensor in calibration.graph.tensors.values())
            start = start or steps[np.argmax(8 * sizes <= weights * (1 if calibration.refits else 3))]
            coarsest_good(lambda step: target.strain(attempt(step)), start, *steps[[0, -1]])
        return passed[0] if passed else None

    def _thinned(self, calibration: Calibration, best: Found) -> Calibration | None:
        """A finely rounded network with fewer hidden units than `best`, if it has quality to spare.

        Rounding drops a unit for the bits of its outgoing weights alone, so it keeps too many.
        """
        trial, network = best
        widths = {
            after.tensors["weight"]: round(THINNING * before.shape[-1])
            for before, after in itertools.pairwise(weight_layers(network.graph))
            if before.op == after.op == "linear" and before.shape[-1] >= FEWEST_THINNED
        }
        if not (widths and calibration.refits):
            return None
        thin = Compressed(packed(calibration.graph, calibration.counts(trial.step / 16, widths)))
        found = self._trial(trial.step / 16, thin)
        if found.change >= trial.change or self.target.strain(found) > 1:
            return None
        graph = thin.graph.with_tensors(
            {k: t.to(calibration.graph.device) for k, t in thin.graph.tensors.items()}
        )
        return Calibration(graph, calibration.inputs, self.rng)

    def _trial(self, step: float, network: Compressed) -> Trial:
        paths = max(int(np.abs(counts.values).sum()) for counts in network.weights)
        return Trial(float(step), network.size, network.nonzeros, paths, *self.judge.assess(network.graph))

    def _load(self, trial: Trial) -> float:
        return self.target.load(trial.size, trial.paths)

    def _shortfall(self) -> str:
        fitting = [trial for trial in self.trials if self._load(trial) <= 1]
        if not fitting:
            return f"even with no weights the file takes {min(trial.size for trial in self.trials):,} bytes"
        best = min(fitting, key=lambda trial: trial.step)
        found = f"the best network {'that fits ' * self.target.limits_size}has {best.size:,} bytes"
        if math.isinf(best.change):
            return f"{found}, and its answers are constant or not finite"
        measured = f"{best.drop:.2%} (standard error {best.standard_error:.2%})"
        return f"{found}, and its {self.judge.metric} is {measured}"
