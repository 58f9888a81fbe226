"""Creates and follows power Jobs. No other code switches a machine on or off."""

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

# A driver may wait for all of shutdownTimeout, and its pod needs time after that to report.
_DRIVER_OVERHEAD = timedelta(minutes=2)


def _job(ctx: SlotContext, run: PowerRun) -> Job | None:
    return next((job for job in ctx.view.jobs if job.name == run.job), None)


def _observe(ctx: SlotContext, direction: Direction, run: PowerRun) -> PowerRun:
    """Return the run as its Job, pod and Events now show it, with any new obstacle redacted."""
    pod_events = ctx.cluster.pod_events_of(run.job)
    observed = power_jobs.observe(run, _job(ctx, run), ctx.view.power_pods, ctx.now, pod_events)
    if observed.obstacle and observed.obstacle != run.obstacle:
        return observed.but(obstacle=_redact(ctx, direction, run, observed.obstacle))
    return observed


def has_job(ctx: SlotContext, run: PowerRun) -> bool:
    """Return whether the run's Job has been made, even if it has since been deleted."""
    return run.state is not RunState.REQUESTED or _job(ctx, run) is not None


def startup_now(ctx: SlotContext, claim: Claim) -> PowerRun | None:
    """Return the startup run brought up to date, for the stages that do not wait for it."""
    return _observe(ctx, Direction.STARTUP, claim.state.startup) if claim.state.startup else None


async def _delete_job(ctx: SlotContext, job: Job) -> None:
    if not job.deleting:
        # Foreground deletion keeps the Job visible for as long as its pod exists.
        await ctx.cluster.delete(job, propagationPolicy="Foreground")


async def withdraw_waiting_shutdowns(ctx: SlotContext) -> None:
    """Delete the shutdown Jobs whose pods have not started.

    This is for Jobs whose claim is gone: nothing would stop them if a guard began to apply.
    """
    for job in ctx.view.jobs_for(Direction.SHUTDOWN):
        waiting = all(
            p.status.phase == "Pending" for p in power_jobs.pods_of(job, ctx.view.power_pods)
        )
        if waiting and not job.verdict:
            await _delete_job(ctx, job)


async def wait_for_other_jobs(ctx: SlotContext) -> StatusReason | None:
    """Delete unfinished startup Jobs, and return why no power pod may start yet, or None.

    A slot has only one power pod at a time.
    """
    for job in ctx.view.jobs_for(Direction.STARTUP):
        pods = power_jobs.pods_of(job, ctx.view.power_pods)
        if not (job.verdict or (pods and all(pod.finished for pod in pods))):
            await _delete_job(ctx, job)
    if job_name := next(filter(None, map(ctx.view.active_job, Direction)), None):
        return StatusReason(Reason.SLOT_BUSY, f"waiting for the pod of Job {job_name} to end")
    return None


def _driver_for(ctx: SlotContext, direction: Direction, run: PowerRun) -> Driver | None:
    spec = ctx.view.slot.spec
    return power_drivers.cutter(spec.power) if run.cut else power_drivers.chosen(spec, direction)


async def request(
    ctx: SlotContext, claim: Claim, direction: Direction, cut: bool = False, **changes: Any
) -> Claim:
    """Record the next run in the claim's status, together with `changes`.

    `follow` makes a Job only from that record, so the Job is made once even across a restart.
    """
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
    """Make the requested run's Job, and report its progress in the claim's status.

    Return the updated claim and, once it has ended, the run. `limit` is how long the Job may take.
    """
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

    status_reason = StatusReason(Reason.POWER_POD_RUNNING, power_jobs.describe_run(direction, run))
    if run.driver is Driver.MANUAL and run.state is RunState.SUCCEEDED:
        status_reason = button_request(ctx, direction)
    elif run.state is RunState.WAITING:
        run, status_reason = _waiting(ctx, direction, run)
        # A pod can wait for minutes, for a node or an image.
        if (blocked := preconditions.blocked_reason(ctx, claim, direction)) and (
            job := _job(ctx, run)
        ):
            run, status_reason = run.but(withdrawn=True), blocked
            await _delete_job(ctx, job)
    elif not run.ended_at or run.state is not RunState.NEVER_STARTED:
        run = run.but(obstacle=None)
    claim = await _report(ctx, claim, direction, run, status_reason)
    if run.obstacle and run.obstacle != recorded.obstacle:
        ctx.emit_event(events.power_pod_blocked(status_reason), claim)
    needed = ctx.view.reporting == (direction is Direction.SHUTDOWN)
    if status_reason.reason is Reason.WAITING_FOR_BUTTON and needed:
        ctx.emit_event(events.button_requested(status_reason), claim)
    return claim, run if run.ended_at else None


