"""A machine in service. Silence may make it lost, and never gets it shut down."""

from autoscaler.api.claim import Claim, ClaimPhase
from autoscaler.api.reasons import Reason
from autoscaler.api.scalars import format_time
from autoscaler.controllers.claim import gate, power
from autoscaler.controllers.machine import Machine
from autoscaler.policy.conditions import Why


async def run(m: Machine, claim: Claim) -> None:
    if m.view.parked and await gate.hold(m, claim):
        return
    why = gate.in_service(m)
    if silent_since := m.silent_since(claim):
        lost_at = max(silent_since + m.view.settings.lost_after, m.cluster.kubelets_due)
        silence = f"the kubelet of {m.node_name} went silent at {format_time(silent_since)}"
        outlook = f"it is lost at {format_time(lost_at)}"
        if any(hold.reason is Reason.KURED_LOCK for hold in m.view.holds):
            outlook = "kured is rebooting it"
        elif work := m.view.janitor_work:
            outlook = work.message
        elif m.has_come(lost_at):
            why = Why(Reason.MACHINE_GONE, f"{silence} while in service; nothing was powered off")
            await m.end(claim, ClaimPhase.FAILED, why)
            return
        why = Why(Reason.KUBELET_SILENT, f"{silence}; {outlook}")
    elif m.view.node and not m.view.node.ready:
        why = Why(Reason.NODE_NOT_READY, f"node {m.node_name} reports that it is not Ready")
    await m.report(claim, why, startup=power.startup_now(m, claim))
