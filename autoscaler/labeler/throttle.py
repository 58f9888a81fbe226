"""A limit on one module's requests, with the meaning that client-go gives `qps` and `burst`."""

from autoscaler.api.modules import DEFAULT_BURST, DEFAULT_QPS


class Throttle:
    def __init__(self, qps: float, burst: int) -> None:
        """0 stands for the default, and a negative `qps` for no limit."""
        self._interval = max(0, 1 / (qps or DEFAULT_QPS))
        self._credit = (burst or DEFAULT_BURST) * self._interval
        self._paid_until = float("-inf")

    def reserve(self, now: float) -> float:
        """Book one request, and say how many seconds it has to wait."""
        self._paid_until = max(self._paid_until, now - self._credit) + self._interval
        return max(0, self._paid_until - now)
