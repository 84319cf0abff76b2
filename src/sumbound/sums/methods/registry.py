"""Every method, with what the driver must know before it imports one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sumbound.sums.problems.base import Problem
from sumbound.sums.problems.factor_graph import FactorGraph


def _always(problem: Any) -> bool:
    return True


@dataclass(frozen=True)
class Method:
    name: str
    module: str  #: under `sumbound.sums.methods`
    takes: type[Problem]  #: other kinds are converted to this one, where they can be
    share: float  #: its claim on the time, before it has shown what it gives; 0 runs it only when named
    risk: float = 0.0  #: its claim on the failure budget; 0 for a deterministic method
    suits: Callable[[Any], bool] = _always  #: a quick test of the problem, before any conversion
    worthwhile: Callable[[Any], bool] = _always  #: likewise, for whether to run it without being named
    opens: bool = False  #: gets a short head start, as it may well be exact at once
    steady: bool = False  #: gives nothing until it is exact, so it keeps a core to itself
    joint: bool = False  #: is tighter on independent parts together than apart
    unsimplified: bool = False


METHODS = [
    Method("elimination", "elimination", FactorGraph, share=1, opens=True),
]
