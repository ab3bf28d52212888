"""The input neurons of a set: their tuning, their counts, and what the counts say."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from neuralrft.beliefs import Belief, independent
from neuralrft.circuit import Array
from neuralrft.conditions import Conditions
from neuralrft.engines.poisson import hills
from neuralrft.engines.streams import BLOCK, stream
from neuralrft.errors import InputError
from neuralrft.network.layers import Tuning

#: A hill cut off this many widths from its centre is biased by 0.0001 of a width.
_CLEARANCE = 4.0


@dataclass(frozen=True)
class Neurons:
    """One population for each axis of each signal, side by side."""

    signals: tuple[str, ...]
    tunings: tuple[Tuning, ...]

    def __post_init__(self) -> None:
        for signal, tuning in zip(self.signals, self.tunings, strict=True):
            parts = np.diff(tuning.preferred), tuning.width, tuning.height
            if not all(np.allclose(part, part[0], rtol=1e-9, atol=0) for part in parts):
                raise InputError(
                    f"the tuning of {signal!r} is uneven, and labels are exact only for even "
                    "tuning; set width_spread and gain_spread to 0"
                )

    @property
    def sizes(self) -> list[int]:
        return [len(tuning.preferred) for tuning in self.tunings]

    def coordinates(self, units: Mapping[str, str]) -> dict[str, Array]:
        """What describes each neuron."""
        each: dict[str, Any] = {
            "signal": self.signals,
            "signal_axis": [tuning.axis for tuning in self.tunings],
            "signal_unit": [units[signal] for signal in self.signals],
        }
        return {name: np.repeat(values, self.sizes) for name, values in each.items()} | {
            name: np.concatenate([getattr(tuning, name) for tuning in self.tunings])
            for name in ("preferred", "width", "height")
        }

    def peaks(self, senses: Mapping[str, Belief]) -> Array:
        """The mean count (populations, trials) of a neuron that prefers the stimulus."""
        peaks = []
        for signal, tuning in zip(self.signals, self.tunings, strict=True):
            present, var = senses[signal].present[tuning.axis], senses[signal].var[tuning.axis]
            peaks.append(tuning.height[0] * present / (var + ~present))
        return np.array(peaks)

    def count_type(self, senses: Mapping[str, Belief]) -> np.dtype:
        """The smallest type for the counts, with room for conditions that `senses` missed."""
        mean = 1.5 * self.peaks(senses).max()
        if not mean < 1e9:
            raise InputError(
                f"a neuron would fire {mean:.0e} spikes, and the limit is 1e+09; "
                "narrow the range of reliability or lower input_spikes"
            )
        return np.min_scalar_type(int(mean + 10 * np.sqrt(mean) + 10))

    def fire(
        self,
        senses: Mapping[str, Belief],
        conditions: Conditions,
        seed: int,
        blocks: range,
        dtype: np.dtype,
    ) -> tuple[Array, dict[str, Belief]]:
        """Counts (trials, neurons), and from them each signal's centre of mass with σ²/R."""
        first, last, width = np.array(
            [(t.preferred[0], t.preferred[-1], t.width[0]) for t in self.tunings]
        ).T[:, :, None]
        sizes = np.array(self.sizes)
        spacing = (last - first) / (sizes[:, None] - 1)
        pairs = zip(self.signals, self.tunings, strict=True)
        values, peaks = np.array([senses[s].mean[t.axis] for s, t in pairs]), self.peaks(senses)
        held = np.clip(values, first + _CLEARANCE * width, last - _CLEARANCE * width)
        for signal, ok in zip(self.signals, (held == values) | (peaks == 0), strict=True):
            conditions.require(ok, f"{signal!r} leaves its neurons' range; widen the workspace")

        counts = np.zeros((len(conditions), sizes.sum()), dtype)
        centres, ends = (held - first) / spacing, np.cumsum([0, *sizes])
        sums = np.empty((2, *peaks.shape))
        for i, block in enumerate(blocks):
            part, rng = slice(i * BLOCK, (i + 1) * BLOCK), stream(seed, "counts", block)
            shape = centres[:, part], peaks[:, part], (width / spacing)[:, 0]
            try:
                sums[..., part] = hills(rng, *shape, ends, counts[part])
            except OverflowError:
                raise InputError(
                    f"a count does not fit in {dtype}, because a signal is far more precise in a "
                    "small part of its range than elsewhere; give its variance a floor"
                ) from None

        share = 1 / np.maximum(sums[0], 1)
        mean, var, present = first + spacing * sums[1] * share, width**2 * share, sums[0] > 0
        rows = {s: slice(at := self.signals.index(s), at + len(b.mean)) for s, b in senses.items()}
        return counts, {s: independent(mean[r], var[r], present[r]) for s, r in rows.items()}
