"""The lines of a DIMACS file that give weights, a projection or a multiplier, in each dialect."""

import math
import re

import numpy as np

from sumbound.errors import InputError
from sumbound.sums.arrays import Flags, Floats
from sumbound.sums.formats.decimals import ARITHMETIC, UNSIGNED, ln_ratio, ln_weight, parse_weight
from sumbound.sums.formats.source import Source, shown

_WEIGHT_LINE = rf"c p weight -?[1-9][0-9]{{0,8}} {UNSIGNED} 0(?=\n)"
#: A run of weights as programs write them, which is read in bulk.
WEIGHT_LINES = rf"{_WEIGHT_LINE}(?:\n{_WEIGHT_LINE}){{1,999}}+"
_INTEGER = re.compile(r"[-+]?[0-9]{1,30}")
_MINUS_ONE = re.compile(r"-1(?:\.0*)?")
_MOST_DIGITS = 100_000  # of a multiplier that is kept as an integer
# For each style of weight line: ln of an unlisted variable's weights, and whether a lone W implies 1 - W.
_STYLES = {
    "competition": (0.0, True),
    "Cachet": (math.log(0.5), True),
    "2020": (0.0, False),
    "MiniC2D": (0.0, False),
}


class Directives:
    def __init__(self, source: Source, variables: int, dialect: str) -> None:
        self.shown: Flags | None = None
        self.ln_multiplier = 0.0
        self.whole_multiplier: int | None = 1
        self._source, self._variables = source, variables
        self._style_of_w = "2020" if "w" in dialect else "Cachet"
        self._style = ""
        self._literals: list[int] = []
        self._words: list[str] = []
        self._lines: list[int] = []
        self._ln_weights: list[float] = []

    @property
    def has_weights(self) -> bool:
        return bool(self._words)

    def read(self, text: str, line: int) -> None:
        """Take a line that does not start with a number, or several that match `WEIGHT_LINES`."""
        try:
            if "\n" in text:
                self._weigh_many(text.split(), line)
            else:
                self._read(text.lower().split(), line)
        except InputError as error:
            raise self._source.error(str(error), line, type(error)) from error

    def _read(self, words: list[str], line: int) -> None:
        match words:
            case ["c", "p", "weight", *rest]:
                self._weigh("competition", rest, line)
            case ["c", "p", "show", *rest] | ["vp", *rest]:
                self._show(rest)
            case ["c", "ind", *rest] if not rest or not rest[0][0].isalpha():
                self._show(rest)
            case ["c", "must", "multiply", "by", *rest]:
                self._multiply(rest)
            case ["c", "weights", *rest] if rest and re.match(r"[-+.0-9]", rest[0]):
                self._weigh_all(rest, line)
            case ["w", variable, weight] if self._style_of_w == "Cachet" and _MINUS_ONE.fullmatch(weight):
                self._weigh("Cachet", [variable, "1"], line)
                self._weigh("Cachet", [str(-self._literal(variable)), "1"], line)
            case ["w", *rest]:
                self._weigh(self._style_of_w, rest, line)
            case ["p", *_]:
                raise InputError("a second `p` header; a file holds one formula")
            case [first, *_] if first[0] not in "c#\x1a":
                raise InputError(f"expected a clause or a `c` comment, found {shown(' '.join(words))}")

    def _literal(self, word: str) -> int:
        if not _INTEGER.fullmatch(word) or not (literal := int(word)):
            raise InputError(f"expected a variable's number, found {shown(word)}")
        if abs(literal) > self._variables:
            raise InputError(f"literal {literal} is beyond the header's {self._variables} variables")
        return literal

    def _show(self, words: list[str]) -> None:
        variables = np.array([self._literal(word) for word in _without_final_zero(words)], np.int64)
        if (variables < 0).any():
            raise InputError("a projection lists variables, not negated literals")
        if self.shown is None:
            self.shown = np.zeros(self._variables, bool)
        self.shown[variables - 1] = True

    def _weigh(self, style: str, words: list[str], line: int) -> None:
        if len(words) < 2 or words[2:] not in ([], ["0"]):
            raise InputError(f"expected a literal and its weight, found {shown(' '.join(words))}")
        self._keep_to(style)
        self._literals.append(self._literal(words[0]))
        self._words.append(words[1])
        self._lines.append(line)
        self._ln_weights.append(ln_weight(words[1]))

    def _weigh_many(self, words: list[str], line: int) -> None:
        self._keep_to("competition")
        self._literals += map(int, words[3::6])
        self._words += words[4::6]
        self._lines += range(line, line + len(words) // 6)
        with np.errstate(divide="ignore"):
            self._ln_weights += np.log(np.array(words[4::6], np.float64)).tolist()

    def _keep_to(self, style: str) -> None:
        if self._style not in ("", style):
            raise InputError(f"{style} weights follow {self._style} weights, whose defaults differ")
        self._style = style

    def _weigh_all(self, words: list[str], line: int) -> None:
        if len(words) != 2 * self._variables:
            raise InputError(f"`c weights` needs {2 * self._variables} numbers, and has {len(words)}")
        for index, word in enumerate(words):
            self._weigh("MiniC2D", [str((index // 2 + 1) * (-1 if index % 2 else 1)), word], line)

    def _multiply(self, words: list[str]) -> None:
        if not words or words[1:] not in ([], ["0"]):
            raise InputError("`c MUST MULTIPLY BY` needs one number")
        power = re.fullmatch(r"(.+?)(?:\*\*|\^)([0-9]{1,9})", words[0])
        numerator, denominator = parse_weight(power[1] if power else words[0])
        exponent = int(power[2]) if power else 1
        self.ln_multiplier += exponent * ln_ratio(numerator, denominator) if exponent else 0.0
        small = (numerator.adjusted() + 1) * max(exponent, 1) < _MOST_DIGITS
        whole = small and denominator == 1 and numerator == numerator.to_integral_value()
        if whole and self.whole_multiplier is not None and self.ln_multiplier < 3 * _MOST_DIGITS:
            self.whole_multiplier *= int(numerator) ** exponent
        else:
            self.whole_multiplier = None

    def ln_weights(self) -> Floats | None:
        """A row for each variable: false, then true."""
        if not self._words:
            return None
        ln_unlisted, complements = _STYLES[self._style]
        literals = np.array(self._literals)
        for index in np.flatnonzero(np.abs(literals) > self._variables)[:1]:
            with self._source.blamed(self._lines[index]):
                self._literal(str(literals[index]))
        cells, listed = 2 * np.abs(literals) - 1 - (literals < 0), np.arange(len(literals))
        first = np.full(2 * self._variables, len(literals))
        np.minimum.at(first, cells, listed)
        for index in np.flatnonzero(first[cells] != listed).tolist():
            self._check_repeat(index, first[cells[index]])
        ln_weights = np.full(2 * self._variables, ln_unlisted)
        ln_weights[cells] = self._ln_weights
        if complements:
            (lone,) = np.nonzero(first[cells ^ 1] == len(literals))
            ln_weights[cells[lone] ^ 1] = list(map(self._ln_complement, lone.tolist()))
        return ln_weights.reshape(-1, 2)

    def _check_repeat(self, index: int, first: int) -> None:
        word, other = self._words[index], self._words[first]
        if word != other and parse_weight(word) != parse_weight(other):
            cause = f"literal {self._literals[index]} has another weight on line {self._lines[first]}"
            raise self._source.error(cause, self._lines[index])

    def _ln_complement(self, index: int) -> float:
        """In decimals, as 1 - 0.99999999999999999999 is not 0."""
        numerator, denominator = parse_weight(word := self._words[index])
        if numerator > denominator:
            cause = f"literal {-self._literals[index]} has no weight, and 1 - {word[:40]} is negative"
            raise self._source.error(cause, self._lines[index])
        return ln_ratio(ARITHMETIC.subtract(denominator, numerator), denominator)


def _without_final_zero(words: list[str]) -> list[str]:
    return words[:-1] if words[-1:] == ["0"] else words
