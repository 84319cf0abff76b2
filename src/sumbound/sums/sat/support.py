"""A small independent support: shown variables that determine the other shown ones in every model."""

import numpy as np

from sumbound.sums.arrays import Ints
from sumbound.sums.problems.cnf import CNF
from sumbound.sums.problems.cnf_rewriting import with_clauses, with_helpers
from sumbound.sums.sat.gates import gate_inputs
from sumbound.sums.sat.solver import Solver

_PROPAGATIONS_A_SECOND = 15e6
_CONFLICTS_A_CHECK = 200


def independent_support(formula: CNF, seconds: float) -> Ints:
    """The rows of a support of a tidy formula without XORs.

    `seconds` is turned into an amount of work, so the answer does not depend on the machine's speed.
    """
    inputs = best = gate_inputs(formula)
    effort = seconds * _PROPAGATIONS_A_SECOND
    uses = np.bincount(np.abs(formula.literals) - 1, minlength=formula.variables)[inputs]
    weighted = formula.ln_weights[inputs].any(axis=1)
    # The last are tried first, and so are the likeliest to go.
    for order in (np.lexsort((-uses, ~weighted)), np.argsort(~weighted, kind="stable")):
        if effort < 50 * len(formula.literals):
            break
        support, spent = _without_defined(formula, inputs[order], effort)
        best = min(best, support, key=len)
        if len(best) == len(inputs) or spent > effort / 2:
            break
        effort -= spent
    return best


def _without_defined(formula: CNF, candidates: Ints, effort: float) -> tuple[Ints, int]:
    """Padoa's method: drop a variable if no two models that agree on the other candidates differ on it."""
    count = formula.variables
    twice = with_helpers(formula, 2 * count)
    twice = with_clauses(twice, formula.clause_starts, formula.literals + np.sign(formula.literals) * count)
    solver = Solver(twice)
    switches = (candidates + 1 + 2 * count).tolist()
    for switch in switches:
        solver.add_clause([-switch, switch - count, 2 * count - switch])
        solver.add_clause([-switch, count - switch, switch - 2 * count])
    kept, spent = [], 0
    while switches and spent < effort:
        switch = switches.pop()
        if solver.solve([switch - 2 * count, count - switch, *switches], _CONFLICTS_A_CHECK) is False:
            solver.add_clause([-switch])
        else:
            solver.add_clause([switch])
            kept.append(switch)
        spent = solver.engine.accum_stats()["propagations"]
    return np.sort(np.array(kept + switches, np.int64)) - 1 - 2 * count, spent
