"""GPUReset: take the node, stop the operands, run the Job, and restore them however that went."""

from contextlib import suppress
from datetime import timedelta

from autoscaler.api.core import Job, Pod
from autoscaler.api.janitor import Cause, GPUReset, JobRef, ManagedServices, ResetPhase, Step
from autoscaler.api.meta import Condition
from autoscaler.janitor import lock
from autoscaler.janitor.context import EventReason, OperationContext, Result, Said
from autoscaler.janitor.policy import operands, reset_job
from autoscaler.kube.errors import ApiError, NotFoundError
from autoscaler.policy import power_jobs

ResetContext = OperationContext[GPUReset]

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


async def run(ctx: ResetContext) -> None:
    if ctx.operation.deleting:
        await _abandon(ctx)
        return
    if ctx.behaviour.manual_mode and not ctx.status.start_time:
        await ctx.leave_to_a_person(phase=ResetPhase.PENDING)
    if ctx.condition_true(Step.MANUAL_MODE):
        return
    if ctx.node is None and not _failure(ctx):
        told = f"there is no node {ctx.operation.node_name}"
        await ctx.report(Said(Step.READY, "False", Cause.NODE_NOT_FOUND, told))
    if not _failure(ctx):
        await _begin(ctx)
        if not (_failure(ctx) or ctx.condition_true(Step.READY)):
            return
    for step, stage in (
        (Step.SERVICES_TORN_DOWN, _tear_down),
        (Step.RESET_JOB_CREATED, _create_job),
        (Step.RESET_JOB_COMPLETED, _await_job),
    ):
        if not (_failure(ctx) or ctx.condition_true(step)):
            await stage(ctx)
            if not (_failure(ctx) or ctx.condition_true(step)):
                return
    if ctx.status.condition(Step.SERVICES_TORN_DOWN) is None or await _restore(ctx):
        await _complete(ctx)


def _failure(ctx: ResetContext) -> Condition | None:
    """The first one, which is what the reset ends with."""
    return next((c for c in ctx.status.conditions if c.reason in _FAILURES), None)


async def _begin(ctx: ResetContext) -> None:
    reset, begun = ctx.operation, ctx.condition_true(Step.READY)
    if wait := await lock.take(ctx, begun):
        cause, told = Cause.RESOURCE_CONTENTION if wait.rival else Cause.PENDING, wait.message
        if isinstance(wait.rival, GPUReset) and operands.overlap(reset, wait.rival):
            cause = Cause.GPU_ALREADY_UNDER_MAINTENANCE
            told = f"{wait.rival.title} is already resetting some of these GPUs"
        await ctx.report(Said(Step.READY, "False", cause, told), phase=ResetPhase.PENDING)
    elif begun:
        return
    elif not (ctx.node and ctx.node.reporting):
        told = f"node {reset.node_name} is asleep or silent, so no Job can run on it"
        await ctx.report(Said(Step.READY, "False", Cause.NODE_NOT_READY, told))
    else:
        told = f"resetting {', '.join(reset.spec.gpus) or 'every GPU'} of node {reset.node_name}"
        await ctx.report(
            Said(Step.READY, "True", Cause.READY_FOR_RESET, told),
            start_time=ctx.status.start_time or ctx.now,
            phase=ResetPhase.IN_PROGRESS,
        )
        ctx.emit_event(EventReason.STARTED, told)


async def _pods_now(ctx: ResetContext) -> list[Pod]:
    """Asked of the API server: a pod that the cache has yet to see would keep its GPU open."""
    if not ctx.janitor_state.manager.apps:
        return []
    return await ctx.janitor_state.operand_pods.fetch(
        {
            "labelSelector": operands.selector(ctx.janitor_state.manager),
            "fieldSelector": f"spec.nodeName={ctx.operation.node_name}",
        }
    )


def _stopped(ctx: ResetContext) -> tuple[str, ...]:
    return operands.stopped(ctx.janitor_state.manager, ctx.operation, ctx.node)


async def _switch(ctx: ResetContext, on: bool) -> None:
    labels = _stopped(ctx)
    # Once they are restored, the labels no longer tell what an object with no record had stopped.
    if ctx.operation.state.managed_services is None and labels:
        await ctx.report(managed_services=ManagedServices(node_labels=labels))
    if labels and (node := ctx.node):
        await ctx.cluster.update(
            node, operands.switched(ctx.janitor_state.manager, node, labels, on)
        )


