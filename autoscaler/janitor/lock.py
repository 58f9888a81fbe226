"""The Lease that gives a node to one janitor operation at a time.

An operation does not take the lock while a scale-up or scale-down of the node is under way.
"""

from datetime import timedelta
from typing import Any, NamedTuple

from autoscaler.api import janitor, lock
from autoscaler.api.janitor import Operation
from autoscaler.api.lock import Lock, LockSpec
from autoscaler.api.meta import Metadata
from autoscaler.api.scalars import format_duration
from autoscaler.janitor.context import JanitorState, OperationContext
from autoscaler.janitor.policy import slots
from autoscaler.kube.errors import ApiError

_RETRY = timedelta(seconds=5)


class Wait(NamedTuple):
    """Why an operation cannot have the lock yet. `rival` is the unfinished one that holds it."""

    message: str
    rival: Operation | None = None


def _find_lock(janitor_state: JanitorState, node_name: str) -> Lock | None:
    return next(iter(janitor_state.cluster.locks_by_node[node_name]), None)


def _find_holder(janitor_state: JanitorState, lease: Lock) -> Operation | None:
    """Return the operation that holds the lock, or None if it no longer exists."""
    return next(
        (op for op in janitor_state.operations_on(lease.node_name) if lease.is_held_by(op)), None
    )


def _wait_for_slot(ctx: OperationContext[Any]) -> Wait | None:
    """Return the wait for a scale-up or scale-down of the node's slot, if one is under way."""
    view = ctx.janitor_state.slots.find(ctx.operation.node_name)
    return Wait(message) if view and (message := slots.busy_reason(view)) else None


async def _add_finalizer(ctx: OperationContext[Any]) -> None:
    finalizers = dict.fromkeys((*ctx.operation.metadata.finalizers, janitor.FINALIZER))
    await ctx.write(ctx.operation.with_metadata(finalizers=tuple(finalizers)))


async def take(ctx: OperationContext[Any], begun: bool) -> Wait | None:
    """Take the node's lock and add the finalizer. Return None on success, or else why to wait.

    An operation that has `begun` does not wait for the slot, which may be busy on its behalf.
    """
    operation, name = ctx.operation, ctx.operation.node_name
    if lease := _find_lock(ctx.janitor_state, name):
        if lease.is_held_by(operation):
            await _add_finalizer(ctx)
            return None
        rival = _find_holder(ctx.janitor_state, lease)
        active_rival = rival if rival and not (rival.complete or rival.deleting) else None
        return Wait(
            f"waiting for {lease.holder}, which holds the lock on node {name}", active_rival
        )
    if not begun and (wait := _wait_for_slot(ctx)):
        return wait

    await _add_finalizer(ctx)
    # The lock is named after its node, unless the leader election's Lease has that name.
    name_is_taken = name == ctx.cluster.config.leader_election.lease_name
    metadata = Metadata(
        name=f"node.{name}" if name_is_taken else name,
        labels=lock.LABELS,
        annotations={lock.NODE: name},
        owner_references=(operation.as_owner(),),
    )
    wanted = Lock(metadata=metadata, spec=LockSpec(holder_identity=operation.title))
    try:
        await ctx.cluster.create(Lock, wanted.manifest())
    except ApiError as error:
        if not error.rejected:
            raise
        ctx.requeue_after(_RETRY)
        return Wait(f"the API server refused the node's lock, which is retried: {error}")
    # A scale-down may have begun just before the lock existed. Any later one waits for the lock.
    if not begun and (wait := _wait_for_slot(ctx)):
        await release(ctx)
        return wait
    return None


def waited_too_long(ctx: OperationContext[Any], wait: Wait) -> str | None:
    """Return a message once an operation has waited for its turn for as long as its timeout.

    Until then this schedules a reconcile for that time. A rival has a timeout of its own.
    """
    if wait.rival:
        ctx.cluster.stopwatch.forget(ctx.operation.metadata.uid, "turn")
        return None
    deadline = ctx.first_seen("turn", True) + ctx.timeout
    ctx.requeue_at(deadline)
    if not ctx.deadline_passed(deadline):
        return None
    return f"its turn did not come within {format_duration(ctx.timeout)}: {wait.message}"


async def release(ctx: OperationContext[Any]) -> None:
    """Delete the node's lock if this operation holds it."""
    lease = _find_lock(ctx.janitor_state, ctx.operation.node_name)
    if lease and lease.is_held_by(ctx.operation):
        await ctx.cluster.delete(lease)


async def release_and_remove_finalizer(ctx: OperationContext[Any]) -> None:
    """Release the lock and then remove the finalizer, so that the lock is never orphaned."""
    await release(ctx)
    await ctx.write(ctx.operation.without_finalizer())


async def clear_if_abandoned(janitor_state: JanitorState, node_name: str) -> None:
    """Delete the node's lock if its operation is gone.

    That happens when someone removes the finalizer by hand. The garbage collector would delete the
    lock too, but not if the operation was deleted with `--cascade=orphan`.
    """
    if (lease := _find_lock(janitor_state, node_name)) and _find_holder(
        janitor_state, lease
    ) is None:
        await janitor_state.cluster.delete(lease)
