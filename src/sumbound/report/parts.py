"""What a page is made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Chart:
    """`draw` gets one set of axes for half the page's width or, if `wide`, a figure for all of it."""

    title: str
    caption: str
    draw: Callable[[Any], None]
    wide: bool = False
    height: float = 3.5


@dataclass(frozen=True)
class Table:
    """Without a header, each row is a label and a value. A `folded` table opens on a click."""

    title: str
    rows: Sequence[Sequence[str]]
    header: Sequence[str] = ()
    folded: bool = False


@dataclass(frozen=True)
class Section:
    """`claims` say in plain words what is guaranteed."""

    title: str
    claims: Sequence[str] = ()
    charts: Sequence[Chart] = ()
    tables: Sequence[Table] = ()
