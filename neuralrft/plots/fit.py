"""The figures of `fit`: data over the model's curves, and the checks of the fit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy import stats

from neuralrft.fitting.checks import residuals, sd_interval
from neuralrft.model import Layout, Model
from neuralrft.plots.style import COLOURS, axis_label, canvas, colours, describe, literal, tidy

if TYPE_CHECKING:
    from neuralrft.fitting.result import Fit

_MOST_POINTS, _MOST_CURVES, _MOST_ROWS, _MOST_COLUMNS = 24, 7, 4, 6
_SD_BINS = 8


def plot_fit(result: Fit, participant: str | None, figure: Figure | None) -> Figure:
    table, people = result.conditions, list(result.fitted)
    if participant is not None:
        table, people = table[table.participant == participant], [participant]
    model = result.fitted[people[0]]
    layout = _layout(model, table)
    points = _points(table, layout)
    rows, columns, hues = (
        sorted(_levels(points, part)) for part in (layout.rows, layout.columns, layout.colours)
    )
    figure = canvas(figure, max(7.5, 1 + 2.6 * len(columns)), 2.2 + 2.1 * max(len(rows), 1.3))
    grid = figure.subplots(len(rows), len(columns), sharex=True, sharey=True, squeeze=False)
    palette = dict(zip(hues, colours(len(hues)), strict=True))
    keys = [*layout.rows, *layout.columns, *layout.colours]
    for _, curve in points.groupby(keys) if keys else [((), points)]:
        (row,), (column,), (hue,) = (
            _levels(curve, part) for part in (layout.rows, layout.columns, layout.colours)
        )
        axes, colour = grid[rows.index(row), columns.index(column)], palette[hue]
        x = [literal(v) if isinstance(v, str) else v for v in curve[layout.x]]
        axes.plot(x, curve["_model"], color=colour, lw=1.2, marker="_" if len(x) == 1 else "")
        axes.errorbar(x, curve["_data"], curve["_bar"], fmt="o", ms=3, elinewidth=0.9, color=colour)
    for (i, j), axes in np.ndenumerate(grid):
        tidy(axes)
        axes.axhline(0, color="0.85", lw=0.8, zorder=0)
        if i == 0:
            axes.set_title(describe(layout.columns, columns[j]), fontsize=9)
        if j == 0:
            axes.set_ylabel(f"{describe(layout.rows, rows[i])}\nMean error (°)".strip())
        if i == len(rows) - 1:
            axes.set_xlabel(axis_label(layout.x))
    handles = [
        Line2D([], [], color=palette[hue], lw=4, label=describe(layout.colours, hue))
        for hue in hues
        if hue
    ]
    if handles:
        figure.legend(handles=handles, loc="outside lower center", ncols=4, frameon=False)
    who = f"participant {_name(people[0])}" if len(people) == 1 else f"{len(people)} participants"
    centred = "" if model.fitting.centre_within is None else ", less each trial type's offset"
    figure.suptitle(
        f"{literal(result.name)} fitted to {who}\n"
        f"Lines: model. Points: data{centred}, with 95% intervals",
        fontsize=11,
    )
    return figure


def _name(name: str) -> str:
    """A participant's name, shortened, with code points for any letters that the font lacks."""
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    text = "".join(c if font.get_char_index(ord(c)) else ascii(c)[1:-1] for c in name)
    return literal(text if len(text) <= 24 else f"{text[:11]}…{text[-12:]}")


def _levels(table: pd.DataFrame, columns: tuple[str, ...]) -> set[tuple[Any, ...]]:
    return set(zip(*(table[name] for name in columns), strict=True)) or {()}


