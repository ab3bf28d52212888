"""A network as Brian2 objects, with several trials side by side.

A dendrite holds a decaying trace of the spikes that reach it. A unit forms its layer's function
D of its dendrites, and gives its neurons the current dD/dt + D/τ, where τ is the time constant of
their own synapses. The trace of their spikes then follows D with no lag, so layers can be stacked
without smearing. Input synapses are slower, which keeps that current from turning negative.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from neuralrft.circuit import Array
from neuralrft.engines.spiking import brian
from neuralrft.engines.spiking.anatomy import anatomy
from neuralrft.engines.spiking.trains import spike_trains
from neuralrft.engines.streams import stream
from neuralrft.errors import unknown
from neuralrft.network.layers import Network

# Every constant is a variable and every object has a name, so that one compilation serves all.
_DENDRITES = """
dx/dt = -slow * slow_fading - (x - slow) * fading : 1
dslow/dt = -slow * slow_fading : 1  # the part of x that input spikes made
fading : Hz (constant)
slow_fading : Hz (shared, constant)
"""
_UNITS = """
drive : 1 (linked)
gain : 1 (linked)
pool : 1 (linked)
drive_index : integer (constant)
gain_index : integer (constant)
pool_index : integer (constant)
sharpens : 1 (constant)
share : 1 (constant)  # spikes of one neuron, for one unit of activity
closes : second (constant)  # after this the layer is inhibited, so no spike reaches the next trial
onset : second (shared)
kept : 1 (shared, constant)
ceiling : 1 (shared, constant)
level : 1
current : Hz
"""
# x + abs(x) rectifies much faster than clip, which Brian2 does not inline.
_UNIT_STEP = """
heard = int(pool > 1e-100)
ratio = heard * drive / (abs(pool) + 1e-100)
outer = 1.5 - abs(ratio)
inner = 0.5 - abs(ratio)
bump = heard * (0.25 * outer * (outer + abs(outer)) - 0.75 * inner * (inner + abs(inner)))
wanted = share * gain * (sharpens * bump + (1 - sharpens) * 0.5 * (ratio + abs(ratio)))
now = wanted * int(wanted < ceiling) + ceiling * int(wanted >= ceiling)
current = (now - kept * level - 1e12 * int(t - onset > closes)) / dt
level = now
"""
_NEURONS = """
v : 1
dead_time : second (shared, constant)
count : integer
"""
# The membrane equation stands apart, since Brian2 cannot slice a group that has an indexed link.
_MEMBRANES = """
v : 1 (linked)
current : Hz (linked)
unit_index : integer (constant)
leak : Hz (shared, constant)
"""
_MEMBRANE_STEP = "v += dt * (current - v * leak)"


class Simulator:
    """Brian2 objects for `lanes` trials at once. Neuron n of lane k has index n · lanes + k.

    Attributes:
        network: the plain ``brian2.Network``. Its groups are ``inputs``, ``dendrites``,
            ``units``, ``membranes`` and ``neurons``.
        duration: how long one trial must run, as a Brian2 time.
    """

    def __init__(self, description: Network, lanes: int) -> None:
        self.description, self.lanes = description, lanes
        self._parts, self._settings = anatomy(description), description.settings
        self._b2 = b2 = brian.load()
        self._dt = self._settings.step_ms * b2.ms
        self._clock = b2.Clock(self._dt, name="neuralrft_clock")
        self.duration = self._parts.period * self._dt
        self._starts: Array = np.empty(0)

        parts = self._parts
        self._copies = np.diff(parts.first_neuron)[parts.input_units :]
        self._unit_of = parts.unit_of[parts.input_neurons :] - parts.input_units
        ranks = np.arange(len(parts.unit_of)) - parts.first_neuron[parts.unit_of]
        self._rank = ranks[parts.input_neurons :, None]

        size = parts.input_neurons * lanes
        inputs = b2.SpikeGeneratorGroup(size, [], [] * b2.ms, clock=self._clock, name="inputs")
        dendrites = self._dendrites()
        units = self._units(dendrites)
        neurons = self._neurons()
        groups = [inputs, dendrites, units, neurons, self._membranes(units, neurons)]
        synapses = self._synapses(inputs, neurons, dendrites)
        self.network = b2.Network(groups, synapses, name="neuralrft")

    def layer(self, name: str) -> Any:
        """The neurons of one layer, as a Brian2 subgroup."""
        if name not in self.description.layers:
            raise unknown("layer", name, self.description.layers)
        units, parts = self.description.slices[name], self._parts
        group, first = ("inputs", 0)
        if units.start >= parts.input_units:
            group, first = "neurons", parts.input_neurons
        start, stop = (parts.first_neuron[[units.start, units.stop]] - first) * self.lanes
        return self.network[group][int(start) : int(stop)]

    def load(self, counts: Array, seed: int, trials: Sequence[int]) -> int:
        """Queue some trials, to run in rounds of `lanes` from now on, and begin the first round.

        Returns the most spikes that any input neuron will fire in a trial.
        """
        parts, steps = self._parts, self._settings.steps
        alive = parts.spikes[: parts.input_units] > 0
        first_neuron = parts.first_neuron[: parts.input_units + 1]
        size = parts.input_neurons * self.lanes
        rounds = -(-len(trials) // self.lanes)
        self._starts = np.zeros((rounds, len(parts.spikes) - parts.input_units, self.lanes))
        keys, most = [], 0
        for k, (own, trial) in enumerate(zip(counts, trials, strict=True)):
            turn, lane = divmod(k, self.lanes)
            rng = stream(seed, "spike times", trial)
            self._starts[turn, :, lane] = rng.random(len(self._copies))
            step, neuron = spike_trains(rng, np.append(steps, own) * alive, first_neuron, steps)
            keys.append((step + turn * parts.period) * size + neuron * self.lanes + lane)
            most = max(most, int(np.bincount(neuron).max(initial=0)))
        step, neuron = np.divmod(np.sort(np.concatenate(keys)), size)
        self.network["inputs"].set_spikes(neuron, (step + self._now()) * self._dt, sorted=True)
        self._begin(0)
        return most

    def run(self, collect: Callable[[Array], None]) -> None:
        """Run the loaded rounds in one call of Brian2.

        After each, `collect` gets the spike counts (inner neurons, lanes).
        """
        step = 0

        def between_rounds() -> None:
            nonlocal step
            turn, within = divmod(step, self._parts.period)
            if turn and not within:
                collect(self._state("neurons", "count"))
                self._begin(turn)
            step += 1

        operation = self._b2.NetworkOperation(between_rounds, clock=self._clock, when="start")
        self.network.add(operation)
        self.network.run(len(self._starts) * self.duration, namespace={})
        self.network.remove(operation)
        if step < len(self._starts) * self._parts.period:
            # If the user imported Brian2 first, it turns Ctrl-C into a quiet early stop.
            raise KeyboardInterrupt
        collect(self._state("neurons", "count"))

    def run_recorded(self) -> tuple[Array, Array, Array]:
        """`run`, returning for each spike its place among the loaded trials, neuron and step."""
        groups, now = {"inputs": 0, "neurons": self._parts.input_neurons}, self._now()
        monitors = [self._b2.SpikeMonitor(self.network[g], name=f"{g}_monitor") for g in groups]
        self.network.add(monitors)
        self.run(lambda _: None)
        self.network.remove(monitors)
        indices = [m.i[:] + n * self.lanes for m, n in zip(monitors, groups.values(), strict=True)]
        neuron, lane = np.divmod(np.concatenate(indices), self.lanes)
        steps = np.rint(np.concatenate([m.t_[:] for m in monitors]) / float(self._dt))
        turn, step = np.divmod(steps.astype(np.int64) - now, self._parts.period)
        return turn * self.lanes + lane, neuron, step

    def _begin(self, turn: int) -> None:
        """A unit's neurons start evenly staggered, so that they fire in turns."""
        starts = self._starts[turn][self._unit_of]
        self._state("neurons", "v")[:] = (self._rank + starts) / self._copies[self._unit_of, None]
        self._state("neurons", "count")[:] = 0
        self._state("units", "level")[:] = 0
        self._state("dendrites", "slow")[:] = 0
        self._state("dendrites", "x")[:-1] = 0
        self.network["units"].variables["onset"].set_value(self._clock.t_[:])

    def _dendrites(self) -> Any:
        group = self._group("dendrites", self._parts.dendrites + 1, _DENDRITES, order=1)
        # The last dendrite stays at 1, as the gain and the pool of every plain sum.
        fades = np.arange(self._parts.dendrites + 1) < self._parts.dendrites
        group.x = self._each(~fades)
        group.fading = self._each(fades * self._loss(self._settings.synapse_ms)) / self._dt
        group.slow_fading = self._loss(self._settings.input_synapse_ms) / self._dt
        return group

    def _units(self, dendrites: Any) -> Any:
        parts, inner = self._parts, slice(self._parts.input_units, None)
        group = self._group("units", len(self._copies), _UNITS)
        for name, reads in zip(("drive", "gain", "pool"), parts.reads[:, inner], strict=True):
            setattr(group, f"{name}_index", self._indices(reads))
            setattr(group, name, self._b2.linked_var(dendrites, "x", index=f"{name}_index"))
        group.sharpens = self._each(parts.sharpens[inner])
        group.share = self._each(parts.spikes[inner] / self._copies)
        group.closes = self._each(parts.depth[inner] + parts.window - 0.5) * self._dt
        group.kept = 1 - self._loss(self._settings.synapse_ms)
        # Dendrites saturate at twice the highest rate. Else a pause in a pool would cause a burst.
        group.ceiling = 2 * self._settings.max_rate_hz * self._settings.synapse_ms / 1000
        group.run_regularly(_UNIT_STEP, when="groups", name="units_step")
        return group

    def _neurons(self) -> Any:
        settings = self._settings
        group = self._group(
            "neurons",
            len(self._unit_of),
            _NEURONS,
            threshold="v >= 1",
            reset="v -= 1; count += 1",  # a reset to zero would lose charge, and certainty with it
            # A neuron fires at most once a step anyway.
            refractory="dead_time" if settings.refractory_ms > settings.step_ms else False,
        )
        group.dead_time = np.ceil(settings.refractory_ms / settings.step_ms - 1e-9) * self._dt
        return group

    def _membranes(self, units: Any, neurons: Any) -> Any:
        group = self._group("membranes", len(self._unit_of), _MEMBRANES)
        group.v = self._b2.linked_var(neurons, "v")
        group.unit_index = self._indices(self._unit_of)
        group.current = self._b2.linked_var(units, "current", index="unit_index")
        group.leak = self._loss(self._settings.leak_ms or np.inf) / self._dt
        group.run_regularly(_MEMBRANE_STEP, when="groups", order=2, name="membranes_step")
        return group

    def _synapses(self, inputs: Any, neurons: Any, dendrites: Any) -> list[Any]:
        parts, settings = self._parts, self._settings
        fast, slow = self._loss(settings.synapse_ms), self._loss(settings.input_synapse_ms)
        # An input spike counts for one in all, allowing for what is left of its trace at the end.
        left = np.mean((1 - slow) ** (parts.window - 1 - np.arange(settings.steps)))
        worth = (1 - left) * fast / slow + left
        early, made = parts.pre < parts.input_neurons, []
        for source, own, first, scale, effect in (
            (inputs, early, 0, 1 / worth, "x_post += w; slow_post += w"),
            (neurons, ~early, parts.input_neurons, 1, "x_post += w"),
        ):
            if own.any():
                options = {"clock": self._clock, "namespace": {}, "name": f"from_{source.name}"}
                synapses = self._b2.Synapses(source, dendrites, "w : 1", on_pre=effect, **options)
                # A spike is delivered faster when its neuron's synapses lie together.
                pre = self._indices(parts.pre[own] - first)
                order = np.argsort(pre, kind="stable")
                synapses.connect(i=pre[order], j=self._indices(parts.post[own])[order])
                synapses.w = self._each(scale * parts.weight[own])[order]
                synapses.delay = self._each(parts.delay[own])[order] * self._dt
                made.append(synapses)
        return made

    def _group(self, name: str, size: int, model: str, **options: Any) -> Any:
        options |= {"name": name, "clock": self._clock, "method": "euler", "namespace": {}}
        return self._b2.NeuronGroup(size * self.lanes, model, **options)

    def _loss(self, time_constant_ms: float) -> float:
        """The share that decays in one step. With it, Euler's method is exact."""
        return float(-np.expm1(-self._settings.step_ms / time_constant_ms))

    def _each(self, values: Array) -> Array:
        return np.repeat(values, self.lanes)

    def _indices(self, values: Array) -> Array:
        return (values[:, None] * self.lanes + np.arange(self.lanes)).astype(np.int32).ravel()

    def _now(self) -> int:
        return round(float(self.network.t / self._dt))

    def _state(self, group: str, name: str) -> Array:
        return np.asarray(self.network[group].variables[name].get_value()).reshape(-1, self.lanes)
