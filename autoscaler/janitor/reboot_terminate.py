"""RebootNode and TerminateNode: take the node, send the signal once, and see what comes of it."""

from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from autoscaler.api import keys
from autoscaler.api.claim import Action
from autoscaler.api.janitor import Cause, PowerOperation, RebootNode, Step
from autoscaler.api.scalars import format_duration
from autoscaler.controllers.janitor import lock
from autoscaler.controllers.janitor.work import EventReason, Result, Said, Work
from autoscaler.policy.janitor import slots
from autoscaler.policy.janitor.slots import FailedError, NotYetError
from autoscaler.runtime.switchboard import Order

PowerWork = Work[PowerOperation]

# The provider's protocol has no watch.
_POLL = timedelta(seconds=30)
_RETRY = timedelta(seconds=5)


async def run(w: PowerWork) -> None:
    operation = w.operation
    if operation.deleting:
        await w.desk.slots.withdraw(operation.node_name, operation.metadata.uid)
        await _fail(w, Result.CANCELLED, Cause.FAILED, "it was deleted before it had ended")
        return
    if w.behaviour.manual_mode and not (w.status.start_time or w.holds(Step.SIGNAL_SENT)):
        await w.leave_to_a_person(*_waiting(w, "waiting for a person"), boot_id=_boot(w))
    by_hand = w.holds(Step.MANUAL_MODE)
    try:
        wait = await (_watch_a_person(w) if by_hand else _work(w))
    except NotYetError as error:
        wait = str(error)
        w.look_again(_RETRY)
    except FailedError as error:
        if not _overdue(w, by_hand):
            await _fail(w, Result.FAILED, Cause.FAILED, str(error))
            return
        wait = str(error)

    if w.operation.complete:
        return
    if wait is None:
        ended = "is back, and Ready" if isinstance(operation, RebootNode) else "is gone"
        told = f"node {operation.node_name} {ended}"
        await w.end(Result.SUCCEEDED, Said(operation.goal, "True", Cause.SUCCEEDED, told))
    elif _overdue(w, by_hand):
        told = f"it has not ended within {format_duration(w.timeout)}: {wait}"
        await _fail(w, Result.TIMED_OUT, Cause.TIMEOUT, told)
    else:
        await w.report(*_waiting(w, wait))


def _overdue(w: PowerWork, by_hand: bool) -> bool:
    if by_hand:
        return w.holds(Step.SIGNAL_SENT) and w.has_come(w.since(Step.SIGNAL_SENT) + w.timeout)
    return w.status.start_time is not None and w.has_come(w.deadline)


def _open_steps(w: PowerWork) -> list[Step]:
    return [step for step in (Step.SIGNAL_SENT, w.operation.goal) if not w.holds(step)]


def _waiting(w: PowerWork, message: str) -> list[Said]:
    return [Said(step, "Unknown", Cause.INITIALIZING, message) for step in _open_steps(w)]


async def _fail(w: PowerWork, result: Result, cause: Cause, message: str) -> None:
    steps = dict.fromkeys((*_open_steps(w), w.operation.goal))
    await w.end(result, *(Said(step, "False", cause, message) for step in steps))


def _boot(w: PowerWork) -> str:
    return w.node.status.node_info.boot_id if w.node else ""


def _rebooted(w: PowerWork) -> bool:
    before = w.operation.state.boot_id
    return bool(before) and _boot(w) not in ("", before)


def _order(w: PowerWork) -> Order:
    operation = w.operation
    return Order(
        action=Action.REBOOT if isinstance(operation, RebootNode) else Action.TERMINATE,
        node_name=operation.node_name,
        by=operation.title,
        deadline=w.deadline,
        uid=operation.metadata.uid,
        force=operation.spec.force,
        override_guards=operation.annotations.get(keys.OVERRIDE_GUARDS, ""),
    )


