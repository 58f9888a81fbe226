"""The marks that we leave on a Kubernetes Node. Each function returns the Node as it should be.

A cordon, a taint or a label that others use too is listed in the `marks` annotation when we set
it, and only a listed one is ever removed.
"""

from contextlib import suppress
from datetime import UTC, datetime
from enum import StrEnum

from autoscaler.api import keys
from autoscaler.api.core import Node, Pod, Taint
from autoscaler.api.gpu import WELL, GpuHealth
from autoscaler.api.scalars import format_time
from autoscaler.api.slot import Slot
from autoscaler.policy.node_editor import NodeEditor, read_record

# The two times that we compare come from the clocks of two other hosts.
_CLOCK_SKEW_SECONDS = 30


class Mark(StrEnum):
    CORDON = "cordon"
    EXCLUDE_DISRUPTION = "exclude-disruption"
    HOLD = "scale-down-disabled"
    GPU_FAULT = "gpu-fault"
    GPU_RESET = "gpu-reset"


class _Marked(NodeEditor):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.marks = read_record(node, keys.MARKS)

    def give_up(self, mark: Mark) -> bool:
        """Whether the mark was ours."""
        ours = mark in self.marks
        self.marks.discard(mark)
        return ours

    def cordon(self, foreign_cordon: bool) -> None:
        self.unschedulable = True
        if not foreign_cordon:
            self.marks.add(Mark.CORDON)

    def uncordon(self) -> None:
        """Parking and a GPU fault share the cordon, so the last to end lifts it."""
        needed = keys.PARKED in self.annotations or Mark.GPU_FAULT in self.marks
        if not needed and self.give_up(Mark.CORDON):
            self.unschedulable = False
            # Kubernetes would drop this a moment later. In that moment cluster-autoscaler could
            # find the node delivered and yet unfit, and buy another.
            self.untaint(keys.UNSCHEDULABLE)

    def done(self) -> Node:
        self.record(keys.MARKS, self.marks)
        return super().done()


def is_parked(node: Node) -> bool:
    return keys.PARKED in node.annotations


def is_asleep(node: Node) -> bool:
    return keys.ASLEEP in node.labels


def is_parked_boot(node: Node) -> bool:
    """Whether the Node shows the boot in which it was parked. If it reports, it has resumed."""
    return node.annotations.get(keys.PARKED_BOOT_ID) == node.status.node_info.boot_id


def would_come_back(pod: Pod, node: Node) -> bool:
    """Whether a DaemonSet would put this pod straight back on the Node."""
    return not pod.deleting and all(
        any(toleration.tolerates(taint) for toleration in pod.spec.tolerations)
        for taint in node.spec.taints
        if taint.effect != "PreferNoSchedule"
    )


def cordoned_by_others(node: Node, seen_before: bool) -> bool:
    """Whether the cordon is neither ours nor the one that came with cluster-autoscaler's taint."""
    if not node.spec.unschedulable or Mark.CORDON in read_record(node, keys.MARKS):
        return False
    deletion, cordon = node.taint(keys.TO_BE_DELETED), node.taint(keys.UNSCHEDULABLE)
    if seen_before or deletion is None or is_parked(node):
        return True
    with suppress(ValueError):
        if cordon and cordon.time_added:
            return cordon.time_added.timestamp() + _CLOCK_SKEW_SECONDS < int(deletion.value or "")
    return False


def identify(node: Node, slot: Slot) -> Node:
    draft = NodeEditor(node)
    draft.annotations[keys.OWNER] = owner_of(slot)
    draft.labels[keys.NODE_SLOT] = slot.name
    draft.labels[keys.NODE_GROUP] = slot.group
    return draft.done()


def owner_of(slot: Slot) -> str:
    return f"{slot.metadata.namespace}/{slot.name}"


def cordon_and_hide(node: Node, foreign_cordon: bool) -> Node:
    """Keep pods off the Node, and hide it from cluster-autoscaler."""
    draft = _Marked(node)
    draft.annotations[keys.PARKED] = "true"
    draft.cordon(foreign_cordon)
    return draft.done()


def taint_for_deletion(node: Node, foreign_cordon: bool, now: datetime) -> Node:
    """Close the Node and taint it, or cluster-autoscaler counts it as broken once it is unready."""
    draft = NodeEditor(cordon_and_hide(node, foreign_cordon))
    if not node.taint(keys.TO_BE_DELETED):
        value = str(int(now.timestamp()))
        draft.taints.append(Taint(key=keys.TO_BE_DELETED, value=value, effect="NoSchedule"))
    return draft.done()


