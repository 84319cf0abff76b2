"""One kind of problem seen as another, with the same Z."""

from typing import TypeVar

from sumbound.errors import UnsupportedError
from sumbound.sums.problems.base import Problem

Kind = TypeVar("Kind", bound=Problem)


def can_view(problem: Problem, kind: type[Problem]) -> bool:
    return isinstance(problem, kind)


def view(problem: Problem, kind: type[Kind]) -> Kind:
    if isinstance(problem, kind):
        return problem
    raise UnsupportedError(f"{problem!r} cannot be read as a {kind.__name__}")
