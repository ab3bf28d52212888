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
# `hills` splits a mean into multiples of 32 and of 1/16, each with a table, and a remainder.
_COARSE, _FINE, _TABLED = 32, 16, 2048
_State = tuple[np.uint64, np.uint64, np.uint64, np.uint64]


@cache
def _tables(steps: float = _STEPS, highest: int = _HIGHEST) -> tuple[Array, Array]:
    """P(count < k) for each mean, and the count at which to start for each range of the draw."""
    means = np.maximum(np.arange(steps * highest) / steps, 1e-300)
    k = np.arange(highest + 9 * int(np.sqrt(highest)) + 20)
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


def hills(
    rng: np.random.Generator, centres: Array, peaks: Array, widths: Array, ends: Array, out: Array
) -> Array:
    """Add counts from evenly spaced Gaussian tuning curves to `out`, zeros (trials, units).

    Population p is the units from ``ends[p]`` up to ``ends[p + 1]``. On trial t, its unit i has
    the mean ``peaks[p, t] · exp(−(i − centres[p, t])² / 2 widths[p]²)``, and the centre must lie
    among the units. Silent flanks cost nothing, which makes this quicker than `poisson`.

    Returns Σ count and Σ count · i, as (2, populations, trials).
    """
    nearest = np.floor(centres)
    offset, bend = centres - nearest, -0.5 / widths[:, None] ** 2
    fall = np.exp(2 * bend * offset)
    top = peaks * np.exp(bend * offset * offset)
    shapes = nearest.astype(np.int64), top, fall, np.exp(bend[:, 0])
    tables = *_tables(_FINE, _COARSE), *_tables(1 / _COARSE, _TABLED)
    sums, most = _walk(rng, rng.bit_generator.random_raw(4), *shapes, ends, out, *tables)
    if most > np.iinfo(out.dtype).max:
        raise OverflowError(f"a count of {most} does not fit in {out.dtype}")
    return np.asarray(sums)


@njit(inline="always")
def _uniform(state: _State) -> tuple[_State, float]:
    """One step of NumPy's SFC64. Kept in registers, it costs a third of a call to a Generator."""
    a, b, c, n = state
    bits, u = a + b + n, np.uint64
    state = b ^ (b >> u(11)), c + (c << u(3)), ((c << u(24)) | (c >> u(40))) + bits, n + u(1)
    return state, np.int64(bits >> u(11)) * 2.0**-53


@njit(inline="always")
def _look_up(u: float, row: int, below: Array, guide: Array) -> int:
    count = np.int64(guide[np.uint64(row), np.uint64(np.int64(u * _GUIDES))])
    while u >= below[np.uint64(row), np.uint64(count + 1)]:
        count += 1
    return int(count)


@njit(inline="always")
def _arrivals(state: _State, wait: float) -> tuple[_State, float, int]:
    """Count the events of a unit Poisson process that are overdue, and time the next."""
    count = 0
    while wait < 0:
        state, u = _uniform(state)
        wait, count = wait - np.log(1 - u), count + 1
    return state, wait, count


@njit(cache=True, nogil=True, error_model="numpy")
def _walk(
    rng: np.random.Generator,
    seed: Array,
    nearest: Array,
    top: Array,
    fall: Array,
    step: Array,
    ends: Array,
    out: Array,
    fine: Array,
    fine_guide: Array,
    coarse: Array,
    coarse_guide: Array,
) -> tuple[Array, int]:
    """Walk down each side of each hill. Neighbouring means differ by a ratio that shrinks evenly.

    The remainders are laid end to end under one Poisson process, so they take a draw only where
    they add a spike.
    """
    state, u = _uniform((seed[0], seed[1], seed[2], seed[3]))
    sums, most, wait = np.zeros((2, *top.shape)), 0, -np.log(1 - u)
    for t in range(len(out)):
        for p in range(len(top)):
            if top[p, t] == 0:
                continue
            first, size, shrink = ends[p], ends[p + 1] - ends[p], step[p] ** 2
            total, moment = 0, 0
            for side in (-1, 1):
                i, mean, ratio = nearest[p, t], top[p, t], step[p] * fall[p, t]
                if side == 1:
                    ratio = step[p] / fall[p, t]
                    i, mean, ratio = i + 1, mean * ratio, ratio * shrink
                while mean >= 1 / _FINE and 0 <= i < size:
                    count, left = 0, mean
                    if mean >= _TABLED:
                        count, left = rng.poisson(mean), 0.0
                    elif mean >= _COARSE:
                        state, u = _uniform(state)
                        row = int(mean / _COARSE)
                        count, left = _look_up(u, row, coarse, coarse_guide), mean - row * _COARSE
                    state, u = _uniform(state)
                    row = int(left * _FINE)
                    state, wait, extra = _arrivals(state, wait - (left - row / _FINE))
                    count += extra + _look_up(u, row, fine, fine_guide)
                    out[np.uint64(t), np.uint64(first + i)] = count
                    total, moment, most = total + count, moment + count * i, max(most, count)
                    i, mean, ratio = i + side, mean * ratio, ratio * shrink
                # The rest of this side sums to less than mean / (1 − ratio).
                if wait > mean / (1 - ratio):
                    wait -= mean / (1 - ratio)
                    continue
                while 0 <= i < size and wait * (1 - ratio) <= mean:
                    state, wait, count = _arrivals(state, wait - mean)
                    out[np.uint64(t), np.uint64(first + i)] = count
                    total, moment = total + count, moment + count * i
                    i, mean, ratio = i + side, mean * ratio, ratio * shrink
                # That wait was looked at, so what is left of it is no longer exponential.
                state, u = _uniform(state)
                wait = -np.log(1 - u)
            sums[0, p, t], sums[1, p, t] = total, moment
    return sums, most


@njit(cache=True, nogil=True)
def thin(rng: np.random.Generator, counts: Array, out: Array) -> None:
    """Deal `counts` (trials, units) at random among the bins of `out`, zeros (trials, bins, units).

    Poisson counts become independent Poisson counts.
    """
    bins = out.shape[1]
    for t in range(len(counts)):
        for unit in range(counts.shape[1]):
            left = int(np.int64(counts[t, unit]))
            if left <= 32 * bins:
                for _ in range(left):
                    out[t, int(rng.random() * bins), unit] += 1
            else:
                for k in range(bins):
                    out[t, k, unit] = share = int(rng.binomial(left, 1 / (bins - k)))
                    left -= share
