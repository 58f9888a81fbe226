"""Limits the labeler's requests, with the meaning that client-go gives `qps` and `burst`."""

from autoscaler.api.modules import DEFAULT_BURST, DEFAULT_QPS


class Throttle:
    """A token bucket that allows `burst` requests at once, and then `qps` a second."""

    def __init__(self, qps: float, burst: int) -> None:
        """A `qps` or `burst` of 0 selects the default, and a negative `qps` means no limit."""
        self._interval = max(0, 1 / (qps or DEFAULT_QPS))
        self._burst_seconds = (burst or DEFAULT_BURST) * self._interval
        self._next_free = float("-inf")

    def reserve(self, now: float) -> float:
        """Reserve a place for one request, and return how many seconds it must wait."""
        self._next_free = max(self._next_free, now - self._burst_seconds) + self._interval
        return max(0, self._next_free - now)
