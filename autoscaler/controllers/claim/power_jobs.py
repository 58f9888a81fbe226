"""Power Jobs: the only place where a machine's switch is touched."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

from autoscaler.api import keys
from autoscaler.api.claim import Claim, Direction, PowerRun, RunState
from autoscaler.api.core import Job, JobSpec
from autoscaler.api.power import Driver
from autoscaler.api.powerpod import PowerPodSpec
from autoscaler.api.reasons import Reason
from autoscaler.api.scalars import format_time
from autoscaler.controllers import events
from autoscaler.controllers.claim import preconditions
from autoscaler.controllers.context import SlotContext
from autoscaler.kube.errors import ApiError
from autoscaler.policy import node_marks, power_drivers, power_jobs, power_off
from autoscaler.policy.conditions import StatusReason

# Answers that a retry of the same Job will not change.
# A driver waits for all of shutdownTimeout, and must live to report that.
_DRIVER_OVERHEAD = timedelta(minutes=2)


def _job(ctx: SlotContext, run: PowerRun) -> Job | None:
    return next((job for job in ctx.view.jobs if job.name == run.job), None)


def _observe(ctx: SlotContext, direction: Direction, run: PowerRun) -> PowerRun:
    pod_events = ctx.cluster.pod_events_of(run.job)
    seen = power_jobs.observe(run, _job(ctx, run), ctx.view.power_pods, ctx.now, pod_events)
    if seen.obstacle and seen.obstacle != run.obstacle:
        return seen.but(obstacle=_redact(ctx, direction, run, seen.obstacle))
    return seen


def has_job(ctx: SlotContext, run: PowerRun) -> bool:
    """Whether the run's Job has been made, even if it is gone again."""
    return run.state is not RunState.REQUESTED or _job(ctx, run) is not None


def startup_now(ctx: SlotContext, claim: Claim) -> PowerRun | None:
    """The startup run brought up to date, for the stages that do not wait for it."""
    return _observe(ctx, Direction.STARTUP, claim.state.startup) if claim.state.startup else None


async def _stop(ctx: SlotContext, job: Job) -> None:
    if not job.deleting:
        # In the foreground, so that the Job is there for as long as its pod is.
        await ctx.cluster.delete(job, propagationPolicy="Foreground")


async def withdraw_waiting_shutdowns(ctx: SlotContext) -> None:
    """For Jobs whose claim is gone: nothing would stop them if a guard appeared."""
    for job in ctx.view.jobs_for(Direction.SHUTDOWN):
        waiting = all(
            p.status.phase == "Pending" for p in power_jobs.pods_of(job, ctx.view.power_pods)
        )
        if waiting and not job.verdict:
            await _stop(ctx, job)


async def wait_for_other_jobs(ctx: SlotContext) -> StatusReason | None:
    """Why no power pod may start now. A slot has one at a time, so an old startup is stopped."""
    for job in ctx.view.jobs_for(Direction.STARTUP):
        pods = power_jobs.pods_of(job, ctx.view.power_pods)
        if not (job.verdict or (pods and all(pod.finished for pod in pods))):
            await _stop(ctx, job)
    if job_name := next(filter(None, map(ctx.view.active_job, Direction)), None):
        return StatusReason(Reason.SLOT_BUSY, f"waiting for the pod of Job {job_name} to end")
    return None


def _driver_for(ctx: SlotContext, direction: Direction, run: PowerRun) -> Driver | None:
    spec = ctx.view.slot.spec
    return power_drivers.cutter(spec.power) if run.cut else power_drivers.chosen(spec, direction)


async def request(
    ctx: SlotContext, claim: Claim, direction: Direction, cut: bool = False, **changes: Any
) -> Claim:
    """Record the next run. Its Job is made only from that record, so it is made once."""
    run = power_jobs.new_run(claim, direction).but(cut=cut or None)
    run = run.but(driver=_driver_for(ctx, direction, run))
    if direction is Direction.STARTUP:
        changes["attempt"] = run.attempt
        if (last := claim.state.startup) and power_jobs.may_have_run(last):
            run = run.but(repeats=True, found_on=last.found_on)
    else:
        changes["startup"] = startup_now(ctx, claim)
        reporting = ctx.view.reporting
        run = run.but(silent_before=not reporting, boot_id=ctx.view.boot_id if reporting else None)
    return await _report(ctx, claim, direction, run, _about_to_start(direction, run), **changes)


