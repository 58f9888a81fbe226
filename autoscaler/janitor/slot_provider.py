"""The interface of a provider, which reboots and terminates machines, and the built-in one.

The built-in provider powers nothing itself. It writes an order on the slot's claim, and the slot
controller carries that out.
"""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Protocol

from autoscaler.api import keys
from autoscaler.api.claim import Action, Request, Stop
from autoscaler.api.config import ALL_GUARDS, Guard
from autoscaler.api.janitor import RebootNode, TerminateNode
from autoscaler.janitor.policy import slots
from autoscaler.janitor.policy.slots import FailedError, NotYetError
from autoscaler.policy import guards
from autoscaler.policy.slot_view import SlotView
from autoscaler.state import lockout
from autoscaler.state.cluster import Cluster

_KINDS = {Action.REBOOT: RebootNode.resource, Action.TERMINATE: TerminateNode.resource}


@dataclass(frozen=True)
class Order:
    """A request that a provider reboot or terminate one node's machine."""

    action: Action
    node_name: str
    by: str
    """Who asks: an operation's title, such as RebootNode/xid-79, or "another janitor"."""
    deadline: datetime | None = None
    uid: str | None = None
    force: bool = False
    override_guards: str = ""

    @property
    def operation_name(self) -> str:
        """The name of the operation that asks, or "" if `by` is not an operation's title."""
        return self.by.partition("/")[2]


class Provider(Protocol):
    """Reboots and terminates machines. Either method may raise NotYetError or FailedError."""

    async def send(self, order: Order) -> str:
        """Start carrying out the order, and return the request's id."""

    async def reboot_wait(self, node_name: str, request_id: str) -> str | None:
        """Return what the reboot still waits for, or None once it has succeeded."""


class SlotProvider:
    """The provider for nodes that have a slot. A request's id is the bootID that it ends."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        # Orders are checked one at a time, or two machines that can only be woken by each other
        # could both be powered off.
        self._one_at_a_time = asyncio.Lock()

    def find(self, node_name: str) -> SlotView | None:
        """Return the view of the node's slot, or None if it has none or that is being deleted."""
        slot = self._cluster.slot_for(node_name)
        return self._cluster.guarded_view(slot) if slot and not slot.deleting else None

    def require(self, node_name: str) -> SlotView:
        """Return the view of the node's slot, or raise FailedError."""
        if view := self.find(node_name):
            return view
        raise FailedError(
            f"node {node_name} has no slot, and there is no outside provider: "
            "declare a slot with this kubernetesNodeName, or set janitor.config.cspProviderHost"
        )

    def existing_request_id(self, order: Order) -> str | None:
        """Return the order's request id if it is already on a claim, or else None.

        A process may have died between sending an order and recording that. An order with no uid
        matches any order for the same action that is under way.
        """
        if (view := self.find(order.node_name)) is None:
            return None
        for stop in filter(None, (claim.spec.stop for claim in view.claims)):
            if order.uid and stop.uid == order.uid:
                return stop.boot_id
        return None if order.uid else slots.under_way(view, order.action)

    async def send(self, order: Order, off: bool = False) -> str:
        """Put the order on the slot's claim unless it is there, and return its request id.

        `off` says that someone else has already powered the machine off.
        """
        async with self._one_at_a_time:
            if (request_id := self.existing_request_id(order)) is not None:
                return request_id
            view = self.require(order.node_name)
            if view.lock and view.lock.holder_kind != _KINDS[order.action].kind:
                raise NotYetError(f"waiting for {view.lock.holder}, which holds the node's lock")
            slots.check(view, order.action)
            stop = Stop(
                action=order.action,
                by=order.by,
                uid=order.uid,
                boot_id=view.boot_id,
                force=order.force,
                off=off or slots.needs_no_shutdown(view, order.force),
            )
            if order.deadline:
                # Times are stored in whole seconds, and rounding must not end the order early.
                now = self._cluster.clock()
                lasts = timedelta(seconds=math.ceil((order.deadline - now).total_seconds()))
                stop = stop.but(given_at=now, deadline=now + lasts)
            await self._write_stop(view, stop, order.override_guards)
            return stop.boot_id

    async def _write_stop(self, view: SlotView, stop: Stop, override_guards: str) -> None:
        """Write the stop on the slot's live claim, or on a new claim if there is none."""
        claim = view.live_claim
        annotations = dict(claim.annotations) if claim else {}
        overrides = guards.overrides(annotations) | guards.overrides(
            {keys.OVERRIDE_GUARDS: override_guards}
        )
        if override_guards:
            annotations[keys.OVERRIDE_GUARDS] = ",".join(sorted(overrides))
        if not stop.off:
            self._check_guards(view, overrides)
        request = Request(call=stop.action, group=view.slot.group)
        if claim:
            wanted = claim.but(spec=claim.spec.but(stop=stop, request=request))
            await self._cluster.update(claim, wanted.with_metadata(annotations=annotations))
        else:
            await self._cluster.claim(view, request, annotations=annotations, by=stop.by, stop=stop)

    def _check_guards(self, view: SlotView, overrides: set[str]) -> None:
        """Raise if a guard, or the risk of a lockout, keeps the machine on.

        The claim checks all this again while releasing, but a refusal here leaves the machine
        untouched.
        """
        if lockout_reason := lockout.why_needed(self._cluster, view):
            raise FailedError(lockout_reason)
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
        """Cancel the order with this uid.

        A shutdown that has already begun runs its course, and a reboot then still ends in a boot.
        """
        await self._withdraw(node_name, lambda stop: stop.uid == uid)

    async def withdraw_restored(self, node_name: str, by: str, uid: str | None) -> None:
        """Cancel the order that the operation `by` gave before a restore gave it this uid."""
        await self._withdraw(node_name, lambda stop: stop.by == by and stop.uid != uid)

    async def _withdraw(self, node_name: str, matches: Callable[[Stop], bool]) -> None:
        view = self.find(node_name)
        for claim in view.claims if view else ():
            if not claim.final and (stop := claim.stop) and matches(stop):
                spec = claim.spec.but(stop=stop.but(withdrawn=True))
                await self._cluster.update(claim, claim.but(spec=spec))
