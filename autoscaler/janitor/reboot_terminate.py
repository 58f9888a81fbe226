"""RebootNode and TerminateNode: take the node, send the signal once, and see what comes of it."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from autoscaler.api import keys
from autoscaler.api.claim import Action
from autoscaler.api.janitor import Cause, PowerOperation, RebootNode, Step
from autoscaler.api.scalars import format_duration
from autoscaler.janitor import lock
from autoscaler.janitor.context import EventReason, OperationContext, Result, Said
from autoscaler.janitor.policy import slots
from autoscaler.janitor.policy.slots import FailedError, NotYetError
from autoscaler.janitor.slot_provider import Order

PowerContext = OperationContext[PowerOperation]

# The provider's protocol has no watch.
_POLL = timedelta(seconds=30)
_RETRY = timedelta(seconds=5)


async def run(ctx: PowerContext) -> None:
    operation = ctx.operation
    if operation.deleting:
        await ctx.janitor_state.slots.withdraw(operation.node_name, operation.metadata.uid)
        await _fail(ctx, Result.CANCELLED, Cause.FAILED, "it was deleted before it had ended")
        return
    if ctx.behaviour.manual_mode and not (
        ctx.status.start_time or ctx.condition_true(Step.SIGNAL_SENT)
    ):
        await ctx.leave_to_a_person(*_waiting(ctx, "waiting for a person"), boot_id=_boot(ctx))
    by_hand = ctx.condition_true(Step.MANUAL_MODE)
    try:
        wait = await (_watch_a_person(ctx) if by_hand else _work(ctx))
    except NotYetError as error:
        wait = str(error)
        ctx.requeue_after(_RETRY)
    except FailedError as error:
        if not _overdue(ctx, by_hand):
            _requeue_at_deadline(ctx, by_hand)
            await _fail(ctx, Result.FAILED, Cause.FAILED, str(error))
            return
        wait = str(error)

    if ctx.operation.complete:
        return
    if wait is None:
        ended = "is back, and Ready" if isinstance(operation, RebootNode) else "is gone"
        told = f"node {operation.node_name} {ended}"
        await ctx.end(Result.SUCCEEDED, Said(operation.goal, "True", Cause.SUCCEEDED, told))
    elif _overdue(ctx, by_hand):
        told = f"it has not ended within {format_duration(ctx.timeout)}: {wait}"
        await _fail(ctx, Result.TIMED_OUT, Cause.TIMEOUT, told)
    else:
        _requeue_at_deadline(ctx, by_hand)
        await ctx.report(*_waiting(ctx, wait))


def _deadline(ctx: PowerContext, by_hand: bool) -> datetime | None:
    """When the operation times out. None while its time has not begun to run."""
    if by_hand:
        sent = ctx.condition_true(Step.SIGNAL_SENT)
        return ctx.since(Step.SIGNAL_SENT) + ctx.timeout if sent else None
    return ctx.deadline if ctx.status.start_time else None


def _overdue(ctx: PowerContext, by_hand: bool) -> bool:
    return (deadline := _deadline(ctx, by_hand)) is not None and ctx.deadline_passed(deadline)


def _requeue_at_deadline(ctx: PowerContext, by_hand: bool) -> None:
    if deadline := _deadline(ctx, by_hand):
        ctx.requeue_at(deadline)


def _open_steps(ctx: PowerContext) -> list[Step]:
    return [step for step in (Step.SIGNAL_SENT, ctx.operation.goal) if not ctx.condition_true(step)]


def _waiting(ctx: PowerContext, message: str) -> list[Said]:
    return [Said(step, "Unknown", Cause.INITIALIZING, message) for step in _open_steps(ctx)]


async def _fail(ctx: PowerContext, result: Result, cause: Cause, message: str) -> None:
    steps = dict.fromkeys((*_open_steps(ctx), ctx.operation.goal))
    await ctx.end(result, *(Said(step, "False", cause, message) for step in steps))


def _boot(ctx: PowerContext) -> str:
    return ctx.node.status.node_info.boot_id if ctx.node else ""


def _rebooted(ctx: PowerContext) -> bool:
    before = ctx.operation.state.boot_id
    return bool(before) and _boot(ctx) not in ("", before)


def _order(ctx: PowerContext) -> Order:
    operation = ctx.operation
    return Order(
        action=Action.REBOOT if isinstance(operation, RebootNode) else Action.TERMINATE,
        node_name=operation.node_name,
        by=operation.title,
        deadline=ctx.deadline,
        uid=operation.metadata.uid,
        force=operation.spec.force,
        override_guards=operation.annotations.get(keys.OVERRIDE_GUARDS, ""),
    )


async def _work(ctx: PowerContext) -> str | None:
    """What the operation waits for. None once it has succeeded."""
    operation, sent = ctx.operation, ctx.condition_true(Step.SIGNAL_SENT)
    if wait := await lock.take(
        ctx, begun=sent or ctx.janitor_state.slots.given(_order(ctx)) is not None
    ):
        if type(wait.rival) is type(operation) and wait.rival:
            told = f"{wait.rival.title} is already at work on node {operation.node_name}"
            await _fail(ctx, Result.FAILED, Cause.NODE_ALREADY_UNDER_MAINTENANCE, told)
        return wait.message
    if not sent:
        await _send(ctx)
    return await (
        _reboot_wait(ctx) if isinstance(operation, RebootNode) else _termination_wait(ctx)
    )


async def _send(ctx: PowerContext) -> None:
    if ctx.operation.state.boot_id is None:
        started = ctx.status.start_time or ctx.now
        await ctx.report(
            *_waiting(ctx, "sending the signal"), start_time=started, boot_id=_boot(ctx)
        )
    order, janitor_state = _order(ctx), ctx.janitor_state
    request_id = janitor_state.slots.given(order)
    if request_id is None and order.action is Action.REBOOT and _rebooted(ctx):
        # We may have sent it and died. Either way, that boot is over.
        request_id = ctx.operation.state.boot_id
    if request_id is None:
        request_id = await _signal(ctx, order)
    await ctx.report(Said(Step.SIGNAL_SENT, "True", Cause.SUCCEEDED, request_id))
    ctx.emit_event(EventReason.STARTED, f"the signal for node {order.node_name} is sent")


async def _signal(ctx: PowerContext, order: Order) -> str:
    janitor_state = ctx.janitor_state
    ctx.requeue_at(ctx.deadline)
    if ctx.deadline_passed(ctx.deadline):
        last = ctx.status.condition(Step.SIGNAL_SENT)
        raise FailedError(last.message if last else "the signal was never sent")
    if view := janitor_state.slots.find(order.node_name):
        if view.leaving_claim and view.leaving_claim.deleting:
            await lock.release(ctx)  # or each would wait for the other
        # An outside provider may be our own server, already at work on this order.
        if janitor_state.slots.given(replace(order, uid=None)) is None:
            slots.check(view, order.action)
    elif ctx.node is None and order.action is Action.REBOOT:
        raise FailedError(f"there is no node {order.node_name}")
    if problem := ctx.cluster.cannot_act:
        raise NotYetError(problem)
    return await (janitor_state.outside or janitor_state.slots).send(order)


def _node_wait(ctx: PowerContext) -> str | None:
    ready = ctx.node is not None and ctx.node.ready
    return None if ready else f"waiting for node {ctx.operation.node_name} to be Ready"


async def _reboot_wait(ctx: PowerContext) -> str | None:
    janitor_state, sent = ctx.janitor_state, ctx.status.condition(Step.SIGNAL_SENT)
    if janitor_state.outside:
        ctx.requeue_after(_POLL)
    provider = janitor_state.outside or janitor_state.slots
    wait = await provider.reboot_wait(ctx.operation.node_name, sent.message if sent else "")
    return wait or _node_wait(ctx)


async def _termination_wait(ctx: PowerContext) -> str | None:
    janitor_state, name = ctx.janitor_state, ctx.operation.node_name
    view = (
        janitor_state.slots.find(name)
        if janitor_state.outside
        else janitor_state.slots.require(name)
    )
    if view and (not janitor_state.outside or view.acting_claim in slots.terminating(view)):
        return slots.termination_wait(view)
    if wait := await _delete_node(ctx):
        return wait
    if view and not view.terminated:
        with suppress(FailedError):  # in maintenance, which keeps it out as well
            await janitor_state.slots.send(_order(ctx), off=True)
            return "taking the slot out of scale-ups"
    return None


async def _delete_node(ctx: PowerContext) -> str | None:
    if (node := ctx.node) is None:
        return None
    if node.ready:
        return f"waiting for node {node.name} to stop being Ready"
    if not node.deleting:
        ctx.requeue_at(ctx.cluster.kubelets_due)
        if ctx.deadline_passed(ctx.cluster.kubelets_due):
            await ctx.cluster.delete(node, unchanged=True)
    return f"waiting for node {node.name} to go"


async def _watch_a_person(ctx: PowerContext) -> str | None:
    """It takes no lock, so that they can use a claim to do it."""
    if isinstance(ctx.operation, RebootNode):
        return _node_wait(ctx) if _rebooted(ctx) else "waiting for a person to reboot the machine"
    if ctx.condition_true(Step.SIGNAL_SENT):
        return await _delete_node(ctx)
    return "waiting for a person to power the machine off and delete its Node" if ctx.node else None
