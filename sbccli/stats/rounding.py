"""How far the numbers in a file were rounded. A truth and a draw that differ by no more than that are tied."""

from collections import Counter
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from sbccli.values import Array

MIN_NUMBERS, MAX_NUMBERS = 20, 1000
# A double needs 16 or 17 digits. Fewer than 3 are more likely a grid of values than rounding.
FEWEST_DIGITS, MOST_DIGITS, DIGITS_OF_FLOAT32 = 3, 15, 7
# Some writers give tiny numbers more decimals than the rest.
SHARE_THAT_FITS = 0.95


class Rounding(NamedTuple):
    places: int
    is_decimal: bool
    """Whether `places` counts decimals, and not significant digits."""

    def largest_error(self, values: Array) -> Array:
        if self.is_decimal:
            return np.full(values.shape, 0.5 * 10.0**-self.places)
        with np.errstate(all="ignore"):
            return np.nan_to_num(0.5 * 10.0 ** (np.floor(np.log10(np.abs(values))) + 1 - self.places), posinf=0)


@np.errstate(over="ignore")
def rounding_of(values: Array) -> Rounding | None:
    """None if they have all their digits, or are too few to tell."""
    distinct = np.unique(values[np.isfinite(values) & (values != np.round(values))])
    if len(distinct) < MIN_NUMBERS:
        return None
    numbers = distinct[:: len(distinct) // MAX_NUMBERS + 1].tolist()
    written = [Decimal(repr(number)).as_tuple() for number in numbers]
    digits = Counter(len(number.digits) for number in written)
    decimals = Counter(-int(number.exponent) for number in written)
    is_decimal = max(decimals.values()) > max(digits.values())
    ((places, _),) = (counts := decimals if is_decimal else digits).most_common(1)
    if max(digits) > DIGITS_OF_FLOAT32 + 1 and all(float(str(np.float32(number))) == number for number in numbers):
        return Rounding(DIGITS_OF_FLOAT32, is_decimal=False)
    fitting = sum(count for length, count in counts.items() if length <= places)
    is_rounded = fitting >= SHARE_THAT_FITS * len(numbers) and digits.most_common(1)[0][0] <= MOST_DIGITS
    return Rounding(places, is_decimal) if is_rounded and places >= FEWEST_DIGITS else None
