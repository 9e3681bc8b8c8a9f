"""Rank-normalised split R-hat and bulk and tail ESS (Vehtari et al. 2021), for many quantities at once."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special

from sbccli.values import Array

MIN_DRAWS = 8
RHAT_OF_SEPARATE_MODES = 1.05
# Bounds the working memory of the Fourier transforms.
NUMBERS_PER_BLOCK = 200_000
FIRST_LAGS = 16


class Convergence(NamedTuple):
    """One entry for each quantity."""

    ess_bulk: Array
    ess_tail: Array
    rhat: Array


def convergence(draws: Array) -> Convergence:
    """`draws` has the axes quantity, chain, iteration; each chain has at least MIN_DRAWS."""
    step = max(1, NUMBERS_PER_BLOCK // draws[0].size)
    blocks = [_convergence(draws[start : start + step]) for start in range(0, len(draws), step)]
    return Convergence(*(np.concatenate(parts) for parts in zip(*blocks, strict=True)))


def _convergence(draws: Array) -> Convergence:
    half = draws.shape[-1] // 2
    split = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)
    scores, ordered = _rank_normalise(split)
    low, median, high = (_quantile(ordered, share)[:, None, None] for share in (0.05, 0.5, 0.95))
    with np.errstate(divide="ignore", invalid="ignore"):
        bulk, lower_tail, upper_tail = _ess(np.concatenate([scores, split <= low, split <= high])).reshape(3, -1)
        rhat = np.fmax(_rhat(scores), _rhat(_rank_normalise(np.abs(split - median))[0]))
    # A tail indicator that never changes has no ESS; the other two then speak for the quantity.
    return Convergence(bulk, np.fmin(lower_tail, upper_tail), rhat)


def _quantile(ordered: Array, share: float) -> Array:
    index, fraction = divmod(share * (ordered.shape[1] - 1), 1)
    below, above = ordered[:, int(index)], ordered[:, int(index) + 1]
    return below + fraction * (above - below)


@lru_cache(maxsize=32)
def _scores_of_half_ranks(count: int) -> Array:
    return special.ndtri((np.arange(2, 2 * count + 1) / 2 - 0.375) / (count + 0.25))


def _rank_normalise(draws: Array) -> tuple[Array, Array]:
    """Normal scores of the ranks over all chains, ties averaged; also the sorted draws."""
    rows, count = len(draws), draws[0].size
    order = (np.argsort(draws.reshape(rows, count), axis=1) + count * np.arange(rows)[:, None]).ravel()
    ordered = draws.ravel()[order]
    starts_run = np.ones(order.size + 1, dtype=bool)
    starts_run[1:-1] = ordered[1:] != ordered[:-1]
    starts_run[::count] = True
    by_rank, scores = np.tile(_scores_of_half_ranks(count)[::2], rows), np.empty(order.size)
    if (tied := np.flatnonzero(~(starts_run[:-1] & starts_run[1:]))).size:
        starts, ends = tied[starts_run[tied]], tied[starts_run[tied + 1]]
        by_rank[tied] = np.repeat(_scores_of_half_ranks(count)[starts % count + ends % count], ends - starts + 1)
    scores[order] = by_rank
    return scores.reshape(draws.shape), ordered.reshape(rows, count)


def _rhat(draws: Array) -> Array:
    length = draws.shape[-1]
    within = draws.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(draws.mean(axis=2).var(axis=1, ddof=1) / within + (length - 1) / length)


def _ess(draws: Array) -> Array:
    """Most sequences end within a few lags, which are cheaper to sum directly than by a Fourier transform."""
    _, chains, length = draws.shape
    means = draws.mean(axis=2, keepdims=True)
    centred, between, lags = draws - means, means.var(axis=1, ddof=1), 2 * ((length - 1) // 2)
    first = [np.vecdot(centred[..., lag:], centred[..., : length - lag]) for lag in range(min(FIRST_LAGS, lags))]
    ess, goes_on = _geyer(np.stack(first, axis=-1).sum(axis=1) / (length * chains), between, chains, length)
    if lags > FIRST_LAGS and goes_on.any():
        padded = min(
            size for size in (2 << (length - 1).bit_length(), 3 << (length - 1).bit_length() - 1) if size >= 2 * length
        )
        spectrum = np.fft.rfft(centred[goes_on], padded)
        power = (spectrum.real**2 + spectrum.imag**2).sum(axis=1)
        autocovariance = np.fft.irfft(power, padded)[:, :lags] / (length * chains)
        ess[goes_on], _ = _geyer(autocovariance, between[goes_on], chains, length)
    return ess


def _geyer(autocovariance: Array, between: Array, chains: int, length: int) -> tuple[Array, Array]:
    """The ESS of each row, and whether its sequence goes on beyond these lags."""
    pooled_variance = autocovariance[:, :1] + between
    rho = 1 - (autocovariance[:, :1] * length / (length - 1) - autocovariance) / pooled_variance
    rho[:, 0] = 1

    # Geyer's initial monotone sequence, cut at the first pair that is not positive.
    pairs = rho[:, 0::2] + rho[:, 1::2]
    ended = pairs <= 0
    goes_on = ~ended.any(axis=1)
    ended[:, -1] = True
    cut, rows = ended.argmax(axis=1), np.arange(len(pairs))
    kept = (np.minimum.accumulate(pairs, axis=1) * (np.arange(pairs.shape[1]) < cut[:, None])).sum(axis=1)
    last = rho[rows, 2 * cut]
    tau = -1 + 2 * kept + np.where((last > 0) | (pairs[rows, cut] >= 0), last, 0)
    total = chains * length
    return np.where(pooled_variance[:, 0] > 0, total / np.maximum(tau, 1 / np.log10(total)), np.nan), goes_on
