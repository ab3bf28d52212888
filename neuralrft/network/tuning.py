"""Tuning curves of the input populations."""

import numpy as np

from neuralrft.errors import InputError
from neuralrft.network.layers import Tuning
from neuralrft.network.settings import NetworkSettings
from neuralrft.network.survey import Survey, marginal

#: Units tile the range to this many tuning widths beyond it, so that no hill is cut short.
MARGIN = 4.5
MAX_UNITS = 100_000


def tune(signal: str, survey: Survey, settings: NetworkSettings) -> list[Tuning]:
    """A population for each axis of a signal.

    R spikes from tuning of width σ carry the variance σ²/R. So the width is the narrowest that
    gives `input_spikes` in every condition, and more where the trial-to-trial jitter in R, which
    is the signal's weight, would add over `weight_noise` to the variance of the output.
    """
    belief = survey.beliefs[signal]
    spikes = np.full(belief.mean.shape[1], settings.input_spikes)
    if settings.weight_noise:
        spikes = np.maximum(spikes, survey.leverage(signal) / settings.weight_noise)
    tunings = []
    for axis, var in enumerate(belief.var):
        width = np.sqrt((spikes * var).max())
        spacing = width / settings.units_per_width
        means, _ = marginal(belief, 90 * axis)
        half = int(np.ceil((0.53 * np.ptp(means) + MARGIN * width) / spacing))
        if 2 * half > MAX_UNITS:
            raise InputError(
                f"signal {signal!r} is so precise for its range that it needs {2 * half:,} units, "
                f"and the limit is {MAX_UNITS:,}; raise input_spikes or narrow the workspace"
            )
        preferred = (means.min() + means.max()) / 2 + spacing * np.arange(-half, half + 1)
        ones = np.ones(len(preferred))
        tunings.append(
            Tuning(axis, preferred, width * ones, width * spacing / np.sqrt(2 * np.pi) * ones)
        )
    return tunings
