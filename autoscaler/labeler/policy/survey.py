"""Surveys one machine: counts its devices of each class, and finds its partitions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from autoscaler.api import keys, labeler
from autoscaler.api.core import Node
from autoscaler.api.dra import ResourceSlice
from autoscaler.api.labeler import LabelerRecord, Placement
from autoscaler.labeler.policy import detection, inputs
from autoscaler.labeler.policy.classes import DeviceClass, Reading, Skip
from autoscaler.policy import node_marks, node_metadata
from autoscaler.policy.slot_view import SlotView


@dataclass(frozen=True)
class Count:
    """What one class found on one machine."""

    outcome: Reading | Skip | None
    """This is None if the machine is resting or has opted out, so that its labels stay."""
    placement: Placement | None
    teaches: int | None
    """The count that the machine contributes to its partition's expected count."""

    @property
    def source(self) -> str:
        """The name of the source in use. For a sleeping machine it is the last to count it."""
        if self.placement is None or isinstance(self.outcome, Skip):
            return ""
        return self.placement.source


@dataclass(frozen=True)
class Survey:
    """All that the labeler knows about one machine. `counts` is keyed by the class's name."""

    node: Node | None
    """The Node, with the labels that it is about to get from its slot and the slot's record."""
    labels: Mapping[str, str]
    """The labels of that Node, or those of the slot's record if there is no Node."""
    resting: bool
    """Whether the machine is asleep, or on its way to sleep or back."""
    counts: dict[str, Count]


def own_keys(classes: Sequence[DeviceClass]) -> list[str]:
    """Return the key of every label that the labeler writes."""
    return [*labeler.DETECTED, *(key for device_class in classes for key in device_class.keys)]


def _is_resting(node: Node, has_slot: bool) -> bool:
    """Return whether the machine is asleep, or on its way to sleep or back.

    A missing pod or device then proves nothing. cluster-autoscaler evicts DaemonSet pods before it
    tells us of a scale-down, and a machine that is switched off by hand is NotReady long before it
    is parked.
    """
    leaving = not node.ready or node.taint(keys.TO_BE_DELETED) is not None
    return node_marks.is_parked(node) or (has_slot and leaving)


def _with_slot_labels(
    node: Node, view: SlotView, record: LabelerRecord | None, classes: Sequence[DeviceClass]
) -> Node:
    """Return the Node with the labels that its slot declares, and those on record if it is new."""
    # If a declared grouping label arrived a moment late, the wrong partition would learn this
    # machine's count, and keep it for ever.
    node = node_metadata.plan(node_marks.identify(node, view.slot), view.declaration).node
    if record is None or record.node_uid == node.metadata.uid:
        return node
    remembered = {key: record.labels[key] for key in own_keys(classes) if key in record.labels}
    return node.with_metadata(labels={**remembered, **node.labels})


def labelled_count(labels: Mapping[str, str], key: str) -> int | None:
    """Return the count in this label, or None if it is absent or not a count."""
    count = inputs.integer(labels.get(key, ""))
    return None if count is None or count < 0 else count


def _count(
    device_class: DeviceClass,
    labels: Mapping[str, str],
    outcome: Reading | Skip | None,
    placement: Placement | None,
) -> Count:
    """Return a Count that contributes the higher of the current and the expected count."""
    current, expected = (labelled_count(labels, key) for key in device_class.keys)
    if isinstance(outcome, Reading):
        current = outcome.count
    known = [count for count in (current, expected) if count is not None]
    return Count(outcome, placement if known else None, max(known, default=None))


def _count_on_node(
    device_class: DeviceClass,
    node: Node,
    slices: Sequence[ResourceSlice] | None,
    resting: bool,
    placement: Placement | None,
) -> Count:
    """Count one class on a Node. `placement` is the one in the slot's record.

    A node that is resting or has opted out keeps its labels, and is read only to find its
    partition.
    """
    passive = resting or detection.opted_out(node)
    if passive and placement:
        return _count(device_class, node.labels, None, placement)
    outcome = device_class.read(node, slices)
    if isinstance(outcome, Reading):
        placement = outcome.placement
    # An awake node that no source applies to is in no source's partition.
    elif placement is None and (passive or not device_class.settings.sources):
        placement = device_class.place_by_labels(node)
    accepted = not passive or _is_first_count(device_class, node, outcome)
    return _count(device_class, node.labels, outcome if accepted else None, placement)


def _is_first_count(device_class: DeviceClass, node: Node, outcome: Reading | Skip) -> bool:
    """Return whether to accept the count of a machine that slept before it was ever labelled."""
    if (
        node.reporting
        or detection.opted_out(node)
        or any(key in node.labels for key in device_class.keys)
    ):
        return False
    # A drained machine reports its devices as 0.
    return isinstance(outcome, Reading) and outcome.count > 0


def survey(
    classes: Sequence[DeviceClass],
    node: Node | None,
    view: SlotView | None,
    slices: Sequence[ResourceSlice] | None,
) -> Survey:
    """Survey a machine from its Node, or from its slot's record if it has no Node."""
    record = view.slot.status.labeler if view and view.slot.status else None
    placements = record.classes if record else {}
    if node is None:
        labels = record.labels if record else {}
        counts = {c.name: _count(c, labels, None, placements.get(c.name)) for c in classes}
        return Survey(None, labels, True, counts)

    node = _with_slot_labels(node, view, record, classes) if view else node
    resting = _is_resting(node, has_slot=view is not None)
    counts = {
        c.name: _count_on_node(c, node, slices, resting, placements.get(c.name)) for c in classes
    }
    return Survey(node, node.labels, resting, counts)
