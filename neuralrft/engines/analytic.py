"""The analytic engine: sensory noise pushed through weights that are fixed within a condition."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from neuralrft.beliefs import Belief, evaluate, root, slopes_and_bends, star
from neuralrft.circuit import OUTPUT, Array
from neuralrft.conditions import Conditions
from neuralrft.engines.streams import normal
from neuralrft.model import Model

_UNDEFINED = "sensory noise reaches values for which the model is undefined, as near a singularity"
_QUASI_RANDOM_DRAWS = 2**14


class Moments(NamedTuple):
    """Mean (deg) and variance (deg², before motor noise) of the error in each condition."""

    mean: Array
    var: Array
    rough: Array  # whether the error is too far from linear for cubature


def cubature(model: Model, conditions: Conditions, beliefs: Mapping[str, Belief]) -> Moments:
    """Moments from 2n + 1 points. They are smooth in the parameters, as an optimizer needs."""
    names = [node.name for node in model.circuit.signals]
    points = star([beliefs[name].mean for name in names], [root(beliefs[n].cov) for n in names])
    errors = _errors(model, conditions, beliefs, dict(zip(names, points, strict=True)))
    (slopes,), (bends,) = slopes_and_bends(model.wrap(errors - errors[0])[None])
    bent = (bends**2).sum(axis=0)
    var = (slopes**2).sum(axis=0) + bent
    # A direction with an SD of 8° already has a variance 2% off its linear approximation.
    rough = (bent > 0.01 * var + 1e-12) | (model.circular & (var > 8**2))
    return Moments(model.wrap(errors[0] + bends.sum(axis=0) / np.sqrt(2)), var, rough)


def moments(model: Model, conditions: Conditions, beliefs: Mapping[str, Belief]) -> Moments:
    """Cubature, replaced by fixed quasi-random draws in any condition too rough for it."""
    result = cubature(model, conditions, beliefs)
    rows = np.flatnonzero(result.rough)
    if len(rows):
        from scipy.stats import qmc

        names = [node.name for node in model.circuit.signals]
        sizes = [len(beliefs[name].mean) for name in names]
        sobol = qmc.MultivariateNormalQMC(np.zeros(sum(sizes)), rng=0).random(_QUASI_RANDOM_DRAWS)
        noise = dict(zip(names, np.split(sobol.T[:, :, None], np.cumsum(sizes)[:-1]), strict=True))
        for part in np.array_split(rows, -(-len(rows) // 8)):
            errors = _sampled_errors(model, conditions.take(part), noise)
            offsets = model.wrap(errors - result.mean[part])
            result.mean[part] = model.wrap(result.mean[part] + offsets.mean(axis=0))
            result.var[part] = offsets.var(axis=0)
    return result


def sample(model: Model, conditions: Conditions, seed: int, trials: range) -> Belief:
    """The output on each of `trials`, given one row of `conditions` for each."""
    beliefs = model.beliefs(conditions)
    noise = {
        node.name: normal(seed, node.name, trials, len(beliefs[node.name].mean))[:, None]
        for node in model.circuit.signals
    }
    output = evaluate(model.circuit, beliefs, _draws(beliefs, noise))[OUTPUT][:, 0]
    conditions.require(np.isfinite(output), _UNDEFINED)
    return beliefs[OUTPUT]._replace(mean=output)


def _draws(beliefs: Mapping[str, Belief], noise: Mapping[str, Array]) -> dict[str, Array]:
    return {
        name: beliefs[name].mean[:, None] + np.sqrt(beliefs[name].var)[:, None] * z
        for name, z in noise.items()
    }


def _sampled_errors(model: Model, conditions: Conditions, noise: Mapping[str, Array]) -> Array:
    beliefs = model.beliefs(conditions)
    return _errors(model, conditions, beliefs, _draws(beliefs, noise))


def _errors(
    model: Model, conditions: Conditions, beliefs: Mapping[str, Belief], draws: Mapping[str, Array]
) -> Array:
    errors = model.errors(evaluate(model.circuit, beliefs, draws)[OUTPUT], conditions)
    conditions.require(np.isfinite(errors), _UNDEFINED)
    return errors
