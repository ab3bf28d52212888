"""A calculation on a model and its conditions, which is compiled once it has been used often."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from neuralrft.circuit import Array
from neuralrft.conditions import Conditions, every
from neuralrft.model import Model
from neuralrft.tracing.terms import Trace

if TYPE_CHECKING:
    from neuralrft.tracing.tape import Tape

#: Gives named floats, one for each condition, and from that condition alone.
Job = Callable[[Model, Conditions], Mapping[str, Array]]
#: Plain runs before a job is traced. A program that makes fewer is done before Numba would load.
PATIENCE = 100
#: So many conditions take as long as the calls of one run do, and count as another.
_RUN_CONDITIONS = 1000
_MOST_PATHS = 24


def compiled(job: Job, model: Model) -> Compiled:
    """`job`, for this model at any parameters.

    A user's functions may read globals that change, and a tape would keep their old values. So
    only a built-in model's tapes last; any other's go with the object that is returned.
    """
    return _lasting(job, model.name) if model.built_in else Compiled(job)


@cache
def _lasting(job: Job, name: str) -> Compiled:
    return Compiled(job)


class _Path(NamedTuple):
    """One way through the job's branches, for the conditions with these levels."""

    levels: Mapping[str, str]
    tape: Tape


@dataclass
class _Form:
    """What is known of a job, for one choice of columns and of parameters that are not floats."""

    due: int
    plain_runs: int = 0
    names: tuple[str, ...] = ()
    paths: tuple[_Path, ...] = ()


class Compiled:
    """Gives what `job` gives, to the last digit.

    Any call that the tapes do not serve whole goes to the job itself, which alone raises errors.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self._forms: dict[Any, _Form] = {}

    def __call__(self, model: Model, conditions: Conditions) -> Mapping[str, Array]:
        floats, others = _parameters(model)
        key = repr(others), repr(model.parameters.__pydantic_private__), *conditions.columns
        form = self._forms.get(key) or self._forms.setdefault(key, _Form(PATIENCE))
        if form.paths and not isinstance(found := _replay(form.paths, floats, conditions), int):
            return dict(zip(form.names, found, strict=True))
        plain = self._job(model, conditions)
        if form.plain_runs >= form.due:
            # Ever more rarely, since a job that cannot be traced now may never be.
            form.due, form.names = 2 * form.plain_runs + 1, tuple(plain)
            form.paths = self._extended(form.paths, model, conditions, plain)
        form.plain_runs += 1 + len(conditions) // _RUN_CONDITIONS
        return plain

    def _extended(
        self,
        known: tuple[_Path, ...],
        model: Model,
        conditions: Conditions,
        plain: Mapping[str, Array],
    ) -> tuple[_Path, ...]:
        """With paths for all these conditions, if those give exactly the `plain` result."""
        paths, (floats, _) = known, _parameters(model)
        while len(paths) < _MOST_PATHS:
            found = _replay(paths, floats, conditions)
            if not isinstance(found, int):
                return paths if np.array_equal(found, [*plain.values()]) else known
            try:
                paths += (self._follow(model, conditions.take(slice(found, found + 1))),)
            except Exception:
                # The job has just run on floats. So it needs real ones, as SciPy's functions do.
                break
        return known

    @np.errstate(all="ignore")
    def _follow(self, model: Model, one: Conditions) -> _Path:
        """The path of one condition."""
        from neuralrft.tracing.tape import Tape

        trace, (floats, others), numbers = Trace(), _parameters(model), _numbers(one)
        columns = {name: trace.variable(value) for name, (value,) in numbers.items()}
        shared = {name: trace.variable(value) for name, value in floats.items()}
        found = self._job(
            replace(model, parameters=model.parameters.model_construct(None, **others, **shared)),
            Conditions(one.columns | {name: [term] for name, term in columns.items()}),
        )
        outputs = [trace.term(value) for (value,) in found.values()]
        return _Path(
            {name: level for name, (level,) in one.columns.items() if name not in numbers},
            Tape([*columns.values(), *shared.values()], outputs, [*trace.guards.values()]),
        )


def _parameters(model: Model) -> tuple[dict[str, Any], dict[str, Any]]:
    """The floats, which a tape takes as variables, and the others."""
    others = {name: getattr(model.parameters, name) for name in type(model.parameters).model_fields}
    floats = {name: others.pop(name) for name, v in [*others.items()] if isinstance(v, float)}
    return floats, others


def _numbers(conditions: Conditions) -> dict[str, Array]:
    return {name: v for name, v in conditions.columns.items() if v.dtype.kind == "f"}


def _replay(
    paths: tuple[_Path, ...], floats: Mapping[str, float], conditions: Conditions
) -> Array | int:
    """The outputs (outputs, conditions), or else the first condition that no path serves."""
    left, place = np.ones(len(conditions), bool), np.empty(len(conditions), int)
    columns = np.array([*_numbers(conditions).values()]).reshape(-1, len(left))
    parts, done = [], 0
    for levels, tape in paths:
        own = left
        for name, level in levels.items():
            own = own & (conditions.columns[name] == level)
        if len(rows := own.nonzero()[0]):
            whole = len(rows) == len(left)
            found, passed = tape.run(
                [*floats.values()], columns if whole else columns.take(rows, 1)
            )
            if whole and every(passed):
                return found
            parts.append(found)
            left[rows], place[rows] = ~passed, np.arange(done, done := done + len(rows))
    return int(left.argmax()) if left.any() else np.hstack(parts).take(place, axis=1)
