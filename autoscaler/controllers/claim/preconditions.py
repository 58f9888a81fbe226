"""What may forbid a power pod, up to the moment that it starts."""

from datetime import timedelta

from autoscaler.api.claim import Claim, Direction
from autoscaler.api.reasons import Reason
from autoscaler.controllers import removal
from autoscaler.controllers.context import SlotContext
from autoscaler.kube.errors import ApiError
from autoscaler.policy.conditions import StatusReason
from autoscaler.state import lockout

_SOON = timedelta(seconds=2)


def maintenance(ctx: SlotContext) -> StatusReason | None:
    if ctx.view.slot.spec.maintenance:
        return StatusReason(
            Reason.MAINTENANCE, "no power action is taken while spec.maintenance is true"
        )
    return None


def janitor(ctx: SlotContext, claim: Claim) -> StatusReason | None:
    """Why a claim waits that is no part of the janitor's work on its machine."""
    return None if claim.stop or claim.rebooting or not ctx.view.lock else ctx.view.janitor_work


def stop_expired(ctx: SlotContext, claim: Claim) -> StatusReason | None:
    """Why the janitor's order no longer stands. A machine that has gone down is seen off."""
    stop, run = claim.stop, claim.state.shutdown
    if stop is None or (not ctx.view.reporting and (stop.off or (run and run.attempt > 1))):
        return None
    cause = lockout.why_needed(ctx.cluster, ctx.view)
    if stop.deadline:
        ctx.requeue_at(stop.deadline)
        if ctx.deadline_passed(stop.deadline):
            cause = f"{stop.by} has timed out, or was deleted"
    return StatusReason(Reason.CANCELLED, cause) if cause else None


def blocked_reason(ctx: SlotContext, claim: Claim, direction: Direction) -> StatusReason | None:
    """By the view of this pass."""
    if direction is Direction.STARTUP:
        return maintenance(ctx)
    if claim.final and ctx.view.reporting:
        return StatusReason(
            Reason.WAITING_FOR_POWER_OFF, "the kubelet is back after all, and is welcome"
        )
    return maintenance(ctx) or ctx.view.guarded or stop_expired(ctx, claim)


async def final_blocked_reason(
    ctx: SlotContext, claim: Claim, direction: Direction
) -> StatusReason | None:
    """Just before the Job is made."""
    if why := blocked_reason(ctx, claim, direction):
        return why
    if direction is Direction.SHUTDOWN and (why := await _uncached_objection(ctx, claim)):
        ctx.requeue_after(_SOON)  # until the caches show it too
        return why
    if problem := ctx.cluster.cannot_act:
        raise ApiError(0, problem)
    return None


async def _uncached_objection(ctx: SlotContext, claim: Claim) -> StatusReason | None:
    if await removal.is_being_removed(ctx.cluster, claim):
        return StatusReason(
            Reason.SLOT_REMOVED, "the slot is being removed, so it is not powered off"
        )
    pods = await ctx.reread_for_shutdown()
    if why := ctx.view.guarded:
        return why
    if ctx.view.reporting and not claim.forced and any(pod.is_workload for pod in pods):
        return StatusReason(Reason.DRAINING, "a pod arrived just before the cordon")
    return None
