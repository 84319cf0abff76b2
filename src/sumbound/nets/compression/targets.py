"""What a compressed network must achieve, and the search for the step that just achieves it."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sumbound.errors import InputError

MAX_PATHS = 10**15
DEFAULT_DROP = 0.01
# Past this share of changed answers, or this relative error, a network is broken whatever the target.
MOST_CHANGE = 0.5
STANDARD_ERRORS = 1.645
MOST_TRIALS = 20


@dataclass(frozen=True)
class Trial:
    """One network that the search tried. `paths` is the largest total of a layer's counts.

    `drop` and its `standard_error` are on the examples held back; `change` is the drop without labels.
    """

    step: float
    size: int
    nonzeros: int
    paths: int
    drop: float
    standard_error: float
    change: float


@dataclass(frozen=True)
class Target:
    max_drop: float | None
    max_bytes: int | None
    paths: int | None

    @classmethod
    def of(cls, max_drop: Any, max_bytes: Any, paths: Any) -> "Target":
        if max_drop is max_bytes is paths is None:
            max_drop = DEFAULT_DROP
        if max_drop is not None and not 0 <= max_drop < 1:
            raise InputError(f"max_drop is a fraction from 0 to below 1, such as 0.01, not {max_drop!r}")
        return cls(
            max_drop,
            None if max_bytes is None else whole_number("max_bytes", max_bytes, MAX_PATHS),
            None if paths is None else whole_number("paths", paths, MAX_PATHS),
        )

    @property
    def limits_size(self) -> bool:
        return bool(self.max_bytes or self.paths)

    def load(self, size: float, paths: float) -> float:
        """The share of the room that is used."""
        return max(size / (self.max_bytes or math.inf), paths / (self.paths or math.inf))

    def is_good(self, trial: Trial) -> bool:
        """The drop must be within the target by a margin, since new examples will differ."""
        within = self.max_drop is None or trial.drop + STANDARD_ERRORS * trial.standard_error <= self.max_drop
        return within and trial.change <= MOST_CHANGE


def fill_room(load_at: Callable[[float], float], step: float, finest: float, coarsest: float) -> None:
    """Try steps, by the secant method on logarithms, until one has a load just under 1."""
    over, under, slope, last = 0.0, math.inf, -0.6, None
    for _ in range(MOST_TRIALS):
        load = load_at(step)
        over, under = (step, under) if load > 1 else (over, step)
        if 0.99 <= load <= 1 or under <= max(finest, 1.02 * over) or over >= coarsest:
            return
        point = math.log(step), math.log(max(load, 1e-3) / 0.995)
        if last:
            slope = min((point[1] - last[1]) / (point[0] - last[0]), -0.05)
        last, step = point, step * math.exp(min(max(-point[1] / slope, -2), 2))
        step = min(max(step, finest), coarsest)
        if not over * 1.002 < step < under / 1.002 and over and under < math.inf:
            step = math.sqrt(over * under)


def coarsest_good(is_good_at: Callable[[float], bool], step: float, finest: float, coarsest: float) -> None:
    """Try steps, by bisection since the measurements are noisy, until a good one is next to a bad one."""
    good, bad, stride = 0.0, math.inf, 2.0
    for _ in range(MOST_TRIALS):
        good, bad = (step, bad) if is_good_at(step) else (good, step)
        if bad <= max(finest, 1.1 * good) or good >= coarsest:
            return
        if good and bad < math.inf:
            step = math.sqrt(good * bad)
        else:
            step, stride = min(good * stride, coarsest) if good else max(bad / stride, finest), stride**1.5


def whole_number(name: str, value: Any, most: int) -> int:
    try:
        number = operator.index(int(value) if isinstance(value, float) and value.is_integer() else value)
    except TypeError:
        number = 0
    if not 1 <= number <= most:
        raise InputError(f"{name} must be a whole number from 1 to {most:.0e}, not {value!r}")
    return number