def park(node: Node, foreign_cordon: bool, empty: bool, now: datetime) -> Node:
    """The Node of a machine that is off. `empty` says that no workload pod is left on it."""
    draft = _Marked(taint_for_deletion(node, foreign_cordon, now))
    draft.unannotate(keys.STOPPING_BOOT_ID, keys.STOPPING_SINCE)
    if not node.reporting and (boot_id := node.status.node_info.boot_id):
        draft.annotations[keys.PARKED_BOOT_ID] = boot_id
    # Counted as unready, sleepers would stop Kubernetes from evicting pods off a crashed node.
    if keys.EXCLUDE_DISRUPTION not in draft.labels:
        draft.labels[keys.EXCLUDE_DISRUPTION] = "true"
        draft.marks.add(Mark.EXCLUDE_DISRUPTION)
    if empty:
        draft.labels[keys.ASLEEP] = "true"
        if not node.taint(keys.ASLEEP):
            draft.taints.append(Taint(key=keys.ASLEEP, value="true", effect="NoExecute"))
    return draft.done()


def allow_daemonsets(node: Node, foreign_cordon: bool) -> Node:
    """The Node in the gate: closed to workloads, but open to its CNI and then device plugins."""
    draft = NodeEditor(cordon_and_hide(node, foreign_cordon))
    draft.unannotate(keys.STOPPING_BOOT_ID, keys.STOPPING_SINCE)
    draft.labels.pop(keys.ASLEEP, None)
    draft.untaint(keys.ASLEEP)
    if node.ready:
        draft.untaint(keys.TO_BE_DELETED)
    return draft.done()


def unpark(node: Node) -> Node:
    draft = _Marked(node)
    draft.unannotate(keys.PARKED, keys.PARKED_BOOT_ID, keys.STOPPING_BOOT_ID, keys.STOPPING_SINCE)
    draft.labels.pop(keys.ASLEEP, None)
    draft.untaint(keys.ASLEEP, keys.TO_BE_DELETED, keys.DELETION_CANDIDATE)
    if draft.give_up(Mark.EXCLUDE_DISRUPTION):
        draft.labels.pop(keys.EXCLUDE_DISRUPTION, None)
    draft.uncordon()
    return draft.done()


def cordon_for_gpu_fault(node: Node, health: GpuHealth, foreign_cordon: bool) -> Node:
    """Keep new pods off a Node with a GPU fault, and tell its monitor what it must know.

    A cordon, since a taint would also keep off the DaemonSets that a recovery needs.
    """
    draft = _Marked(node)
    if health.out_of_service:
        draft.cordon(foreign_cordon)
        draft.marks.add(Mark.GPU_FAULT)
    elif draft.give_up(Mark.GPU_FAULT):
        draft.uncordon()

    resetting = health.under_way and health.under_way.kind == "GPUReset"
    if resetting and keys.GPU_RESET not in draft.labels:
        draft.labels[keys.GPU_RESET] = "true"
        draft.marks.add(Mark.GPU_RESET)
    elif not resetting and draft.give_up(Mark.GPU_RESET):
        draft.labels.pop(keys.GPU_RESET, None)

    draft.unannotate(keys.GPU_CLEARED_AT)
    if health.cleared_at:
        draft.annotations[keys.GPU_CLEARED_AT] = format_time(health.cleared_at)
    return draft.done()


def expect_stop(node: Node, now: datetime) -> Node:
    """Note that this boot was told to stop, so that its last Ready proves nothing any more."""
    if stopping_since(node):
        return node
    draft = NodeEditor(node)
    draft.annotations[keys.STOPPING_BOOT_ID] = node.status.node_info.boot_id
    draft.annotations[keys.STOPPING_SINCE] = format_time(now)
    return draft.done()


def forget_stop(node: Node) -> Node:
    draft = NodeEditor(node)
    draft.unannotate(keys.STOPPING_BOOT_ID, keys.STOPPING_SINCE)
    return draft.done()


def stopping_since(node: Node) -> datetime | None:
    """When the present boot was told to stop, if it was."""
    if node.annotations.get(keys.STOPPING_BOOT_ID) == node.status.node_info.boot_id:
        with suppress(ValueError):
            return datetime.fromisoformat(node.annotations.get(keys.STOPPING_SINCE, "")).astimezone(
                UTC
            )
    return None


def set_scale_down_disabled(node: Node, held: bool) -> Node:
    draft = _Marked(node)
    if held and draft.annotations.get(keys.SCALE_DOWN_DISABLED) != "true":
        draft.annotations[keys.SCALE_DOWN_DISABLED] = "true"
        draft.marks.add(Mark.HOLD)
    elif not held and draft.give_up(Mark.HOLD):
        draft.unannotate(keys.SCALE_DOWN_DISABLED)
    return draft.done()


def remove_all_marks(node: Node) -> Node:
    """The Node with no trace of its slot's marks."""
    node = cordon_for_gpu_fault(node, WELL, foreign_cordon=False)
    draft = NodeEditor(
        set_scale_down_disabled(unpark(node) if is_parked(node) else node, held=False)
    )
    draft.unannotate(keys.OWNER, keys.MARKS)
    draft.labels.pop(keys.NODE_SLOT, None)
    draft.labels.pop(keys.NODE_GROUP, None)
    return draft.done()
