"""The releasing stage: cordon and drain the node, shut the machine down, and confirm it is off."""

from autoscaler.api import keys
from autoscaler.api.claim import Claim, ClaimPhase, Direction, PowerRun
from autoscaler.api.reasons import Reason
from autoscaler.api.scalars import format_duration
from autoscaler.controllers import events
from autoscaler.controllers.claim import drain, power_jobs, preconditions
from autoscaler.controllers.context import SlotContext
from autoscaler.policy import node_marks, power_drivers, power_off
from autoscaler.policy import power_jobs as job_policy
from autoscaler.policy.conditions import StatusReason
from autoscaler.policy.power_off import Verdict


async def run(ctx: SlotContext, claim: Claim) -> None:
    """Take the release as far as it can go now, and end the claim once the result is clear."""
    shutdown = claim.state.shutdown
    under_way = shutdown is not None and power_jobs.has_job(ctx, shutdown)
    if not under_way and (expired := preconditions.stop_expired(ctx, claim)):
        await _give_up(ctx, claim, expired.message)
        return
    if claim.state.released_at is None:
        if not await _begin_drain(ctx, claim):
            return
        claim = ctx.claim(claim.name)

    guarded = None if under_way else ctx.view.guarded
    # A guarded node is not cordoned, unless cluster-autoscaler has tainted it already. Then we take
    # over its taint and cordon, so that we can remove them again.
    if (node := ctx.view.node) and (not guarded or node.taint(keys.TO_BE_DELETED)):
        await ctx.edit_node(node_marks.taint_for_deletion(node, ctx.view.foreign_cordon, ctx.now))
    if guarded:
        # A guard that cannot read its objects may be able to in a moment, so wait for it.
        if ctx.view.holds_in_force[0].blind:
            await _wait_or_give_up(ctx, claim, guarded)
        else:
            await _give_up(ctx, claim, guarded.message)
        return

    if not under_way and (blocked := await drain.run(ctx, claim.forced)):
        await _wait_or_give_up(ctx, claim, StatusReason(Reason.DRAINING, blocked))
        return
    if shutdown is None:
        # A hung machine ignores a graceful shutdown, and its silence would be taken for off.
        cut = bool(
            claim.stop and not ctx.view.reporting and power_drivers.cutter(ctx.view.slot.spec.power)
        )
        if cut and not await _confirm_silence(ctx):
            return
        claim = await power_jobs.request(ctx, claim, Direction.SHUTDOWN, cut=cut)
        if cut:
            ctx.emit_event(events.cutting_power(ctx.node_name, "the kubelet is silent"), claim)
    claim, result = await power_jobs.shut_down(ctx, claim)
    if result:
        await _conclude(ctx, claim, *result)


async def _begin_drain(ctx: SlotContext, claim: Claim) -> bool:
    """Record the start of the drain and return True, or end or delay the claim and return False."""
    stop = claim.stop
    if stop and stop.off and not ctx.view.reporting:
        await power_jobs.wait_for_other_jobs(ctx)
        await ctx.end(
            claim,
            ClaimPhase.COMPLETED,
            StatusReason(Reason.POWERED_OFF, "the machine was off already"),
        )
        return False
    came_up = claim.state.returned_at or ctx.view.up or stop
    if not (came_up or job_policy.may_have_run(power_jobs.startup_now(ctx, claim))):
        # A shutdown command that toggles a button would switch this machine on.
        await power_jobs.wait_for_other_jobs(ctx)
        status_reason = StatusReason(Reason.CANCELLED, "deleted before its startup pod had started")
        await ctx.end(claim, ClaimPhase.COMPLETED, status_reason)
        return False
    if wait := preconditions.maintenance(ctx) or preconditions.janitor(ctx, claim):
        await ctx.report(claim, wait)
        return False
    status_reason = StatusReason(Reason.DRAINING, f"draining node {ctx.node_name}")
    claim = await ctx.report(claim, status_reason, released_at=ctx.now)
    ctx.emit_event(events.claim_released(claim), claim)
    return True


async def _confirm_silence(ctx: SlotContext) -> bool:
    """Return whether a fresh read of the Node shows that the kubelet is silent.

    Until every kubelet has had time to report, this returns False and schedules a reconcile.
    """
    if not ctx.deadline_passed(ctx.cluster.kubelets_due):
        ctx.requeue_at(ctx.cluster.kubelets_due)
        return False
    await ctx.reread_node()
    return not ctx.view.reporting


async def _wait_or_give_up(ctx: SlotContext, claim: Claim, status_reason: StatusReason) -> None:
    """Report what the drain waits for, or give up if it has outlasted `drainTimeout`."""
    allowed = ctx.view.settings.drain_timeout
    deadline = (claim.state.released_at or ctx.now) + allowed
    ctx.requeue_at(deadline)
    if ctx.deadline_passed(deadline):
        await _give_up(
            ctx, claim, f"the drain took over {format_duration(allowed)}: {status_reason.message}"
        )
    else:
        await ctx.report(claim, status_reason)


async def _conclude(ctx: SlotContext, claim: Claim, ended: PowerRun, verdict: Verdict) -> None:
    """End the claim, or request another shutdown, as the verdict on the last run calls for."""
    progress = job_policy.describe_run(Direction.SHUTDOWN, ended)
    match verdict:
        case Verdict.OFF:
            status_reason = StatusReason(Reason.POWERED_OFF, power_off.describe_success(ended))
            await ctx.end(claim, ClaimPhase.COMPLETED, status_reason)
        case Verdict.BOOTED_AGAIN:
            status_reason = StatusReason(
                Reason.BOOTED_AGAIN, f"{progress}; the machine has booted again since"
            )
            await ctx.end(claim, ClaimPhase.COMPLETED, status_reason)
        case Verdict.RETRY:
            await power_jobs.request(ctx, claim, Direction.SHUTDOWN)
        case Verdict.REFUSED | Verdict.UNCONFIRMED:
            await _give_up(ctx, claim, f"{progress} (attempt {ended.attempt})")


async def _give_up(ctx: SlotContext, claim: Claim, cause: str) -> None:
    """Fail the claim: with ShutdownRefused if its kubelet reports, and else with MachineGone."""
    status_reason = StatusReason(
        Reason.SHUTDOWN_REFUSED, f"{cause}; the machine goes back into service"
    )
    if not ctx.view.reporting:
        status_reason = StatusReason(
            Reason.MACHINE_GONE, f"{cause}; the machine is silent, but may still be on"
        )
    await ctx.end(claim, ClaimPhase.FAILED, status_reason)
