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
        peaks = np.empty((len(self.tunings), senses[self.signals[0]].mean.shape[1]))
        for row, signal, tuning in zip(peaks, self.signals, self.tunings, strict=True):
            present, var = senses[signal].present[tuning.axis], senses[signal].var[tuning.axis]
            np.divide(tuning.height[0] * present, var + ~present, out=row)
        return peaks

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
        rows = {s: slice(at := self.signals.index(s), at + len(b.mean)) for s, b in senses.items()}
        peaks, margin = self.peaks(senses), _CLEARANCE * width
        # Signal by signal, the arrays stay in the processor's cache.
        centres = np.empty(peaks.shape)
        for signal, r in rows.items():
            value = senses[signal].mean
            held = np.minimum(np.maximum(value, first[r] + margin[r]), last[r] - margin[r])
            conditions.require(
                (held == value) | (peaks[r] == 0),
                f"{signal!r} leaves its neurons' range; widen the workspace",
            )
            np.divide(held - first[r], spacing[r], out=centres[r])

        counts, ends = np.empty((len(conditions), sizes.sum()), dtype), np.cumsum([0, *sizes])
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

        decoded = {}
        for signal, r in rows.items():
            total, moment = sums[:, r]
            share = 1 / np.maximum(total, 1)
            mean = first[r] + spacing[r] * moment * share
            decoded[signal] = independent(mean, width[r] ** 2 * share, total > 0)
        return counts, decoded
