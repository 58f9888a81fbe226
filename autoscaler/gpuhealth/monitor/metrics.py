"""The monitor's metrics. docs/gpu-health.md lists them."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric, UnknownMetricFamily
from prometheus_client.registry import Collector

from autoscaler.gpuhealth.monitor.evaluator import Evaluator
from autoscaler.runtime.metrics import PREFIX


def _gpu_id(index: int | None) -> str:
    return "" if index is None else str(index)


class EvaluatorCollector(Collector):
    """Exports the evaluator's counters and present findings at each scrape."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator

    def collect(self) -> Iterator[Metric]:
        evaluator = self._evaluator
        streaks = GaugeMetricFamily(
            "dcgm_connectivity_consecutive_observations",
            "Polls in a row that had this result.",
            labels=["result"],
        )
        streaks.add_metric(["failure"], evaluator.failures)
        streaks.add_metric(["success"], evaluator.successes)
        yield streaks

        # These two are counters, but that type would add the suffix _total to NVSentinel's names.
        yield UnknownMetricFamily(
            "dcgm_probe_hangs", "Calls that passed their deadline.", value=evaluator.hangs
        )
        debounced = UnknownMetricFamily(
            "dcgm_health_check_debounced_incidents",
            "Polls in which minConsecutivePolls withheld an incident.",
            labels=["error_code", "gpu_id"],
        )
        for (code, index), count in list(evaluator.debounced.items()):
            debounced.add_metric([code, _gpu_id(index)], count)
        yield debounced

        active = GaugeMetricFamily(
            f"{PREFIX}_gpu_finding",
            "1 for each finding that stands.",
            labels=["check", "error_code", "gpu_id", "action", "store_only"],
        )
        for finding in evaluator.findings:
            (check, code, index), action, store_only = finding.identity
            active.add_metric([check, code, _gpu_id(index), action, str(store_only).lower()], 1)
        yield active
