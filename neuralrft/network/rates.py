"""The activity of a network's layers for given input counts, many trials at once."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
from numba import njit

from neuralrft.circuit import Array
from neuralrft.network.layers import Network, Weights, bump, rows

#: Trials computed side by side. A unit that is silent in all of them is skipped.
_LANES = 128
_KINDS = {"tonic": 0, "input": 1, "sum": 2, "gain field": 3, "sharpen": 4}


class Noise(IntEnum):
    """How a layer's activity becomes whole spikes."""

    NONE = 0
    POISSON = 1
    ROUNDING = 2


class Synapses(NamedTuple):
    """All weights of a network, by source unit, onto dendrites that stand in one row."""

    # For each layer: its kind, first unit, first drive, first gain, first pool and last dendrite.
    layers: Array
    starts: Array  # where each unit's synapses begin
    targets: Array
    weights: Array
    alive: Array


@lru_cache(maxsize=4)
def synapses(network: Network) -> Synapses:
    table, sources, targets, weights, at = [], [], [], [], 0
    for layer in network.layers.values():
        row = [_KINDS[layer.kind], network.slices[layer.name].start]
        for part in (layer.drive, layer.gain, layer.pool):
            row.append(at)
            for source, matrix in part.items():
                dendrite, unit = np.nonzero(matrix)
                sources.append(unit + network.slices[source].start)
                targets.append(dendrite + at)
                weights.append(matrix[dendrite, unit])
            at += rows(part)
        table.append([*row, at])
    source_of = np.concatenate(sources)
    order = np.argsort(source_of, kind="stable")
    return Synapses(
        np.array([*table, [0, network.units, at, at, at, at]]),
        np.searchsorted(source_of[order], np.arange(network.units + 1)),
        np.concatenate(targets)[order],
        np.concatenate(weights)[order],
        np.concatenate([layer.alive for layer in network.layers.values()]) > 0,
    )


def activity(
    network: Network,
    counts: Array,
    record: Sequence[str],
    rng: np.random.Generator,
    noise: Array | None = None,
    spikes: Array | None = None,
) -> tuple[dict[str, Array], Array]:
    """The activity (trials, units) of the layers in `record`, and each layer's over all trials.

    `counts` is (trials, input units). `noise` and `spikes`, one for each layer, default to what
    the network states.
    """
    layers = network.layers.values()
    if noise is None:
        inner = Noise.POISSON if network.settings.poisson_layers else Noise.NONE
        noise = np.array([inner if layer.drive else Noise.NONE for layer in layers])
    if spikes is None:
        spikes = np.array([layer.spikes for layer in layers])
    slots, where, at = np.full(network.units, -1), {}, 0
    for name in dict.fromkeys(record):
        where[name] = slice(at, at + network.layers[name].size)
        slots[network.slices[name]] = np.arange(at, at := where[name].stop)
    recorded = np.zeros((at, len(counts)), dtype=np.float32)
    totals = np.zeros(len(layers))
    wired = synapses(network)
    _run(
        *wired._replace(weights=wired.weights.astype(np.float32)),
        np.ascontiguousarray(counts, dtype=np.int32),
        noise.astype(np.int64),
        spikes,
        rng,
        slots,
        recorded,
        totals,
    )
    return {name: recorded[part].T for name, part in where.items()}, totals


_bump = njit(inline="always")(bump)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _run(
    layers: Array,
    starts: Array,
    targets: Array,
    weights: Array,
    alive: Array,
    counts: Array,
    noise: Array,
    spikes: Array,
    rng: np.random.Generator,
    slots: Array,
    recorded: Array,
    totals: Array,
) -> None:
    zero, one = np.float32(0), np.float32(1)
    dendrites = np.zeros((layers[-1, 5], _LANES), dtype=np.float32)
    driven = np.zeros(len(dendrites), dtype=np.bool_)
    divisor, shaped, fired = np.empty((3, _LANES), dtype=np.float32)
    for first in range(0, len(counts), _LANES):
        lanes = min(_LANES, len(counts) - first)
        for layer in range(len(layers) - 1):
            kind, base, drive, gain, pool, _ = layers[layer]
            gains = max(pool - gain, 1)
            for t in range(lanes):
                divisor[t] = one
            if kind >= 3:
                for t in range(lanes):
                    divisor[t] = one / dendrites[pool, t] if dendrites[pool, t] > 0 else zero
            for i in range((layers[layer + 1, 1] - base) // gains):
                if kind == 0:
                    shaped[:] = one
                elif kind == 1:
                    for t in range(lanes):
                        shaped[t] = counts[first + t, base + i - 1]
                elif kind == 4:
                    if not driven[drive + i]:
                        dendrites[drive + i] = zero
                    for t in range(lanes):
                        offset = dendrites[drive + i, t] * divisor[t]
                        shaped[t] = _bump(offset) if divisor[t] > 0 else zero
                elif not driven[drive + i]:
                    continue
                else:
                    for t in range(lanes):
                        shaped[t] = max(dendrites[drive + i, t], zero) * divisor[t]
                for j in range(gains):
                    unit = base + i * gains + j
                    if not alive[unit] or (kind >= 3 and not driven[gain + j]):
                        continue
                    total = zero
                    if kind >= 3:
                        for t in range(lanes):
                            fired[t] = shaped[t] * dendrites[gain + j, t]
                            total += fired[t]
                    else:
                        for t in range(lanes):
                            fired[t] = shaped[t]
                            total += fired[t]
                    if total > 0 and noise[layer]:
                        total = _in_spikes(fired[:lanes], spikes[layer], noise[layer], rng)
                    if total == 0:
                        continue
                    totals[layer] += total
                    if slots[unit] >= 0:
                        for t in range(lanes):
                            recorded[slots[unit], first + t] = fired[t]
                    for synapse in range(starts[unit], starts[unit + 1]):
                        target, weight = dendrites[targets[synapse]], weights[synapse]
                        if driven[targets[synapse]]:
                            for t in range(lanes):
                                target[t] += weight * fired[t]
                        else:
                            driven[targets[synapse]] = True
                            for t in range(lanes):
                                target[t] = weight * fired[t]
            if kind >= 3:
                dendrites[pool] = zero
        driven[:] = False


@njit(cache=True, nogil=True)
def _in_spikes(fired: Array, spikes: float, noise: int, rng: np.random.Generator) -> np.float32:
    for t in range(len(fired)):
        mean = fired[t] * spikes
        if mean > 0:
            count = rng.poisson(mean) if noise == 1 else np.floor(mean + rng.random())
            fired[t] = count / spikes
    return np.float32(fired.sum())


def dense_activity(network: Network, counts: Mapping[str, Array]) -> dict[str, Array]:
    """Every noiseless layer by plain matrix products: the definition that `activity` keeps."""
    found: dict[str, Array] = {}

    def summed(weights: Weights) -> Array:
        return reduce(np.add, (np.dot(found[source], w.T) for source, w in weights.items()))

    for name, layer in network.layers.items():
        if layer.kind == "tonic":
            units = np.ones_like(next(iter(counts.values()))[:, :1])
        elif layer.kind == "input":
            units = counts[name]
        elif layer.kind == "sum":
            units = np.maximum(summed(layer.drive), 0)
        else:
            pool = summed(layer.pool)
            ratio = summed(layer.drive) / np.where(pool > 0, pool, np.inf)
            shaped = bump(ratio) * (pool > 0) if layer.kind == "sharpen" else np.maximum(ratio, 0)
            units = (shaped[:, :, None] * summed(layer.gain)[:, None]).reshape(len(pool), -1)
        found[name] = units if layer.alive.all() else units * layer.alive
    return found
