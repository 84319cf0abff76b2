"""DIMACS CNF: the header, the clauses and the XORs."""

import re
from typing import NamedTuple

import numpy as np

from sumbound.errors import LimitError, UnsupportedError
from sumbound.sums.arrays import Ints
from sumbound.sums.formats.dimacs_directives import WEIGHT_LINES, Directives
from sumbound.sums.formats.numbers import Numbers, read_numbers
from sumbound.sums.formats.source import Source, shown
from sumbound.sums.problems.cnf import CNF, MOST_VARIABLES

MOST_WORDY_LINES = 8_000_000
_HEADER = re.compile(r"^[^\S\n]*p[^\S\n]+(p?w?cnf)\b(.*)", re.IGNORECASE | re.MULTILINE)
_END = re.compile(r"\n[^\S\n]*%")
_WORDY_LINE = re.compile(rf"\n(?![-0-9])[^\S\n]*+({WEIGHT_LINES}|[^-+0-9\s].*)")
_XOR = re.compile(r"[xX][-+0-9\s]")
_MAXSAT = "this is a MaxSAT file, whose clauses have costs; it defines no count"


class _Header(NamedTuple):
    dialect: str
    variables: int
    clauses: int
    line: int


def read_dimacs(source: Source) -> CNF:
    header = _read_header(source)
    directives = Directives(source, header.variables, header.dialect)
    # The leading line feed lets one quick search find every line that does not start with a number.
    text = _END.split(source.text, maxsplit=1)[0] if "%" in source.text else source.text
    pieces = _WORDY_LINE.split("\n" + text, maxsplit=MOST_WORDY_LINES + 1)
    if len(pieces) // 2 > MOST_WORDY_LINES:
        cause = f"more comments, weights and XORs than the limit of {MOST_WORDY_LINES:,} lines"
        raise source.error(cause, kind=LimitError)
    xor_text = []
    line = xor_line = 0
    for place in range(1, len(pieces), 2):
        line, words = line + pieces[place - 1].count("\n") + 1, pieces[place]
        pieces[place] = "\n" * (1 + words.count("\n"))
        if _XOR.match(words):
            xor_text.append("\n" * (line - xor_line) + words[1:])
            xor_line = line
        elif line != header.line:
            directives.read(words, line)
        line += len(pieces[place]) - 1
    if header.dialect == "wcnf" and not directives.has_weights:
        raise source.error(_MAXSAT, header.line, UnsupportedError)

    numbers = read_numbers(source, "".join(pieces), line=0)
    numbers.refuse(numbers.lines < header.line, lambda _: "a clause comes before the `p cnf` header")
    xors = read_numbers(source, "".join(xor_text), line=0)
    last_of_line = xors[xors.line_starts() + xors.line_lengths() - 1]
    last_of_line.refuse(last_of_line.values != 0, lambda _: "an XOR must end with 0 on its own line")
    clause_starts, literals, clause_lines = _rows(numbers, header.variables)
    xor_starts, xor_literals, xor_lines = _rows(xors, header.variables)
    if len(clause_lines) != header.clauses:  # writers differ on whether XORs are counted
        _check_count(source, header, np.sort(np.concatenate((clause_lines, xor_lines))))
    return CNF.from_arrays(
        header.variables,
        clause_starts,
        literals,
        xor_starts=xor_starts,
        xor_literals=xor_literals,
        ln_weights=directives.ln_weights(),
        shown=directives.shown,
        ln_multiplier=directives.ln_multiplier,
        whole_multiplier=directives.whole_multiplier,
    )


def _read_header(source: Source) -> _Header:
    found = _HEADER.search(source.text)
    if not found:
        if re.search(r"^h[ \t]", source.text, re.MULTILINE):
            raise source.error(_MAXSAT, kind=UnsupportedError)
        raise source.error("there is no `p cnf VARIABLES CLAUSES` header", 1)
    line = source.line_at(found.start())
    counts = re.fullmatch(r"\s+([0-9]{1,30})\s+([0-9]{1,30})(?:\s+[0-9]+)?\s*", found[2])
    if not counts:
        raise source.error(f"expected `p cnf VARIABLES CLAUSES`, found {shown(found[0].strip())}", line)
    variables, clauses = map(int, counts.groups())
    if variables > MOST_VARIABLES:
        cause = f"{variables:,} variables are more than the limit of {MOST_VARIABLES:,}"
        raise source.error(cause, line, LimitError)
    return _Header(found[1].lower(), variables, clauses, line)


def _rows(numbers: Numbers, variables: int) -> tuple[Ints, Ints, np.ndarray]:
    """The starts, the literals and the first lines of rows that each end with 0."""
    numbers.refuse(
        np.abs(numbers.values) > variables,
        lambda i: f"literal {numbers.values[i]:.16g} is beyond the header's {variables} variables",
    )
    values = numbers.integers("a literal", -variables)
    if len(values) and values[-1]:
        raise numbers.error(len(values), "the last clause does not end with 0; is the file cut short?")
    firsts = np.concatenate(([0], np.flatnonzero(values == 0) + 1))
    return firsts - np.arange(len(firsts)), values[values != 0], numbers.lines[firsts[:-1]]


def _check_count(source: Source, header: _Header, lines: np.ndarray) -> None:
    if len(lines) != header.clauses:
        line = int(lines[header.clauses]) if len(lines) > header.clauses else header.line
        raise source.error(f"the header promises {header.clauses} clauses, but there are {len(lines)}", line)
