"""What `count` returns."""

import dataclasses
import decimal
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from sumbound.display import Displayable
from sumbound.sums.protocol import Complexity


class Moment(NamedTuple):
    seconds: float
    ln_lower: float
    ln_upper: float


class Interval(NamedTuple):
    ln_lower: float
    ln_upper: float


def digits(count: int) -> str:
    """The integer in decimal, however long: `str` refuses more than 4,300 digits."""
    return str(decimal.Decimal(count))


def outward(ln_lower: float, ln_upper: float) -> str:
    """The interval as text, rounded so that it still holds."""

    def end(value: float, rounding: str) -> str:
        if not math.isfinite(value):
            return str(value)
        context = decimal.Context(prec=400, rounding=rounding)
        return str(context.quantize(decimal.Decimal(value), decimal.Decimal("1e-6")))

    return f"[{end(ln_lower, decimal.ROUND_FLOOR)}, {end(ln_upper, decimal.ROUND_CEILING)}]"


@dataclass(frozen=True, repr=False)
class Result(Displayable):
    """ln_lower <= ln Z <= ln_upper, with probability at least `confidence`."""

    ln_lower: float
    ln_upper: float
    ln_estimate: float
    exact: bool  #: the ends differ only by an allowance for rounding
    confidence: float
    certain: bool  #: neither end depends on luck
    lower_method: str
    upper_method: str
    count: int | None  #: Z, where it is known as an integer
    complexity: Complexity | None  #: the weighted Rademacher complexity, where a method estimated it
    methods: Mapping[str, Interval]  #: each method's own interval
    history: tuple[Moment, ...]
    notes: tuple[str, ...]
    evidence: str | None
    stopped: str  #: "exact", "width", "finished", "time" or "interrupt"; "running" in a progress report
    seed: int
    seconds: float

    @property
    def width(self) -> float:
        return 0.0 if self.ln_lower == self.ln_upper else self.ln_upper - self.ln_lower

    def as_dict(self) -> dict[str, Any]:
        """The fields of `--json`."""
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        fields["methods"] = {name: interval._asdict() for name, interval in self.methods.items()}
        fields["complexity"] = self.complexity and dataclasses.asdict(self.complexity)
        fields["count"] = None if self.count is None else digits(self.count)
        return {key: value for key, value in fields.items() if value is not None and key != "history"}

    def rows(self) -> list[tuple[str, str]]:
        if self.exact:
            rows = [("ln Z", f"{self.ln_estimate:.12g} (exact, by {self.lower_method})")]
        else:
            holds = "for certain" if self.certain else f"with {100 * self.confidence:.10g}% confidence"
            rows = [
                ("ln Z", f"in {outward(self.ln_lower, self.ln_upper)} {holds}"),
                ("estimate", f"{self.ln_estimate:.6f}"),
                ("width", f"{self.width:.4g} nats"),
                ("methods", f"lower by {self.lower_method}, upper by {self.upper_method}"),
            ]
        if self.count is not None:
            rows.append(("Z", digits(self.count)))
        if found := self.complexity:
            interval = outward(found.lower, found.upper)
            rows.append(("complexity", f"in {interval}, for {found.bits} signs at scale {found.scale:.4g}"))
        if self.evidence:
            rows.append(("evidence", self.evidence))
        ending = ", interrupted" if self.stopped == "interrupt" else ""
        rows.append(("run", f"{self.seconds:.2f} s, seed {self.seed}{ending}"))
        return rows + [("note", note) for note in self.notes]