async def follow(
    ctx: SlotContext, claim: Claim, direction: Direction, limit: timedelta
) -> tuple[Claim, PowerRun | None]:
    """Make the requested run's Job and report on it. The run is returned once it has ended."""
    recorded = claim.run(direction)
    if recorded is None or recorded.ended_at:
        return claim, recorded
    run = _observe(ctx, direction, recorded)
    if run.state is RunState.REQUESTED:
        if wait := await wait_for_other_jobs(ctx) or await preconditions.final_blocked_reason(
            ctx, claim, direction
        ):
            return await ctx.report(claim, wait), None
        run = await _start(ctx, claim, direction, run, limit)

    why = StatusReason(Reason.POWER_POD_RUNNING, power_jobs.describe_run(direction, run))
    if run.driver is Driver.MANUAL and run.state is RunState.SUCCEEDED:
        why = button(ctx, direction)
    elif run.state is RunState.WAITING:
        run, why = _waiting(ctx, direction, run)
        # A pod can wait for minutes, for a node or an image.
        if (objection := preconditions.blocked_reason(ctx, claim, direction)) and (
            job := _job(ctx, run)
        ):
            run, why = run.but(withdrawn=True), objection
            await _stop(ctx, job)
    elif not run.ended_at or run.state is not RunState.NEVER_STARTED:
        run = run.but(obstacle=None)
    claim = await _report(ctx, claim, direction, run, why)
    if run.obstacle and run.obstacle != recorded.obstacle:
        ctx.emit_event(events.power_pod_blocked(why), claim)
    needed = ctx.view.reporting == (direction is Direction.SHUTDOWN)
    if why.reason is Reason.WAITING_FOR_BUTTON and needed:
        ctx.emit_event(events.button_requested(why), claim)
    return claim, run if run.ended_at else None


def button(ctx: SlotContext, direction: Direction) -> StatusReason:
    power = ctx.view.slot.spec.power
    how = power.manual.instructions if power and power.manual else None
    verb = "switch on" if direction is Direction.STARTUP else "shut down"
    asked = f"please {verb} the machine {ctx.node_name}"
    return StatusReason(Reason.WAITING_FOR_BUTTON, f"{asked}: {how}" if how else asked)


async def shut_down(
    ctx: SlotContext, claim: Claim
) -> tuple[Claim, tuple[PowerRun, power_off.Verdict] | None]:
    """Follow the requested shutdown until it is clear what came of it."""
    settings = ctx.view.settings
    # A script may drain storage of its own first.
    limit = settings.drain_timeout + settings.shutdown_timeout
    if (requested := claim.state.shutdown) and requested.driver:
        limit += _DRIVER_OVERHEAD
    claim, run = await follow(ctx, claim, Direction.SHUTDOWN, limit)
    if run is None or run.ended_at is None:
        return claim, None

    silent_since = ctx.silent_since(claim)
    verdict = power_off.evaluate_shutdown(
        run, run.ended_at, silent_since, ctx.view.boot_id, settings, ctx.now
    )
    if isinstance(verdict, power_off.NotBefore):
        ctx.requeue_at(verdict.moment)
        state = "is silent, and counts as off at" if silent_since else "still reports; it has until"
        told = power_jobs.describe_run(Direction.SHUTDOWN, run)
        wait = f"{told}; {ctx.node_name} {state} {format_time(verdict.moment)}"
    elif job := ctx.view.active_job(Direction.SHUTDOWN):
        wait = f"the shutdown pod of Job {job} can still run"
    elif power_off.calls_for_cut(
        ctx.view.slot.spec, run, verdict, claim.state.reason != Reason.BOOT_TIMEOUT
    ):
        claim = await request(ctx, claim, Direction.SHUTDOWN, cut=True)
        ctx.emit_event(
            events.cutting_power(ctx.node_name, power_jobs.describe_run(Direction.SHUTDOWN, run)),
            claim,
        )
        return claim, None
    else:
        return claim, (run, verdict)
    why = StatusReason(Reason.WAITING_FOR_POWER_OFF, wait)
    if run.driver is Driver.MANUAL and not silent_since:
        why = button(ctx, Direction.SHUTDOWN)
    return await ctx.report(claim, why), None


async def clear_stranded_pods(ctx: SlotContext) -> None:
    """A power pod whose own host has died would stay Terminating, and block the slot for ever."""
    patience = ctx.view.settings.lost_after
    for pod in ctx.view.power_pods:
        host = ctx.cluster.nodes.get(pod.spec.node_name)
        if host is None or pod.finished or not pod.deleting:
            continue
        stranded_at = (host.silent_since or ctx.now) + patience
        ctx.requeue_at(stranded_at)
        if ctx.deadline_passed(stranded_at) and not host.reporting:
            await ctx.cluster.delete(pod, gracePeriodSeconds=0)


