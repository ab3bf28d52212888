"""Calculations on a model and its conditions, which are compiled once they have been used often.

Only the built-in models are. A user's function may look across conditions, test for NaN or read a
global that changes, and a tape would get each of those wrong without a word.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from neuralrft.circuit import Array
from neuralrft.conditions import Conditions, every
from neuralrft.model import Model
from neuralrft.tracing.terms import Trace, TraceTooLongError

if TYPE_CHECKING:
    from neuralrft.tracing.tape import Tape

#: Plain runs before a job is traced. A program that makes fewer is done before Numba would load.
PATIENCE = 100
#: So many conditions take as long as the calls of one run do, and count as another.
_RUN_CONDITIONS = 1000
_MOST_PATHS = 24


class _Path(NamedTuple):
    """One way through the job's branches, for the conditions with these levels."""

    levels: Mapping[str, Any]
    tape: Tape


@dataclass
class _Form:
    """What is known of a job, for one model, its columns and its parameters that are not floats."""

    due: int
    plain_runs: int = 0
    names: tuple[str, ...] = ()
    paths: tuple[_Path, ...] = ()


class Compiled:
    """Gives what `job` gives, to the last digit: named arrays with a value for each condition.

    Any call that the tapes do not serve whole goes to the job itself, which alone raises errors.
    """

    def __init__(self, job: Callable[[Model, Conditions], Mapping[str, Array]]) -> None:
        self.job = job
        self._forms: dict[Any, _Form] = {}

    def __call__(self, model: Model, conditions: Conditions) -> Mapping[str, Array]:
        if not model.built_in:
            return self.job(model, conditions)
        values = vars(model.parameters).values()
        shared = [value for value in values if isinstance(value, float)]
        key = (
            model.name,
            *(None if isinstance(v, float) else v for v in values),
            *conditions.columns,
        )
        form = self._forms.get(key) or self._forms.setdefault(key, _Form(PATIENCE))
        if form.paths and (found := _replay(form.paths, shared, conditions)[0]) is not None:
            return dict(zip(form.names, found, strict=True))
        plain = self.job(model, conditions)
        if form.plain_runs >= form.due:
            # Ever more rarely, since conditions that cannot be traced now may keep coming.
            form.due, form.names = 2 * form.plain_runs + 1, tuple(plain)
            paths, found = self._extended(form.paths, model, shared, conditions)
            if found is not None and np.array_equal(found, [*plain.values()]):
                form.paths = paths
        form.plain_runs += 1 + len(conditions) // _RUN_CONDITIONS
        return plain

    def _extended(
        self, paths: tuple[_Path, ...], model: Model, shared: list[float], conditions: Conditions
    ) -> tuple[tuple[_Path, ...], Array | None]:
        """With more paths, for as many of these conditions as can be; and what they then give."""
        followed = None
        while True:
            found, row = _replay(paths, shared, conditions)
            if found is not None or row == followed or len(paths) == _MOST_PATHS:
                return paths, found
            followed = row
            with suppress(TraceTooLongError):
                paths += (self._follow(model, conditions.take(slice(row, row + 1))),)

    @np.errstate(all="ignore")
    def _follow(self, model: Model, one: Conditions) -> _Path:
        """The path of one condition."""
        from neuralrft.tracing.tape import Tape

        trace, numbers = Trace(), _numbers(one)
        columns = {name: trace.variable(value) for name, (value,) in numbers.items()}
        shared = {name: trace.variable(v) for name, v in model.parameters if isinstance(v, float)}
        found = self.job(
            replace(model, parameters=model.parameters.model_copy(update=shared)),
            Conditions(one.columns | {name: [term] for name, term in columns.items()}),
        )
        outputs = [trace.term(value) for (value,) in found.values()]
        # A trace takes 0 · NaN for 0. So NaN, wherever it shows, is left to the job itself.
        for term in outputs:
            trace.require(np.less, abs(term), np.inf)
        return _Path(
            {name: level for name, (level,) in one.columns.items() if name not in numbers},
            Tape([*columns.values(), *shared.values()], outputs, [*trace.guards.values()]),
        )


def _numbers(conditions: Conditions) -> dict[str, Array]:
    return {name: v for name, v in conditions.columns.items() if v.dtype.kind == "f"}


def _replay(
    paths: tuple[_Path, ...], shared: list[float], conditions: Conditions
) -> tuple[Array | None, int]:
    """The outputs (outputs, conditions); or None, and the first condition that no path serves."""
    left, place = np.ones(len(conditions), bool), np.empty(len(conditions), int)
    columns = np.array([*_numbers(conditions).values()]).reshape(-1, len(left))
    parts, done = [], 0
    for levels, tape in paths:
        own = left
        for name, level in levels.items():
            own = own & (conditions.columns[name] == level)
        if len(rows := own.nonzero()[0]):
            whole = len(rows) == len(left)
            found, passed = tape.run(shared, columns if whole else columns.take(rows, 1))
            if whole and every(passed):
                return found, 0
            parts.append(found)
            left[rows], place[rows] = ~passed, np.arange(done, done := done + len(rows))
    return None if left.any() else np.hstack(parts).take(place, axis=1), int(left.argmax())
