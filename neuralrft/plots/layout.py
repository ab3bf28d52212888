"""Arranging a table of conditions into panels and curves."""

from typing import Any

import pandas as pd

from neuralrft.model import Layout, Model

_MAX_CURVES, _MAX_ROWS, _MAX_COLUMNS = 12, 4, 6


def levels(table: pd.DataFrame, columns: tuple[str, ...]) -> list[tuple[Any, pd.DataFrame]]:
    return list(table.groupby(list(columns), sort=False)) if columns else [((), table)]


def arrange(model: Model, cells: pd.DataFrame) -> Layout | None:
    """The model's layout, fitted to the columns that vary; None if that is too many curves."""
    numeric = [name for name in cells if cells[name].dtype.kind == "f"]
    if not numeric:
        return None
    own = model.layout or Layout(numeric[0])
    varied = [name for name in cells if cells[name].nunique() > 1]
    x = own.x if own.x in varied else max(numeric, key=lambda name: cells[name].nunique())
    rows, columns = (
        tuple(n for n in part if n in varied and n != x) for part in (own.rows, own.columns)
    )
    rest = tuple(name for name in varied if name not in (x, *rows, *columns))
    sizes = ((rest, _MAX_CURVES), (rows, _MAX_ROWS), (columns, _MAX_COLUMNS))
    if x not in varied or any(len(levels(cells, part)) > most for part, most in sizes):
        return None
    return Layout(x, rest, rows, columns)
