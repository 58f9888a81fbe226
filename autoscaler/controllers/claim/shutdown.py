"""Follows a shutdown to its verdict, and cuts the power after it where that is called for."""

from datetime import datetime, timedelta

from autoscaler.api.claim import Claim, Direction, PowerRun
from autoscaler.api.power import Driver
from autoscaler.api.reasons import Reason
from autoscaler.api.scalars import format_time
from autoscaler.controllers import events
from autoscaler.controllers.claim import power_jobs
from autoscaler.controllers.context import SlotContext
from autoscaler.policy import announcements, evidence, power_off
from autoscaler.policy.conditions import StatusReason
from autoscaler.policy.power_jobs import describe_run
from autoscaler.policy.power_off import NotBefore, Verdict

# A driver may use up all of its wait, and its pod needs time after that to report.
_DRIVER_OVERHEAD = timedelta(minutes=2)


async def shut_down(
    ctx: SlotContext, claim: Claim
) -> tuple[Claim, tuple[PowerRun, Verdict] | None]:
    """Follow the requested shutdown, and request a power cut after it where one is called for.

    Return the updated claim and, once the result is clear, the run with its verdict.
    """
    view = ctx.view
    if view.node and view.node.shutting_down:
        await ctx.edit_node(announcements.note(view.node))
    claim, run = await power_jobs.follow(ctx, claim, Direction.SHUTDOWN, _limit(ctx, claim))
    if run is None:
        return claim, None

    silent_since, ended_at = ctx.silent_since(claim), ctx.since("shutdown ended", run.job)
    verdict = power_off.evaluate_shutdown(
        run, ended_at, silent_since, ctx.view.boot_id, view.settings, ctx.now
    )
    progress = describe_run(Direction.SHUTDOWN, run)
    if isinstance(verdict, NotBefore):
        ctx.requeue_at(verdict.moment)
        moment = format_time(verdict.moment)
        outlook = f"still reports, and has until {moment} to stop"
        if silent_since:
            outlook = f"is silent, so the machine counts as stopped at {moment}"
        wait = f"{progress}; the kubelet of {ctx.node_name} {outlook}"
    elif job := ctx.view.active_job(Direction.SHUTDOWN):
        wait = f"the shutdown pod of Job {job} can still run"
    elif (cut_at := _time_to_cut(ctx, claim, run, verdict, ended_at)) is None:
        return claim, (run, verdict)
    elif ctx.wait_is_over(cut_at):
        return await _request_cut(ctx, claim, run), None
    else:
        wait = (
            f"{progress}; {ctx.node_name} may still be shutting down, so its power is not cut "
            f"before {format_time(cut_at)}"
        )
    status_reason = StatusReason(Reason.WAITING_FOR_POWER_OFF, wait)
    if run.driver is Driver.MANUAL and not silent_since:
        status_reason = power_jobs.button_request(ctx, Direction.SHUTDOWN)
    return await ctx.report(claim, status_reason), None


def _limit(ctx: SlotContext, claim: Claim) -> timedelta:
    """Return how long the Job may take. A script may first drain storage of its own."""
    settings, run = ctx.view.settings, claim.state.shutdown
    if run is None or run.driver is None:
        return settings.drain_timeout + settings.shutdown_timeout
    wait = power_off.driver_wait(ctx.view.slot.spec, run, settings)
    return settings.drain_timeout + wait + _DRIVER_OVERHEAD


def _came_up(claim: Claim) -> bool:
    return claim.state.reason != Reason.BOOT_TIMEOUT


def _time_to_cut(
    ctx: SlotContext, claim: Claim, run: PowerRun, verdict: Verdict, ended_at: datetime
) -> datetime | None:
    """Return when the power is cut after this run, or None if it is not."""
    view, announced = ctx.view, announcements.was_announced(ctx.view.node)
    if not power_off.calls_for_cut(view.slot.spec, run, verdict, _came_up(claim), announced):
        return None
    if not evidence.may_cut_after(view, claim, run):
        return None
    return power_off.cut_not_before(
        view.slot.spec, run, ended_at, ctx.silent_since(claim), _came_up(claim), announced
    )


async def _request_cut(ctx: SlotContext, claim: Claim, after: PowerRun) -> Claim:
    silent = not ctx.view.reporting
    if_stopped = power_off.cuts_if_stopped(ctx.view.slot.spec, after, silent, _came_up(claim))
    claim = await power_jobs.request(ctx, claim, Direction.SHUTDOWN, True, if_stopped)
    progress = describe_run(Direction.SHUTDOWN, after)
    ctx.emit_event(events.cutting_power(ctx.node_name, progress), claim)
    return claim
