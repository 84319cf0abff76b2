"""Compressing a network to a target, by trying values of the one step that sets every weight's grid."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from sumbound.errors import InputError, TargetError
from sumbound.nets.compression import sbn
from sumbound.nets.compression.calibration import Calibration
from sumbound.nets.compression.folding import folded
from sumbound.nets.compression.holdout import split
from sumbound.nets.compression.network import Compressed, check_storable, packed
from sumbound.nets.compression.quality import Judge
from sumbound.nets.compression.targets import Target, Trial, checked_seed, coarsest_good, fill_room
from sumbound.nets.graph import example_tensor, record
from sumbound.nets.inputs.batches import Data

# The share held back: more where the measurement decides the size.
HELD_FOR_SIZE, HELD_FOR_DROP = 1 / 5, 2 / 5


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
    """The smallest network found within `max_drop` (by default 0.01), or the best within `max_bytes` or `paths`.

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
        search = Search(Calibration(graph, examples.calibration, rng), judge, target, callback)
        del examples
        trial, contents = search.run()
    weights = sum(tensor.numel() for tensor in recorded.tensors.values())
    figures = judge.metric, trial.drop, trial.standard_error, len(judge.outputs), trial.paths, weights
    return Compression(contents, *figures, tuple(search.trials), like=like)


class Search:
    def __init__(
        self, calibration: Calibration, judge: Judge, target: Target, callback: Callable[[Trial], None] | None
    ) -> None:
        self.calibration, self.judge, self.target, self.callback = calibration, judge, target, callback
        self.trials: list[Trial] = []
        self.best: tuple[Trial, sbn.Contents] | None = None

    def run(self) -> tuple[Trial, sbn.Contents]:
        target, (steps, sizes, paths) = self.target, self.calibration.forecast()
        if target.limits_size:
            fitting = [target.load(*pair) <= 1 for pair in zip(sizes, paths, strict=True)]
            start = steps[fitting.index(True)] if any(fitting) else steps[-1]
            fill_room(lambda step: self._load(self._attempt(step)), start, steps[0], steps[-1])
        else:
            weights = sum(tensor.numel() for tensor in self.calibration.graph.tensors.values())
            start = steps[np.argmax(8 * sizes <= weights * (1 if self.calibration.refits else 3))]
            coarsest_good(lambda step: target.strain(self._attempt(step)), start, steps[0], steps[-1])
        if self.best is None:
            raise TargetError(self._shortfall())
        return self.best

    def _attempt(self, step: float) -> Trial:
        network = Compressed(packed(self.calibration.graph, self.calibration.counts(step)))
        paths = max(int(np.abs(counts.values).sum()) for counts in network.weights)
        trial = Trial(float(step), network.size, network.nonzeros, paths, *self.judge.assess(network.graph))
        self.trials.append(trial)
        if self.target.strain(trial) <= 1 and self._load(trial) <= 1:
            rank = (lambda t: t.step) if self.target.limits_size else (lambda t: t.size)
            if self.best is None or rank(trial) < rank(self.best[0]):
                self.best = trial, network.contents
        if self.callback:
            self.callback(trial)
        return trial

    def _load(self, trial: Trial) -> float:
        return self.target.load(trial.size, trial.paths)

    def _shortfall(self) -> str:
        fitting = [trial for trial in self.trials if self._load(trial) <= 1]
        if not fitting:
            return f"the target cannot be met: even with no weights the file takes {min(t.size for t in self.trials):,} bytes"
        best = min(fitting, key=lambda trial: trial.step)
        found = f"the best network {'that fits ' * self.target.limits_size}has {best.size:,} bytes"
        if math.isinf(best.change):
            return f"the target cannot be met: {found}, and its outputs are constant or not finite"
        measured = f"{self.judge.metric} is {best.drop:.2%} (standard error {best.standard_error:.2%})"
        return f"the target cannot be met: {found}, and its {measured}"
