"""Finding the literals that every model holds. Planning formulas have hundreds that propagation misses."""

import numpy as np

from sumbound.sums.arrays import Flags, row_of_entry, starts_of
from sumbound.sums.compiled import kernel
from sumbound.sums.problems.cnf import CNF, codes_of, literals_of
from sumbound.sums.sat.learning import SIZE, WORK, Trail, backtrack, fix, satisfiable

_MOST_WORK = 4 * 10**7
_PATIENCE = 2 * 10**6


def without_backbone(formula: CNF, model: Flags) -> CNF:
    """A tidy formula with the same models, in which each such literal that is found is only a unit clause."""
    trail = Trail.of(formula, model)
    _fix_backbone(trail, np.zeros(formula.variables, bool))
    rows, values = row_of_entry(formula.clause_starts), trail.value[codes_of(formula.literals)]
    live = np.bincount(rows[values > 0], minlength=formula.clause_count) == 0
    kept, fixed = live[rows] & (values == 0), np.flatnonzero(trail.value[:-2] > 0)
    lengths = np.bincount(rows[kept], minlength=formula.clause_count)[live]
    return formula.replace(
        clause_starts=starts_of(np.concatenate((lengths, np.ones_like(fixed)))),
        literals=np.concatenate((formula.literals[kept], literals_of(fixed))),
    )


@kernel
def _fix_backbone(trail: Trail, varies: Flags) -> None:
    tally = trail.tally
    for variable in range(len(varies)):
        if trail.value[2 * variable] == 0 and not varies[variable] and tally[WORK] < _MOST_WORK:
            literal, first, most = 2 * variable + trail.model[variable], tally[SIZE], tally[WORK] + _PATIENCE
            if satisfiable(trail, literal ^ 1, np.bool_(False), most):
                for other in trail.literals[first : tally[SIZE]]:
                    varies[other >> 1] |= trail.model[other >> 1] != other & 1
                backtrack(trail, np.int64(0))
            elif tally[WORK] <= most:
                fix(trail, literal)
