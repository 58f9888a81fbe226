"""One reconcile of one operation, and the writes that record the operation's progress."""

from collections.abc import Hashable
from contextlib import suppress
from datetime import datetime
from enum import StrEnum
from typing import Any, Generic, NamedTuple, TypeVar, cast

from prometheus_client import Counter, Histogram

from autoscaler.api import janitor
from autoscaler.api.core import Node, Pod
from autoscaler.api.janitor import Cause, Operation, OperationStatus, Step
from autoscaler.api.meta import Condition, Truth
from autoscaler.janitor.policy import operands, progress
from autoscaler.janitor.slot_provider import Provider, SlotProvider
from autoscaler.kube import objects
from autoscaler.kube.errors import NotFoundError
from autoscaler.runtime.cache import Cache
from autoscaler.runtime.events import EventMessage
from autoscaler.runtime.log import Logger
from autoscaler.runtime.metrics import PREFIX
from autoscaler.runtime.reconcile import ReconcileContext
from autoscaler.state.cluster import Cluster

log = Logger("janitor")

Op = TypeVar("Op", bound=Operation)
Narrower = TypeVar("Narrower", bound=Operation)

_LONGEST_MESSAGE = 1024
_ENDED = Counter(f"{PREFIX}_janitor_operations", "Operations that ended.", ["kind", "result"])
_SECONDS = Histogram(
    f"{PREFIX}_janitor_operation_duration_seconds",
    "From the start of an operation to its success.",
    ["kind"],
    buckets=(15, 30, 60, 120, 300, 600, 900, 1500),
)


class Result(StrEnum):
    """How an operation ended, as the metrics label it."""

    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    TIMED_OUT = "TimedOut"
    CANCELLED = "Cancelled"


class EventReason(StrEnum):
    """The reasons of the janitor's Events. Each Result has a member of the same name."""

    STARTED = "OperationStarted"
    MANUAL = "OutsideActorRequired"
    SUCCEEDED = "OperationSucceeded"
    FAILED = "OperationFailed"
    TIMED_OUT = "OperationTimedOut"
    CANCELLED = "OperationCancelled"


class StepCondition(NamedTuple):
    """The condition to write for one step of an operation. `report` adds its time."""

    step: Step
    truth: Truth
    cause: str
    message: str


MANUAL = StepCondition(
    Step.MANUAL_MODE,
    "True",
    Cause.OUTSIDE_ACTOR_REQUIRED,
    "janitor.config.manualMode is true, so nothing is done: carry out this request by hand",
)


class JanitorState:
    """The caches and providers that all of the janitor's reconciles share.

    `outside` is the provider at janitor.config.cspProviderHost, if there is one. `manager`
    describes the operands that a GPU reset stops.
    """

    def __init__(self, cluster: Cluster, slots: SlotProvider, outside: Provider | None) -> None:
        self.cluster = cluster
        self.slots = slots
        self.outside = outside
        self.operations = {kind: Cache(cluster.client, kind) for kind in janitor.KINDS}
        self._by_node = [
            cache.index(lambda operation: operation.node_name) for cache in self.operations.values()
        ]

        settings = cluster.config.janitor.config.controllers.gpu_reset
        self.manager = operands.resolve(settings.service_manager)
        self.operand_pods = Cache(
            cluster.client,
            Pod,
            self.manager.namespace,
            {"labelSelector": operands.selector(self.manager)},
            name="pods/operands",
        )
        self.operands_by_node = self.operand_pods.index(lambda pod: pod.spec.node_name)
        self.caches: list[Cache[Any]] = list(self.operations.values())
        if self.manager.apps:
            self.caches.append(self.operand_pods)

        for kind in janitor.KINDS:
            _SECONDS.labels(kind.resource.kind)
            for result in Result:
                _ENDED.labels(kind.resource.kind, result)

    def operations_on(self, node_name: str) -> list[Operation]:
        """Return the operations on the node, oldest first."""
        operations = (operation for index in self._by_node for operation in index[node_name])
        return sorted(operations, key=lambda operation: operation.seniority)


