"""What a circuit means: the Gaussian belief at each node, given its signals.

Arrays put components first and cases (conditions or trials) last.
"""

from collections.abc import Callable, Mapping
from functools import cache, reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np

from neuralrft.circuit import (
    Array,
    Circuit,
    Given,
    Node,
    Posterior,
    Transform,
    apply,
    giver,
    weighted_sum,
)
from neuralrft.conditions import Conditions, every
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
    axes, cases = mean.shape
    cov, known = np.zeros((axes * axes, cases)), np.empty(mean.shape, bool)
    cov[:: axes + 1], known[:] = var, present
    if not every(known):
        # As integers, so that NaN gives 0 too. np.where takes four times as long on a random mask.
        cov[:: axes + 1].view(np.int64)[:] *= known
    return Belief(mean, cov.reshape(axes, axes, cases), known)


def sense(
    circuit: Circuit, conditions: Conditions, give: Callable[[Given], Array] | None = None
) -> dict[str, Belief]:
    """Each signal's mean and variance in each condition.

    A column ``<signal>_reliability`` multiplies that signal's precision; 0 removes the signal.
    Pass `give`, the `giver` of these conditions, to share its work with `true_values`.
    """
    senses, give = {}, give or giver(conditions)
    for node in circuit.signals:
        mean, var, present = give(node.mean), give(node.var), give(node.present) > 0
        if max(len(var), len(present)) > len(mean):
            raise InputError(f"signal {node.name!r} has a one-component mean, so all else must too")
        reliability = conditions.columns.get(f"{node.name}_reliability")
        if reliability is not None:
            heeded = reliability > 0
            present, var = present & heeded, var / np.where(heeded, reliability, 1.0)
        belief = senses[node.name] = independent(mean, var, present)
        conditions.require(np.isfinite(mean), f"the mean of signal {node.name!r} is not finite")
        conditions.require(
            np.isfinite(belief.cov) & (belief.cov >= 0),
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


@cache
def star(axes: int) -> Array:
    """Cubature points (axes, 1 + 2 axes) in SDs: the centre, a step up each axis, a step down."""
    points = STEP * np.hstack([np.zeros((axes, 1)), np.eye(axes), -np.eye(axes)])
    points.flags.writeable = False
    return points


def transformed(node: Transform, inputs: list[Belief], points: Array) -> Array:
    """A transform (components, points, cases) at `points`, (axes of all inputs, points), in SDs."""
    values, first = [], 0
    for belief in inputs:
        own = points[first : (first := first + len(belief.mean))]
        values.append(belief.mean[:, None] + own.T @ root(belief.cov))
    return apply(node, values)


@cache
def _stencil(axes: int) -> tuple[Array, Array]:
    """The star and then a corner for each pair of axes, with a matrix (parts, points).

    It takes a function's values at those points to parts whose squares sum to its variance.
    """
    first, second = np.add(np.triu_indices(axes, 1), 1)
    points = star(axes)
    points = np.hstack([points, points[:, first] + points[:, second]])
    values, size = np.eye(points.shape[1]), 1 + 2 * axes
    twists = (values[size:] - values[first] - values[second] + values[0]) / STEP**2
    (slopes,), (bends,) = slopes_and_bends(values[None, :size])
    return points, np.vstack([slopes, bends, twists])


def slopes_and_bends(values: Array) -> tuple[Array, Array]:
    """First- and second-order parts of values at `star` points, each (components, n, cases).

    The mean is the centre plus Σ bend / √2, and the variance is Σ slope² + Σ bend².
    """
    axes = values.shape[1] // 2
    centre, up, down = values[:, :1], values[:, 1 : 1 + axes], values[:, 1 + axes :]
    return (up - down) / (2 * STEP), (up + down - 2 * centre) / (np.sqrt(2) * STEP**2)


def root(cov: Array) -> Array:
    """Cholesky factors of covariances that may be singular."""
    if len(cov) == 1:
        return np.sqrt(cov)
    lower = np.zeros(cov.shape)
    first = lower[0, 0] = np.sqrt(cov[0, 0])
    shared = np.divide(cov[1, 0], first, out=lower[1, 0], where=first > 0)
    lower[1, 1] = np.sqrt(np.maximum(cov[1, 1] - shared * shared, 0.0))
    return lower


def inverse(matrix: Array) -> Array:
    """Inverses of symmetric matrices, with a ridge so that a noiseless axis gets all the weight."""
    if len(matrix) == 1:
        return 1 / (matrix + 1e-60)
    a, b, d = matrix[0, 0], matrix[0, 1], matrix[1, 1]
    ridge = 1e-11 * (a + d) + 1e-60
    a, d = a + ridge, d + ridge
    scale, result = 1 / (a * d - b * b), np.empty(matrix.shape)
    result[0, 0], result[1, 1] = d * scale, a * scale
    result[0, 1] = result[1, 0] = -b * scale
    return result


def weigh(weight: Array, value: Array) -> Array:
    """One input's share (components, ..., cases) of an integration."""
    return np.asarray(np.einsum("ijn,j...n->i...n", weight, value))


def _transform(node: Transform, inputs: list[Belief]) -> Belief:
    if node.coefficients:
        means, covs, presents, _ = zip(*inputs, strict=True)
        mean, cov = apply(node, means), weighted_sum([k * k for k in node.coefficients], covs)
        return Belief(mean, cov, reduce(np.logical_and, presents))
    needed = np.concatenate([belief.present for belief in inputs])
    points, differences = _stencil(len(needed))
    values = transformed(node, inputs, points)
    present = np.empty(values[:, 0].shape, bool)
    present[:] = True if every(needed) else needed.all(axis=0)
    if not every(present):
        values = np.where(present[0], values, 0.0)
    # With the centre taken off first, inputs with no noise give a variance of exactly zero.
    parts = differences @ (values - values[:, :1])
    return Belief(values[:, 0], np.einsum("ikn,jkn->ijn", parts, parts), present)


def _inverse_where(present: Array, matrix: Array) -> Array:
    """`inverse`, with zeros on any axis that is not `present`."""
    result = inverse(matrix)
    if not every(present):
        result *= present[:, None] & present
    return result


def _integrate(node: Node, inputs: list[Belief]) -> Belief:
    means, _, presents, _ = zip(*inputs, strict=True)
    if len(set(map(len, means))) > 1:
        raise InputError(f"the inputs of {node.name!r} differ in their number of components")
    exact = [belief.present & (belief.var == 0) for belief in inputs]
    if any(np.count_nonzero(a & b) for a, b in combinations(exact, 2)):
        raise InputError(f"{node.name!r} cannot weigh two inputs that both have zero variance")
    precisions = [_inverse_where(belief.present, belief.cov) for belief in inputs]
    present = reduce(np.logical_or, presents)
    cov = _inverse_where(present, reduce(np.add, precisions))
    weights = tuple(np.einsum("ijn,jkn->ikn", cov, precision) for precision in precisions)
    return Belief(reduce(np.add, map(weigh, weights, means)), cov, present, weights)


def _posterior(node: Posterior, inputs: list[Belief]) -> Belief:
    """Generalized least squares on each axis alone, eliminating one unknown at a time."""
    unknowns = sorted({name for reading in (*node.readings, node.goal) for name in reading})
    design = np.array([[reading.get(name, 0.0) for name in unknowns] for reading in node.readings])
    wanted = np.array([node.goal.get(name, 0.0) for name in unknowns], dtype=float)
    var = np.array([belief.var for belief in inputs])
    known = np.array([belief.present for belief in inputs])
    if np.count_nonzero(known & (var == 0)):
        var = np.maximum(var, 1e-9 * var.min(initial=1e100, where=var > 0))
    precision = known / (var + ~known)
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
