"""Confidence intervals that hold whatever the distribution, for independent samples."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import bdtr, betaincinv

CONFIDENCE = 0.95
TAIL = (1 - CONFIDENCE) / 2


def share_interval(successes: int, count: int) -> tuple[float, float]:
    """Return Clopper and Pearson's interval for the probability of success."""
    failures = count - successes
    low = betaincinv(successes, failures + 1, TAIL) if successes else 0.0
    return float(low), float(betaincinv(successes + 1, failures, 1 - TAIL) if failures else 1.0)


def least_count(share: float) -> int:
    """Return the fewest samples whose interval can lie above `share`, which it does if all succeed."""
    return math.ceil(math.log(TAIL) / math.log(share)) if share else 1


def median_interval(values: Sequence[float]) -> tuple[float, float]:
    """Return the order statistics that enclose the median, of values that are not negative. It takes six."""
    ordered, count = sorted(values), len(values)
    rank = int((bdtr(np.arange(count), count, 0.5) <= TAIL).sum())
    return (ordered[rank - 1], ordered[-rank]) if rank else (0.0, math.inf)
