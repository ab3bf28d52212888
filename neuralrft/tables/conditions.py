"""Finding a model's columns in a table, in any spelling and in the unit that a name gives."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from neuralrft.circuit import Array
from neuralrft.conditions import Conditions
from neuralrft.errors import InputError
from neuralrft.model import Model
from neuralrft.tables.cells import levels, numbers
from neuralrft.tables.sheets import Sheet, Table, read_sheet
from neuralrft.tables.text import name_key

DEG_PER_RAD = 180 / np.pi
_OTHER_UNITS = {"deg": {"rad": DEG_PER_RAD}, "mm": {"cm": 10.0, "m": 1000.0}}


class Place(NamedTuple):
    """Where a column is in a sheet, and what turns its numbers into our unit."""

    column: int
    factor: float = 1.0

    def numbers(self, sheet: Sheet, *, gaps: bool = False) -> Array:
        values = numbers(sheet, self.column, gaps=gaps)
        return values if self.factor == 1 else np.round(values * self.factor, 9)


def read_conditions(model: Model, table: Table | None = None) -> Conditions:
    """Checked conditions, with defaults filled in. By default, the model's design."""
    names = condition_names(model)
    sheet = read_sheet(model.design if table is None else table, in_any_unit(names))
    places = locate(sheet, names)
    require_columns(sheet, lacking(model, places), "add or rename columns")
    return conditions_in(sheet, model, places)


def condition_names(model: Model) -> tuple[str, ...]:
    return tuple(column.name for column in (*model.columns, *model.reliability_columns))


def lacking(model: Model, places: Mapping[str, Place]) -> list[str]:
    return [c.name for c in model.columns if c.default is None and c.name not in places]


def require_columns(sheet: Sheet, missing: Sequence[str], fix: str) -> None:
    if missing:
        found = ", ".join(repr(name[:30]) for name in sheet.names[:25])
        raise InputError(
            f"{sheet.source} lacks the column{'s' * (len(missing) > 1)} {', '.join(missing)}; "
            f"{fix}. It has {found}{', ...' * (len(sheet.names) > 25)}"
        )


def in_any_unit(names: Iterable[str]) -> dict[str, tuple[str, float]]:
    """Each name, and its forms in other units, with the name and the factor that leads to it."""
    forms = {name: (name, 1.0) for name in names}
    for name in list(forms):
        stem, _, unit = name.rpartition("_")
        for other, factor in _OTHER_UNITS.get(unit, {}).items():
            forms.setdefault(f"{stem}_{other}", (name, factor))
    return forms


def locate(sheet: Sheet, names: Iterable[str]) -> dict[str, Place]:
    """The place of each of `names` that the sheet has."""
    return dict(_locate(sheet.source, sheet.names, tuple(names)))


@lru_cache(maxsize=64)
def _locate(source: str, header: tuple[str, ...], names: tuple[str, ...]) -> dict[str, Place]:
    forms = in_any_unit(names)
    keys = {name_key(form): meaning for form, meaning in forms.items()}
    found: dict[str, list[Place]] = {}
    for column, title in enumerate(header):
        if meaning := forms.get(title) or keys.get(name_key(title)):
            found.setdefault(meaning[0], []).append(Place(column, meaning[1]))
    places = {}
    for name, options in found.items():
        first, *others = [place for place in options if place.factor == 1] or options
        if others:
            raise InputError(
                f"{source}: columns {first.column + 1} and {others[0].column + 1} "
                f"both give {name}; rename or delete one"
            )
        places[name] = first
    return places


@lru_cache(maxsize=64)
def _refuse_misspelt(source: str, spare: tuple[str, ...], absent: tuple[str, ...]) -> None:
    """A default must not quietly replace a column that the user meant to give."""
    keys = {name_key(name): name for name in absent}
    keys |= {name_key(n.rpartition("_")[0]): n for n in absent if n.endswith(("_mm", "_deg"))}
    for title in spare:
        key = name_key(title)
        near = get_close_matches(key, keys, 1, 0.5 if key.endswith("reliability") else 0.82)
        if near:
            raise InputError(
                f"{source}: column {title!r} looks like {keys[near[0]]}; give it that name, "
                "or an unrelated one if it means something else"
            )


def conditions_in(sheet: Sheet, model: Model, places: Mapping[str, Place]) -> Conditions:
    """The model's columns, checked, from a sheet that has all those without a default."""
    used = {place.column for place in places.values()}
    _refuse_misspelt(
        sheet.source,
        tuple(title for column, title in enumerate(sheet.names) if column not in used),
        tuple(name for name in condition_names(model) if name not in places),
    )
    columns = {}
    for column in model.columns:
        place = places.get(column.name)
        if place is None:
            kind = None if column.levels else float
            columns[column.name] = np.full(len(sheet.rows), column.default, kind)
        elif column.levels:
            columns[column.name] = levels(sheet, place.column, column)
        else:
            columns[column.name] = place.numbers(sheet)
    for column in model.reliability_columns:
        if place := places.get(column.name):
            values = columns[column.name] = place.numbers(sheet)
            sheet.require(values >= 0, place.column, "is negative; use 0 for an absent signal")
    return Conditions(columns)
