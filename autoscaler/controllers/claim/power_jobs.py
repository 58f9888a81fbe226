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
from autoscaler.controllers.claim import consent
from autoscaler.controllers.machine import Machine
from autoscaler.kube.errors import ApiError
from autoscaler.policy import drivers, jobs, marks, shutdown
from autoscaler.policy.conditions import Why

# Answers that a retry of the same Job will not change.
# A driver waits for all of shutdownTimeout, and must live to report that.
_DRIVER_OVERHEAD = timedelta(minutes=2)


def _job(m: Machine, run: PowerRun) -> Job | None:
    return next((job for job in m.view.jobs if job.name == run.job), None)


def _observe(m: Machine, direction: Direction, run: PowerRun) -> PowerRun:
    pod_events = m.cluster.pod_events_of(run.job)
    seen = jobs.observe(run, _job(m, run), m.view.power_pods, m.now, pod_events)
    if seen.obstacle and seen.obstacle != run.obstacle:
        return seen.but(obstacle=_redact(m, direction, run, seen.obstacle))
    return seen


def has_job(m: Machine, run: PowerRun) -> bool:
    """Whether the run's Job has been made, even if it is gone again."""
    return run.state is not RunState.REQUESTED or _job(m, run) is not None


def startup_now(m: Machine, claim: Claim) -> PowerRun | None:
    """The startup run brought up to date, for the stages that do not wait for it."""
    return _observe(m, Direction.STARTUP, claim.state.startup) if claim.state.startup else None


async def _stop(m: Machine, job: Job) -> None:
    if not job.deleting:
        # In the foreground, so that the Job is there for as long as its pod is.
        await m.cluster.delete(job, propagationPolicy="Foreground")


async def withdraw_waiting_shutdowns(m: Machine) -> None:
    """For Jobs whose claim is gone: nothing would stop them if a guard appeared."""
    for job in m.view.jobs_for(Direction.SHUTDOWN):
        waiting = all(p.status.phase == "Pending" for p in jobs.pods_of(job, m.view.power_pods))
        if waiting and not job.verdict:
            await _stop(m, job)


async def make_way(m: Machine) -> Why | None:
    """Why no power pod may start now. A slot has one at a time, so an old startup is stopped."""
    for job in m.view.jobs_for(Direction.STARTUP):
        pods = jobs.pods_of(job, m.view.power_pods)
        if not (job.verdict or (pods and all(pod.finished for pod in pods))):
            await _stop(m, job)
    if job_name := next(filter(None, map(m.view.active_job, Direction)), None):
        return Why(Reason.SLOT_BUSY, f"waiting for the pod of Job {job_name} to end")
    return None


def _driver_for(m: Machine, direction: Direction, run: PowerRun) -> Driver | None:
    spec = m.view.slot.spec
    return drivers.cutter(spec.power) if run.cut else drivers.chosen(spec, direction)


async def request(
    m: Machine, claim: Claim, direction: Direction, cut: bool = False, **changes: Any
) -> Claim:
    """Record the next run. Its Job is made only from that record, so it is made once."""
    run = jobs.new_run(claim, direction).but(cut=cut or None)
    run = run.but(driver=_driver_for(m, direction, run))
    if direction is Direction.STARTUP:
        changes["attempt"] = run.attempt
        if (last := claim.state.startup) and jobs.may_have_run(last):
            run = run.but(repeats=True, found_on=last.found_on)
    else:
        changes["startup"] = startup_now(m, claim)
        reporting = m.view.reporting
        run = run.but(silent_before=not reporting, boot_id=m.view.boot_id if reporting else None)
    return await _report(m, claim, direction, run, _about_to_start(direction, run), **changes)


