"""One pass over one slot: its view of the cluster, and the writes that change it.

The view is taken once and then changes only by our own writes. Each write names the version
that the decision was made on, so a decision from a stale cache ends in a conflict.
"""

import asyncio
from dataclasses import replace
from datetime import datetime
from typing import Any

from autoscaler.api.claim import Claim, ClaimPhase, Request
from autoscaler.api.core import Node, Pod
from autoscaler.api.gpu import WELL, GpuHealth
from autoscaler.api.reasons import ConditionType, Reason
from autoscaler.api.slot import Slot
from autoscaler.controllers import events, metrics
from autoscaler.kube.errors import ConflictError
from autoscaler.policy import claims
from autoscaler.policy.conditions import StatusReason, read_condition
from autoscaler.policy.slot_status import slot_status
from autoscaler.runtime.events import EventMessage
from autoscaler.runtime.reconcile import ReconcileContext
from autoscaler.state.cluster import Cluster


class SlotContext(ReconcileContext):
    def __init__(self, cluster: Cluster, slot: Slot) -> None:
        super().__init__(cluster.clock())
        self.cluster = cluster
        self.view = cluster.guarded_view(slot)
        self.unwritten = read_condition(slot.status, ConditionType.DECLARED_KEYS_UNWRITTEN)
        # Like the above it stands until a pass shows otherwise, or the status would flap.
        ready = read_condition(slot.status, ConditionType.READY)
        self.fault = ready if ready and ready.reason == Reason.REQUEST_REFUSED else None

    @property
    def node_name(self) -> str:
        return self.view.slot.node_name

    def emit_event(self, notice: EventMessage, *about: Claim) -> None:
        """The slot gets every Event, as a claim is gone when its story is most wanted."""
        self.cluster.events.publish(notice, self.view.slot, *about)

    # The Node.

    async def edit_node(self, wanted: Node) -> Node:
        node = await self.cluster.update(self.view.node or wanted, wanted)
        self.view = replace(self.view, node=node)
        return node

    async def reread_node(self) -> None:
        self.view = replace(self.view, node=await self.cluster.read(Node, self.node_name))

    async def reread_for_shutdown(self) -> list[Pod]:
        """Ask the API server about all that a shutdown depends on. Returns the node's pods."""
        cluster, name = self.cluster, self.node_name
        slot, node, pods = await asyncio.gather(
            cluster.read(Slot, self.view.slot.name),
            cluster.read(Node, name),
            cluster.pods.fetch({"fieldSelector": f"spec.nodeName={name}"}),
        )
        if slot is None or slot.spec != self.view.slot.spec:
            raise ConflictError(409, "the slot has changed")
        holds = await cluster.guards.fresh_guard_holds(name, node, pods, self.now)
        self.view = replace(self.view, guard_holds=holds)
        return pods

    def silent_since(self, claim: Claim) -> datetime | None:
        """A deleted Node has no time of its own, so the claim keeps it."""
        if self.view.node:
            return self.view.node.silent_since
        return claim.state.silent_since or self.now

    # Claims.

    def claim(self, name: str) -> Claim:
        return next(claim for claim in self.view.claims if claim.name == name)

    def _keep(self, claim: Claim) -> Claim:
        others = tuple(c for c in self.view.claims if c.name != claim.name)
        self.view = replace(self.view, claims=(*others, claim))
        return claim

    async def new_claim(self, call: str, **options: Any) -> None:
        self._keep(await self.cluster.claim(self.view, Request(call=call), **options))

    async def update_claim(self, claim: Claim, wanted: Claim) -> Claim:
        return self._keep(await self.cluster.update(claim, wanted))

    async def add_finalizer(self, claim: Claim) -> Claim:
        return await self.update_claim(claim, claims.attach(claim, self.view.slot))

    async def remove_finalizer(self, claim: Claim) -> None:
        await self.write_status()
        await self.cluster.update(claim, claims.without_finalizer(claim))
        # The reply to dropping a deleted claim's last finalizer still shows that finalizer.
        self._keep(claims.without_finalizer(claim))

    async def report(self, claim: Claim, why: StatusReason, **changes: Any) -> Claim:
        """Write the claim's status: these changes, and what it waits for."""
        wanted = claims.reported(
            claim, why, self.now, silent_since=self.silent_since(claim), **changes
        )
        written = self._keep(await self.cluster.update(claim, wanted, "status"))
        metrics.claim_written(self.view.slot.group, claim, written)
        if claim.status is None:
            self.emit_event(events.claim_created(claim), claim)
        return written

    async def end(self, claim: Claim, phase: ClaimPhase, why: StatusReason, **changes: Any) -> None:
        claim = await self.report(claim, why, phase=phase, finished_at=self.now, **changes)
        self.emit_event(events.claim_ended(claim), claim)

    # The slot.

    async def write_gpu_health(self, health: GpuHealth) -> None:
        if (slot := self.view.slot).status and health != slot.gpu_health:
            wanted = slot.but(status=slot.status.but(gpu=None if health == WELL else health))
            self.view = replace(self.view, slot=await self.cluster.update(slot, wanted, "status"))

    async def write_status(self) -> None:
        slot = self.view.slot
        status = slot_status(self.view, self.now, self.unwritten, self.fault)
        written = await self.cluster.update(slot, slot.but(status=status), "status")
        self.view = replace(self.view, slot=written)
        live = self.view.live_claim
        for moment in (
            status.set_aside.until if status.set_aside else None,
            live.spec.hold_until if live else None,
            *(hold.until for hold in self.view.guard_holds),
        ):
            self.requeue_at(moment or self.now)
        for type_, notice in (
            (ConditionType.CAPACITY_MISMATCH, events.node_capacity_mismatch),
            (ConditionType.DEVICES_MISSING, events.fewer_devices),
        ):
            if (why := read_condition(status, type_)) and why != read_condition(slot.status, type_):
                self.emit_event(notice(why))
