"""The labels of a trial: what each observer believes, given that trial's counts."""

import numpy as np
from numba import njit

from neuralrft.beliefs import Belief, propagate, sense
from neuralrft.circuit import OUTPUT, Array, true_values
from neuralrft.conditions import Conditions
from neuralrft.datasets.sampling import in_conflict
from neuralrft.model import Model


def stored(values: Array, known: Array | None = None) -> Array:
    """(components, ..., trials) as float32 (trials, ...), NaN wherever it is not `known`.

    A quantity with one component loses its axes.
    """
    cases = values.shape[-1]
    known = np.ones(values.shape, bool) if known is None else known
    rows = _transposed(*(np.ascontiguousarray(a).reshape(-1, cases) for a in (values, known)))
    return rows.reshape(cases, *(values.shape[:-1] if len(values) > 1 else ()))


@njit(cache=True, nogil=True)
def _transposed(columns: Array, known: Array) -> Array:
    """One pass for NumPy's three, and with no branch that turns on which cues were present."""
    rows = np.empty(columns.shape[::-1], np.float32)
    for i in range(len(columns)):
        for t in range(len(rows)):
            value = np.float32(columns[i, t])
            rows[t, i] = value if known[i, t] else np.float32(np.nan)
    return rows


def labels(name: str, belief: Belief) -> dict[str, Array]:
    """A belief as it is stored. An axis about which the counts say nothing is NaN."""
    return {
        f"{name}_mean": stored(belief.mean, belief.present),
        f"{name}_cov": stored(belief.cov, belief.present[:, None] & belief.present),
    }


def check_goal(model: Model, probe: Conditions) -> None:
    """Refuse an optimal observer who misses the truth even without noise, bias or conflict."""
    if model.optimal_circuit is None:
        return
    # The user's ranges may put cues in conflict on every trial, which the defaults do not.
    defaults = {
        c.name: np.full(len(probe), c.default) for c in model.columns if c.default is not None
    }
    for conditions in (probe, Conditions(probe.columns | defaults)):
        truth = true_values(model.circuit, conditions)
        senses = {
            name: belief._replace(mean=np.broadcast_to(truth[name], belief.mean.shape))
            for name, belief in sense(model.circuit, conditions).items()
        }
        beliefs = propagate(model.circuit, senses)
        best = propagate(model.optimal_circuit, senses)[OUTPUT]
        exempt = in_conflict(model.circuit, senses, truth, beliefs) | ~beliefs[OUTPUT].present
        allowed = 0.01 * np.sqrt(best.var) + 1e-6 * np.abs(truth[OUTPUT])
        conditions.require(
            exempt | (best.present & (np.abs(best.mean - truth[OUTPUT]) <= allowed)),
            "the model's goal and its signals' measures do not give the true output, so the "
            "optimal labels would be wrong; mend their names and coefficients, or drop the goal",
        )