async def follow(
    m: Machine, claim: Claim, direction: Direction, limit: timedelta
) -> tuple[Claim, PowerRun | None]:
    """Make the requested run's Job and report on it. The run is returned once it has ended."""
    recorded = claim.run(direction)
    if recorded is None or recorded.ended_at:
        return claim, recorded
    run = _observe(m, direction, recorded)
    if run.state is RunState.REQUESTED:
        if wait := await make_way(m) or await consent.last_objection(m, claim, direction):
            return await m.report(claim, wait), None
        run = await _start(m, claim, direction, run, limit)

    why = Why(Reason.POWER_POD_RUNNING, jobs.told(direction, run))
    if run.driver is Driver.MANUAL and run.state is RunState.SUCCEEDED:
        why = button(m, direction)
    elif run.state is RunState.WAITING:
        run, why = _waiting(m, direction, run)
        # A pod can wait for minutes, for a node or an image.
        if (objection := consent.objection(m, claim, direction)) and (job := _job(m, run)):
            run, why = run.but(withdrawn=True), objection
            await _stop(m, job)
    elif not run.ended_at or run.state is not RunState.NEVER_STARTED:
        run = run.but(obstacle=None)
    claim = await _report(m, claim, direction, run, why)
    if run.obstacle and run.obstacle != recorded.obstacle:
        m.announce(events.power_pod_blocked(why), claim)
    needed = m.view.reporting == (direction is Direction.SHUTDOWN)
    if why.reason is Reason.WAITING_FOR_BUTTON and needed:
        m.announce(events.button_requested(why), claim)
    return claim, run if run.ended_at else None


def button(m: Machine, direction: Direction) -> Why:
    power = m.view.slot.spec.power
    how = power.manual.instructions if power and power.manual else None
    verb = "switch on" if direction is Direction.STARTUP else "shut down"
    asked = f"please {verb} the machine {m.node_name}"
    return Why(Reason.WAITING_FOR_BUTTON, f"{asked}: {how}" if how else asked)


async def shut_down(
    m: Machine, claim: Claim
) -> tuple[Claim, tuple[PowerRun, shutdown.Verdict] | None]:
    """Follow the requested shutdown until it is clear what came of it."""
    settings = m.view.settings
    # A script may drain storage of its own first.
    limit = settings.drain_timeout + settings.shutdown_timeout
    if (requested := claim.state.shutdown) and requested.driver:
        limit += _DRIVER_OVERHEAD
    claim, run = await follow(m, claim, Direction.SHUTDOWN, limit)
    if run is None or run.ended_at is None:
        return claim, None

    silent_since = m.silent_since(claim)
    verdict = shutdown.judge(run, run.ended_at, silent_since, m.view.boot_id, settings, m.now)
    if isinstance(verdict, shutdown.NotBefore):
        m.has_come(verdict.moment)
        state = "is silent, and counts as off at" if silent_since else "still reports; it has until"
        told = jobs.told(Direction.SHUTDOWN, run)
        wait = f"{told}; {m.node_name} {state} {format_time(verdict.moment)}"
    elif job := m.view.active_job(Direction.SHUTDOWN):
        wait = f"the shutdown pod of Job {job} can still run"
    elif shutdown.calls_for_cut(
        m.view.slot.spec, run, verdict, claim.state.reason != Reason.BOOT_TIMEOUT
    ):
        claim = await request(m, claim, Direction.SHUTDOWN, cut=True)
        m.announce(events.cutting_power(m.node_name, jobs.told(Direction.SHUTDOWN, run)), claim)
        return claim, None
    else:
        return claim, (run, verdict)
    why = Why(Reason.WAITING_FOR_POWER_OFF, wait)
    if run.driver is Driver.MANUAL and not silent_since:
        why = button(m, Direction.SHUTDOWN)
    return await m.report(claim, why), None


async def clear_stranded_pods(m: Machine) -> None:
    """A power pod whose own host has died would stay Terminating, and block the slot for ever."""
    patience = m.view.settings.lost_after
    for pod in m.view.power_pods:
        host = m.cluster.nodes.get(pod.spec.node_name)
        if host is None or pod.finished or not pod.deleting:
            continue
        if m.has_come((host.silent_since or m.now) + patience) and not host.reporting:
            await m.cluster.delete(pod, gracePeriodSeconds=0)


