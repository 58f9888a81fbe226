"""One operation at a time has a node, and none while a scale-up or a scale-down has it."""

from typing import Any, NamedTuple

from autoscaler.api import janitor, lock
from autoscaler.api.janitor import Operation
from autoscaler.api.lock import Lock, LockSpec
from autoscaler.api.meta import Metadata
from autoscaler.controllers.janitor.work import Desk, Work
from autoscaler.policy.janitor import slots


class Wait(NamedTuple):
    message: str
    rival: Operation | None = None


def _lock(desk: Desk, node_name: str) -> Lock | None:
    return next(iter(desk.cluster.locks_by_node[node_name]), None)


def _holder(desk: Desk, held: Lock) -> Operation | None:
    return next((op for op in desk.on(held.node_name) if held.is_held_by(op)), None)


def _busy(w: Work[Any]) -> Wait | None:
    view = w.desk.slots.find(w.operation.node_name)
    return Wait(why) if view and (why := slots.busy(view)) else None


async def _add_finalizer(w: Work[Any]) -> None:
    finalizers = dict.fromkeys((*w.operation.metadata.finalizers, janitor.FINALIZER))
    await w.write(w.operation.with_metadata(finalizers=tuple(finalizers)))


async def take(w: Work[Any], begun: bool) -> Wait | None:
    """What keeps the operation from having its node. One that has `begun` waits for no slot."""
    operation, name = w.operation, w.operation.node_name
    if held := _lock(w.desk, name):
        if held.is_held_by(operation):
            await _add_finalizer(w)
            return None
        rival = _holder(w.desk, held)
        working = rival if rival and not (rival.complete or rival.deleting) else None
        return Wait(f"waiting for {held.holder}, which has node {name}", working)
    if not begun and (wait := _busy(w)):
        return wait

    await _add_finalizer(w)
    leaders = name == w.cluster.config.leader_election.lease_name
    metadata = Metadata(
        name=f"node.{name}" if leaders else name,
        labels=lock.LABELS,
        annotations={lock.NODE: name},
        owner_references=(operation.as_owner(),),
    )
    wanted = Lock(metadata=metadata, spec=LockSpec(holder_identity=operation.title))
    await w.cluster.create(Lock, wanted.manifest())
    # A release may have begun while we wrote. From now on it would wait for us.
    if not begun and (wait := _busy(w)):
        await release(w)
        return wait
    return None


async def release(w: Work[Any]) -> None:
    if (held := _lock(w.desk, w.operation.node_name)) and held.is_held_by(w.operation):
        await w.cluster.delete(held)


async def let_go(w: Work[Any]) -> None:
    await release(w)
    await w.write(w.operation.without_finalizer())


async def clear_if_abandoned(desk: Desk, node_name: str) -> None:
    """Someone took the finalizer off. The garbage collector would get to it, unless told not to."""
    if (held := _lock(desk, node_name)) and _holder(desk, held) is None:
        await desk.cluster.delete(held)