async def _operands_gone(ctx: ResetContext, step: Step, cause: Cause) -> bool:
    """Switch them off. If their pods are not gone yet, that step's condition says so."""
    manager, labels = ctx.janitor_state.manager, _stopped(ctx)
    deadline = min(ctx.since(Step.SERVICES_TORN_DOWN) + manager.teardown_timeout, ctx.deadline)
    ctx.requeue_at(deadline)
    overdue = ctx.deadline_passed(deadline)
    if not overdue:
        await _switch(ctx, on=False)
    cached = ctx.janitor_state.operands_by_node[ctx.operation.node_name]
    left = operands.lingering(manager, labels, cached)
    left = left or operands.lingering(manager, labels, await _pods_now(ctx))
    told = f"waiting for these pods to leave the node: {', '.join(left)}"
    if overdue:
        cause = Cause.SERVICE_TEARDOWN_TIMEOUT_EXCEEDED
        told = f"time ran out while {told}" if left else "time ran out before the Job was made"
    if left or overdue:
        await ctx.report(Said(step, "False", cause, told))
    return not (left or overdue)


async def _tear_down(ctx: ResetContext) -> None:
    step = Step.SERVICES_TORN_DOWN
    if ctx.operation.state.managed_services is None:
        found = {*_stopped(ctx), *operands.present(ctx.janitor_state.manager, await _pods_now(ctx))}
        said = Said(step, "False", Cause.TEARING_DOWN_SERVICES, "switching the operands off")
        await ctx.report(
            said if found else Said(step, "True", Cause.SKIPPED, _NO_OPERANDS),
            managed_services=ManagedServices(node_labels=tuple(sorted(found))),
        )
    if not ctx.condition_true(step) and await _operands_gone(
        ctx, step, Cause.TEARING_DOWN_SERVICES
    ):
        told = "the operands' pods have left the node"
        await ctx.report(Said(step, "True", Cause.SERVICE_TEARDOWN_SUCCEEDED, told))


async def _job(ctx: ResetContext) -> Job | None:
    """The Job of that name, which may be an earlier GPUReset's."""
    known = ctx.operation.state.job_ref
    name = known.name if known and known.name else reset_job.name_for(ctx.operation)
    if job := ctx.cluster.jobs.get(name):
        return job
    # One that an earlier janitor made lacks our labels, and so is not watched.
    with suppress(NotFoundError):
        raw = await ctx.cluster.client.get(Job.resource.path(ctx.cluster.namespace, name))
        ctx.requeue_after(_POLL)
        return Job.model_validate(raw)
    return None


def _is_ours(ctx: ResetContext, job: Job) -> bool:
    return any(owner.uid == ctx.operation.metadata.uid for owner in job.metadata.owner_references)


async def _create_job(ctx: ResetContext) -> None:
    step = Step.RESET_JOB_CREATED
    job = await _job(ctx)
    if job and not _is_ours(ctx, job):
        # The garbage collector takes that of a deleted GPUReset. Any other is not ours to delete.
        told = f"waiting for an earlier Job named {job.name} to be deleted"
        deadline = min(ctx.since(step) + reset_job.LIMIT, ctx.deadline)
        ctx.requeue_at(deadline)
        late = ctx.deadline_passed(deadline)
        cause = Cause.RESET_JOB_CREATION_FAILED if late else Cause.CREATING_RESET_JOB
        await ctx.report(Said(step, "False", cause, told))
        return
    if job is None:
        if not await _operands_gone(ctx, step, Cause.CREATING_RESET_JOB):
            return
        if problem := ctx.cluster.cannot_act:
            raise ApiError(0, problem)
        manifest = reset_job.manifest(ctx.operation, ctx.cluster.config, ctx.deadline - ctx.now)
        try:
            job = await ctx.cluster.create(Job, manifest)
        except ApiError as error:
            if not error.rejected:
                raise
            told = f"the API server refused the Job: {error}"
            await ctx.report(Said(step, "False", Cause.RESET_JOB_CREATION_FAILED, told))
            return
    await ctx.report(
        Said(step, "True", Cause.RESET_JOB_CREATION_SUCCEEDED, f"Job {job.name} is made"),
        job_ref=JobRef(
            namespace=job.metadata.namespace, **job.as_owner().model_dump(exclude_none=True)
        ),
    )


