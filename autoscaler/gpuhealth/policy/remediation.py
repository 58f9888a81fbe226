"""When to try to mend a GPU fault, and how."""

import hashlib
from datetime import datetime

from autoscaler.api.claim import ClaimPhase
from autoscaler.api.gpu import Action, GpuHealth, Remediation, Stage, recommendations
from autoscaler.api.monitor import Remedies
from autoscaler.api.scalars import format_duration
from autoscaler.policy.slot_view import SlotView

_REBOOTS = (Action.RESTART_BM, Action.RESTART_VM)
_KEPT = 10  # the highest maxAttempts


def obstacle(view: SlotView) -> str | None:
    claim = view.live_claim
    if view.slot.spec.maintenance:
        return "spec.maintenance is true"
    if why := view.guarded or view.janitor_work:
        return why.message
    if not (claim and claim.phase is ClaimPhase.READY and view.up):
        return "the machine is not in service"
    return None


def decide(view: SlotView, limits: Remedies, now: datetime) -> Remediation | str:
    """The next attempt for a slot with faults and none under way, or why there is none."""
    slot, health = view.slot, view.slot.gpu_health
    # The Node keeps its conditions through a reboot, which may well have been the cure.
    fresh = [fault for fault in health.faults if fault.boot_id == view.boot_id]
    if not fresh:
        return "remediation waits for the monitor's word on this boot"
    asked = [pair for fault in fresh for pair in recommendations(fault.message)]
    reboot = any(action in _REBOOTS for _, action in asked)
    uuids = sorted({uuid for uuid, action in asked if uuid and action == Action.COMPONENT_RESET})
    if not (reboot or uuids):
        return "neither a reset nor a reboot is recommended"
    suffix = hashlib.sha256(f"{slot.metadata.uid} {now.isoformat()}".encode()).hexdigest()[:10]
    attempt = Remediation(
        kind="RebootNode" if reboot else "GPUReset",
        name=f"{slot.node_name[:30].rstrip('.-')}-{suffix}",
        uuids=() if reboot else tuple(uuids),
        started_at=now,
        stage=Stage.DRAINING,
    )

    # Both limits count from when the fault began, so waiting never earns it another attempt.
    since = health.since or now
    for earlier in health.remediations:
        covers = earlier.kind in (attempt.kind, "RebootNode") and earlier.started_at >= since
        if covers and earlier.stage is not Stage.CANCELLED:
            return f"{summary(earlier)}, and is not tried again"
    spent = sum(earlier.started_at > since - limits.window for earlier in health.remediations)
    if spent >= limits.max_attempts:
        budget = f"{limits.max_attempts} attempts in {format_duration(limits.window)}"
        return f"nothing more is tried, as remediation is limited to {budget}"
    return f"remediation waits: {wait}" if (wait := obstacle(view)) else attempt


def summary(attempt: Remediation) -> str:
    state = f"is {attempt.stage}" if attempt.under_way else attempt.stage
    detail = f" ({attempt.message})" if attempt.message else ""
    return f"{attempt.kind} {attempt.name} {state}{detail}"


def with_attempt(health: GpuHealth, attempt: Remediation, now: datetime) -> GpuHealth:
    others = [a for a in health.remediations if a.name != attempt.name]
    reset = attempt.kind == "GPUReset" and attempt.stage is Stage.SUCCEEDED
    return health.but(
        remediations=(*others, attempt)[-_KEPT:],
        note=summary(attempt) if health.faults else None,
        cleared_at=now if reset else health.cleared_at,
    )
