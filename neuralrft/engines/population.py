"""The population engine: Poisson counts in, rate layers between, many trials at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neuralrft.circuit import Array
from neuralrft.engines.streams import blocks
from neuralrft.network.layers import Network
from neuralrft.network.rates import activity


class Response(NamedTuple):
    """What a network did on some trials."""

    spikes: dict[str, Array]  # (trials, units) of each recorded layer; mean counts for a rate layer
    inner_spikes: float = 0.0  # over all inner layers and trials
    peak_rate_hz: float = 0.0  # of any spiking neuron, over the input window


def respond(
    network: Network, counts: Array, record: Sequence[str], seed: int, trials: range
) -> Response:
    """Run input `counts` (trials, input units) through the network. `trials` begins a block."""
    scales = np.array([layer.spikes * bool(layer.drive) for layer in network.layers.values()])
    parts = [
        activity(network, counts[rows], record, rng)
        for rng, rows in blocks(seed, "inner layers", trials)
    ]
    spikes = {
        name: np.concatenate([found[name] for found, _ in parts]) * network.layers[name].spikes
        for name in record
    }
    if not network.settings.poisson_layers:
        return Response(spikes)
    whole = {name: np.rint(values) for name, values in spikes.items()}
    return Response(whole, float(sum(totals @ scales for _, totals in parts)))
