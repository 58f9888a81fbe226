"""Carries out a RebootNode or a TerminateNode.

It locks the node, sends the provider one signal to reboot or power off, and waits for the result.
"""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from autoscaler.api import keys
from autoscaler.api.claim import Action
from autoscaler.api.janitor import Cause, PowerOperation, RebootNode, Step
from autoscaler.api.scalars import format_duration
from autoscaler.janitor import lock
from autoscaler.janitor.context import EventReason, OperationContext, Result, StepCondition
from autoscaler.janitor.policy import slots, stored_messages
from autoscaler.janitor.policy.slots import FailedError, NotYetError
from autoscaler.janitor.slot_provider import Order
from autoscaler.kube.errors import ApiError

PowerContext = OperationContext[PowerOperation]

# An outside provider is polled, since its protocol has no way to watch.
_POLL = timedelta(seconds=30)
_RETRY = timedelta(seconds=5)


async def run(ctx: PowerContext) -> None:
    """Advance the operation, and record its success, failure or timeout, or what it waits for."""
    operation = ctx.operation
    if operation.deleting:
        await ctx.janitor_state.slots.withdraw(operation.node_name, operation.metadata.uid)
        await _fail(
            ctx, Result.CANCELLED, Cause.FAILED, "the request was deleted before it finished"
        )
        return
    if ctx.janitor_config.manual_mode and not (
        ctx.status.start_time or ctx.condition_true(Step.SIGNAL_SENT)
    ):
        await ctx.leave_to_a_person(
            *_waiting_conditions(ctx, "waiting for a person"), boot_id=_boot_id(ctx)
        )
    manual = ctx.condition_true(Step.MANUAL_MODE)
    try:
        wait = await (_manual_wait(ctx) if manual else _advance(ctx))
    except NotYetError as error:
        wait = str(error)
        ctx.requeue_after(_RETRY)
    except ApiError as error:
        if not (error.rejected and ctx.status.start_time):
            raise
        wait = f"the API server refused a request, which is retried: {error}"
        ctx.requeue_after(_RETRY)
    except FailedError as error:
        if not _overdue(ctx, manual):
            _requeue_at_deadline(ctx, manual)
            await _fail(ctx, Result.FAILED, Cause.FAILED, str(error))
            return
        wait = str(error)

    if ctx.operation.complete:
        return
    if wait is None:
        outcome = "is back, and Ready" if isinstance(operation, RebootNode) else "is gone"
        message = f"node {operation.node_name} {outcome}"
        await ctx.end(
            Result.SUCCEEDED, StepCondition(operation.goal, "True", Cause.SUCCEEDED, message)
        )
    elif _overdue(ctx, manual):
        await ctx.janitor_state.slots.withdraw(operation.node_name, operation.metadata.uid)
        message = f"the request did not finish within {format_duration(ctx.timeout)}: {wait}"
        await _fail(ctx, Result.TIMED_OUT, Cause.TIMEOUT, message)
    else:
        _requeue_at_deadline(ctx, manual)
        await ctx.report(*_waiting_conditions(ctx, wait))


def _deadline(ctx: PowerContext, manual: bool) -> datetime | None:
    """Return when the operation times out, or None if its timeout has not begun to run."""
    if manual:
        sent = ctx.condition_true(Step.SIGNAL_SENT)
        return ctx.step_began(Step.SIGNAL_SENT) + ctx.timeout if sent else None
    return ctx.deadline if ctx.status.start_time else None


def _overdue(ctx: PowerContext, manual: bool) -> bool:
    return (deadline := _deadline(ctx, manual)) is not None and ctx.deadline_passed(deadline)


def _requeue_at_deadline(ctx: PowerContext, manual: bool) -> None:
    if deadline := _deadline(ctx, manual):
        ctx.requeue_at(deadline)


def _open_steps(ctx: PowerContext) -> list[Step]:
    """Return the steps whose conditions are not yet true."""
    return [step for step in (Step.SIGNAL_SENT, ctx.operation.goal) if not ctx.condition_true(step)]


def _waiting_conditions(ctx: PowerContext, message: str) -> list[StepCondition]:
    """Return an Unknown condition with this message for each open step."""
    return [
        StepCondition(step, "Unknown", Cause.INITIALIZING, message) for step in _open_steps(ctx)
    ]


async def _fail(ctx: PowerContext, result: Result, cause: Cause, message: str) -> None:
    """End the operation, with its goal and every other open step set to False."""
    steps = dict.fromkeys((*_open_steps(ctx), ctx.operation.goal))
    await ctx.end(result, *(StepCondition(step, "False", cause, message) for step in steps))


def _boot_id(ctx: PowerContext) -> str:
    return ctx.node.status.node_info.boot_id if ctx.node else ""


def _rebooted(ctx: PowerContext) -> bool:
    """Return whether the node's bootID differs from the one recorded at the start."""
    before = ctx.operation.state.boot_id
    return bool(before) and _boot_id(ctx) not in ("", before)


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


