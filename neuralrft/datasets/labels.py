"""The labels of a trial: what each observer believes, given that trial's counts."""

import numpy as np

from neuralrft.beliefs import Belief, propagate, sense
from neuralrft.circuit import OUTPUT, Array, true_values
from neuralrft.conditions import Conditions
from neuralrft.datasets.sampling import in_conflict
from neuralrft.model import Model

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
