"""Computes how long to wait after a failure."""

import random


def backoff(failures: int, first: float, longest: float) -> float:
    """Return seconds that double with each failure, with jitter so that retries spread out."""
    return min(first * 2.0 ** min(failures - 1, 32), longest) * random.uniform(0.5, 1)
