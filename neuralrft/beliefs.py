"""What a circuit means: the Gaussian belief at each node, given its signals.

Arrays put components first and cases (conditions or trials) last.
"""

from collections.abc import Mapping
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from neuralrft.circuit import OUTPUT, Array, Circuit, Node, Posterior, Transform, apply, given
from neuralrft.conditions import Conditions
from neuralrft.errors import InputError

#: Cubature points lie this many SDs out, where they match a Gaussian's fourth moment.
STEP = np.sqrt(3.0)


class Belief(NamedTuple):
    """A Gaussian for each case. An axis that is not `present` holds no information."""

    mean: Array  # (components, cases)
    cov: Array  # (components, components, cases)
    present: Array  # (components, cases), bool
    weights: tuple[Array, ...] = ()  # of an integration: a matrix like `cov` for each input

    @property
    def var(self) -> Array:
        return self.cov.diagonal().T

    def columns(self, name: str) -> dict[str, Array]:
        """Mean and covariance as columns of a table, NaN in a case with no estimate."""
        absent = np.where(self.present.all(axis=0), 0.0, np.nan)
        labels, values = ["mean", "var"], [*self.mean, *self.var]
        if len(self.mean) == 2:
            labels = ["mean_x", "mean_y", "var_x", "var_y", "cov_xy"]
            values.append(self.cov[0, 1])
        return {f"{name}_{label}": v + absent for label, v in zip(labels, values, strict=True)}


def independent(mean: Array, var: Array, present: Array) -> Belief:
    """The belief in a signal whose axes have independent noise."""
    present = np.broadcast_to(present, mean.shape)
    cov = np.eye(len(mean))[:, :, None] * np.where(present, var, 0.0)
    return Belief(mean, cov, present)


def sense(circuit: Circuit, conditions: Conditions) -> dict[str, Belief]:
    """Each signal's mean and variance in each condition.

    A column ``<signal>_reliability`` multiplies that signal's precision; 0 removes the signal.
    """
    senses = {}
    for node in circuit.signals:
        mean, var = given(node.mean, conditions), given(node.var, conditions)
        present = given(node.present, conditions) > 0
        if max(len(var), len(present)) > len(mean):
            raise InputError(f"signal {node.name!r} has a one-component mean, so all else must too")
        reliability = conditions.columns.get(f"{node.name}_reliability")
        if reliability is not None:
            present = present & (reliability > 0)
            var = var / np.where(reliability > 0, reliability, 1.0)
        belief = senses[node.name] = independent(mean, var, present)
        conditions.require(np.isfinite(mean), f"the mean of signal {node.name!r} is not finite")
        conditions.require(
            np.isfinite(belief.var) & (belief.var >= 0),
            f"the variance of signal {node.name!r} is negative or not finite",
        )
    return senses


def propagate(circuit: Circuit, senses: Mapping[str, Belief]) -> dict[str, Belief]:
    """The belief at every node. It is NaN where a transform is undefined."""
    beliefs = dict(senses)
    for node in circuit:
        inputs = [beliefs[source.name] for source in node.inputs]
        if isinstance(node, Transform):
            beliefs[node.name] = _transform(node, inputs)
        elif isinstance(node, Posterior):
            beliefs[node.name] = _posterior(node, inputs)
        elif inputs:
            beliefs[node.name] = _integrate(node, inputs)
    return beliefs


def evaluate(circuit: Circuit, beliefs: Mapping[str, Belief], noise: Mapping[str, Array]) -> Array:
    """The output (components, draws, cases) when noisy signals pass through the fixed weights.

    `noise` is each signal's, in SDs, and broadcasts to (components, draws, cases).
    """
    # A value is dropped after its last use. Touching fresh memory would take longer than the sums.
    last_use = {source.name: node for node in circuit for source in node.inputs}
    values: dict[str, Array] = {}
    for node in circuit:
        belief, inputs = beliefs[node.name], [values[source.name] for source in node.inputs]
        if isinstance(node, Transform):
            values[node.name] = apply(node, inputs)
        elif inputs:
            values[node.name] = _weigh(belief.weights, inputs)
        else:
            values[node.name] = np.sqrt(belief.var)[:, None] * noise[node.name]
            values[node.name] += belief.mean[:, None]
        for source in node.inputs:
            if last_use[source.name] is node:
                values.pop(source.name, None)
    return values[OUTPUT]


def star(axes: int) -> Array:
    """Cubature points (axes, 1 + 2 axes) in SDs: the centre, a step up each axis, a step down."""
    return STEP * np.hstack([np.zeros((axes, 1)), np.eye(axes), -np.eye(axes)])


def transformed(node: Transform, inputs: list[Belief], points: Array) -> Array:
    """A transform (components, points, cases) at `points`, (axes of all inputs, points), in SDs."""
    values, first = [], 0
    for belief in inputs:
        own = points[first : (first := first + len(belief.mean))]
        values.append(belief.mean[:, None] + own.T @ root(belief.cov))
    return apply(node, values)


@cache
def _stencil(axes: int) -> tuple[Array, Array, Array]:
    """The star and then a corner for each pair of axes, and where in it the two steps up are."""
    first, second = np.add(np.triu_indices(axes, 1), 1)
    points = star(axes)
    return np.hstack([points, points[:, first] + points[:, second]]), first, second


