"""Keeps the node's conditions equal to the findings, and writes an Event for each change."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime

from pydantic import TypeAdapter

from autoscaler.api import keys
from autoscaler.api.core import CoreCondition, Node
from autoscaler.api.reasons import EventReason
from autoscaler.api.scalars import Time, format_time
from autoscaler.gpuhealth.monitor.checkpoint import CheckpointStore
from autoscaler.gpuhealth.monitor.evaluator import Evaluator
from autoscaler.gpuhealth.monitor.findings import Finding
from autoscaler.kube.client import Client
from autoscaler.kube.errors import ApiError
from autoscaler.runtime.cache import Cache
from autoscaler.runtime.clock import Clock, wall_clock
from autoscaler.runtime.events import EventMessage, Recorder
from autoscaler.runtime.log import Logger
from autoscaler.runtime.queue import WorkQueue

log = Logger("gpu-monitor")

HEALTHY = "No Health Failures"
# So that a second try still comes before the liveness probe's restart.
_DELIVERY_SECONDS = 15
_TIME: TypeAdapter[datetime] = TypeAdapter(Time)


def changed_conditions(
    node: Node, judge: Evaluator, found: Collection[Finding], booted: datetime, now: datetime
) -> list[CoreCondition]:
    present = {condition.type: condition for condition in node.status.conditions}
    changed = []
    for check in sorted(judge.decided):
        faults = "".join(sorted(str(f) for f in found if f.check is check and f.binding))
        old = present.get(check)
        # One that is there is cleared even if nothing watches it any more.
        if not (faults or old or check in judge.watched):
            continue
        status = str(bool(faults))
        since = old.last_transition_time if old and old.status == status else None
        # A fault that has outlived a reboot is news.
        if since is None or (faults and since < booted):
            since = max(now, booted)
        wanted = CoreCondition(
            type=check,
            status=status,
            reason=f"{check}{'IsNotHealthy' if faults else 'IsHealthy'}",
            message=faults or HEALTHY,
            last_transition_time=since,
        )
        if wanted != old:
            changed.append(wanted)
    return changed


def _notice(finding: Finding, healthy: bool) -> EventMessage:
    strategy = "STORE_ONLY" if finding.store_only else "EXECUTE_REMEDIATION"
    verdict = "cleared" if healthy else "fatal" if finding.fatal else "not fatal"
    message = f"{finding.check}, {verdict}, processingStrategy={strategy}: {finding}"
    reason = EventReason.GPU_HEALTHY if healthy else EventReason.GPU_UNHEALTHY
    return EventMessage(reason, message, warning=not healthy)


class Publisher:
    def __init__(
        self,
        client: Client,
        name: str,
        judge: Evaluator,
        ledger: CheckpointStore,
        clock: Clock = wall_clock,
    ) -> None:
        self._client = client
        self._name = name
        self._judge = judge
        self._ledger = ledger
        self._clock = clock
        self._events = Recorder(client, clock)
        self._nodes = Cache(client, Node, query={"fieldSelector": f"metadata.name={name}"})
        self._queue = WorkQueue("gpu-monitor", self._reconcile, workers=1)
        self._nodes.listen(lambda _: self._queue.add(name))
        self._found: list[Finding] = []
        self._untold: dict[object, Finding] = {}
        self._take_findings()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._nodes.run())
            await self._nodes.listed.wait()
            if self._nodes.get(self._name) is None:
                log.warning("waiting for a Node of this name: check --node-name", node=self._name)
            await self._queue.run()

    def changed(self) -> None:
        self._ledger.note(lasting=tuple(self._judge.lasting.values()), hang=self._judge.hang)
        self._take_findings()
        self._queue.add(self._name)

    def _take_findings(self) -> None:
        """A finding keeps its first words, or each new figure in them would cost a write."""
        told = {f.identity: f for f in self._ledger.memory.told}
        first = {f.identity: f for f in self._found} | told
        self._found = [first.get(f.identity, f) for f in self._judge.findings]
        # One that ends while the API server is away is still worth its Event.
        self._untold |= {f.identity: f for f in self._found if f.identity not in told}

    async def _reconcile(self, _: str) -> None:
        if (node := self._nodes.get(self._name)) is None:
            return
        with suppress(KeyError, ValueError):
            self._judge.forget(_TIME.validate_python(node.annotations[keys.GPU_CLEARED_AT]))
        try:
            async with asyncio.timeout(_DELIVERY_SECONDS):
                await self._write_conditions(node)
                await self._write_events(node)
        except TimeoutError as error:
            raise ApiError(0, f"not delivered within {_DELIVERY_SECONDS}s") from error

    async def _write_conditions(self, node: Node) -> None:
        now = self._clock()
        if changed := changed_conditions(
            node, self._judge, self._found, self._ledger.memory.since, now
        ):
            heartbeat = {"lastHeartbeatTime": format_time(now)}
            # This merges by type, so the kubelet's conditions are not touched.
            patch = {"status": {"conditions": [c.dump() | heartbeat for c in changed]}}
            written = await self._client.patch(node.path("status"), patch, "strategic-merge")
            self._nodes.remember(written)

    async def _write_events(self, node: Node) -> None:
        ledger = self._ledger
        for identity, finding in list(self._untold.items()):
            await self._tell(_notice(finding, healthy=False), node)
            # An escalation replaces its forerunner, which has not cleared.
            others = (f for f in ledger.memory.told if f.identity[0] != finding.identity[0])
            ledger.note(told=(*others, finding))
            del self._untold[identity]
        for finding in ledger.memory.told:
            stands = finding.identity[0] in {f.identity[0] for f in self._found}
            if not stands and finding.check in self._judge.decided:
                await self._tell(_notice(finding, healthy=True), node)
                ledger.note(told=tuple(f for f in ledger.memory.told if f != finding))
        if skipped := sorted(self._judge.unsupported - set(ledger.memory.unsupported)):
            message = f"skipped, as not supported: {'; '.join(skipped)}"
            await self._tell(EventMessage(EventReason.GPU_CHECK_UNSUPPORTED, message), node)
            ledger.note(unsupported=(*ledger.memory.unsupported, *skipped))

    async def _tell(self, notice: EventMessage, node: Node) -> None:
        await self._events.deliver(notice, node)
        say = log.info if notice.reason is EventReason.GPU_HEALTHY else log.warning
        say(notice.reason, note=notice.message)
