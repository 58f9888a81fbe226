"""Keeps an operation that was restored from a backup from acting again.

One that had finished gets its status back. Any other may have finished after the backup was made,
and nothing can tell, so it is ended without being carried out.
"""

from autoscaler.api.janitor import Cause, GPUReset, Operation, PowerOperation, ResetPhase, Step
from autoscaler.janitor.context import OperationContext, Result, StepCondition
from autoscaler.janitor.policy import operands, progress, reset_job

_MESSAGE = (
    "this object was restored from a backup that does not say how it ended, so it is not carried "
    "out again: if it is still needed, create a new one without its annotations"
)


async def settle(ctx: OperationContext[Operation]) -> None:
    """Complete a restored operation, and stop the order or the Job that was restored with it."""
    operation = ctx.operation
    await ctx.janitor_state.slots.withdraw_restored(
        operation.node_name, operation.title, operation.metadata.uid
    )
    if isinstance(operation, GPUReset):
        job = ctx.cluster.jobs.get(reset_job.name_for(operation))
        if job and not job.verdict and not job.deleting:
            await ctx.cluster.delete(job, propagationPolicy="Background")
    if operation.complete:
        return
    if ended := progress.with_recorded_end(operation):
        await ctx.write(ended, "status")
    elif isinstance(operation, PowerOperation):
        condition = StepCondition(operation.goal, "Unknown", Cause.RESTORED, _MESSAGE)
        await ctx.end(Result.CANCELLED, condition)
    else:
        await _restart_operands(ctx)
        condition = StepCondition(Step.COMPLETE, "True", Cause.RESTORED, _MESSAGE)
        await ctx.end(Result.CANCELLED, condition, phase=ResetPhase.UNKNOWN)


async def _restart_operands(ctx: OperationContext[Operation]) -> None:
    """Switch on the node labels that the reset had switched off."""
    if node := ctx.node:
        manager, labels = ctx.janitor_state.manager, progress.of(ctx.operation).node_labels
        if labels is None:
            labels = operands.switched_off(manager, node)
        await ctx.cluster.update(node, operands.switched(manager, node, labels, on=True))
