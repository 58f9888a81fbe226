"""Metrics about the operator itself. docs/monitoring.md lists them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prometheus_client import REGISTRY, Counter, Gauge, Histogram, disable_created_metrics
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

PREFIX = "homelab_autoscaler"

disable_created_metrics()  # type: ignore[no-untyped-call]


class RunningGauge(Collector):
    """A gauge with a series for each part that is running, and none for one that is not."""

    def __init__(self, name: str, meaning: str, label: str) -> None:
        self._name, self._meaning, self._label = name, meaning, label
        self._readers: dict[str, Callable[[], float]] = {}
        REGISTRY.register(self)

    @contextmanager
    def reading(self, part: str, read: Callable[[], float]) -> Iterator[None]:
        """Export the value of `read` as the series of `part`, while the block runs."""
        self._readers[part] = read
        try:
            yield
        finally:
            # A cancelled run may end after its successor has begun.
            if self._readers.get(part) is read:
                del self._readers[part]

    def collect(self) -> Iterator[GaugeMetricFamily]:
        family = GaugeMetricFamily(self._name, self._meaning, labels=[self._label])
        for part, read in self._readers.items():
            family.add_metric([part], read())
        yield family


RPCS = Counter(f"{PREFIX}_grpc_requests", "Calls from cluster-autoscaler.", ["method", "code"])
RPC_SECONDS = Histogram(
    f"{PREFIX}_grpc_request_duration_seconds",
    "How long a call from cluster-autoscaler took to answer.",
    ["method"],
    buckets=(0.001, 0.01, 0.1, 1, 5),
)
ADMISSIONS = Counter(
    f"{PREFIX}_admission_reviews", "Reviews from the API server.", ["webhook", "verdict"]
)
RECONCILES = Counter(f"{PREFIX}_reconciles", "Passes of a controller.", ["controller", "result"])
QUEUE_DEPTH = RunningGauge(
    f"{PREFIX}_queue_depth", "Keys that wait for a pass, on the leader.", "controller"
)
LISTS = Counter(f"{PREFIX}_cache_lists", "Full lists that a watch cache made.", ["resource"])
LEADER = Gauge(f"{PREFIX}_leader", "1 while this replica runs the controllers.")
CACHE_FRESH = Gauge(f"{PREFIX}_cache_fresh", "1 while a cache follows its watch.", ["resource"])
CACHE_AGE = RunningGauge(
    f"{PREFIX}_cache_age_seconds", "Time since a cache last heard from the API server.", "resource"
)
CERTIFICATE_EXPIRY = Gauge(
    f"{PREFIX}_certificate_expiry_timestamp_seconds",
    "When a serving certificate expires, as a Unix time.",
    ["server"],
)
