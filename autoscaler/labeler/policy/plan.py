"""Plans the labels of a Node, and the record of them that its slot keeps."""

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


def _owned_keys(surveyed_node: Node, classes: Sequence[DeviceClass]) -> list[str]:
    """Return the label keys that the labeler may write or remove on this node.

    Where DCGM runs in no pod, a slot may declare the DCGM version, and then that label is the
    slot's.
    """
    declared = read_record(surveyed_node, keys.APPLIED_LABELS) & {labeler.DCGM_VERSION}
    return [key for key in own_keys(classes) if key not in declared]


def _count_labels(
    surveyed_node: Node, node_survey: Survey, classes: Sequence[DeviceClass], partitions: Partitions
) -> dict[str, str]:
    """Return each class's current and expected count labels. One with no reading keeps its own."""
    labels = {
        key: surveyed_node.labels[key]
        for c in classes
        for key in c.keys
        if key in surveyed_node.labels
    }
    for device_class in classes:
        current, expected = device_class.keys
        if isinstance(reading := node_survey.counts[device_class.name].outcome, Reading):
            learned = partitions.learned((device_class.name, reading.placement.partition))
            labels |= {current: str(reading.count), expected: str(learned)}
        # An override applies even with no reading. Otherwise one sleeping machine would keep the
        # old expected count, and its partition would learn that again.
        override = device_class.override(surveyed_node)
        if override is not None and expected in labels and not detection.opted_out(surveyed_node):
            labels[expected] = str(override)
    return labels


def _detected_labels(
    surveyed_node: Node, pods: Sequence[Pod], config: Config, resting: bool
) -> dict[str, str]:
    """Return the detected labels. A resting node keeps the ones that it already has."""
    detected = detection.detect(surveyed_node, pods, config)
    if not resting:
        return detected
    # A drain removes the pods that detection looks for, so a resting node can gain a label but
    # never lose one.
    kept = {
        key: surveyed_node.labels[key] for key in labeler.DETECTED if key in surveyed_node.labels
    }
    return detected | kept | {key: value for key, value in detected.items() if value != "false"}


def labelled(
    node: Node,
    pods: Sequence[Pod],
    config: Config,
    classes: Sequence[DeviceClass],
    partitions: Partitions,
) -> Node:
    """Return the Node as the labeler wants it. `partitions` must hold its present survey."""
    node_survey = partitions.surveys[node.name]
    surveyed_node = node_survey.node or node
    wanted = _count_labels(surveyed_node, node_survey, classes, partitions)
    managed = not detection.opted_out(surveyed_node)
    if managed:
        wanted |= _detected_labels(surveyed_node, pods, config, node_survey.resting)

    owned_keys = _owned_keys(surveyed_node, classes)
    labels = {key: value for key, value in node.labels.items() if key not in owned_keys}
    node = node.with_metadata(
        labels=labels | {key: wanted[key] for key in owned_keys if key in wanted}
    )
    if managed and detection.has_dcgm_version(node):
        return node.with_metadata(
            annotations={**node.annotations, labeler.DCGM_BOOTSTRAPPED: "true"}
        )
    return node


def record(node: Node, node_survey: Survey, classes: Sequence[DeviceClass]) -> LabelerRecord:
    """Return the labels and partitions for the slot's status, where they outlive the Node."""
    owned_keys = _owned_keys(node_survey.node or node, classes)
    return LabelerRecord(
        node_uid=node.metadata.uid or "",
        labels={key: node.labels[key] for key in owned_keys if key in node.labels},
        classes={name: c.placement for name, c in node_survey.counts.items() if c.placement},
    )
