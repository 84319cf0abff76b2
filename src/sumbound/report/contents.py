"""Which sections a set of results gets."""

from collections.abc import Mapping
from typing import Any

from sumbound.display import Displayable
from sumbound.errors import InputError
from sumbound.report import certificates, compressions, counts
from sumbound.report.experiment import Experiment
from sumbound.report.parts import Chart, Section, Table


def sections(results: Any) -> list[Section]:
    """Results are told apart by their fields, so that no half of the package has to be imported."""
    results = getattr(results, "measurements", results)
    given = results.items() if isinstance(results, Mapping) else [("result", results)]
    named: dict[str, Any] = {str(name): result for name, result in given}
    if not named:
        raise InputError("there are no results to report")
    measured = {name: result for name, result in named.items() if hasattr(result, "ln_path_norm_1")}
    counted = {name: result for name, result in named.items() if hasattr(result, "history")}
    found = [counts.overview(counted)] if len(counted) > 1 else []
    if measured:
        from sumbound.report import measurements

        found.append(measurements.section(measured))
    return found + [_section(name, result) for name, result in named.items() if name not in measured]


def _section(name: str, result: Any) -> Section:
    if isinstance(result, Experiment):
        chart = Chart(
            "Figure" if name == result.title else result.title, "", result.draw, wide=True, height=4.0
        )
        return Section(name, [result.summary], [chart], [Table("Table", result.cells(), result.columns)])
    if not isinstance(result, Displayable):
        raise InputError(f"{name} is {type(result).__name__}, which is not a result of sumbound's")
    if hasattr(result, "history"):
        return counts.section(name, result)
    if hasattr(result, "training_error"):
        return certificates.section(name, result)
    if hasattr(result, "nonzeros"):
        return compressions.network_section(name, result)
    return Section(name, tables=[Table("Figures", result.rows())])
