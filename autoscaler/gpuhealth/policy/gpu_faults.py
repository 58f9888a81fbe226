"""What the GPU monitor's node conditions mean for a slot."""

import hashlib
from datetime import datetime

from autoscaler.api import keys
from autoscaler.api.core import CoreCondition, Node
from autoscaler.api.gpu import Check, GpuFault, GpuHealth
from autoscaler.policy.slot_view import SlotView

_CHECKS = frozenset(Check)
_LONGEST_MESSAGE = 8192


def _fault(node: Node, condition: CoreCondition) -> GpuFault:
    said = f"{condition.type} {condition.last_transition_time} {condition.message}"
    return GpuFault(
        check=condition.type,
        message=condition.message[:_LONGEST_MESSAGE],
        mark=hashlib.sha256(said.encode()).hexdigest()[:12],
        boot_id=node.status.node_info.boot_id,
    )


def _dcgm_may_be_away(view: SlotView) -> bool:
    """A shutdown may stop DCGM before the monitor, and a GPU reset stops it on purpose."""
    resetting = view.lock and view.lock.holder.startswith("GPUReset/")
    return bool(view.leaving_claim or view.stopping_since or resetting)


def review(view: SlotView, now: datetime) -> GpuHealth:
    """The slot's record, brought up to date. Only the monitor or a person ends a fault."""
    node, before = view.node, view.slot.gpu_health
    said = {c.type: c for c in node.status.conditions if c.type in _CHECKS} if node else {}
    reported = [_fault(node, c) for c in said.values() if c.status == "True"] if node else []

    order = view.slot.annotations.get(keys.CLEAR_GPU_FAULTS)
    if order is not None and order != before.cleared:
        return GpuHealth(
            cleared=order,
            cleared_at=now,
            dismissed=tuple(fault.mark for fault in reported),
            remediations=tuple(a for a in before.remediations if a.under_way),
        )

    # A new Node says nothing until its monitor has polled. From then on, silence means health.
    polled = (link := said.get(Check.CONNECTIVITY)) is not None and link.status == "False"
    faults = {
        fault.check: fault
        for fault in before.faults
        if not (said[fault.check].status == "False" if fault.check in said else polled)
    }
    dismissed = []
    for fault in reported:
        if (known := faults.get(fault.check)) and known.mark == fault.mark:
            continue
        unreachable = fault.check == Check.CONNECTIVITY and not known
        if fault.mark in before.dismissed or (unreachable and _dcgm_may_be_away(view)):
            dismissed.append(fault.mark)
        elif not unreachable or (node and node.ready):
            faults[fault.check] = fault
    return before.but(
        faults=tuple(faults[check] for check in sorted(faults)),
        since=(before.since or now) if faults else None,
        note=before.note if faults else None,
        dismissed=tuple(dismissed),
        cleared=order,
    )