class OperationContext(ReconcileContext, Generic[Op]):
    """One reconcile of one operation. `operation` is replaced after each write."""

    def __init__(self, janitor_state: JanitorState, operation: Op) -> None:
        super().__init__(janitor_state.cluster.clock())
        self.janitor_state = janitor_state
        self.cluster = janitor_state.cluster
        self.operation = operation
        self.janitor_config = janitor_state.cluster.config.janitor.config
        _, self.settings = self.janitor_config.controllers.of(operation.resource.kind)
        self.timeout = self.settings.timeout or self.janitor_config.timeout

    def of(self, kind: type[Narrower]) -> "OperationContext[Narrower]":
        """Return this context, typed for the kind that its operation is known to be."""
        assert isinstance(self.operation, kind)
        return cast("OperationContext[Narrower]", self)

    @property
    def node(self) -> Node | None:
        return self.cluster.nodes.get(self.operation.node_name)

    @property
    def status(self) -> OperationStatus:
        return self.operation.state

    @property
    def deadline(self) -> datetime:
        """When the operation times out. One that has not started still has its whole timeout."""
        return self.first_seen("start", self.status.start_time) + self.timeout

    def first_seen(self, wait: str, happening: Hashable) -> datetime:
        """Return when this process first saw `happening`, or now if that is None.

        Every wait counts from such a time, since a stored one may come from another clock.
        """
        if happening is None:
            return self.now
        return self.cluster.stopwatch.since(self.operation.metadata.uid, wait, happening)

    def step_began(self, step: Step) -> datetime:
        """Return when this process first saw the step's condition in its present status."""
        condition = self.status.condition(step)
        return self.first_seen(step, condition and condition.status)

    def condition_true(self, step: Step) -> bool:
        return (condition := self.status.condition(step)) is not None and condition.status == "True"

    def since(self, step: Step) -> datetime:
        """Return the stored time of the step's last change of status, or now if it has none."""
        condition = self.status.condition(step)
        return (condition.last_transition_time if condition else None) or self.now

    async def write(self, wanted: Op, sub: str = "") -> None:
        """Update the operation, or its subresource `sub`, and keep the server's answer."""
        if raw := await objects.update(self.cluster.client, self.operation, wanted, sub):
            self.operation = cast("Op", self.janitor_state.operations[type(wanted)].remember(raw))

    async def record_progress(self) -> None:
        """Copy to the operation's annotation what must outlive its status."""
        if not self.operation.deleting:
            await self.write(cast("Op", progress.recorded(self.operation)))

    async def delete(self) -> None:
        """Delete the operation unless it has changed: someone may just have preserved it."""
        meta = self.operation.metadata
        preconditions = {"uid": meta.uid, "resourceVersion": meta.resource_version}
        with suppress(NotFoundError):
            await self.cluster.client.delete(
                self.operation.path(), {"preconditions": preconditions}
            )
            log.info("deleted at the end of its TTL", operation=self.operation.title)

    async def report(self, *updates: StepCondition, **changes: Any) -> None:
        """Write these conditions and field changes to the status, and keep the rest of it."""
        conditions = {condition.type: condition for condition in self.status.conditions}
        for step, truth, cause, message in updates:
            previous = conditions.get(step)
            unchanged = previous is not None and previous.status == truth
            conditions[step] = Condition(
                type=step,
                status=truth,
                reason=cause,
                message=message[:_LONGEST_MESSAGE],
                last_transition_time=self.since(step) if unchanged else self.now,
                observed_generation=self.operation.metadata.generation,
            )
        status = self.status.but(conditions=tuple(conditions.values()), **changes)
        if status != self.status:
            log.debug("progress", operation=self.operation.title, conditions=updates)
            await self.write(self.operation.but(status=status), "status")

    async def set_waiting_message(self, message: str) -> None:
        """Replace the message of the last step whose condition is not yet true."""
        if waiting := [
            c for c in self.status.conditions if c.status != "True" and c.type in set(Step)
        ]:
            last = waiting[-1]
            await self.report(StepCondition(Step(last.type), last.status, last.reason, message))

    def emit_event(self, reason: EventReason, message: str, warning: bool = False) -> None:
        """Publish an Event on the operation, and on the node's slot if it has one."""
        slot = self.cluster.slot_for(self.operation.node_name)
        event = EventMessage(reason, f"{self.operation.title}: {message}", warning)
        self.cluster.events.publish(event, self.operation, *filter(None, [slot]))

    async def leave_to_a_person(self, *conditions: StepCondition, **changes: Any) -> None:
        """Mark the operation as started in manual mode, where a person carries it out."""
        await self.report(*conditions, MANUAL, start_time=self.now, **changes)
        self.emit_event(EventReason.MANUAL, MANUAL.message, warning=True)

    async def end(self, result: Result, *conditions: StepCondition, **changes: Any) -> None:
        """Complete the operation, count it, and publish the last condition's message."""
        started = self.status.start_time or self.now
        await self.report(*conditions, start_time=started, completion_time=self.now, **changes)
        kind, succeeded = self.operation.resource.kind, result is Result.SUCCEEDED
        _ENDED.labels(kind, result).inc()
        if succeeded:
            _SECONDS.labels(kind).observe(max((self.now - started).total_seconds(), 0))
        self.emit_event(EventReason[result.name], conditions[-1].message, warning=not succeeded)
