"""The labels of a trial: what each observer believes, given that trial's counts."""

from collections.abc import Mapping

import numpy as np

from neuralrft.beliefs import Belief, independent
from neuralrft.circuit import Array, Posterior

OPTIMAL = "optimal"
_NOTHING = 1e-11


def optimal(node: Posterior, senses: Mapping[str, Belief]) -> Belief:
    """The flat-prior posterior of the goal, without the weights that `propagate` also finds.

    Each axis is solved alone, by eliminating one unknown at a time from the normal equations.
    """
    unknowns = sorted({name for reading in (*node.readings, node.goal) for name in reading})
    design = np.array([[reading.get(name, 0.0) for name in unknowns] for reading in node.readings])
    inputs = [senses[source.name] for source in node.inputs]
    precision = np.array([b.present / (b.var + ~b.present) for b in inputs])
    information = np.tensordot(np.einsum("su,sv->uvs", design, design), precision, 1)
    evidence = np.tensordot(design.T, precision * [b.mean for b in inputs], 1)
    floors = _NOTHING * np.einsum("uu...->u...", information)
    shape = precision.shape[1:]
    goal = np.array([np.full(shape, node.goal.get(name, 0.0), float) for name in unknowns])
    mean, var, present = np.zeros(shape), np.zeros(shape), np.ones(shape, bool)
    for u, floor in enumerate(floors):
        measured = information[u, u] > floor
        present &= measured | (np.abs(goal[u]) < 1e-6)
        scale = measured / (information[u, u] + ~measured)
        mean += goal[u] * scale * evidence[u]
        var += goal[u] * scale * goal[u]
        rest = slice(u + 1, None)
        share = information[rest, u] * scale
        information[rest, rest] -= share[:, None] * information[u, rest]
        evidence[rest] -= share * evidence[u]
        goal[rest] -= share * goal[u]
    return independent(mean, var, present)


def stored(values: Array, known: Array | None = None) -> Array:
    """(components, ..., trials) as float32 (trials, ...), NaN wherever it is not `known`.

    A quantity with one component loses its axes.
    """
    if known is not None and not known.all():
        values = np.where(known, values, np.nan)
    if len(values) == 1:
        return values.reshape(-1).astype(np.float32)
    columns = values.reshape(-1, values.shape[-1])
    rows = np.empty(columns.shape[::-1], np.float32)
    for i, column in enumerate(columns):
        rows[:, i] = column
    return rows.reshape(-1, *values.shape[:-1])


def labels(name: str, belief: Belief) -> dict[str, Array]:
    """A belief as it is stored. An axis about which the counts say nothing is NaN."""
    return {
        f"{name}_mean": stored(belief.mean, belief.present),
        f"{name}_cov": stored(belief.cov, belief.present[:, None] & belief.present),
    }
