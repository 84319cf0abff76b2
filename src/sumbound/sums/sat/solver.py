"""Incremental SAT solvers, with limits on effort that do not depend on the clock."""

import importlib.util
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sumbound.sums.arrays import Flags
from sumbound.sums.problems.cnf import CNF
from sumbound.sums.problems.cnf_rewriting import without_xors


def solves_parities() -> bool:
    """Whether CryptoMiniSat, which comes with pyganak, is there to do Gaussian elimination."""
    return importlib.util.find_spec("pycryptosat") is not None


class Solver:
    """A solver of PySAT's. MiniSat is the quickest over many easy calls, and CaDiCaL on a hard one."""

    def __init__(self, formula: CNF, name: str = "minisat22") -> None:
        from pysat.solvers import Solver as Engine

        self.variables = formula.variables
        self.engine: Any = Engine(name=name)
        for clause in without_xors(formula).clauses():
            self.engine.add_clause(clause)

    def add_clause(self, clause: Sequence[int]) -> None:
        self.engine.add_clause(clause)

    def solve(self, assumptions: Sequence[int] = (), conflicts: int | None = None) -> bool | None:
        """None if the conflicts ran out first."""
        if conflicts is None:
            return self.engine.solve(assumptions)
        self.engine.conf_budget(max(1, conflicts))
        return self.engine.solve_limited(assumptions)

    def model(self) -> Flags:
        values = np.zeros(self.variables, bool)
        known = np.array((self.engine.get_model() or [])[: self.variables]) > 0
        values[: len(known)] = known
        return values


class ParitySolver(Solver):
    """CryptoMiniSat."""

    def __init__(self, formula: CNF) -> None:
        import pycryptosat

        self.variables = formula.variables
        self.engine = pycryptosat.Solver()
        self.engine.add_clauses(formula.clauses())
        for xor in formula.xors():
            self.engine.add_xor_clause([abs(each) for each in xor], sum(each < 0 for each in xor) % 2 == 0)
        self.engine.add_clause([self.variables + 1])  # so that it knows every variable

    def solve(self, assumptions: Sequence[int] = (), conflicts: int | None = None) -> bool | None:
        limit = {} if conflicts is None else {"confl_limit": max(1, conflicts)}
        answer, self.values = self.engine.solve(assumptions, **limit)
        return answer

    def model(self) -> Flags:
        return np.array(self.values[1 : self.variables + 1], bool)


def strongest_solver(formula: CNF) -> Solver:
    return ParitySolver(formula) if formula.xor_count and solves_parities() else Solver(formula, "cadical195")


def find_model(formula: CNF) -> Flags | None:
    """A model, or None if there is none. It takes as long as it takes."""
    solver = strongest_solver(formula)
    if (answer := solver.solve()) is None:
        raise RuntimeError("the SAT solver stopped without an answer")
    return solver.model() if answer else None


def ln_weight(formula: CNF, model: Flags) -> float:
    return math.fsum(np.where(model, *formula.ln_weights.T[::-1])) + formula.ln_multiplier
