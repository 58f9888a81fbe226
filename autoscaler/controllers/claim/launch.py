"""The launching stage: decide whether the machine needs its startup pod, and when that may run."""

from autoscaler.api.claim import Call, Claim, ClaimPhase, Direction
from autoscaler.api.reasons import Reason
from autoscaler.controllers import events
from autoscaler.controllers.claim import power_jobs, preconditions, unclaimed
from autoscaler.controllers.context import SlotContext
from autoscaler.policy import claims
from autoscaler.policy.conditions import StatusReason

# Claims with these calls record that a machine is running. They never switch one on.
_OBSERVATIONS = (Call.ADOPT, Call.SHUTDOWN_REFUSED)


async def run(ctx: SlotContext, claim: Claim) -> None:
    """Request the startup pod, skip it for a running machine, wait, or cancel the claim."""
    wait = await unclaimed.unfinished_shutdown(ctx)
    if not wait and ctx.view.up:
        status_reason = StatusReason(Reason.PENDING, "the machine is running already")
        await ctx.report(
            claim, status_reason, phase=ClaimPhase.BOOTING, started_at=ctx.now, returned_at=ctx.now
        )
        return

    deadline = claims.boot_deadline(ctx.view, claim, ctx.now)
    ctx.requeue_at(deadline)
    if cause := _cancellation_cause(
        ctx, claim, waiting=wait is not None, overdue=ctx.deadline_passed(deadline)
    ):
        await ctx.end(claim, ClaimPhase.COMPLETED, StatusReason(Reason.CANCELLED, cause))
    elif (
        wait := wait
        or preconditions.maintenance(ctx)
        or preconditions.janitor(ctx, claim)
        or await power_jobs.wait_for_other_jobs(ctx)
    ):
        await ctx.report(claim, wait)
    else:
        claim = await power_jobs.request(
            ctx, claim, Direction.STARTUP, phase=ClaimPhase.BOOTING, started_at=ctx.now
        )
        ctx.emit_event(events.claim_booting(claim, deadline), claim)


def _cancellation_cause(ctx: SlotContext, claim: Claim, waiting: bool, overdue: bool) -> str | None:
    """Return why the claim should no longer start the machine, or None if it still should."""
    if claim.call in _OBSERVATIONS and not waiting:
        return "the machine stopped before it could be taken into service"
    if claim.call in (Call.DECREASE_TARGET_SIZE, Call.DELETE_NODES) and not claim.rebooting:
        return "cluster-autoscaler withdrew its request"
    if claim.call == Call.INCREASE_SIZE and ctx.view.slot.spec.maintenance:
        return "the slot went into maintenance"
    return "the deadline passed before the machine could be started" if overdue else None
