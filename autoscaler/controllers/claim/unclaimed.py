"""The unclaimed stage: a machine that runs is given a claim, and one that does not is parked."""

from autoscaler.api.claim import Call, Direction
from autoscaler.api.reasons import Reason
from autoscaler.controllers import node
from autoscaler.controllers.claim import power_jobs
from autoscaler.controllers.context import SlotContext
from autoscaler.policy import node_marks
from autoscaler.policy.conditions import StatusReason


async def run(ctx: SlotContext) -> None:
    """Adopt a running machine, or park its Node. Wake a lost machine that a guard needs."""
    if await unfinished_shutdown(ctx):
        return
    if ctx.view.up:
        await ctx.new_claim(Call.ADOPT)
        return
    await node.park(ctx)
    if ctx.view.owed_a_wake:
        await ctx.new_claim(Call.HOLD)


async def unfinished_shutdown(ctx: SlotContext) -> StatusReason | None:
    """Wait out a shutdown whose claim has gone, until the machine is clearly on or off.

    Return the reason to wait, or None when there is no such shutdown any more.
    """
    view = ctx.view
    if job := view.active_job(Direction.SHUTDOWN):
        await power_jobs.withdraw_waiting_shutdowns(ctx)
        return StatusReason(
            Reason.WAITING_FOR_POWER_OFF, f"the shutdown pod of Job {job} can still run"
        )
    if view.node is None or view.stopping_since is None:
        return None
    if silent_since := view.node.silent_since:
        clear_at = max(silent_since, view.stopping_since) + view.settings.power_off_settle
    else:
        ends = [
            job.verdict.last_transition_time
            for job in view.jobs_for(Direction.SHUTDOWN)
            if job.verdict
        ]
        clear_at = max(filter(None, (view.stopping_since, *ends))) + view.settings.shutdown_timeout
    if not ctx.deadline_passed(clear_at):
        ctx.requeue_at(clear_at)
        return StatusReason(
            Reason.WAITING_FOR_POWER_OFF,
            "the machine was told to shut down earlier; waiting to see whether it does",
        )
    await ctx.edit_node(node_marks.forget_stop(view.node))
    return None
