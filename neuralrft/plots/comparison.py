"""The figure of `compare`: the network's points over the model's curves."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy import special

from neuralrft.errors import InputError
from neuralrft.model import Layout, Model
from neuralrft.plots.layout import arrange, levels
from neuralrft.plots.style import COLOURS, axis_label, canvas, colours, describe, literal, tidy
from neuralrft.prediction import predict

if TYPE_CHECKING:
    from neuralrft.comparison import Comparison

_MEASURES = {"mean": "Mean error (°)", "sd": "SD of error (°)"}
_CURVE_POINTS = 40


def plot_comparison(result: Comparison, figure: Figure | None = None) -> Figure:
    table, trials = result.table.copy(), result.run["trials"]
    t = special.stdtrit(trials - 1, 0.975)
    table["mean_bar"] = t * table.network_mean_se_deg
    # Motor noise is added exactly, so only the network's share of the SD is uncertain.
    share = table.network_sd_before_motor_deg**2 / table.network_sd_deg
    table["sd_bar"] = t * share / np.sqrt(2 * (trials - 1))

    names = list(table.columns[: table.columns.get_loc("analytic_mean_deg")])
    layout = arrange(result.model, table[names])
    if layout:
        figure = _curves(figure, result.model, table, names, layout)
    else:
        figure = _scatter(figure, table)
    figure.suptitle(
        f"{literal(result.model.name)}: {result.run['engine']} network and analytic model\n"
        f"{trials:,} simulated trials a condition; bars are 95% intervals",
        fontsize=11,
    )
    return figure


def _curves(
    figure: Figure | None, model: Model, table: pd.DataFrame, names: list[str], layout: Layout
) -> Figure:
    rows, columns, hues = (
        [level for level, _ in levels(table, part)]
        for part in (layout.rows, layout.columns, layout.colours)
    )
    hues.sort()
    palette = dict(zip(hues, colours(len(hues)), strict=True))
    figure = canvas(figure, max(7, 1 + 2.8 * len(columns)), 2.2 + 3.4 * max(len(rows), 1.3))
    grid = figure.subplots(
        2 * len(rows),
        len(columns),
        sharex=True,
        squeeze=False,
        height_ratios=[3] * len(rows) + [2] * len(rows),
    )
    panels = dict(zip(_MEASURES, np.split(grid, 2), strict=True))

    keys = (*layout.rows, *layout.columns, *layout.colours)
    for level, points in levels(table, keys):
        row, column, hue = (
            tuple(level[keys.index(name)] for name in part)
            for part in (layout.rows, layout.columns, layout.colours)
        )
        curve = _curve(model, points[names], layout.x)
        for measure, block in panels.items():
            axes = block[rows.index(row), columns.index(column)]
            axes.plot(curve[layout.x], curve[f"{measure}_error_deg"], color=palette[hue], lw=1.2)
            _points(axes, points[layout.x], points, measure, palette[hue])

    for measure, block in panels.items():
        for (i, j), axes in np.ndenumerate(block):
            tidy(axes)
            if axes is not block[0, 0]:
                axes.sharey(block[0, 0])
            if measure == "mean":
                axes.axhline(0, color="0.85", lw=0.8, zorder=0)
            if i == 0:
                axes.set_title(describe(layout.columns, columns[j]), fontsize=10)
            if j == 0:
                axes.set_ylabel(f"{describe(layout.rows, rows[i])}\n{_MEASURES[measure]}".strip())
            axes.tick_params(labelleft=j == 0)
        block[0, 0].autoscale_view()
    # A flat SD would otherwise be magnified until sampling error filled the panel.
    low, high = panels["sd"][0, 0].get_ylim()
    panels["sd"][0, 0].set_ylim(min(low, 0.85 * high), max(high, 1.15 * low))
    for axes in grid[-1]:
        axes.set_xlabel(axis_label(layout.x))

    handles = [
        Line2D([], [], color=palette[hue], lw=4, label=describe(layout.colours, hue))
        for hue in hues
        if hue
    ]
    handles += [
        Line2D([], [], color="0.3", label="analytic model"),
        Line2D([], [], color="0.3", marker="o", ms=4, ls="", label="network"),
    ]
    widest = max(len(str(handle.get_label())) for handle in handles)
    across = max(1, int(figure.get_figwidth() / (0.7 + 0.08 * widest)))
    figure.legend(handles=handles, loc="outside lower center", ncols=across, frameon=False)
    return figure


def _curve(model: Model, cells: pd.DataFrame, x: str) -> pd.DataFrame:
    """The model between the conditions too, where it is defined there."""
    between = np.linspace(cells[x].min(), cells[x].max(), _CURVE_POINTS)
    values = np.union1d(between, cells[x])
    try:
        return predict(model, conditions=cells.iloc[[0] * len(values)].assign(**{x: values}))
    except InputError:
        return predict(model, conditions=cells.sort_values(x))


def _points(axes: Any, x: Any, table: pd.DataFrame, measure: str, colour: Any) -> None:
    y, bar = table[f"network_{measure}_deg"], table[f"{measure}_bar"]
    axes.errorbar(x, y, bar, fmt="o", ms=3, elinewidth=0.9, color=colour)


def _scatter(figure: Figure | None, table: pd.DataFrame) -> Figure:
    """Network against model, for conditions that form no curves."""
    figure = canvas(figure, 9, 4.8)
    for axes, (measure, label) in zip(figure.subplots(1, 2), _MEASURES.items(), strict=True):
        analytic = table[f"analytic_{measure}_deg"]
        axes.axline((analytic.mean(), analytic.mean()), slope=1, color="0.3", lw=1)
        _points(axes, analytic, table, measure, COLOURS[0])
        axes.set(xlabel=f"{label}, analytic model", ylabel=f"{label}, network")
        tidy(axes)
    return figure
