"""One trial's worth of neurons, units, dendrites and synapses, as flat arrays.

A neuron belongs to a unit, and a unit reads up to three dendrites: its drive, gain and pool.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from neuralrft.circuit import Array
from neuralrft.errors import InputError
from neuralrft.network.layers import Network
from neuralrft.network.rates import synapses

MAX_NEURONS, MAX_SYNAPSES = 5_000_000, 100_000_000
#: A trial runs on for this many time constants of the input synapses after the input ends.
_TAIL = 2


@dataclass(frozen=True, eq=False)
class Anatomy:
    """Units and neurons stand in the order of the layers, so the inputs come first."""

    first_neuron: Array  # of each unit, and then the number of neurons
    input_units: int
    unit_of: Array  # of each neuron
    spikes: Array  # of each unit, for one unit of activity; 0 if it is lesioned
    depth: Array  # of each unit: the longest path to it from the inputs
    sharpens: Array  # of each unit
    reads: Array  # (3, units); a sum's gain and pool are one more dendrite, always 1
    dendrites: int
    pre: Array  # of each synapse: its neuron, dendrite, weight and delay in steps
    post: Array
    weight: Array
    delay: Array
    window: int  # steps for which each layer is open

    @property
    def input_neurons(self) -> int:
        return int(self.first_neuron[self.input_units])

    @property
    def period(self) -> int:
        """The steps of one trial."""
        return self.window + int(self.depth.max()) + 1


@lru_cache(maxsize=2)
def anatomy(network: Network) -> Anatomy:
    wired, layers = synapses(network), list(network.layers.values())
    settings, sizes = network.settings, [layer.size for layer in layers]
    copies = np.concatenate([layer.copies for layer in layers])
    fan_out = np.diff(wired.starts)
    for what, count, limit in (
        ("neurons", copies.sum(), MAX_NEURONS),
        ("synapses", copies @ fan_out, MAX_SYNAPSES),
    ):
        if count > limit:
            raise InputError(
                f"the spiking network would have {count:,} {what}, and the limit is {limit:,}; "
                "lower neurons_per_layer, raise rounding_noise, or narrow the workspace"
            )

    depths: dict[str, int] = {}
    for layer in layers:
        depths[layer.name] = max((depths[source] + 1 for source in layer.sources), default=0)
    _, _, drive, gain, pool, end = wired.layers[:-1].T
    constant = end[-1]
    reads = np.full((3, network.units), constant)
    for k, layer in enumerate(layers):
        i, j = np.divmod(np.arange(layer.size), max(pool[k] - gain[k], 1))
        if layer.drive:
            reads[0, network.slices[layer.name]] = drive[k] + i
        if layer.gain:
            reads[1:, network.slices[layer.name]] = gain[k] + j, np.full(layer.size, pool[k])

    # Every neuron of a unit makes all of that unit's synapses.
    unit_of = np.repeat(np.arange(network.units), copies)
    made = fan_out[unit_of]
    pre = np.repeat(np.arange(len(unit_of)), made)
    source = unit_of[pre]
    synapse = wired.starts[source] + np.arange(len(pre)) - (np.cumsum(made) - made)[pre]
    post = wired.targets[synapse]
    spikes = np.repeat([layer.spikes for layer in layers], sizes)
    depth = np.repeat(list(depths.values()), sizes)
    return Anatomy(
        first_neuron=np.concatenate([[0], np.cumsum(copies)]),
        input_units=sum(layer.size for layer in layers if not layer.drive),
        unit_of=unit_of,
        spikes=spikes * wired.alive,
        depth=depth,
        sharpens=np.repeat([layer.kind == "sharpen" for layer in layers], sizes),
        reads=reads,
        dendrites=int(constant),
        window=settings.steps + int(np.ceil(_TAIL * settings.input_synapse_ms / settings.step_ms)),
        pre=pre,
        post=post,
        weight=wired.weights[synapse] / spikes[source],
        # Short paths are delayed to match long ones. A pool that lagged its layer would bias it.
        delay=np.repeat(list(depths.values()), end - drive)[post] - depth[source] - 1,
    )
