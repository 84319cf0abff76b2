"""Choosing one layer's counts: round each weight, and pass its error on to those not yet rounded.

With A the second moments of the layer's inputs and G those of the loss's slope at its outputs, an error E in
the weights costs about tr(E' G E A). Triangular factors A = R R' and G = S S' make that |S' E R|^2, whose
entries can be made small one after another. Steps in proportion to 1 / (S_jj R_kk) make them all alike.
"""

import os
from dataclasses import dataclass

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack, solve_triangular

from sumbound.nets.compression.counts import Counts, Layout, exponents, powers
from sumbound.nets.compression.moments import Moments, Spread

Floats = NDArray[np.floating]
PRECISION = 5
_PANEL = 64
_FEW_ROWS = 8
P = dict(
    da=0.01,
    dn=0.1,
    dg=3.0,
    mix=0.3,
    cap=30.0,
    beta=1.0,
    kappa=0.15,
    shrink=1.0,
    gain=0,
    dgs=0.3,
    res=1,
    pw=1.0,
    T=2.5,
    k0=0.0,
    u=0.1,
)


@dataclass(frozen=True)
class Factor:
    """A damped matrix, with its rows and columns in `order`, as U U' for an upper triangular U."""

    order: NDArray[np.intp]
    upper: Floats

    @classmethod
    def of(cls, matrix: Floats, damping: Floats, importance: Floats) -> "Factor":
        """The most important come last, where they can make up for the others."""
        importance = np.maximum(importance / max(importance.max(), 1e-30), 1e-6).astype(np.float32)
        scaled = matrix * importance[:, None]
        scaled *= importance
        scaled[np.diag_indices_from(scaled)] += damping * importance**2
        lower, pivots, _, _ = lapack.spstrf(scaled.T, tol=0.0, lower=1, overwrite_a=1)
        order = pivots[::-1] - 1
        return cls(order, np.triu(lower[::-1, ::-1]) / importance[order, None])

    def solve(self, rows: Floats) -> Floats:
        """`rows` times the inverse matrix."""
        half = solve_triangular(self.upper, rows[:, self.order].T.astype(np.float32), check_finite=False)
        return solve_triangular(self.upper, half, trans="T", check_finite=False).T[:, np.argsort(self.order)]

    def steps(self, scale: Floats, is_varied: bool = True) -> tuple[Floats, Floats]:
        """In the original order, the steps to store and the same in units of `scale`."""
        ideal = 1 / (self.upper.diagonal()[np.argsort(self.order)] * scale)
        stored = (
            powers(exponents(ideal, P["res"]), P["res"])
            if is_varied
            else np.full_like(ideal, np.median(ideal))
        )
        return stored, stored * scale


def round_layer(layout: Layout, weight: Floats, moments: Moments, step: float) -> Counts:
    """Counts for `weight`, given as matrices. `step` is the size of the error that one weight may cause."""
    groups, height, width = layout.size
    values, rows, columns = (
        np.zeros(layout.size, np.int32),
        np.ones((groups, height)),
        np.ones((groups, width)),
    )
    inputs, outputs, refits = moments.inputs, moments.outputs, moments.drift is not None
    (in_scale, in_floor), (out_scale, out_floor) = _floored(inputs), _floored(outputs)
    standard = (weight * inputs.scale[:, None] * outputs.scale[..., None] / step).astype(np.float32)
    for group, matrix in enumerate(standard):
        if not matrix.any():
            continue
        row_sizes = np.sqrt(np.square(matrix).mean(1))
        doubt = (P["dgs"] if refits else P["dg"]) * (
            1 - P["mix"] + P["mix"] * out_floor[group]
        ) + height / outputs.samples * out_floor[group]
        keep = 1 / (1 + (P["dgs"] if refits else P["dg"]) + height / outputs.samples)
        befores = [
            (part, Factor.of(block[group] * keep, doubt[part] * keep, row_sizes[part]))
            for part, block in outputs.blocks
        ]
        row_steps = np.empty(height)
        for part, factor in befores:
            rows[group, part], row_steps[part] = factor.steps(out_scale[group, part])
        energy = np.square(matrix, dtype=np.float64).mean(0)
        ridge = P["beta"] / 12 / (0.8 * energy + 0.2 * energy.mean() + 1e-9)
        doubt = (P["da"] + P["dn"] * width / inputs.samples) * (1 + in_floor[group]) / 2
        for part, block in inputs.blocks:
            target = matrix[:, part]
            after = Factor.of(block[group], (doubt + ridge)[part], np.sqrt(energy[part]))
            if moments.drift is not None:
                pull = (
                    moments.drift[group][:, part]
                    * outputs.scale[group, :, None]
                    / in_scale[group, part]
                    / step
                )
                target = target + after.solve(
                    pull * (inputs.scale[group, part] > 0) - P["shrink"] * target * ridge[part]
                )
            columns[group, part], column_steps = after.steps(in_scale[group, part], height >= _FEW_ROWS)
            for band, before in befores:
                values[group, band, part] = _round_block(
                    target[band],
                    before,
                    after,
                    row_steps[band],
                    column_steps,
                    P["kappa"] if refits else P["k0"],
                )
        rows[group] *= step
        if height < _FEW_ROWS:
            rows[group] *= np.median(columns[group])
            columns[group] /= np.median(columns[group])
        if not refits or P["gain"]:
            rounded = (
                values[group]
                * (rows[group] * outputs.scale[group] / step)[:, None]
                * (columns[group] * inputs.scale[group])
            )
            along = (rounded * matrix).sum(1)
            rows[group] *= np.where(along > 0, np.square(matrix).sum(1) / np.maximum(along, 1e-30), 1).clip(
                0.5, 1.5
            )
    return Counts.scaled(layout, values, rows, columns, PRECISION)


