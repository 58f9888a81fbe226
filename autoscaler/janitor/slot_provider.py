"""What reboots and terminates machines for the janitor, and the slots as one such provider.

The slots touch no switch here. They put an order on a claim, and the slot controller does the rest.
"""

import asyncio
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from autoscaler.api import keys
from autoscaler.api.claim import Action, Request, Stop
from autoscaler.api.config import ALL_GUARDS, Guard
from autoscaler.janitor.policy import slots
from autoscaler.janitor.policy.slots import FailedError, NotYetError
from autoscaler.policy import guards
from autoscaler.policy.slot_view import SlotView
from autoscaler.state import lockout
from autoscaler.state.cluster import Cluster


@dataclass(frozen=True)
class Order:
    action: Action
    node_name: str
    by: str
    """Such as RebootNode/xid-79."""
    deadline: datetime | None = None
    uid: str | None = None
    force: bool = False
    override_guards: str = ""


class Provider(Protocol):
    """Either method may raise NotYetError or FailedError."""

    async def send(self, order: Order) -> str:
        """Returns the request's id."""

    async def reboot_wait(self, node_name: str, request_id: str) -> str | None:
        """What the reboot still waits for, if anything."""


class SlotProvider:
    """A request's id is the bootID that it is meant for."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        # Two machines may each be the only one that can start the other.
        self._one_at_a_time = asyncio.Lock()

    def find(self, node_name: str) -> SlotView | None:
        slot = self._cluster.slot_for(node_name)
        return self._cluster.guarded_view(slot) if slot and not slot.deleting else None

    def require(self, node_name: str) -> SlotView:
        if view := self.find(node_name):
            return view
        raise FailedError(
            f"node {node_name} has no slot, and there is no outside provider: "
            "declare a slot with this kubernetesNodeName, or set janitor.config.cspProviderHost"
        )

    def given(self, order: Order) -> str | None:
        """The id of this order, if a process gave it that did not live to say so.

        One with no uid is the same as any of its kind that is under way.
        """
        if (view := self.find(order.node_name)) is None:
            return None
        for stop in filter(None, (claim.spec.stop for claim in view.claims)):
            if order.uid and stop.uid == order.uid:
                return stop.boot_id
        return None if order.uid else slots.under_way(view, order.action)

    async def send(self, order: Order, off: bool = False) -> str:
        """`off` says that someone else has powered the machine off."""
        async with self._one_at_a_time:
            if (request_id := self.given(order)) is not None:
                return request_id
            view = self.require(order.node_name)
            if view.lock and not view.lock.holder.startswith(order.action):
                raise NotYetError(f"waiting for {view.lock.holder}, which has the node")
            slots.check(view, order.action)
            stop = Stop(
                action=order.action,
                by=order.by,
                uid=order.uid,
                boot_id=view.boot_id,
                force=order.force,
                off=off or slots.asleep(view),
                deadline=order.deadline,
            )
            await self._give(view, stop, order.override_guards)
            return stop.boot_id

    async def _give(self, view: SlotView, stop: Stop, override_guards: str) -> None:
        claim = view.live_claim
        notes = dict(claim.annotations) if claim else {}
        overrides = guards.overrides(notes) | guards.overrides(
            {keys.OVERRIDE_GUARDS: override_guards}
        )
        if override_guards:
            notes[keys.OVERRIDE_GUARDS] = ",".join(sorted(overrides))
        if not stop.off:
            self._check_guards(view, overrides)
        request = Request(call=stop.action, group=view.slot.group)
        if claim:
            wanted = claim.but(spec=claim.spec.but(stop=stop, request=request))
            await self._cluster.update(claim, wanted.with_metadata(annotations=notes))
        else:
            await self._cluster.claim(view, request, annotations=notes, by=stop.by, stop=stop)

    def _check_guards(self, view: SlotView, overrides: set[str]) -> None:
        """The release checks all this again. A refusal here leaves the machine untouched."""
        if needed := lockout.why_needed(self._cluster, view):
            raise FailedError(needed)
        holds = [hold for hold in view.guard_holds if not overrides & {hold.guard, ALL_GUARDS}]
        if holds and all(hold.blind or hold.guard is Guard.KURED for hold in holds):
            raise NotYetError(holds[0].message)
        if holds:
            names = ",".join(sorted({hold.guard for hold in holds}))
            raise FailedError(
                f"{view.slot.node_name} stays on: {'; '.join(hold.message for hold in holds)}; "
                f"if you are sure, ask again with the annotation {keys.OVERRIDE_GUARDS}: {names}"
            )

    async def reboot_wait(self, node_name: str, request_id: str) -> str | None:
        return slots.reboot_wait(self.require(node_name), request_id)

    async def withdraw(self, node_name: str, uid: str | None) -> None:
        """A shutdown that has begun runs its course, and a reboot then still ends in a boot."""
        view, now = self.find(node_name), self._cluster.clock()
        claim = view.leaving_claim if view else None
        if claim and not claim.final and (stop := claim.stop) and stop.uid == uid:
            lapsed = stop.but(deadline=min(stop.deadline or now, now))
            await self._cluster.update(claim, claim.but(spec=claim.spec.but(stop=lapsed)))
