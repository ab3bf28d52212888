"""The labels of a trial: what each observer believes, given that trial's counts."""

import numpy as np

from neuralrft.beliefs import Belief
from neuralrft.circuit import Array

OPTIMAL = "optimal"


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