def _last_words(ctx: ResetContext, job: Job, before: str) -> str | None:
    """Why the Job's pod cannot be made, does not start, or failed. `before` is the last answer."""
    all_events = ctx.cluster.pod_events_of(job.name)
    pods = power_jobs.pods_of(job, ctx.cluster.pods_by_node[ctx.operation.node_name])
    for pod in sorted(pods, key=lambda pod: pod.seniority, reverse=True):
        events = [e for e in all_events if e.involved_object.uid == pod.metadata.uid]
        said = power_jobs.termination_message(pod) or power_jobs.pending_cause(pod, events, before)
        if said and not said.startswith("CrashLoopBackOff"):
            return said.strip()
    faults = () if pods else ctx.cluster.faults_by_job[job.metadata.uid or ""]
    return min(faults, key=lambda event: event.seniority).message if faults else None


async def _job_ended(ctx: ResetContext, job: Job) -> bool:
    """A Job that outlives its own deadline is deleted, lest it run when its node is back."""
    if job.verdict:
        return True
    made = job.metadata.creation_timestamp or ctx.now
    deadline = min(made + reset_job.LIMIT, ctx.deadline) + _JOB_GRACE
    if not ctx.deadline_passed(deadline):
        ctx.requeue_at(deadline)
        return False
    await ctx.cluster.delete(job, propagationPolicy="Background")
    return True


async def _await_job(ctx: ResetContext) -> None:
    step = Step.RESET_JOB_COMPLETED
    if (job := await _job(ctx)) is None:
        told = "the Job was deleted before its end was seen"
        await ctx.report(Said(step, "False", Cause.RESET_JOB_NOT_FOUND, told))
        return
    if job.verdict and job.verdict.type == "Complete":
        await ctx.report(Said(step, "True", Cause.RESET_JOB_SUCCEEDED, f"Job {job.name} succeeded"))
        return
    # Kubernetes deletes a failed Job's pod, so what that said is kept here meanwhile.
    before = ctx.status.condition(step)
    kept = before.message.partition(": ")[2] if before else ""
    words = _last_words(ctx, job, kept) or kept
    cause, told = Cause.RESET_JOB_RUNNING, f"waiting for Job {job.name}"
    if await _job_ended(ctx, job):
        how = job.verdict.reason if job.verdict else "DeadlineExceeded"
        cause, told = Cause.RESET_JOB_FAILED, f"Job {job.name} failed ({how})"
    await ctx.report(Said(step, "False", cause, f"{told}: {words}" if words else told))


async def _restore(ctx: ResetContext) -> bool:
    """Whether the operands are back, or are waited for no longer."""
    step, manager = Step.SERVICES_RESTORED, ctx.janitor_state.manager
    if ctx.condition_true(step) or ctx.node is None:
        return True
    await _switch(ctx, on=True)
    labels = _stopped(ctx)
    missing = operands.missing(
        manager, labels, ctx.janitor_state.operands_by_node[ctx.operation.node_name]
    )
    if not missing:
        done = Said(step, "True", Cause.SERVICE_RESTORE_SUCCEEDED, "the operands are Ready")
        await ctx.report(done if labels else Said(step, "True", Cause.SKIPPED, _NO_OPERANDS))
        return True
    told = f"the labels are restored, and these have no Ready pod yet: {', '.join(missing)}"
    deadline = min(ctx.since(step) + manager.restore_timeout, ctx.deadline)
    ctx.requeue_at(deadline)
    late = ctx.deadline_passed(deadline)
    cause = Cause.RESTORE_TIMEOUT_EXCEEDED if late else Cause.RESTORING_SERVICES
    await ctx.report(Said(step, "False", cause, told))
    return late


async def _complete(ctx: ResetContext) -> None:
    if failure := _failure(ctx):
        late = failure.reason in _TIMEOUTS or ctx.deadline <= ctx.now
        said = Said(Step.COMPLETE, "True", failure.reason, failure.message)
        await ctx.end(Result.TIMED_OUT if late else Result.FAILED, said, phase=ResetPhase.FAILED)
    else:
        told = f"the GPUs of node {ctx.operation.node_name} are reset"
        said = Said(Step.COMPLETE, "True", Cause.GPU_RESET_SUCCEEDED, told)
        await ctx.end(Result.SUCCEEDED, said, phase=ResetPhase.SUCCEEDED)


async def _abandon(ctx: ResetContext) -> None:
    """The finalizer. An operand that came back during the Job would spoil it."""
    await ctx.report(phase=ResetPhase.TERMINATING)
    if (job := await _job(ctx)) and _is_ours(ctx, job) and not await _job_ended(ctx, job):
        return
    if not ctx.condition_true(Step.SERVICES_RESTORED):
        await _switch(ctx, on=True)
    said = Said(Step.COMPLETE, "True", Cause.FAILED, "it was deleted before it had ended")
    await ctx.end(Result.CANCELLED, said)
