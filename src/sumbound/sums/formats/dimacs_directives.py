"""The lines of a DIMACS file that give weights, a projection or a multiplier, in each dialect."""

import math
import re

import numpy as np

from sumbound.errors import InputError
from sumbound.sums.arrays import Flags, Floats
from sumbound.sums.formats.decimals import ARITHMETIC, ln_ratio, ln_weight, parse_weight
from sumbound.sums.formats.source import Source, shown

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
        self._weights: dict[int, tuple[str, int]] = {}

    @property
    def has_weights(self) -> bool:
        return bool(self._weights)

    def read(self, text: str, line: int) -> None:
        """Take a line that does not start with a number."""
        try:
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
        if self._style not in ("", style):
            raise InputError(f"{style} weights follow {self._style} weights, whose defaults differ")
        self._style = style
        literal = self._literal(words[0])
        weight, first_line = self._weights.setdefault(literal, (words[1], line))
        if weight != words[1] and parse_weight(weight) != parse_weight(words[1]):
            raise InputError(f"literal {literal} has another weight on line {first_line}")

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
        if not self._weights:
            return None
        ln_unlisted, complements = _STYLES[self._style]
        ln_weights = np.full((self._variables, 2), ln_unlisted)
        try:
            for literal, (word, line) in self._weights.items():  # noqa: B007
                ln_weights[abs(literal) - 1, int(literal > 0)] = ln_weight(word)
                if complements and -literal not in self._weights:
                    numerator, denominator = parse_weight(word)
                    if numerator > denominator:
                        raise InputError(f"literal {-literal} has no weight, and 1 - {word} is negative")
                    rest = ARITHMETIC.subtract(denominator, numerator)
                    ln_weights[abs(literal) - 1, int(literal < 0)] = ln_ratio(rest, denominator)
        except InputError as error:
            raise self._source.error(str(error), line, type(error)) from error
        return ln_weights


def _without_final_zero(words: list[str]) -> list[str]:
    return words[:-1] if words[-1:] == ["0"] else words