async def _advance(ctx: PowerContext) -> str | None:
    """Take the lock and send the signal. Return what is still awaited, or None on success."""
    operation, sent = ctx.operation, ctx.condition_true(Step.SIGNAL_SENT)
    if wait := await lock.take(
        ctx, begun=sent or ctx.janitor_state.slots.existing_request_id(_order(ctx)) is not None
    ):
        if type(wait.rival) is type(operation) and wait.rival:
            message = f"{wait.rival.title} is already in progress on node {operation.node_name}"
            await _fail(ctx, Result.FAILED, Cause.NODE_ALREADY_UNDER_MAINTENANCE, message)
        elif not ctx.status.start_time and (overdue := lock.waited_too_long(ctx, wait)):
            await _fail(ctx, Result.TIMED_OUT, Cause.TIMEOUT, overdue)
        return wait.message
    if not sent:
        await _ensure_signal_sent(ctx)
    return await (
        _reboot_wait(ctx) if isinstance(operation, RebootNode) else _termination_wait(ctx)
    )


async def _ensure_signal_sent(ctx: PowerContext) -> None:
    """Send the signal unless an earlier process did, and record its request id."""
    if ctx.operation.state.boot_id is None:
        started = ctx.status.start_time or ctx.now
        await ctx.report(
            *_waiting_conditions(ctx, "sending the signal"),
            start_time=started,
            boot_id=_boot_id(ctx),
        )
    order, janitor_state = _order(ctx), ctx.janitor_state
    request_id = janitor_state.slots.existing_request_id(order)
    if request_id is None and order.action is Action.REBOOT and _rebooted(ctx):
        # An earlier process may have sent the signal and died. Either way, the node has rebooted.
        request_id = ctx.operation.state.boot_id
    if request_id is None:
        request_id = await _send_signal(ctx, order)
    message = stored_messages.format_signal_message(request_id)
    await ctx.report(StepCondition(Step.SIGNAL_SENT, "True", Cause.SUCCEEDED, message))
    ctx.emit_event(EventReason.STARTED, f"the signal for node {order.node_name} was sent")


async def _send_signal(ctx: PowerContext, order: Order) -> str:
    """Check that the order may be sent now, send it, and return its request id."""
    janitor_state = ctx.janitor_state
    ctx.requeue_at(ctx.deadline)
    if ctx.deadline_passed(ctx.deadline):
        last = ctx.status.condition(Step.SIGNAL_SENT)
        raise FailedError(last.message if last else "the signal was never sent")
    if view := janitor_state.slots.find(order.node_name):
        if view.leaving_claim and view.leaving_claim.deleting:
            # The claim waits for the lock and this operation for the claim, so give way.
            await lock.release(ctx)
        # An outside provider may be our own server, already at work on this order.
        if janitor_state.slots.existing_request_id(replace(order, uid=None)) is None:
            slots.check(view, order.action)
    elif ctx.node is None and order.action is Action.REBOOT:
        raise FailedError(f"there is no node {order.node_name}")
    if problem := ctx.cluster.cannot_act:
        raise NotYetError(problem)
    return await (janitor_state.outside or janitor_state.slots).send(order)


def _node_wait(ctx: PowerContext) -> str | None:
    """Return a message while the node is not Ready, and None once it is."""
    ready = ctx.node is not None and ctx.node.ready
    return None if ready else f"waiting for node {ctx.operation.node_name} to be Ready"


async def _reboot_wait(ctx: PowerContext) -> str | None:
    """Return what the reboot still waits for, or None once the node is back and Ready."""
    janitor_state, request_id = ctx.janitor_state, stored_messages.read_request_id(ctx.status)
    if janitor_state.outside:
        ctx.requeue_after(_POLL)
    provider = janitor_state.outside or janitor_state.slots
    wait = await provider.reboot_wait(ctx.operation.node_name, request_id)
    return wait or _node_wait(ctx)


async def _termination_wait(ctx: PowerContext) -> str | None:
    """Return what the termination still waits for, or None once it has succeeded.

    When an outside provider powers the machine off, this deletes the Node and marks its slot as
    terminated. Otherwise the slot's claim does both.
    """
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
        # A slot in maintenance refuses the order, but is kept out of scale-ups anyway.
        with suppress(FailedError):
            await janitor_state.slots.send(_order(ctx), off=True)
            return "marking the slot as terminated, so that no scale-up wakes it"
    return None


async def _delete_node(ctx: PowerContext) -> str | None:
    """Delete the Node once it is not Ready. Return what is awaited, or None if it is gone."""
    if (node := ctx.node) is None:
        return None
    if node.ready:
        return f"waiting for node {node.name} to stop being Ready"
    if not node.deleting:
        ctx.requeue_at(ctx.cluster.kubelets_due)
        if ctx.deadline_passed(ctx.cluster.kubelets_due):
            await ctx.cluster.delete(node, unchanged=True)
    return f"waiting for node {node.name} to be deleted"


async def _manual_wait(ctx: PowerContext) -> str | None:
    """Return what an operation in manual mode waits for, or None once it has succeeded.

    It takes no lock, so that the person can use a claim to power the machine off and on.
    """
    if isinstance(ctx.operation, RebootNode):
        return _node_wait(ctx) if _rebooted(ctx) else "waiting for a person to reboot the machine"
    if ctx.condition_true(Step.SIGNAL_SENT):
        return await _delete_node(ctx)
    return "waiting for a person to power the machine off and delete its Node" if ctx.node else None