async def expire_jobs(m: Machine) -> None:
    """Give each finished Job its TTL, once no claim still has to record its outcome."""
    claim = m.view.acting_claim
    runs = filter(None, map(claim.run, Direction)) if claim else ()
    unrecorded = {run.job for run in runs if not run.ended_at}
    for job in m.view.jobs:
        due = job.verdict and job.spec.ttl_seconds_after_finished is None and not job.deleting
        if due and job.name not in unrecorded:
            spec = jobs.pod_spec_of(m.view.slot, job.labels.get(keys.JOB_TYPE, ""))
            ttl = JobSpec(ttl_seconds_after_finished=spec.ttl_seconds_after_finished)
            await m.cluster.update(job, job.but(spec=ttl))


async def _report(
    m: Machine, claim: Claim, direction: Direction, run: PowerRun, why: Why, **changes: Any
) -> Claim:
    return await m.report(claim, why, **changes, **{direction.value: run})


async def _start(
    m: Machine, claim: Claim, direction: Direction, run: PowerRun, limit: timedelta
) -> PowerRun:
    if run.driver != _driver_for(m, direction, run) or (run.cut and not run.driver):
        changed = "the slot's spec changed before the Job was made"
        return run.but(state=RunState.NEVER_STARTED, obstacle=changed, ended_at=m.now)
    if direction is Direction.SHUTDOWN and m.view.node and m.view.reporting:
        await m.edit_node(marks.expect_stop(m.view.node, m.now))
    if run.driver is Driver.MANUAL:
        return run.but(state=RunState.SUCCEEDED, ended_at=m.now)
    try:
        manifest = jobs.manifest(
            m.view.slot, claim, direction, run.job, limit, _pod(m, direction, run)
        )
        job = await m.cluster.create(Job, manifest)
    except ApiError as error:
        if not error.rejected:
            raise
        obstacle = _redact(m, direction, run, f"the API server refused the Job: {error}")
        return run.but(state=RunState.NEVER_STARTED, obstacle=obstacle, ended_at=m.now)
    m.view = replace(m.view, jobs=(*m.view.jobs, job))
    m.announce(events.power_job_created(direction, job.name), claim)
    return run.but(state=RunState.WAITING)


def _pod(m: Machine, direction: Direction, run: PowerRun) -> PowerPodSpec:
    power, wait = m.view.slot.spec.power, m.view.settings.shutdown_timeout
    if power and run.driver in power.dump():
        return drivers.pod_spec(power, run, direction, wait, m.cluster.config)
    return jobs.pod_spec_of(m.view.slot, direction)


def _redact(m: Machine, direction: Direction, run: PowerRun, text: str) -> str:
    spec = _pod(m, direction, run)
    # Of a driver's arguments only the last is the user's.
    return jobs.redact(text, spec.but(args=spec.args[-1:]) if run.driver and spec.args else spec)


def _about_to_start(direction: Direction, run: PowerRun) -> Why:
    return Why(Reason.POWER_POD_PENDING, f"waiting for the {direction} pod of Job {run.job}")


def _waiting(m: Machine, direction: Direction, run: PowerRun) -> tuple[PowerRun, Why]:
    job = _job(m, run)
    pods = jobs.pods_of(job, m.view.power_pods) if job else []
    faults = m.cluster.faults_by_job[job.metadata.uid or ""] if job else ()
    why = _about_to_start(direction, run)
    if pods:
        obstacle = jobs.pending_cause(pods[0], m.cluster.pod_events_of(run.job), run.obstacle)
        if obstacle and obstacle != run.obstacle:
            obstacle = _redact(m, direction, run, obstacle)
    elif faults:
        why = why._replace(reason=Reason.POWER_POD_NOT_CREATED)
        complaint = min(faults, key=lambda event: event.seniority).message
        obstacle = jobs.creation_fault(_redact(m, direction, run, complaint))
    else:
        obstacle = run.obstacle
    if obstacle:
        why = why._replace(message=f"{why.message}: {obstacle}")
    return run.but(obstacle=obstacle), why
