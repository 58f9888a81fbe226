"""GPUReset: take the node, stop the operands, run the Job, and restore them however that went."""

from contextlib import suppress
from datetime import timedelta

from autoscaler.api.core import Job, Pod
from autoscaler.api.janitor import Cause, GPUReset, JobRef, ManagedServices, ResetPhase, Step
from autoscaler.api.meta import Condition
from autoscaler.controllers.janitor import lock
from autoscaler.controllers.janitor.work import EventReason, Result, Said, Work
from autoscaler.kube.errors import ApiError, NotFoundError
from autoscaler.policy import jobs
from autoscaler.policy.janitor import operands, reset_job

ResetWork = Work[GPUReset]

_TIMEOUTS = (Cause.SERVICE_TEARDOWN_TIMEOUT_EXCEEDED, Cause.RESTORE_TIMEOUT_EXCEEDED)
_FAILURES = (
    *_TIMEOUTS,
    Cause.NODE_NOT_FOUND,
    Cause.NODE_NOT_READY,
    Cause.GPU_ALREADY_UNDER_MAINTENANCE,
    Cause.RESET_JOB_CREATION_FAILED,
    Cause.RESET_JOB_FAILED,
    Cause.RESET_JOB_NOT_FOUND,
)
# A Job ends only when its pods have, which a dead node never confirms.
_JOB_GRACE = timedelta(minutes=1)
_POLL = timedelta(seconds=5)
_NO_OPERANDS = "no operand had a pod on the node"


async def run(w: ResetWork) -> None:
    if w.operation.deleting:
        await _abandon(w)
        return
    if w.behaviour.manual_mode and not w.status.start_time:
        await w.leave_to_a_person(phase=ResetPhase.PENDING)
    if w.holds(Step.MANUAL_MODE):
        return
    if w.node is None and not _failure(w):
        told = f"there is no node {w.operation.node_name}"
        await w.report(Said(Step.READY, "False", Cause.NODE_NOT_FOUND, told))
    if not _failure(w):
        await _begin(w)
        if not (_failure(w) or w.holds(Step.READY)):
            return
    for step, stage in (
        (Step.SERVICES_TORN_DOWN, _tear_down),
        (Step.RESET_JOB_CREATED, _create_job),
        (Step.RESET_JOB_COMPLETED, _await_job),
    ):
        if not (_failure(w) or w.holds(step)):
            await stage(w)
            if not (_failure(w) or w.holds(step)):
                return
    if w.status.condition(Step.SERVICES_TORN_DOWN) is None or await _restore(w):
        await _complete(w)


def _failure(w: ResetWork) -> Condition | None:
    """The first one, which is what the reset ends with."""
    return next((c for c in w.status.conditions if c.reason in _FAILURES), None)


async def _begin(w: ResetWork) -> None:
    reset, begun = w.operation, w.holds(Step.READY)
    if wait := await lock.take(w, begun):
        cause, told = Cause.RESOURCE_CONTENTION if wait.rival else Cause.PENDING, wait.message
        if isinstance(wait.rival, GPUReset) and operands.overlap(reset, wait.rival):
            cause = Cause.GPU_ALREADY_UNDER_MAINTENANCE
            told = f"{wait.rival.title} is already resetting some of these GPUs"
        await w.report(Said(Step.READY, "False", cause, told), phase=ResetPhase.PENDING)
    elif begun:
        return
    elif not (w.node and w.node.reporting):
        told = f"node {reset.node_name} is asleep or silent, so no Job can run on it"
        await w.report(Said(Step.READY, "False", Cause.NODE_NOT_READY, told))
    else:
        told = f"resetting {', '.join(reset.spec.gpus) or 'every GPU'} of node {reset.node_name}"
        await w.report(
            Said(Step.READY, "True", Cause.READY_FOR_RESET, told),
            start_time=w.status.start_time or w.now,
            phase=ResetPhase.IN_PROGRESS,
        )
        w.announce(EventReason.STARTED, told)


async def _pods_now(w: ResetWork) -> list[Pod]:
    """Asked of the API server: a pod that the cache has yet to see would keep its GPU open."""
    if not w.desk.manager.apps:
        return []
    return await w.desk.operand_pods.fetch(
        {
            "labelSelector": operands.selector(w.desk.manager),
            "fieldSelector": f"spec.nodeName={w.operation.node_name}",
        }
    )


