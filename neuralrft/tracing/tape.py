"""Recorded arithmetic as a list of steps, each of which runs over many cases at once."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import count

import numpy as np
from numba import njit

from neuralrft.circuit import Array
from neuralrft.tracing.terms import Term

_GUARDS = (np.less, np.less_equal)
#: What `_execute` does itself, in the order of its branches. These have one right answer. NumPy
#: does all other functions, which keeps its speed at them and its last digits.
_STEPS = (np.multiply, np.add, np.subtract, np.divide, np.sqrt, np.absolute, np.rint, *_GUARDS)
#: Cases that run together, whose working values stay in the processor's cache.
_SLAB = 512
#: Floats in a line of that cache.
_LINE = 8


class Tape:
    """Computes `outputs` from `variables`, in the cases that pass the `guards`.

    Each value has a row of one array while it is needed. Row 0 counts the guards that fail.
    """

    def __init__(
        self, variables: Sequence[Term], outputs: Sequence[Term], guards: Sequence[Term]
    ) -> None:
        terms = list(_inputs_first([*guards, *outputs], set()))
        constants = [term for term in terms if not term.varies]
        row = {id(term): i for i, term in enumerate([*variables, *constants], 1)}
        uses = Counter(map(id, [*outputs, *(arg for term in terms for arg in term.args)]))
        fresh = count(1 + len(row))
        freed: list[int] = []

        def place(term: Term) -> list[int]:
            """Rows for a term and its arguments. The row freed last is still in the cache."""
            own = 0 if term.function in _GUARDS else freed.pop() if freed else next(fresh)
            row[id(term)] = own
            for arg in map(id, term.args):
                uses[arg] -= 1
                if not uses[arg]:
                    freed.append(row[arg])
            return [own, *(row[id(arg)] for arg in term.args)]

        self._stages = []
        for steps, calls in _stages(terms):
            code = [(_STEPS.index(t.function), *(r := place(t))[:2], r[-1]) for t in steps]
            groups = [(f, np.array([place(t) for t in alike]).T) for f, alike in calls.items()]
            self._stages.append(
                (np.array(code, np.uint32).reshape(-1, 4), [(f, r[0], r[1:]) for f, r in groups])
            )
        self._constants = np.array([term.value for term in constants])
        self._results = np.array([0, *(row[id(term)] for term in outputs)])
        self._height = next(fresh)

    @np.errstate(all="ignore")
    def run(self, shared: Sequence[float], columns: Array) -> tuple[Array, Array]:
        """The outputs (outputs, cases), and which cases they are right for.

        The variables are `columns` (variables, cases), and then the values that all cases share.
        """
        same, cases = np.concatenate([shared, self._constants]), columns.shape[1]
        found = np.empty((len(self._results), cases))
        # Slabs of equal width, since the last runs at full width too.
        rows = _aligned(self._height, math.ceil(cases / math.ceil(cases / _SLAB)))
        for at in range(0, cases, rows.shape[1]):
            _load(columns, at, same, rows)
            for code, calls in self._stages:
                _execute(code, rows)
                for function, targets, sources in calls:
                    args, index = _changes(rows, sources)
                    _spread(function(*args), index, targets, rows)
            _unload(rows, self._results, at, found)
        return found[1:], found[0] == 0


def _aligned(height: int, cases: int) -> Array:
    """Rows that each begin a cache line, with spare cases to fill the last one."""
    width = -(-cases // _LINE) * _LINE
    memory = np.empty(height * width + _LINE)
    start = -(memory.ctypes.data // memory.itemsize) % _LINE
    return memory[start : start + height * width].reshape(height, width)


def _inputs_first(terms: Iterable[Term], done: set[int]) -> Iterator[Term]:
    """All that `terms` need and is not `done`, each just before it is first used."""
    for term in terms:
        if id(term) not in done:
            done.add(id(term))
            yield from _inputs_first(term.args, done)
            yield term


def _stages(terms: Sequence[Term]) -> Iterator[tuple[list[Term], dict[np.ufunc, list[Term]]]]:
    """Our own steps, and then those for NumPy by function, in as few turns as can be."""
    turn: dict[int, int] = {}
    calls: dict[int, dict[np.ufunc, list[Term]]] = {}
    for term in terms:
        turn[id(term)] = max((turn[id(arg)] for arg in term.args), default=0)
        if term.function and term.function not in _STEPS:
            calls.setdefault(turn[id(term)], {}).setdefault(term.function, []).append(term)
            turn[id(term)] += 1
    done = {id(term) for term in terms if term.function not in _STEPS}
    for _, due in sorted(calls.items()):
        needed = (arg for alike in due.values() for term in alike for arg in term.args)
        yield list(_inputs_first(needed, done)), due
    yield list(_inputs_first(terms, done)), {}


@njit(cache=True, nogil=True)
def _load(columns: Array, at: int, same: Array, rows: Array) -> None:
    """Start a slab at case `at`. Spare cases repeat its first."""
    rows[0] = 0
    for k in range(len(columns)):
        own, row = columns[k, at : at + rows.shape[1]], rows[1 + k]
        for i in range(len(own)):
            row[i] = own[i]
        row[len(own) :] = own[0]
    for k in range(len(same)):
        rows[1 + len(columns) + k] = same[k]


@njit(cache=True, nogil=True)
def _unload(rows: Array, results: Array, at: int, found: Array) -> None:
    for k in range(len(results)):
        own, row = found[k, at : at + rows.shape[1]], rows[results[k]]
        for i in range(len(own)):
            own[i] = row[i]


@njit(cache=True, nogil=True)
def _changes(rows: Array, sources: Array) -> tuple[Array, Array]:
    """One or two arguments from the rows `sources` (arguments, terms), and where each case's are.

    A case that repeats the one before is left out. In a factorial design most do, and without
    AVX-512 NumPy takes as long for one tangent as we do for a hundred products.
    """
    bits, (_, terms), cases = rows.view(np.int64), sources.shape, rows.shape[1]
    args, index, n = np.empty((2, terms * cases), np.int64), np.empty((terms, cases), np.uint32), -1
    for k in range(terms):
        first, second = bits[sources[0, k]], bits[sources[-1, k]]
        a, b = ~first[0], second[0]
        for i in range(cases):
            n += (first[i] != a) | (second[i] != b)
            a, b, at = first[i], second[i], np.uint64(n)
            args[0, at], args[1, at], index[k, i] = a, b, at
    return args.view(np.float64)[: len(sources), : n + 1], index


@njit(cache=True, nogil=True)
def _spread(values: Array, index: Array, targets: Array, rows: Array) -> None:
    for k in range(len(targets)):
        row = rows[targets[k]]
        for i in range(len(row)):
            row[i] = values[index[k, i]]


@njit(cache=True, nogil=True, error_model="numpy")
def _execute(code: Array, rows: Array) -> None:
    """Take each step of `code`: an operation, the row of its result, and two rows to read."""
    cases = rows.shape[1]
    for k in range(len(code)):
        operation, out, a, b = code[k, 0], code[k, 1], code[k, 2], code[k, 3]
        if operation == 0:
            for i in range(cases):
                rows[out, i] = rows[a, i] * rows[b, i]
        elif operation == 1:
            for i in range(cases):
                rows[out, i] = rows[a, i] + rows[b, i]
        elif operation == 2:
            for i in range(cases):
                rows[out, i] = rows[a, i] - rows[b, i]
        elif operation == 3:
            for i in range(cases):
                rows[out, i] = rows[a, i] / rows[b, i]
        elif operation == 4:
            for i in range(cases):
                rows[out, i] = np.sqrt(rows[a, i])
        elif operation == 5:
            for i in range(cases):
                rows[out, i] = abs(rows[a, i])
        elif operation == 6:
            for i in range(cases):
                rows[out, i] = np.rint(rows[a, i])
        elif operation == 7:
            for i in range(cases):
                rows[out, i] += not rows[a, i] < rows[b, i]
        else:
            for i in range(cases):
                rows[out, i] += not rows[a, i] <= rows[b, i]
