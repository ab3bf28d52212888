"""Reading and writing tables."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neuralrft.conditions import Conditions
from neuralrft.errors import InputError
from neuralrft.files import PathLike
from neuralrft.model import Model

Table = PathLike | pd.DataFrame | Mapping[str, Any]


def read_conditions(model: Model, table: Table | None = None) -> Conditions:
    """Checked conditions, with defaults filled in. By default, the model's design."""
    source: Any = model.design if table is None else table
    if not isinstance(source, pd.DataFrame | Mapping):
        source = pd.read_csv(source)
    rows = len(source[next(iter(source))])
    columns = {}
    for column in [*model.columns, *(c for c in model.reliability_columns if c.name in source)]:
        if column.name not in source and column.default is None:
            raise InputError(f"the conditions lack the column {column.name}")
        values = source[column.name] if column.name in source else [column.default] * rows
        columns[column.name] = np.asarray(values, dtype=str if column.levels else float)
    return Conditions(columns)


def read_parameters(path: PathLike, participant: str | None = None) -> dict[str, Any]:
    """Parameter values from a TOML file, or one participant's from a table."""
    if Path(path).suffix == ".toml":
        return tomllib.loads(Path(path).read_text())
    return dict(pd.read_csv(path).set_index("participant").loc[participant])


def write_table(table: pd.DataFrame, path: Path) -> None:
    table.to_csv(path, index=False)
