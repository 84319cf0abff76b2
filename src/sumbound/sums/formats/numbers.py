"""Text as a flat array of numbers, each of which knows its line."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain

import numpy as np

from sumbound.errors import InputError, LimitError, UnsupportedError
from sumbound.sums.arrays import Flags, Floats, Ints
from sumbound.sums.formats.decimals import ln_decimal, parse_decimal
from sumbound.sums.formats.source import Source

MOST_NUMBERS = 100_000_000
_PIECE = 2**16
_SPACE = re.compile(r"\s|\Z")
_COMMENT = re.compile(r"[#%].*")
_TINY, _HUGE = np.finfo(np.float64).tiny, np.finfo(np.float64).max


@dataclass(frozen=True)
class Numbers:
    """Indexing picks numbers as it would from an array."""

    source: Source
    values: Floats  #: a number beyond the range of floats stands here as the nearest in range
    lines: np.ndarray
    ln_beyond: Floats | None  #: ln |number| for those, and NaN for the rest; None if there are none

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, chosen: slice | Ints | Flags) -> "Numbers":
        ln_beyond = None if self.ln_beyond is None else self.ln_beyond[chosen]
        return Numbers(self.source, self.values[chosen], self.lines[chosen], ln_beyond)

    def error(self, index: int, cause: str, kind: type[InputError] = InputError) -> InputError:
        """An error on the line of a number, or of the last if there are too few."""
        return self.source.error(cause, int(self.lines[min(index, len(self) - 1)]) if self else None, kind)

    def refuse(self, faulty: Flags, cause: Callable[[int], str], kind: type[InputError] = InputError) -> None:
        if faulty.any():
            first = int(faulty.argmax())
            raise self.error(first, cause(first), kind)

    def take(self, start: int, count: int, what: str) -> "Numbers":
        if start + count > len(self):
            raise self.error(len(self), f"the file ends before {what}")
        return self[start : start + count]

    def integers(self, what: str, least: int = 0, most: int = 2**53) -> Ints:
        values = self.values
        self.refuse(values != np.floor(values), lambda i: f"{what} must be whole, not {values[i]:.16g}")
        self.refuse(values < least, lambda i: f"{what} must be at least {least}, not {values[i]:.16g}")
        self.refuse(values > most, lambda i: f"{what} must be at most {most}, not {values[i]:.16g}")
        return values.astype(np.int64)

    def integer(self, index: int, what: str) -> int:
        return int(self.take(index, 1, what).integers(what)[0])

    def ln_weights(self) -> Floats:
        self.refuse(
            self.values < 0,
            lambda i: f"negative weights are not supported, and {self.values[i]:g} is one",
            UnsupportedError,
        )
        with np.errstate(divide="ignore"):
            logs = np.log(self.values)
        return logs if self.ln_beyond is None else np.where(np.isnan(self.ln_beyond), logs, self.ln_beyond)

    def line_starts(self) -> Ints:
        """The index of the first number of each line that has any."""
        return np.flatnonzero(np.diff(self.lines, prepend=0))

    def line_lengths(self) -> Ints:
        return np.diff(self.line_starts(), append=len(self))

    def columns(self, least: int, most: int) -> list["Numbers"]:
        """The columns of lines that all have the same length, which lies in the given range."""
        lengths = self.line_lengths()
        width = int(np.clip(lengths[0], least, most)) if self else least
        self[self.line_starts()].refuse(
            lengths != width, lambda i: f"expected {width} numbers on this line, found {lengths[i]}"
        )
        return [self[column::width] for column in range(width)]


def without_comments(text: str) -> str:
    return _COMMENT.sub("", text) if "#" in text or "%" in text else text


def read_numbers(source: Source, text: str, line: int = 1) -> Numbers:
    """The numbers of `text`, which are split by white space. It starts on the given line of the file."""
    values, lines = [np.empty(0)], [np.empty(0, np.int32)]
    beyond: dict[int, float] = {}
    count = 0
    for piece in _pieces(text):
        rows = list(map(str.split, piece.split("\n")))
        tokens = list(chain.from_iterable(rows))
        lines.append(np.repeat(np.arange(line, line + len(rows), dtype=np.int32), list(map(len, rows))))
        values.append(_floats(source, tokens, lines[-1], suspect="_" in piece or not piece.isascii()))
        beyond.update(
            (count + index, ln) for index, ln in _clamp_to_range(source, tokens, lines[-1], values[-1])
        )
        line += len(rows) - 1
        count += len(tokens)
        if count > MOST_NUMBERS:
            raise source.error(f"more numbers than the limit of {MOST_NUMBERS:,}", line, LimitError)
    ln_beyond = None
    if beyond:
        ln_beyond = np.full(count, np.nan)
        ln_beyond[list(beyond)] = list(beyond.values())
    return Numbers(source, np.concatenate(values), np.concatenate(lines), ln_beyond)


def _pieces(text: str) -> Iterator[str]:
    """Short stretches, so that few Python objects are alive at once."""
    start = 0
    while start < len(text):
        end = next(_SPACE.finditer(text, start + _PIECE)).end()
        yield text[start:end]
        start = end


def _exactly(source: Source, token: str, line: int) -> Decimal:
    with source.blamed(int(line)):
        return parse_decimal(token)


def _floats(source: Source, tokens: list[str], lines: np.ndarray, suspect: bool) -> Floats:
    """`suspect` says that `float` might accept a token that is no number here, such as 1_0."""
    try:
        if not suspect:
            return np.fromiter(map(float, tokens), np.float64, len(tokens))
    except ValueError:
        pass
    return np.array([_exactly(source, *pair) for pair in zip(tokens, lines, strict=True)], np.float64)


def _clamp_to_range(
    source: Source, tokens: list[str], lines: np.ndarray, values: Floats
) -> Iterator[tuple[int, float]]:
    """Mend each value that underflowed or overflowed, and give its index and the logarithm of its size."""
    zeros = set()
    for index in np.flatnonzero(~((np.abs(values) >= _TINY) & (np.abs(values) <= _HUGE))).tolist():
        if (token := tokens[index]) in zeros:
            continue
        if written := _exactly(source, token, lines[index]):
            values[index] = np.copysign(np.clip(abs(values[index]), _TINY, _HUGE), values[index])
            yield index, ln_decimal(written.copy_abs())
        else:
            zeros.add(token)
