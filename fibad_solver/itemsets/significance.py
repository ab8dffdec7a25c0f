"""One-sided Fisher tests, and their correction for the number of patterns or rules that a search can return.

The correction is Bonferroni's with a weight per size, like Webb's layered critical values (Machine Learning 71, 2008).
Each size has half the significance level of the previous size, and divides it evenly among all its possible tests,
whether or not they are frequent. The levels sum to less than the total, so the union bound applies to any search.
"""

from typing import NamedTuple

import numpy as np
import scipy  # loads a subpackage on first use; `scipy.stats` takes a second

from fibad_solver.kernels.primitives import Counts, Floats, Mask
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import FractionLike, InputError, parse_fraction

_TESTS_PER_CALL = 512
"""SciPy takes up to 0.2 ms per test, so this bounds the time between two deadline checks to 0.1 s."""
_MIN_P_VALUE = 1e-290
"""A smaller p-value may have underflowed."""
_LOG_UNDERFLOW = -746
"""A p-value with a smaller logarithm rounds to 0, so SciPy need not compute it."""
_LOG_TOLERANCE = 1e-4
"""Exceeds the rounding error of the logarithm of a hypergeometric probability."""


class FisherTests(NamedTuple):
    """Tests of whether two events occur together more often than if they were independent."""

    counts: Counts
    """Shape (3, tests): the number of rows with both events, with the first, and with the second."""
    row_count: int

    def compute_p_values(self) -> Floats:
        counts, inverse = np.unique(self.counts, axis=1, return_inverse=True)
        (both, left, right), p_values = counts, np.zeros(counts.shape[1])
        nonzero = np.flatnonzero(FisherTests(counts, self.row_count).compute_log_bounds()[1] > _LOG_UNDERFLOW)
        for start in range(0, len(nonzero), _TESTS_PER_CALL):
            Budget().check()
            chunk = nonzero[start : start + _TESTS_PER_CALL]
            p_values[chunk] = scipy.stats.hypergeom.sf(both[chunk] - 1, self.row_count, left[chunk], right[chunk])
        return p_values[inverse]

    def compute_log_p_values(self) -> Floats:
        """Return the logarithm of each p-value, or an upper bound on it where the p-value underflows."""
        p_values = self.compute_p_values()
        return np.log(p_values, out=self.compute_log_bounds()[1], where=p_values >= _MIN_P_VALUE)

    def compute_log_bounds(self) -> tuple[Floats, Floats]:
        """Return cheap lower and upper bounds on the logarithm of each p-value.

        A p-value is a sum of probabilities, from that of the observed count upwards. They decrease after the mode.
        """
        both, left, right = self.counts
        first_term = scipy.stats.hypergeom.logpmf(both, self.row_count, left, right)
        upper = first_term + np.log(np.minimum(left, right) - both + 1) + _LOG_TOLERANCE
        return first_term - _LOG_TOLERANCE, np.where(both >= (left + 1) * (right + 1) // (self.row_count + 2), upper, 0)

    def flag_significant(self, log_factors: Floats, max_p_value: float) -> Mask:
        """Flag each test whose p-value, times its correction factor and capped at 1, is at most `max_p_value`."""
        lower, upper = self.compute_log_bounds()
        thresholds = np.log(max_p_value) - log_factors if max_p_value < 1 else np.full(len(lower), np.inf)
        is_undecided = (lower <= thresholds) & (thresholds < upper)
        upper[is_undecided] = FisherTests(self.counts[:, is_undecided], self.row_count).compute_log_p_values()
        return upper <= thresholds


def compute_log_factors(sizes: Counts, item_count: int, is_rule: bool = False) -> Floats:
    """Return the logarithm of the correction factor of a pattern or a rule of each of `sizes`.

    A set of k items splits into two sides in 2 ** (k - 1) - 1 ways, and swapping the sides gives the same test.
    """
    log_set_counts = -np.log(item_count + 1) - scipy.special.betaln(sizes + 1, item_count - sizes + 1)  # binomials
    log_weights = (sizes - 1) * np.log(4) + np.log1p(-(0.5 ** (sizes - 1))) if is_rule else sizes * np.log(2)
    return log_set_counts + log_weights


def parse_max_p_value(max_p_value: FractionLike | None) -> float | None:
    level = None if max_p_value is None else parse_fraction(max_p_value, "max_p_value")
    if level is not None and not _MIN_P_VALUE <= level <= 1:
        raise InputError(f"max_p_value must be a fraction from {_MIN_P_VALUE} to 1, such as 0.05, got {max_p_value}.")
    return None if level is None else float(level)


def describe_significance(noun: str, max_p_value: float | None) -> list[str]:
    """Return the sentence of a caption for `max_p_value`, if it excludes anything."""
    sentence = f"Each {noun} is significant at the level {max_p_value}, after correcting for every possible {noun}."
    return [] if max_p_value in (None, 1) else [sentence]
