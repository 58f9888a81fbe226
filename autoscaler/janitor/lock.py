"""One operation at a time has a node, and none while a scale-up or a scale-down has it."""

from typing import Any, NamedTuple

from autoscaler.api import janitor, lock
from autoscaler.api.janitor import Operation
from autoscaler.api.lock import Lock, LockSpec
from autoscaler.api.meta import Metadata
from autoscaler.janitor.context import JanitorState, OperationContext
from autoscaler.janitor.policy import slots


class Wait(NamedTuple):
    message: str
    rival: Operation | None = None


def _lock(janitor_state: JanitorState, node_name: str) -> Lock | None:
    return next(iter(janitor_state.cluster.locks_by_node[node_name]), None)


def _holder(janitor_state: JanitorState, held: Lock) -> Operation | None:
    return next((op for op in janitor_state.on(held.node_name) if held.is_held_by(op)), None)


def _busy(ctx: OperationContext[Any]) -> Wait | None:
    view = ctx.janitor_state.slots.find(ctx.operation.node_name)
    return Wait(why) if view and (why := slots.busy(view)) else None


async def _add_finalizer(ctx: OperationContext[Any]) -> None:
    finalizers = dict.fromkeys((*ctx.operation.metadata.finalizers, janitor.FINALIZER))
    await ctx.write(ctx.operation.with_metadata(finalizers=tuple(finalizers)))


async def take(ctx: OperationContext[Any], begun: bool) -> Wait | None:
    """What keeps the operation from having its node. One that has `begun` waits for no slot."""
    operation, name = ctx.operation, ctx.operation.node_name
    if held := _lock(ctx.janitor_state, name):
        if held.is_held_by(operation):
            await _add_finalizer(ctx)
            return None
        rival = _holder(ctx.janitor_state, held)
        working = rival if rival and not (rival.complete or rival.deleting) else None
        return Wait(f"waiting for {held.holder}, which has node {name}", working)
    if not begun and (wait := _busy(ctx)):
        return wait

    await _add_finalizer(ctx)
    leaders = name == ctx.cluster.config.leader_election.lease_name
    metadata = Metadata(
        name=f"node.{name}" if leaders else name,
        labels=lock.LABELS,
        annotations={lock.NODE: name},
        owner_references=(operation.as_owner(),),
    )
    wanted = Lock(metadata=metadata, spec=LockSpec(holder_identity=operation.title))
    await ctx.cluster.create(Lock, wanted.manifest())
    # A release may have begun while we wrote. From now on it would wait for us.
    if not begun and (wait := _busy(ctx)):
        await release(ctx)
        return wait
    return None


async def release(ctx: OperationContext[Any]) -> None:
    if (held := _lock(ctx.janitor_state, ctx.operation.node_name)) and held.is_held_by(
        ctx.operation
    ):
        await ctx.cluster.delete(held)


async def let_go(ctx: OperationContext[Any]) -> None:
    await release(ctx)
    await ctx.write(ctx.operation.without_finalizer())


async def clear_if_abandoned(janitor_state: JanitorState, node_name: str) -> None:
    """Someone took the finalizer off. The garbage collector would get to it, unless told not to."""
    if (held := _lock(janitor_state, node_name)) and _holder(janitor_state, held) is None:
        await janitor_state.cluster.delete(held)
