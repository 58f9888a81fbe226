"""The labeler's metrics, under NVSentinel's names, so that its dashboards and alerts work."""

from collections.abc import Iterator, Sequence

from prometheus_client import Counter
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from autoscaler.labeler.policy.classes import DeviceClass
from autoscaler.labeler.policy.partitions import Partitions
from autoscaler.labeler.policy.survey import labelled_count

PASSES = Counter("labeler_events_processed", "Passes over a node.", ["status"])
UPDATE_FAILURES = Counter("labeler_node_update_failures", "Writes to a Node that failed.")
OPTED_OUT = Counter("labeler_node_labels_skipped_managed", "Passes over a node that opted out.")
SKIPS = Counter(
    "labeler_device_count_skipped_updates",
    "Times that a class gave no count for a node.",
    ["class", "reason"],
)


def _gauge(name: str, description: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"labeler_device_count_{name}", description, labels=labels)


class CountCollector(Collector):
    """Reads the counts at each scrape, so a series ends with its node, source or partition."""

    def __init__(self, classes: Sequence[DeviceClass], partitions: Partitions) -> None:
        self._classes = classes
        self._partitions = partitions

    def collect(self) -> Iterator[Metric]:
        current = _gauge("current", "The devices last counted on a node.", "node", "class")
        source = _gauge("source", "1 for the source that counted them.", "node", "class", "source")
        expected = _gauge("expected", "What a partition has learned.", "class", "partition")
        for name, node_survey in self._partitions.surveys.items():
            for device_class in self._classes:
                label_values = [name, device_class.name]
                if (count := labelled_count(node_survey.labels, device_class.keys[0])) is not None:
                    current.add_metric(label_values, count)
                if source_name := node_survey.counts[device_class.name].source:
                    source.add_metric([*label_values, source_name], 1)
        for partition, learned in self._partitions.all_learned().items():
            expected.add_metric(partition, learned)
        yield from (current, source, expected)
