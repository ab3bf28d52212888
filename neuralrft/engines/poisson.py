"""Exact Poisson counts, several times faster than NumPy's, from one uniform draw each.

A mean is split into a multiple of a quarter, whose distribution is in a table, and a remainder.
The two counts add up to a Poisson count of the whole mean.
"""

from functools import cache

import numpy as np
from numba import njit

from neuralrft.circuit import Array

_STEPS = 4  # table rows for each unit of the mean
_HIGHEST = 512  # larger means go to NumPy's algorithm
_GUIDES = 256


@cache
def _tables() -> tuple[Array, Array]:
    """P(count < k) for each mean, and the count at which to start for each range of the draw."""
    means = np.maximum(np.arange(_STEPS * _HIGHEST) / _STEPS, 1e-300)
    k = np.arange(_HIGHEST + 9 * int(np.sqrt(_HIGHEST)))
    log_factorial = np.cumsum(np.log(np.maximum(k, 1)))
    below = np.zeros((len(means), len(k) + 1))
    log_mass = np.outer(np.log(means), k) - means[:, None] - log_factorial
    np.cumsum(np.exp(np.maximum(log_mass, -100)), axis=1, out=below[:, 1:])
    below /= below[:, -1:]
    edges = np.arange(_GUIDES) / _GUIDES
    return below, np.array([row.searchsorted(edges, "right") - 1 for row in below], np.uint16)


def poisson(rng: np.random.Generator, means: Array, rows: Array) -> Array:
    """Counts (len(rows), units) whose means are ``means[rows]``."""
    return _draw(rng, np.ascontiguousarray(means), np.ascontiguousarray(rows), *_tables())


@njit(cache=True, nogil=True, error_model="numpy")
def _draw(rng: np.random.Generator, means: Array, rows: Array, below: Array, guide: Array) -> Array:
    counts = np.empty((len(rows), means.shape[1]), dtype=np.int32)
    large = False
    for trial in range(len(rows)):
        own = means[rows[trial]]
        for unit in range(len(own)):
            if own[unit] >= _HIGHEST:
                large = True
                continue
            row = np.uint64(own[unit] * _STEPS)
            remainder = own[unit] - row / _STEPS
            u = rng.random()
            count = np.int64(guide[row, np.uint64(u * _GUIDES)])
            while u >= below[row, np.uint64(count + 1)]:
                count += 1
            # Where u lies within this count's interval is a second, independent uniform draw.
            low, high = below[row, np.uint64(count)], below[row, np.uint64(count + 1)]
            if u - low > (1 - remainder) * (high - low):
                u, mass, extra = (u - low) / (high - low), np.exp(-remainder), 0
                while u >= mass > 0:
                    u -= mass
                    extra += 1
                    mass *= remainder / extra
                count += extra
            counts[trial, unit] = count
        if large:
            for unit in range(len(own)):
                if own[unit] >= _HIGHEST:
                    counts[trial, unit] = rng.poisson(own[unit])
            large = False
    return counts