def slopes_and_bends(values: Array) -> tuple[Array, Array]:
    """First- and second-order parts of values at `star` points, each (components, n, cases).

    The mean is the centre plus Σ bend / √2, and the variance is Σ slope² + Σ bend².
    """
    axes = values.shape[1] // 2
    centre, up, down = values[:, :1], values[:, 1 : 1 + axes], values[:, 1 + axes :]
    return (up - down) / (2 * STEP), (up + down - 2 * centre) / (np.sqrt(2) * STEP**2)


def root(cov: Array) -> Array:
    """Cholesky factors of covariances that may be singular."""
    lower = np.zeros_like(cov)
    lower[0, 0] = np.sqrt(cov[0, 0])
    if len(cov) == 2:
        np.divide(cov[1, 0], lower[0, 0], out=lower[1, 0], where=lower[0, 0] > 0)
        lower[1, 1] = np.sqrt(np.maximum(cov[1, 1] - lower[1, 0] ** 2, 0.0))
    return lower


def inverse(matrix: Array) -> Array:
    """Inverses of symmetric matrices, with a ridge so that a noiseless axis gets all the weight."""
    if len(matrix) == 1:
        return 1 / (matrix + 1e-60)
    a, b, d = matrix[0, 0], matrix[0, 1], matrix[1, 1]
    ridge = 1e-11 * (a + d) + 1e-60
    a, d = a + ridge, d + ridge
    return np.array([[d, -b], [-b, a]]) / (a * d - b * b)


def _weigh(weights: tuple[Array, ...], values: list[Array]) -> Array:
    pairs = zip(weights, values, strict=True)
    return reduce(np.add, (np.einsum("ijn,j...n->i...n", weight, v) for weight, v in pairs))


def _transform(node: Transform, inputs: list[Belief]) -> Belief:
    means = [belief.mean for belief in inputs]
    if node.coefficients:
        mean = apply(node, means)
        cov = sum(k**2 * belief.cov for k, belief in zip(node.coefficients, inputs, strict=True))
        return Belief(mean, np.asarray(cov), np.all([belief.present for belief in inputs], axis=0))
    points, first, second = _stencil(sum(len(mean) for mean in means))
    values = transformed(node, inputs, points)
    present = np.concatenate([belief.present for belief in inputs]).all(axis=0)
    if not present.all():
        values = np.where(present, values, 0.0)
    on_axes, corners = values[:, : 1 + 2 * len(points)], values[:, 1 + 2 * len(points) :]
    twists = (corners - values[:, first] - values[:, second] + values[:, :1]) / STEP**2
    parts = np.concatenate([*slopes_and_bends(on_axes), twists], axis=1)
    mean = values[:, 0]
    return Belief(
        mean, np.einsum("ikn,jkn->ijn", parts, parts), np.broadcast_to(present, mean.shape)
    )


def _integrate(node: Node, inputs: list[Belief]) -> Belief:
    if len({len(belief.mean) for belief in inputs}) > 1:
        raise InputError(f"the inputs of {node.name!r} differ in their number of components")
    if np.any(sum(belief.present & (belief.var == 0) for belief in inputs) > np.int64(1)):
        raise InputError(f"{node.name!r} cannot weigh two inputs that both have zero variance")
    precisions = [inverse(b.cov) * (b.present[:, None] & b.present) for b in inputs]
    present = np.any([belief.present for belief in inputs], axis=0)
    cov = inverse(np.sum(precisions, axis=0)) * (present[:, None] & present)
    weights = tuple(np.einsum("ijn,jkn->ikn", cov, precision) for precision in precisions)
    return Belief(_weigh(weights, [belief.mean for belief in inputs]), cov, present, weights)


def _posterior(node: Posterior, inputs: list[Belief]) -> Belief:
    """Generalized least squares on each axis alone, eliminating one unknown at a time."""
    unknowns = sorted({name for reading in (*node.readings, node.goal) for name in reading})
    design = np.array([[reading.get(name, 0.0) for name in unknowns] for reading in node.readings])
    wanted = np.array([node.goal.get(name, 0.0) for name in unknowns], dtype=float)
    var = np.array([belief.var for belief in inputs])
    noiseless = 1e-9 * var.min(initial=1e100, where=var > 0)
    precision = np.array([belief.present for belief in inputs]) / np.maximum(var, noiseless)
    information = np.tensordot(np.einsum("su,sv->uvs", design, design), precision, 1)
    floors = 1e-14 * np.einsum("uu...->u...", information)
    solved = np.multiply.outer(wanted, np.ones(precision.shape[1:]))
    present = np.ones(precision.shape[1:], dtype=bool)
    for u, floor in enumerate(floors):
        # An unknown that nothing measures does no harm, unless the goal depends on it.
        measured, rest = information[u, u] > floor, slice(u + 1, None)
        present &= measured | (np.abs(solved[u]) < 1e-6)
        scale = measured / (information[u, u] + ~measured)
        solved[u] *= scale
        information[u, rest] *= scale
        solved[rest] -= information[rest, u] * solved[u]
        information[rest, rest] -= information[rest, u, None] * information[u, rest]
    for u in reversed(range(len(unknowns) - 1)):
        solved[u] -= (information[u, u + 1 :] * solved[u + 1 :]).sum(axis=0)
    shares = precision * np.tensordot(design, solved, 1)
    mean = np.einsum("san,san->an", shares, [belief.mean for belief in inputs])
    weights = tuple(np.eye(len(mean))[:, :, None] * shares[:, None])
    return independent(mean, np.tensordot(wanted, solved, 1), present)._replace(weights=weights)
