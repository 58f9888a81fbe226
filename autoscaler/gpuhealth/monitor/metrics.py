"""The monitor's metrics. docs/gpu-health.md lists them."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric, UnknownMetricFamily
from prometheus_client.registry import Collector

from autoscaler.gpuhealth.monitor.evaluator import Evaluator
from autoscaler.runtime.metrics import PREFIX


def _gpu_id(index: int | None) -> str:
    return "" if index is None else str(index)


class EvaluatorCollector(Collector):
    def __init__(self, judge: Evaluator) -> None:
        self._judge = judge

    def collect(self) -> Iterator[Metric]:
        judge = self._judge
        streaks = GaugeMetricFamily(
            "dcgm_connectivity_consecutive_observations",
            "Polls in a row that had this result.",
            labels=["result"],
        )
        streaks.add_metric(["failure"], judge.failures)
        streaks.add_metric(["success"], judge.successes)
        yield streaks

        # These two are counters. Typed as such, they would get the suffix _total.
        yield UnknownMetricFamily(
            "dcgm_probe_hangs", "Calls that passed their deadline.", value=judge.hangs
        )
        debounced = UnknownMetricFamily(
            "dcgm_health_check_debounced_incidents",
            "Polls in which minConsecutivePolls withheld an incident.",
            labels=["error_code", "gpu_id"],
        )
        for (code, index), count in list(judge.debounced.items()):
            debounced.add_metric([code, _gpu_id(index)], count)
        yield debounced

        standing = GaugeMetricFamily(
            f"{PREFIX}_gpu_finding",
            "1 for each finding that stands.",
            labels=["check", "error_code", "gpu_id", "action", "store_only"],
        )
        for finding in judge.findings:
            (check, code, index), action, store_only = finding.identity
            standing.add_metric([check, code, _gpu_id(index), action, str(store_only).lower()], 1)
        yield standing
