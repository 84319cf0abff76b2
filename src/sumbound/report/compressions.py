"""The sections for sampled and compressed networks, and for certificates."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, PercentFormatter

from sumbound.report.drawing import COLOURS, GREY, name_rows
from sumbound.report.parts import Chart, Section, Table

MOST_BARS = 12


def network_section(name: str, result: Any) -> Section:
    bits = {layer.name: layer.bits for layer in result.layers}
    charts = [Chart("Size by layer", "The largest layers of the file.", partial(_bits, bits))]
    if getattr(result, "trials", None):
        caption = "Each point is a network that the search tried, measured on examples that it held back."
        charts.insert(0, Chart("Size against quality", caption, partial(_trade_off, result)))
    layers = [
        [layer.name, " x ".join(map(str, layer.shape)), f"{layer.nonzeros:,}", f"{layer.bits / 8:,.0f}"]
        for layer in result.layers
    ]
    tables = [
        Table("Figures", result.rows()),
        Table("Layers", layers, ["layer", "shape", "non-zeros", "bytes"], True),
    ]
    return Section(name, _claims(result), charts, tables)


def certificate_section(name: str, result: Any) -> Section:
    verdict = f"the true error of this compressed network is at most {_percent_up(result.error_bound)}"
    claim = f"With {100 * result.confidence:.10g}% confidence, {verdict}."
    charts = [
        Chart("The certificate", "The gap pays for the length of the code.", partial(_errors, result)),
        Chart("Where the bits went", "Everything that depends on the data.", partial(_bits, result.parts)),
    ]
    return Section(name, [claim, *result.assumptions], charts, [Table("Figures", result.rows())])


def _percent_up(bound: float) -> str:
    return f"{math.ceil(1e4 * bound) / 100}%"


def _claims(result: Any) -> list[str]:
    claims = [f"The network takes {result.size:,} bytes and has {result.nonzeros:,} non-zero weights."]
    if hasattr(result, "drop"):
        claims.append(f"Its {result.metric} is {result.drop:.2%}. That is a measurement, not a guarantee.")
    elif getattr(result, "error_bound", None) is not None:
        claims.append(
            f"Averaged over draws, its root mean square error is at most {result.error_bound:.4g} "
            f"(Theorem 3.2). This draw's is {result.error:.4g}."
        )
    return claims


def _trade_off(result: Any, axes: Axes) -> None:
    sizes, drops = zip(*sorted((trial.size, trial.drop) for trial in result.trials), strict=True)
    axes.plot(sizes, drops, "o-", color=GREY, markersize=4, label="tried")
    axes.plot(result.size, result.drop, "o", color=COLOURS[0], markersize=9, label="chosen")
    axes.set(xlabel="size", ylabel=result.metric)
    if sizes[-1] > 30 * sizes[0]:
        axes.set_xscale("log")
    axes.xaxis.set_major_formatter(EngFormatter("B"))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()


def _bits(parts: Mapping[str, float], axes: Axes) -> None:
    ranked = sorted(parts.items(), key=lambda part: -part[1])
    if len(ranked) > MOST_BARS:
        rest = ranked[MOST_BARS - 1 :]
        ranked[MOST_BARS - 1 :] = [(f"{len(rest)} others", sum(bits for _, bits in rest))]
    axes.barh(range(len(ranked)), [bits for _, bits in ranked], height=0.6, color=COLOURS[0])
    axes.set_xlabel("bits")
    axes.xaxis.set_major_formatter(EngFormatter())
    name_rows(axes, [name for name, _ in ranked])


def _errors(result: Any, axes: Axes) -> None:
    bars = axes.barh(
        [0, 1], [result.training_error, result.error_bound], height=0.45, color=[GREY, COLOURS[0]]
    )
    axes.bar_label(bars, [f"{result.training_error:.2%}", _percent_up(result.error_bound)], padding=4)
    axes.margins(x=0.15)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    name_rows(axes, ["training error", "true error, at most"])
