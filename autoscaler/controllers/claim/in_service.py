"""The in service stage: watch a machine that runs pods. Silence never gets it shut down."""

from autoscaler.api.claim import Claim, ClaimPhase
from autoscaler.api.reasons import Reason
from autoscaler.api.scalars import format_time
from autoscaler.controllers.claim import power_jobs, readiness_gate
from autoscaler.controllers.context import SlotContext
from autoscaler.policy.conditions import StatusReason


async def run(ctx: SlotContext, claim: Claim) -> None:
    """Report on the node, and fail the claim once its kubelet has been silent for `lostAfter`."""
    if ctx.view.parked and await readiness_gate.open_unless_blocked(ctx, claim):
        return
    status_reason = readiness_gate.in_service(ctx)
    if silent_since := ctx.silent_since(claim):
        lost_at = max(silent_since + ctx.view.settings.lost_after, ctx.cluster.kubelets_due)
        silence = f"the kubelet of {ctx.node_name} went silent at {format_time(silent_since)}"
        outlook = f"unless it reports again, the machine counts as lost at {format_time(lost_at)}"
        if any(hold.reason is Reason.KURED_LOCK for hold in ctx.view.guard_holds):
            outlook = "kured is rebooting it"
        elif work := ctx.view.janitor_work:
            outlook = work.message
        elif not ctx.deadline_passed(lost_at):
            ctx.requeue_at(lost_at)
        else:
            status_reason = StatusReason(
                Reason.MACHINE_GONE, f"{silence} while in service; nothing was powered off"
            )
            await ctx.end(claim, ClaimPhase.FAILED, status_reason)
            return
        status_reason = StatusReason(Reason.KUBELET_SILENT, f"{silence}; {outlook}")
    elif ctx.view.node and not ctx.view.node.ready:
        status_reason = StatusReason(
            Reason.NODE_NOT_READY, f"node {ctx.node_name} reports that it is not Ready"
        )
    await ctx.report(claim, status_reason, startup=power_jobs.startup_now(ctx, claim))