async def expire_jobs(ctx: SlotContext) -> None:
    """Give each finished Job its TTL, once no claim still has to record its outcome."""
    claim = ctx.view.acting_claim
    runs = filter(None, map(claim.run, Direction)) if claim else ()
    unrecorded = {run.job for run in runs if not run.ended_at}
    for job in ctx.view.jobs:
        due = job.verdict and job.spec.ttl_seconds_after_finished is None and not job.deleting
        if due and job.name not in unrecorded:
            spec = power_jobs.pod_spec_of(ctx.view.slot, job.labels.get(keys.JOB_TYPE, ""))
            ttl = JobSpec(ttl_seconds_after_finished=spec.ttl_seconds_after_finished)
            await ctx.cluster.update(job, job.but(spec=ttl))


async def _report(
    ctx: SlotContext,
    claim: Claim,
    direction: Direction,
    run: PowerRun,
    why: StatusReason,
    **changes: Any,
) -> Claim:
    return await ctx.report(claim, why, **changes, **{direction.value: run})


async def _start(
    ctx: SlotContext, claim: Claim, direction: Direction, run: PowerRun, limit: timedelta
) -> PowerRun:
    if run.driver != _driver_for(ctx, direction, run) or (run.cut and not run.driver):
        changed = "the slot's spec changed before the Job was made"
        return run.but(state=RunState.NEVER_STARTED, obstacle=changed, ended_at=ctx.now)
    if direction is Direction.SHUTDOWN and ctx.view.node and ctx.view.reporting:
        await ctx.edit_node(node_marks.expect_stop(ctx.view.node, ctx.now))
    if run.driver is Driver.MANUAL:
        return run.but(state=RunState.SUCCEEDED, ended_at=ctx.now)
    try:
        manifest = power_jobs.manifest(
            ctx.view.slot, claim, direction, run.job, limit, _pod(ctx, direction, run)
        )
        job = await ctx.cluster.create(Job, manifest)
    except ApiError as error:
        if not error.rejected:
            raise
        obstacle = _redact(ctx, direction, run, f"the API server refused the Job: {error}")
        return run.but(state=RunState.NEVER_STARTED, obstacle=obstacle, ended_at=ctx.now)
    ctx.view = replace(ctx.view, jobs=(*ctx.view.jobs, job))
    ctx.emit_event(events.power_job_created(direction, job.name), claim)
    return run.but(state=RunState.WAITING)


def _pod(ctx: SlotContext, direction: Direction, run: PowerRun) -> PowerPodSpec:
    power, wait = ctx.view.slot.spec.power, ctx.view.settings.shutdown_timeout
    if power and run.driver in power.dump():
        return power_drivers.pod_spec(power, run, direction, wait, ctx.cluster.config)
    return power_jobs.pod_spec_of(ctx.view.slot, direction)


def _redact(ctx: SlotContext, direction: Direction, run: PowerRun, text: str) -> str:
    spec = _pod(ctx, direction, run)
    # Of a driver's arguments only the last is the user's.
    return power_jobs.redact(
        text, spec.but(args=spec.args[-1:]) if run.driver and spec.args else spec
    )


def _about_to_start(direction: Direction, run: PowerRun) -> StatusReason:
    return StatusReason(
        Reason.POWER_POD_PENDING, f"waiting for the {direction} pod of Job {run.job}"
    )


def _waiting(
    ctx: SlotContext, direction: Direction, run: PowerRun
) -> tuple[PowerRun, StatusReason]:
    job = _job(ctx, run)
    pods = power_jobs.pods_of(job, ctx.view.power_pods) if job else []
    faults = ctx.cluster.faults_by_job[job.metadata.uid or ""] if job else ()
    why = _about_to_start(direction, run)
    if pods:
        obstacle = power_jobs.pending_cause(
            pods[0], ctx.cluster.pod_events_of(run.job), run.obstacle
        )
        if obstacle and obstacle != run.obstacle:
            obstacle = _redact(ctx, direction, run, obstacle)
    elif faults:
        why = why._replace(reason=Reason.POWER_POD_NOT_CREATED)
        complaint = min(faults, key=lambda event: event.seniority).message
        obstacle = power_jobs.creation_fault(_redact(ctx, direction, run, complaint))
    else:
        obstacle = run.obstacle
    if obstacle:
        why = why._replace(message=f"{why.message}: {obstacle}")
    return run.but(obstacle=obstacle), why
