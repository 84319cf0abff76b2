"""Telling a file's format, by its content first and its name second."""

import re
from collections.abc import Mapping
from os import PathLike

from sumbound.errors import InputError
from sumbound.sums.formats.arrays import read_numpy
from sumbound.sums.formats.dimacs import read_dimacs
from sumbound.sums.formats.edges import has_edge_header, read_edges
from sumbound.sums.formats.evidence import with_evidence
from sumbound.sums.formats.ising import CONVENTIONS, read_ising
from sumbound.sums.formats.matrix_market import read_matrix_market
from sumbound.sums.formats.source import Source
from sumbound.sums.formats.table import read_table
from sumbound.sums.formats.uai import read_uai
from sumbound.sums.problems.base import Problem

__all__ = ["CONVENTIONS", "FORMATS", "load"]

FORMATS = ("cnf", "uai", "mtx", "numpy", "table", "edges", "ising")
_SIGNATURES = {
    "mtx": r"%%?MatrixMarket",
    "uai": r"(?:MARKOV|BAYES)\s+\d",
    "cnf": r"p[^\S\n]+p?w?cnf\b",
}
_ANY_SIGNATURE = re.compile(
    r"\n[^\S\n]*(?:" + "|".join(f"(?P<{name}>{start})" for name, start in _SIGNATURES.items()) + ")",
    re.IGNORECASE,
)
_SUFFIXES = {
    **{f".{name}": name for name in ("cnf", "uai", "mtx", "edges", "ising")},
    **{
        ".dimacs": "cnf",
        ".wcnf": "cnf",
        ".edgelist": "edges",
        ".el": "edges",
        ".npy": "numpy",
        ".npz": "numpy",
    },
}


def load(
    path: str | PathLike[str],
    evidence: str | PathLike[str] | Mapping[int, int] | bool | None = None,
    *,
    format: str | None = None,
    sample: int | None = None,
    symmetric: bool | None = None,
    beta: float | None = None,
    convention: str | None = None,
) -> Problem:
    """Read a CNF, a UAI model, a matrix or an Ising list, which may be compressed.

    `evidence`, for a UAI model, is a file, a mapping from variables to states, or False for none; by
    default it is the file beside the model. `sample` picks one of several records in it, from 1.
    `format`, one of `FORMATS`, is needed only for bare columns of numbers under an unknown name.
    `symmetric` says whether the line `i j` of an edge list stands for `j i` too. An Ising list needs
    the inverse temperature `beta`, and a `convention`: "physics" (J > 0 attracts) or "dimod" (J < 0 does).
    """
    if format not in (None, *FORMATS):
        raise InputError(f"the format must be one of {', '.join(FORMATS)}, not {format!r}")
    source = Source(path)
    format = format or _format_of(source, spins=beta is not None or convention is not None)
    if format == "uai":
        return with_evidence(read_uai(source), source, evidence, sample)
    if evidence not in (None, False):
        raise source.error("evidence applies to UAI models only, and this is not one")
    if format == "edges":
        return read_edges(source, symmetric)
    if format == "ising":
        return read_ising(source, beta, convention)
    readers = {"cnf": read_dimacs, "mtx": read_matrix_market, "numpy": read_numpy, "table": read_table}
    return readers[format](source)


def _format_of(source: Source, spins: bool) -> str:
    if source.data.startswith((b"\x93NUMPY", b"PK")):
        return "numpy"
    if signature := _ANY_SIGNATURE.search("\n" + source.text):
        return str(signature.lastgroup)
    if spins:
        return "ising"
    return "edges" if has_edge_header(source) else _SUFFIXES.get(source.plain_path.suffix.lower(), "table")
