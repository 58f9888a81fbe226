"""The kubelet is back: keep the node closed until it can really take pods."""

from datetime import datetime, timedelta

from autoscaler.api.claim import Call, Claim, ClaimPhase
from autoscaler.api.reasons import Reason
from autoscaler.controllers import events
from autoscaler.controllers.claim import power
from autoscaler.controllers.machine import Machine
from autoscaler.policy import gate, marks, resume
from autoscaler.policy.conditions import Why

# A kubelet removes the last boot's ResourceSlices as it starts. Any that outlive this are meant.
_SLICES_WIPED_AFTER = timedelta(seconds=30)


async def run(m: Machine, claim: Claim) -> None:
    if await hold(m, claim):
        return
    claim = await m.report(claim, in_service(m), phase=ClaimPhase.READY, ready_at=m.now)
    m.announce(events.claim_ready(claim), claim)


def in_service(m: Machine) -> Why:
    return Why(Reason.IN_SERVICE, f"node {m.node_name} is in service")


def _slices_count_from(m: Machine, claim: Claim) -> datetime | None:
    returned = claim.state.returned_at
    if not (m.view.slices and returned) or claim.call == Call.SHUTDOWN_REFUSED:
        return None
    return None if m.has_come(returned + _SLICES_WIPED_AFTER) else claim.state.started_at


async def hold(m: Machine, claim: Claim) -> bool:
    """Whether the gate stays shut. It opens, in one write, when nothing blocks or time is up."""
    node = m.view.node
    if node and not marks.is_parked(node):
        return False
    # A Node that registers anew, in service, gets the whole time again.
    starts = (claim.state.returned_at, node.metadata.creation_timestamp if node else None)
    deadline = max(filter(None, starts), default=m.now) + m.view.settings.readiness_gate_timeout

    blocker: Why | None = Why(Reason.WAITING_FOR_KUBELET, f"node {m.node_name} was deleted")
    plugins_ready_at = None
    if node:
        node = await m.edit_node(marks.rouse(node, m.view.foreign_cordon))
        plugins_ready_at = resume.plugins_ready_at(
            m.view, node, claim.state.plugins_ready_at, m.now
        )
        if plugins_ready_at:
            m.has_come(plugins_ready_at + resume.NEXT_REPORT)
        stale = resume.blocker(m.view, node, plugins_ready_at, m.now)
        # A driver that is back after a resume keeps the slices that it finds.
        driver_back = plugins_ready_at and resume.has_dra_driver(m.view)
        since = None if driver_back else _slices_count_from(m, claim)
        blocker = gate.blocker(m.view, node, since, stale)
    if blocker and not m.has_come(deadline):
        startup = power.startup_now(m, claim)
        await m.report(claim, blocker, startup=startup, plugins_ready_at=plugins_ready_at)
        return True
    if node:
        await m.edit_node(marks.unpark(node))
        if blocker:
            m.announce(events.readiness_gate_timeout(node.name, blocker), claim)
    return False
