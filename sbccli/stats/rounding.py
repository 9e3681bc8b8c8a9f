"""How far the numbers in a file were rounded. A truth and a draw that differ by no more than that are tied."""

from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from sbccli.values import Array

MAX_NUMBERS = 1000
# A double needs 16 or 17 digits.
MOST_DIGITS, DIGITS_OF_FLOAT32 = 15, 7
# R's jsonlite rounds to four decimals, but gives smaller numbers an exponent.
TINY = 1e-5


class Rounding(NamedTuple):
    places: int
    is_decimal: bool
    """Whether `places` counts decimals, and not significant digits."""

    def largest_error(self, values: Array) -> Array:
        if self.is_decimal:
            return np.full(values.shape, 0.5 * 10.0**-self.places)
        with np.errstate(all="ignore"):
            return np.nan_to_num(0.5 * 10.0 ** (np.floor(np.log10(np.abs(values))) + 1 - self.places), posinf=0)


def tied_within(roundings: Sequence[Rounding], draws: Array, truth: Array) -> Array:
    """The draws, with the truth in place of those that equal it up to rounding, as 0.333333 does a third."""
    if not roundings or draws.dtype.kind == "c":
        return draws
    error = np.max([rounding.largest_error(truth) for rounding in roundings], axis=0)
    with np.errstate(invalid="ignore"):
        return np.where(np.abs(draws - truth) <= error, truth, draws)


@np.errstate(over="ignore")
def rounding_of(values: Array, min_numbers: int) -> Rounding | None:
    """None if they have all their digits, or if too few of them are distinct and not whole."""
    distinct = np.unique(values[np.isfinite(values) & (values != np.round(values))])
    if (np.abs(distinct) > TINY).sum() >= min_numbers:
        distinct = distinct[np.abs(distinct) > TINY]
    if len(distinct) < min_numbers:
        return None
    numbers = distinct[:: len(distinct) // MAX_NUMBERS + 1].tolist()
    written = [Decimal(repr(number)).as_tuple() for number in numbers]
    digits = Counter(len(number.digits) for number in written)
    decimals = Counter(-int(number.exponent) for number in written)
    if max(digits) > MOST_DIGITS:
        return None
    if max(digits) > DIGITS_OF_FLOAT32 + 1 and all(float(str(np.float32(number))) == number for number in numbers):
        return Rounding(DIGITS_OF_FLOAT32, is_decimal=False)
    # Whichever was rounded to, most numbers have just as many as the longest.
    is_decimal = decimals[max(decimals)] > digits[max(digits)]
    return Rounding(max(decimals if is_decimal else digits), is_decimal)
