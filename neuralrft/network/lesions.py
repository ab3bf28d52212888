"""Damaged copies of a network. Both engines run them like any other."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from neuralrft.errors import InputError
from neuralrft.network.layers import TONIC, Network
from neuralrft.network.wiring import merged, single


def lesion(
    network: Network, layers: str | Iterable[str], *, fraction: float = 1.0, seed: int = 0
) -> Network:
    """Silence a random `fraction` of the units of some layers (names, wildcards or nodes)."""
    if not 0 <= fraction <= 1:
        raise InputError(f"fraction must lie between 0 and 1, not {fraction}")
    rng, changed = np.random.default_rng(seed), dict(network.layers)
    for name in network.find(layers):
        alive = changed[name].alive.copy()
        alive[rng.permutation(len(alive))[: round(fraction * len(alive))]] = 0
        changed[name] = replace(changed[name], alive=alive)
    return replace(network, layers=changed)


def weaken_normalization(
    network: Network, layers: str | Iterable[str] = "*", *, strength: float = 0.0
) -> Network:
    """Divide some layers by `strength` · pool + (1 − `strength`) · the pool's typical activity."""
    if not 0 <= strength <= 1:
        raise InputError(f"strength must lie between 0 and 1, not {strength}")
    changed = dict(network.layers)
    names = [name for name in network.find(layers) if set(changed[name].pool) - {TONIC}]
    if not names:
        raise InputError(f"no layer of {layers!r} is divided by a pool")
    for name in names:
        pool = changed[name].pool
        typical = sum(w.item() * network.layers[source].typical for source, w in pool.items())
        kept = {source: strength * weight for source, weight in pool.items()}
        weakened = merged(kept, single(TONIC, (1 - strength) * typical))
        changed[name] = replace(changed[name], pool=weakened)
    return replace(network, layers=changed)