def button_request(ctx: SlotContext, direction: Direction) -> StatusReason:
    """Return the reason that asks a person to switch a `manual` machine on or off."""
    power = ctx.view.slot.spec.power
    instructions = power.manual.instructions if power and power.manual else None
    verb = "switch on" if direction is Direction.STARTUP else "shut down"
    asked = f"please {verb} the machine {ctx.node_name}"
    return StatusReason(
        Reason.WAITING_FOR_BUTTON, f"{asked}: {instructions}" if instructions else asked
    )


async def shut_down(
    ctx: SlotContext, claim: Claim
) -> tuple[Claim, tuple[PowerRun, power_off.Verdict] | None]:
    """Follow the requested shutdown, and request a power cut after it where one is called for.

    Return the updated claim and, once the result is clear, the run with its verdict.
    """
    settings = ctx.view.settings
    # A shutdown script may first drain storage of its own, so it gets the drain's time too.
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
        moment = format_time(verdict.moment)
        outlook = (
            f"is silent, so the machine counts as off at {moment}"
            if silent_since
            else f"still reports, and has until {moment} to stop"
        )
        progress = power_jobs.describe_run(Direction.SHUTDOWN, run)
        wait = f"{progress}; the kubelet of {ctx.node_name} {outlook}"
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
    status_reason = StatusReason(Reason.WAITING_FOR_POWER_OFF, wait)
    if run.driver is Driver.MANUAL and not silent_since:
        status_reason = button_request(ctx, Direction.SHUTDOWN)
    return await ctx.report(claim, status_reason), None


async def clear_stranded_pods(ctx: SlotContext) -> None:
    """Force-delete each power pod that is stuck in Terminating on a node that has died.

    Such a pod would block its slot for ever.
    """
    lost_after = ctx.view.settings.lost_after
    for pod in ctx.view.power_pods:
        host = ctx.cluster.nodes.get(pod.spec.node_name)
        if host is None or pod.finished or not pod.deleting:
            continue
        stranded_at = (host.silent_since or ctx.now) + lost_after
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
    status_reason: StatusReason,
    **changes: Any,
) -> Claim:
    """Write the claim's status, with `run` as its latest run in this direction."""
    return await ctx.report(claim, status_reason, **changes, **{direction.value: run})


async def _start(
    ctx: SlotContext, claim: Claim, direction: Direction, run: PowerRun, limit: timedelta
) -> PowerRun:
    """Create the run's Job, and return the run in its new state. A manual run has no Job."""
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
    """Return the spec of the run's pod: a driver's, or else the slot's own."""
    power, wait = ctx.view.slot.spec.power, ctx.view.settings.shutdown_timeout
    if power and run.driver in power.dump():
        return power_drivers.pod_spec(power, run, direction, wait, ctx.cluster.config)
    return power_jobs.pod_spec_of(ctx.view.slot, direction)


def _redact(ctx: SlotContext, direction: Direction, run: PowerRun, text: str) -> str:
    """Return `text` without the pod's arguments and environment, which may hold secrets."""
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
    """Return the run with what keeps its pod from starting, and the reason that reports it."""
    job = _job(ctx, run)
    pods = power_jobs.pods_of(job, ctx.view.power_pods) if job else []
    faults = ctx.cluster.faults_by_job[job.metadata.uid or ""] if job else ()
    status_reason = _about_to_start(direction, run)
    if pods:
        obstacle = power_jobs.pending_cause(
            pods[0], ctx.cluster.pod_events_of(run.job), run.obstacle
        )
        if obstacle and obstacle != run.obstacle:
            obstacle = _redact(ctx, direction, run, obstacle)
    elif faults:
        status_reason = status_reason._replace(reason=Reason.POWER_POD_NOT_CREATED)
        fault = min(faults, key=lambda event: event.seniority).message
        obstacle = power_jobs.creation_fault(_redact(ctx, direction, run, fault))
    else:
        obstacle = run.obstacle
    if obstacle:
        status_reason = status_reason._replace(message=f"{status_reason.message}: {obstacle}")
    return run.but(obstacle=obstacle), status_reason