def _stopped(w: ResetWork) -> tuple[str, ...]:
    return operands.stopped(w.desk.manager, w.operation, w.node)


async def _switch(w: ResetWork, on: bool) -> None:
    labels = _stopped(w)
    # Once they are restored, the labels no longer tell what an object with no record had stopped.
    if w.operation.state.managed_services is None and labels:
        await w.report(managed_services=ManagedServices(node_labels=labels))
    if labels and (node := w.node):
        await w.cluster.update(node, operands.switched(w.desk.manager, node, labels, on))


async def _operands_gone(w: ResetWork, step: Step, cause: Cause) -> bool:
    """Switch them off. If their pods are not gone yet, that step's condition says so."""
    manager, labels = w.desk.manager, _stopped(w)
    overdue = w.has_come(
        min(w.since(Step.SERVICES_TORN_DOWN) + manager.teardown_timeout, w.deadline)
    )
    if not overdue:
        await _switch(w, on=False)
    cached = w.desk.operands_by_node[w.operation.node_name]
    left = operands.lingering(manager, labels, cached)
    left = left or operands.lingering(manager, labels, await _pods_now(w))
    told = f"waiting for these pods to leave the node: {', '.join(left)}"
    if overdue:
        cause = Cause.SERVICE_TEARDOWN_TIMEOUT_EXCEEDED
        told = f"time ran out while {told}" if left else "time ran out before the Job was made"
    if left or overdue:
        await w.report(Said(step, "False", cause, told))
    return not (left or overdue)


async def _tear_down(w: ResetWork) -> None:
    step = Step.SERVICES_TORN_DOWN
    if w.operation.state.managed_services is None:
        found = {*_stopped(w), *operands.present(w.desk.manager, await _pods_now(w))}
        said = Said(step, "False", Cause.TEARING_DOWN_SERVICES, "switching the operands off")
        await w.report(
            said if found else Said(step, "True", Cause.SKIPPED, _NO_OPERANDS),
            managed_services=ManagedServices(node_labels=tuple(sorted(found))),
        )
    if not w.holds(step) and await _operands_gone(w, step, Cause.TEARING_DOWN_SERVICES):
        told = "the operands' pods have left the node"
        await w.report(Said(step, "True", Cause.SERVICE_TEARDOWN_SUCCEEDED, told))


async def _job(w: ResetWork) -> Job | None:
    """The Job of that name, which may be an earlier GPUReset's."""
    known = w.operation.state.job_ref
    name = known.name if known and known.name else reset_job.name_for(w.operation)
    if job := w.cluster.jobs.get(name):
        return job
    # One that an earlier janitor made lacks our labels, and so is not watched.
    with suppress(NotFoundError):
        raw = await w.cluster.client.get(Job.resource.path(w.cluster.namespace, name))
        w.look_again(_POLL)
        return Job.model_validate(raw)
    return None


def _is_ours(w: ResetWork, job: Job) -> bool:
    return any(owner.uid == w.operation.metadata.uid for owner in job.metadata.owner_references)


async def _create_job(w: ResetWork) -> None:
    step = Step.RESET_JOB_CREATED
    job = await _job(w)
    if job and not _is_ours(w, job):
        # The garbage collector takes that of a deleted GPUReset. Any other is not ours to delete.
        told = f"waiting for an earlier Job named {job.name} to be deleted"
        late = w.has_come(min(w.since(step) + reset_job.LIMIT, w.deadline))
        cause = Cause.RESET_JOB_CREATION_FAILED if late else Cause.CREATING_RESET_JOB
        await w.report(Said(step, "False", cause, told))
        return
    if job is None:
        if not await _operands_gone(w, step, Cause.CREATING_RESET_JOB):
            return
        if problem := w.cluster.cannot_act:
            raise ApiError(0, problem)
        manifest = reset_job.manifest(w.operation, w.cluster.config, w.deadline - w.now)
        try:
            job = await w.cluster.create(Job, manifest)
        except ApiError as error:
            if not error.rejected:
                raise
            told = f"the API server refused the Job: {error}"
            await w.report(Said(step, "False", Cause.RESET_JOB_CREATION_FAILED, told))
            return
    await w.report(
        Said(step, "True", Cause.RESET_JOB_CREATION_SUCCEEDED, f"Job {job.name} is made"),
        job_ref=JobRef(
            namespace=job.metadata.namespace, **job.as_owner().model_dump(exclude_none=True)
        ),
    )