def _layout(model: Model, table: pd.DataFrame) -> Layout:
    """The model's layout, less any part with too many levels; those are averaged over."""
    names = [column.name for column in sorted(model.columns, key=lambda c: bool(c.levels))]
    varied = [name for name in names if table[name].nunique() > 1] or names[:1]
    own = model.layout or Layout(varied[0], colours=tuple(varied[1:]))
    x = own.x if own.x in varied else varied[0]
    parts = []
    sizes = (own.colours, _MOST_CURVES), (own.rows, _MOST_ROWS), (own.columns, _MOST_COLUMNS)
    for part, most in sizes:
        kept = tuple(name for name in part if name in varied and name != x)
        parts.append(kept if len(_levels(table, kept)) <= most else ())
    return Layout(x, *parts)


def _points(table: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Data and model averaged over the same trials, for each point of the figure."""
    x = table[layout.x]
    if x.dtype.kind == "f" and x.nunique() > _MOST_POINTS:
        x = x.groupby(pd.qcut(x, _MOST_POINTS // 2, duplicates="drop"), observed=True).transform(
            "mean"
        )
    sums = pd.DataFrame(
        {
            "_data": table.data_mean_deg - table.offset_deg,
            "_model": table.model_mean_deg,
            "_bar": table.data_sd_deg.fillna(residuals(table)) ** 2,
            "_n": 1,
        }
    ).mul(table.trials, axis=0)
    keys = [table[name] for name in (*layout.rows, *layout.columns, *layout.colours)]
    sums = sums.groupby([*keys, x]).sum()
    sums["_bar"] = stats.t.ppf(0.975, sums["_n"] - 1) * np.sqrt(sums["_bar"])
    return sums.div(sums["_n"], axis=0).reset_index()


def plot_checks(result: Fit, figure: Figure | None) -> Figure:
    figure = canvas(figure, 11.5, 4.2)
    means, sds, normal = figure.subplots(1, 3)
    people = list(result.conditions.groupby("participant", sort=False))
    for (name, part), colour in zip(people, colours(len(people)), strict=True):
        dots = {"color": colour, "ls": "", "marker": "o", "ms": 2.5, "alpha": 0.6, "mew": 0}
        label = f" {_name(name)}"  # a leading underscore would hide the entry
        means.plot(part.model_mean_deg, part.data_mean_deg - part.offset_deg, label=label, **dots)
        scaled = residuals(part) * np.sqrt(part.trials)
        normal.plot(*stats.probplot(scaled / (scaled.std(ddof=0) or 1), fit=False), **dots)
    _binned_sds(sds, result.conditions[result.conditions.trials > 1])
    r_squared = result.checks[result.checks.check == "r_squared"].statistic.iloc[-1]
    means.set(xlabel="Model (°)", ylabel="Data (°)", title=f"Condition means, R² = {r_squared:.2f}")
    sds.set(
        xlabel="Model (°)", ylabel="Data (°)", title="SDs in bins, with 95% chi-square intervals"
    )
    normal.set(xlabel="Normal quantile", ylabel="Residual (SDs)", title="Normal plot of residuals")
    for axes in (means, sds, normal):
        middle = float(np.mean(axes.get_xlim()))
        axes.axline((middle, middle), slope=1, color="0.3", lw=1, zorder=0)
        axes.title.set_fontsize(10)
        tidy(axes)
    if 1 < len(people) <= 12:
        figure.legend(loc="outside lower center", ncols=4, frameon=False, markerscale=3)
    return figure


def _binned_sds(axes: Any, table: pd.DataFrame) -> None:
    """Single variances are noisy, so conditions with a similar predicted SD are pooled."""
    if table.empty:
        axes.text(0.05, 0.9, "No condition has two trials", transform=axes.transAxes)
        return
    sums = pd.DataFrame({"model": table.model_sd_deg**2, "data": table.data_sd_deg**2, "dof": 1})
    bins = np.ceil(table.model_sd_deg.rank(pct=True) * _SD_BINS)
    sums = sums.mul(table.trials - 1, axis=0).groupby(bins).sum()
    sd = np.sqrt(sums.data / sums.dof)
    low, high = sd_interval(sd**2, sums.dof)
    axes.errorbar(
        np.sqrt(sums.model / sums.dof), sd, [sd - low, high - sd], fmt="o", color=COLOURS[0]
    )
