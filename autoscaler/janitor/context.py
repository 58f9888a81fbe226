"""One pass over one operation, and the writes that record how far it has got."""

from contextlib import suppress
from datetime import datetime
from enum import StrEnum
from typing import Any, Generic, NamedTuple, TypeVar, cast

from prometheus_client import Counter, Histogram

from autoscaler.api import janitor
from autoscaler.api.core import Node, Pod
from autoscaler.api.janitor import Cause, Operation, OperationStatus, Step
from autoscaler.api.meta import Condition, Truth
from autoscaler.janitor.policy import operands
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
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    TIMED_OUT = "TimedOut"
    CANCELLED = "Cancelled"


class EventReason(StrEnum):
    STARTED = "OperationStarted"
    MANUAL = "OutsideActorRequired"
    SUCCEEDED = "OperationSucceeded"
    FAILED = "OperationFailed"
    TIMED_OUT = "OperationTimedOut"
    CANCELLED = "OperationCancelled"


class Said(NamedTuple):
    """A condition, without its times."""

    step: Step
    truth: Truth
    cause: str
    message: str


MANUAL = Said(
    Step.MANUAL_MODE,
    "True",
    Cause.OUTSIDE_ACTOR_REQUIRED,
    "janitor.config.manualMode is true, so this is left to a person",
)


class JanitorState:
    """What every pass works with."""

    def __init__(self, cluster: Cluster, slots: SlotProvider, outside: Provider | None) -> None:
        self.cluster = cluster
        self.slots = slots
        self.outside = outside
        self.operations = {kind: Cache(cluster.client, kind) for kind in janitor.KINDS}
        self._by_node = [c.index(lambda found: found.node_name) for c in self.operations.values()]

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

    def on(self, node_name: str) -> list[Operation]:
        """The oldest first."""
        found = (operation for index in self._by_node for operation in index[node_name])
        return sorted(found, key=lambda operation: operation.seniority)


class OperationContext(ReconcileContext, Generic[Op]):
    def __init__(self, janitor_state: JanitorState, operation: Op) -> None:
        super().__init__(janitor_state.cluster.clock())
        self.janitor_state = janitor_state
        self.cluster = janitor_state.cluster
        self.operation = operation
        self.behaviour = janitor_state.cluster.config.janitor.config
        _, self.settings = self.behaviour.controllers.of(operation.resource.kind)
        self.timeout = self.settings.timeout or self.behaviour.timeout

    def of(self, kind: type[Narrower]) -> "OperationContext[Narrower]":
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
        return (self.status.start_time or self.now) + self.timeout

    def condition_true(self, step: Step) -> bool:
        return (found := self.status.condition(step)) is not None and found.status == "True"

    def since(self, step: Step) -> datetime:
        found = self.status.condition(step)
        return (found.last_transition_time if found else None) or self.now

    async def write(self, wanted: Op, sub: str = "") -> None:
        if raw := await objects.update(self.cluster.client, self.operation, wanted, sub):
            self.operation = cast("Op", self.janitor_state.operations[type(wanted)].remember(raw))

    async def delete(self) -> None:
        """Unless it has changed: someone may just have asked to preserve it."""
        meta = self.operation.metadata
        same = {"uid": meta.uid, "resourceVersion": meta.resource_version}
        with suppress(NotFoundError):
            await self.cluster.client.delete(self.operation.path(), {"preconditions": same})
            log.info("deleted at the end of its TTL", operation=self.operation.title)

    async def report(self, *said: Said, **changes: Any) -> None:
        """Write these conditions and changes to the status, and keep the rest of it."""
        conditions = {condition.type: condition for condition in self.status.conditions}
        for step, truth, cause, message in said:
            old = conditions.get(step)
            conditions[step] = Condition(
                type=step,
                status=truth,
                reason=cause,
                message=message[:_LONGEST_MESSAGE],
                last_transition_time=self.since(step) if old and old.status == truth else self.now,
                observed_generation=self.operation.metadata.generation,
            )
        status = self.status.but(conditions=tuple(conditions.values()), **changes)
        if status != self.status:
            log.debug("progress", operation=self.operation.title, said=said)
            await self.write(self.operation.but(status=status), "status")

    async def note(self, message: str) -> None:
        """Say it in the last condition that is still open."""
        if waiting := [
            c for c in self.status.conditions if c.status != "True" and c.type in set(Step)
        ]:
            last = waiting[-1]
            await self.report(Said(Step(last.type), last.status, last.reason, message))

    def emit_event(self, reason: EventReason, message: str, warning: bool = False) -> None:
        slot = self.cluster.slot_for(self.operation.node_name)
        notice = EventMessage(reason, f"{self.operation.title}: {message}", warning)
        self.cluster.events.publish(notice, self.operation, *filter(None, [slot]))

    async def leave_to_a_person(self, *said: Said, **changes: Any) -> None:
        await self.report(*said, MANUAL, start_time=self.now, **changes)
        self.emit_event(EventReason.MANUAL, MANUAL.message, warning=True)

    async def end(self, result: Result, *said: Said, **changes: Any) -> None:
        """The last of `said` tells how it ended."""
        started = self.status.start_time or self.now
        await self.report(*said, start_time=started, completion_time=self.now, **changes)
        kind, well = self.operation.resource.kind, result is Result.SUCCEEDED
        _ENDED.labels(kind, result).inc()
        if well:
            _SECONDS.labels(kind).observe(max((self.now - started).total_seconds(), 0))
        self.emit_event(EventReason[result.name], said[-1].message, warning=not well)