def _last_words(w: ResetWork, job: Job, before: str) -> str | None:
    """Why the Job's pod cannot be made, does not start, or failed. `before` is the last answer."""
    all_events = w.cluster.pod_events_of(job.name)
    pods = jobs.pods_of(job, w.cluster.pods_by_node[w.operation.node_name])
    for pod in sorted(pods, key=lambda pod: pod.seniority, reverse=True):
        events = [e for e in all_events if e.involved_object.uid == pod.metadata.uid]
        said = jobs.termination_message(pod) or jobs.pending_cause(pod, events, before)
        if said and not said.startswith("CrashLoopBackOff"):
            return said.strip()
    faults = () if pods else w.cluster.faults_by_job[job.metadata.uid or ""]
    return min(faults, key=lambda event: event.seniority).message if faults else None


async def _job_ended(w: ResetWork, job: Job) -> bool:
    """A Job that outlives its own deadline is deleted, lest it run when its node is back."""
    if job.verdict:
        return True
    made = job.metadata.creation_timestamp or w.now
    if not w.has_come(min(made + reset_job.LIMIT, w.deadline) + _JOB_GRACE):
        return False
    await w.cluster.delete(job, propagationPolicy="Background")
    return True


async def _await_job(w: ResetWork) -> None:
    step = Step.RESET_JOB_COMPLETED
    if (job := await _job(w)) is None:
        told = "the Job was deleted before its end was seen"
        await w.report(Said(step, "False", Cause.RESET_JOB_NOT_FOUND, told))
        return
    if job.verdict and job.verdict.type == "Complete":
        await w.report(Said(step, "True", Cause.RESET_JOB_SUCCEEDED, f"Job {job.name} succeeded"))
        return
    # Kubernetes deletes a failed Job's pod, so what that said is kept here meanwhile.
    before = w.status.condition(step)
    kept = before.message.partition(": ")[2] if before else ""
    words = _last_words(w, job, kept) or kept
    cause, told = Cause.RESET_JOB_RUNNING, f"waiting for Job {job.name}"
    if await _job_ended(w, job):
        how = job.verdict.reason if job.verdict else "DeadlineExceeded"
        cause, told = Cause.RESET_JOB_FAILED, f"Job {job.name} failed ({how})"
    await w.report(Said(step, "False", cause, f"{told}: {words}" if words else told))


async def _restore(w: ResetWork) -> bool:
    """Whether the operands are back, or are waited for no longer."""
    step, manager = Step.SERVICES_RESTORED, w.desk.manager
    if w.holds(step) or w.node is None:
        return True
    await _switch(w, on=True)
    labels = _stopped(w)
    missing = operands.missing(manager, labels, w.desk.operands_by_node[w.operation.node_name])
    if not missing:
        done = Said(step, "True", Cause.SERVICE_RESTORE_SUCCEEDED, "the operands are Ready")
        await w.report(done if labels else Said(step, "True", Cause.SKIPPED, _NO_OPERANDS))
        return True
    told = f"the labels are restored, and these have no Ready pod yet: {', '.join(missing)}"
    late = w.has_come(min(w.since(step) + manager.restore_timeout, w.deadline))
    cause = Cause.RESTORE_TIMEOUT_EXCEEDED if late else Cause.RESTORING_SERVICES
    await w.report(Said(step, "False", cause, told))
    return late


async def _complete(w: ResetWork) -> None:
    if failure := _failure(w):
        late = failure.reason in _TIMEOUTS or w.deadline <= w.now
        said = Said(Step.COMPLETE, "True", failure.reason, failure.message)
        await w.end(Result.TIMED_OUT if late else Result.FAILED, said, phase=ResetPhase.FAILED)
    else:
        told = f"the GPUs of node {w.operation.node_name} are reset"
        said = Said(Step.COMPLETE, "True", Cause.GPU_RESET_SUCCEEDED, told)
        await w.end(Result.SUCCEEDED, said, phase=ResetPhase.SUCCEEDED)


async def _abandon(w: ResetWork) -> None:
    """The finalizer. An operand that came back during the Job would spoil it."""
    await w.report(phase=ResetPhase.TERMINATING)
    if (job := await _job(w)) and _is_ours(w, job) and not await _job_ended(w, job):
        return
    if not w.holds(Step.SERVICES_RESTORED):
        await _switch(w, on=True)
    said = Said(Step.COMPLETE, "True", Cause.FAILED, "it was deleted before it had ended")
    await w.end(Result.CANCELLED, said)
