"""One machine as the labeler finds it: what it shows, and what it teaches its partitions."""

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
    """One class on one machine."""

    outcome: Reading | Skip | None
    """None where the machine is at rest or has opted out, and its labels stand."""
    placement: Placement | None
    teaches: int | None

    @property
    def source(self) -> str:
        """The source in use. A sleeper's is the one that last counted it."""
        if self.placement is None or isinstance(self.outcome, Skip):
            return ""
        return self.placement.source


@dataclass(frozen=True)
class Survey:
    node: Node | None
    """With the labels that it is about to get from its slot, and from the slot's record."""
    labels: Mapping[str, str]
    """Those of that Node, or with no Node those of the record."""
    resting: bool
    counts: dict[str, Count]


def own_keys(classes: Sequence[DeviceClass]) -> list[str]:
    return [*labeler.DETECTED, *(key for found in classes for key in found.keys)]


def _is_resting(node: Node, has_slot: bool) -> bool:
    """Whether the machine is off, or on its way there or back, so that absence proves nothing.

    cluster-autoscaler evicts DaemonSet pods before it tells us, and a machine that is switched
    off by hand is unready long before it is parked.
    """
    leaving = not node.ready or node.taint(keys.TO_BE_DELETED) is not None
    return node_marks.is_parked(node) or (has_slot and leaving)


def _completed(
    node: Node, view: SlotView, record: LabelerRecord | None, classes: Sequence[DeviceClass]
) -> Node:
    # A grouping label that came a moment late would teach the wrong partition, for ever.
    node = node_metadata.plan(node_marks.identify(node, view.slot), view.declaration).node
    if record is None or record.node_uid == node.metadata.uid:
        return node
    remembered = {key: record.labels[key] for key in own_keys(classes) if key in record.labels}
    return node.with_metadata(labels={**remembered, **node.labels})


def labelled_count(labels: Mapping[str, str], key: str) -> int | None:
    count = inputs.integer(labels.get(key, ""))
    return None if count is None or count < 0 else count


def _count(
    found: DeviceClass,
    labels: Mapping[str, str],
    outcome: Reading | Skip | None,
    placement: Placement | None,
) -> Count:
    current, expected = (labelled_count(labels, key) for key in found.keys)
    if isinstance(outcome, Reading):
        current = outcome.count
    known = [count for count in (current, expected) if count is not None]
    return Count(outcome, placement if known else None, max(known, default=None))


def _ask(
    found: DeviceClass,
    node: Node,
    slices: Sequence[ResourceSlice] | None,
    resting: bool,
    placement: Placement | None,
) -> Count:
    """`placement` is the one on record."""
    passive = resting or detection.opted_out(node)
    if passive and placement:
        return _count(found, node.labels, None, placement)
    outcome = found.read(node, slices)
    if isinstance(outcome, Reading):
        placement = outcome.placement
    # An awake node that no source applies to is in no source's partition.
    elif placement is None and (passive or not found.settings.sources):
        placement = found.place_by_labels(node)
    believed = not passive or _is_first_count(found, node, outcome)
    return _count(found, node.labels, outcome if believed else None, placement)


def _is_first_count(found: DeviceClass, node: Node, outcome: Reading | Skip) -> bool:
    """A machine that has slept since before the labeler is counted as its Node stands."""
    if node.reporting or detection.opted_out(node) or any(k in node.labels for k in found.keys):
        return False
    # A drained machine reports its devices as 0.
    return isinstance(outcome, Reading) and outcome.count > 0


def survey(
    classes: Sequence[DeviceClass],
    node: Node | None,
    view: SlotView | None,
    slices: Sequence[ResourceSlice] | None,
) -> Survey:
    record = view.slot.status.labeler if view and view.slot.status else None
    placements = record.classes if record else {}
    if node is None:
        labels = record.labels if record else {}
        counts = {c.name: _count(c, labels, None, placements.get(c.name)) for c in classes}
        return Survey(None, labels, True, counts)

    node = _completed(node, view, record, classes) if view else node
    resting = _is_resting(node, has_slot=view is not None)
    counts = {c.name: _ask(c, node, slices, resting, placements.get(c.name)) for c in classes}
    return Survey(node, node.labels, resting, counts)