async def _work(w: PowerWork) -> str | None:
    """What the operation waits for. None once it has succeeded."""
    operation, sent = w.operation, w.holds(Step.SIGNAL_SENT)
    if wait := await lock.take(w, begun=sent or w.desk.slots.given(_order(w)) is not None):
        if type(wait.rival) is type(operation) and wait.rival:
            told = f"{wait.rival.title} is already at work on node {operation.node_name}"
            await _fail(w, Result.FAILED, Cause.NODE_ALREADY_UNDER_MAINTENANCE, told)
        return wait.message
    if not sent:
        await _send(w)
    return await (_reboot_wait(w) if isinstance(operation, RebootNode) else _termination_wait(w))


async def _send(w: PowerWork) -> None:
    if w.operation.state.boot_id is None:
        started = w.status.start_time or w.now
        await w.report(*_waiting(w, "sending the signal"), start_time=started, boot_id=_boot(w))
    order, desk = _order(w), w.desk
    request_id = desk.slots.given(order)
    if request_id is None and order.action is Action.REBOOT and _rebooted(w):
        # We may have sent it and died. Either way, that boot is over.
        request_id = w.operation.state.boot_id
    if request_id is None:
        request_id = await _signal(w, order)
    await w.report(Said(Step.SIGNAL_SENT, "True", Cause.SUCCEEDED, request_id))
    w.announce(EventReason.STARTED, f"the signal for node {order.node_name} is sent")


async def _signal(w: PowerWork, order: Order) -> str:
    desk = w.desk
    if w.has_come(w.deadline):
        last = w.status.condition(Step.SIGNAL_SENT)
        raise FailedError(last.message if last else "the signal was never sent")
    if view := desk.slots.find(order.node_name):
        if view.leaving_claim and view.leaving_claim.deleting:
            await lock.release(w)  # or each would wait for the other
        # An outside provider may be our own server, already at work on this order.
        if desk.slots.given(replace(order, uid=None)) is None:
            slots.check(view, order.action)
    elif w.node is None and order.action is Action.REBOOT:
        raise FailedError(f"there is no node {order.node_name}")
    if problem := w.cluster.cannot_act:
        raise NotYetError(problem)
    return await (desk.outside or desk.slots).send(order)


def _node_wait(w: PowerWork) -> str | None:
    ready = w.node is not None and w.node.ready
    return None if ready else f"waiting for node {w.operation.node_name} to be Ready"


async def _reboot_wait(w: PowerWork) -> str | None:
    desk, sent = w.desk, w.status.condition(Step.SIGNAL_SENT)
    if desk.outside:
        w.look_again(_POLL)
    provider = desk.outside or desk.slots
    wait = await provider.reboot_wait(w.operation.node_name, sent.message if sent else "")
    return wait or _node_wait(w)


async def _termination_wait(w: PowerWork) -> str | None:
    desk, name = w.desk, w.operation.node_name
    view = desk.slots.find(name) if desk.outside else desk.slots.require(name)
    if view and (not desk.outside or view.acting_claim in slots.terminating(view)):
        return slots.termination_wait(view)
    if wait := await _delete_node(w):
        return wait
    if view and not view.terminated:
        with suppress(FailedError):  # in maintenance, which keeps it out as well
            await desk.slots.send(_order(w), off=True)
            return "taking the slot out of scale-ups"
    return None


async def _delete_node(w: PowerWork) -> str | None:
    if (node := w.node) is None:
        return None
    if node.ready:
        return f"waiting for node {node.name} to stop being Ready"
    if not node.deleting and w.has_come(w.cluster.kubelets_due):
        await w.cluster.delete(node, unchanged=True)
    return f"waiting for node {node.name} to go"


async def _watch_a_person(w: PowerWork) -> str | None:
    """It takes no lock, so that they can use a claim to do it."""
    if isinstance(w.operation, RebootNode):
        return _node_wait(w) if _rebooted(w) else "waiting for a person to reboot the machine"
    if w.holds(Step.SIGNAL_SENT):
        return await _delete_node(w)
    return "waiting for a person to power the machine off and delete its Node" if w.node else None