def round_bias(layout: Layout, bias: Floats, outputs: Spread, step: float) -> Counts:
    """A bias is the same at every position, so its error does not average out: its grid is finer."""
    scale, floor = _floored(outputs)
    steps = powers(exponents(step / 2 / (scale * np.sqrt(1 + floor)), 0), 0).reshape(1, -1)
    values = np.rint(bias.reshape(1, -1) / steps).clip(-(2**40), 2**40) * (outputs.scale.reshape(1, -1) > 0)
    return Counts.scaled(layout, values, steps, 1.0, 0)


def _floored(spread: Spread) -> tuple[Floats, Floats]:
    """Scales with 1 in place of 0, and how many times its own second moment a typical one's is.

    A unit that was quiet in the data may not be so elsewhere, so damping leans towards the typical.
    """
    live = spread.scale > 0
    typical = np.sqrt(np.mean(spread.scale[live] ** 2)) if live.any() else 1.0
    scale = np.where(live, spread.scale, typical)
    return scale, np.minimum((typical / scale) ** 2, P["cap"])


def _round_block(
    target: Floats, before: Factor, after: Factor, row_steps: Floats, column_steps: Floats, thrift: float
) -> NDArray[np.int32]:
    wanted = np.ascontiguousarray(target[before.order][:, after.order].T, np.float32)
    across, down = (factor.upper / factor.upper.diagonal() for factor in (after, before))
    row_steps, column_steps = row_steps[before.order], column_steps[after.order]
    values, errors = np.zeros(wanted.shape, np.int32), np.zeros_like(wanted)
    usage = np.zeros(len(row_steps))
    for start in range(0, len(wanted), _PANEL):
        panel = slice(start, start + _PANEL)
        errors[panel] = -wanted[panel]
        aims = wanted[panel] - across[:start, panel].T @ errors[:start]
        inner = np.ascontiguousarray(across[panel, panel])
        _round_panel(
            aims,
            inner,
            np.ascontiguousarray(down),
            row_steps,
            column_steps[panel],
            thrift,
            usage,
            values[panel],
            errors[panel],
        )
    return values.T[np.argsort(before.order)][:, np.argsort(after.order)]


@numba.njit(cache=True, fastmath=True)
def _round_panel(
    aims: NDArray,
    across: NDArray,
    down: NDArray,
    row_steps: NDArray,
    column_steps: NDArray,
    thrift: float,
    usage: NDArray,
    values: NDArray,
    errors: NDArray,
) -> None:
    """Each array has a row for each input. `thrift` is the squared error, in steps, that one bit is worth."""
    width, height = aims.shape
    for k in range(width):
        aim = aims[k].copy()
        activity = 0.3
        for j in range(height):
            activity += np.floor(abs(aim[j]) / (row_steps[j] * column_steps[k]) + 0.35)
        activity /= usage.sum() + 4 * height
        for j in range(height):
            step = row_steps[j] * column_steps[k]
            # Under a geometric law of this mean size, each further count costs this many bits.
            price = np.log2(1 + 1 / (activity * (usage[j] + 4))) if thrift else 0.0
            size = min(max(np.floor(abs(aim[j]) / step + 0.5 - thrift * price / 2), 0.0), 2.0**30)
            usage[j] += size
            values[k, j] = size if aim[j] > 0 else -size
            errors[k, j] += values[k, j] * step
            miss = np.float32(values[k, j] * step - aims[k, j])
            later, shares = aim[j + 1 :], down[j, j + 1 :]
            for i in range(len(later)):
                later[i] -= miss * shares[i]
        for following in range(k + 1, width):
            share = across[k, following]
            for j in range(height):
                aims[following, j] -= share * errors[k, j]
