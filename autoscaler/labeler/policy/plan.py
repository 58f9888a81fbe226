"""A Node as the labeler wants it, and the record of that which its slot keeps."""

from collections.abc import Sequence

from autoscaler.api import keys, labeler
from autoscaler.api.config import Config
from autoscaler.api.core import Node, Pod
from autoscaler.api.labeler import LabelerRecord
from autoscaler.labeler.policy import detection
from autoscaler.labeler.policy.classes import DeviceClass, Reading
from autoscaler.labeler.policy.partitions import Partitions
from autoscaler.labeler.policy.survey import Survey, own_keys
from autoscaler.policy.node_editor import read_record


def _keys(seen: Node, classes: Sequence[DeviceClass]) -> list[str]:
    """Where there are no DCGM pods a slot may declare the version, and then it is not ours."""
    declared = read_record(seen, keys.APPLIED_LABELS) & {labeler.DCGM_VERSION}
    return [key for key in own_keys(classes) if key not in declared]


def _counts(
    seen: Node, found: Survey, classes: Sequence[DeviceClass], partitions: Partitions
) -> dict[str, str]:
    labels = {key: seen.labels[key] for c in classes for key in c.keys if key in seen.labels}
    for device_class in classes:
        current, expected = device_class.keys
        if isinstance(reading := found.counts[device_class.name].outcome, Reading):
            learned = partitions.learned((device_class.name, reading.placement.partition))
            labels |= {current: str(reading.count), expected: str(learned)}
        # With no reading too, or one sleeper would teach the old count to its partition again.
        override = device_class.override(seen)
        if override is not None and expected in labels and not detection.opted_out(seen):
            labels[expected] = str(override)
    return labels


def _detected(seen: Node, pods: Sequence[Pod], config: Config, resting: bool) -> dict[str, str]:
    found = detection.detect(seen, pods, config)
    if not resting:
        return found
    # A drain takes the signs away, so at rest only what is present is news.
    kept = {key: seen.labels[key] for key in labeler.DETECTED if key in seen.labels}
    return found | kept | {key: value for key, value in found.items() if value != "false"}


def labelled(
    node: Node,
    pods: Sequence[Pod],
    config: Config,
    classes: Sequence[DeviceClass],
    partitions: Partitions,
) -> Node:
    """`partitions` must hold the present survey of this Node."""
    found = partitions.surveys[node.name]
    seen = found.node or node
    wanted = _counts(seen, found, classes, partitions)
    managed = not detection.opted_out(seen)
    if managed:
        wanted |= _detected(seen, pods, config, found.resting)

    ours = _keys(seen, classes)
    labels = {key: value for key, value in node.labels.items() if key not in ours}
    node = node.with_metadata(labels=labels | {key: wanted[key] for key in ours if key in wanted})
    if managed and detection.has_dcgm_version(node):
        return node.with_metadata(
            annotations={**node.annotations, labeler.DCGM_BOOTSTRAPPED: "true"}
        )
    return node


def record(node: Node, found: Survey, classes: Sequence[DeviceClass]) -> LabelerRecord:
    ours = _keys(found.node or node, classes)
    return LabelerRecord(
        node_uid=node.metadata.uid or "",
        labels={key: node.labels[key] for key in ours if key in node.labels},
        classes={name: c.placement for name, c in found.counts.items() if c.placement},
    )
