"""Which machine to wake for a pod's ResourceClaims.

cluster-autoscaler's protocol cannot carry devices, so these pods are all ours. They are planned
oldest first, and each books its share of a machine, so that the next sees what is left.
"""

import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from autoscaler.api.dra import ResourceClaim, ResourceSlice, Selector
from autoscaler.api.meta import Json
from autoscaler.api.scalars import amount
from autoscaler.api.scheduling import NodeSelector, PendingPod
from autoscaler.policy import claims
from autoscaler.policy.devices import pools
from autoscaler.policy.slot_view import SlotView
from autoscaler.policy.template import some_of
from autoscaler.waker.policy import fit, waking
from autoscaler.waker.policy.dra import allocator
from autoscaler.waker.policy.dra.allocator import Outcome, Stock, Verdict
from autoscaler.waker.policy.fit import CandidateNode, PodRequirements
from autoscaler.waker.policy.waking import Await, Decline, Plan, Wake

Machine = tuple[SlotView, CandidateNode]
Memo = dict[str, tuple[Stock, dict[tuple[str, ...], Verdict]]]
"""For each slot, the verdicts that hold while its stock stays the same."""

_MOST_TIMEOUTS = 3
_MOST_REASONS = 3


class OutOfTimeError(Exception):
    """This pass has searched enough. The next goes on from its memo."""


@dataclass(frozen=True)
class Facts:
    claims: Mapping[str, ResourceClaim]
    """All of the cluster's, by namespace and name."""
    classes: Mapping[str, Sequence[Selector]]
    shared: Sequence[ResourceSlice] = ()
    """The slices that belong to no one node."""
    busy: Collection[str] = ()
    """The nodes that run a workload."""


@dataclass
class _Booking:
    claims: dict[str, ResourceClaim] = field(default_factory=dict)
    requests: Counter[str] = field(default_factory=Counter)


class Planner:
    """One pass. It reads nothing that changes, so it can run in a thread."""

    def __init__(
        self,
        facts: Facts,
        machines: Sequence[Machine],
        now: datetime,
        memo: Memo | None = None,
        seconds: float = float("inf"),
    ) -> None:
        """`seconds` is the processor time that its searches may take together."""
        self._facts = facts
        self._machines = machines
        self._now = now
        self._seconds_left = seconds
        self._earlier = memo or {}
        self.memo: Memo = {}
        self._bookings: dict[str, _Booking] = {}
        self._booked_on: dict[str, str] = {}
        self._fingerprints: dict[str, str] = {}
        self._taken = {
            (result.driver, result.pool, result.device)
            for claim in facts.claims.values()
            for result in (claim.allocation.results if claim.allocation else ())
            if not result.admin_access
        }

    def claims_of(self, pod: PendingPod) -> list[ResourceClaim] | None:
        """None while one of them does not exist."""
        found = [self._facts.claims.get(name or "") for name in pod.device_claims.values()]
        present = [claim for claim in found if claim and not claim.deleting]
        return present if len(present) == len(found) else None

    def problems(self, claims: Sequence[ResourceClaim]) -> list[str]:
        return [
            f"claim {claim.name}: {problem}"
            for claim in claims
            if not claim.allocation
            for problem in allocator.unsupported(claim.devices, self._facts.classes)
        ]

    # One machine.

    def _stock(self, view: SlotView, offer: CandidateNode) -> Stock:
        def in_reach(found: ResourceSlice, device: Json) -> bool:
            where = device if found.spec.get("perDeviceNodeSelection") else found.spec
            if selector := where.get("nodeSelector"):
                return fit.selects(NodeSelector.model_validate(selector), offer)
            return where.get("allNodes") or where.get("nodeName") == offer.name

        known = view.slot.inventory
        devices = [device for device in known.devices if not device.missing] if known else []
        their_pools = list(known.device_pools) if known else []
        for pool, more in pools.complete(self._facts.shared, wanted=in_reach).values():
            their_pools.append(pool)
            devices += more
        return Stock(devices, their_pools, {d.id for d in devices if d.id in self._taken})

    def _fingerprint(self, claim: ResourceClaim) -> str:
        """All that a verdict depends on, and the same for the claims of one template."""
        if claim.full_name not in self._fingerprints:
            asked = (a for request in claim.devices.requests for a in request.alternatives)
            classes = [self._facts.classes.get(a.device_class_name) for a in asked]
            self._fingerprints[claim.full_name] = repr((claim.devices, classes))
        return self._fingerprints[claim.full_name]

    def verdict(
        self, claims: Sequence[ResourceClaim], view: SlotView, offer: CandidateNode
    ) -> Verdict:
        """Whether the machine has these devices, beside those that are booked on it."""
        name = view.slot.name
        for claim in claims:
            if not _reaches(claim, offer) or self._booked_on.get(claim.full_name, name) != name:
                return Verdict(Outcome.LACKS, f"claim {claim.name} has its devices on another node")
        booked = self._bookings[name].claims if name in self._bookings else {}
        wanted = booked | {claim.full_name: claim for claim in claims if not claim.allocation}

        if name not in self.memo:
            self.memo[name] = (self._stock(view, offer), {})
            if name in self._earlier and self._earlier[name][0] != self.memo[name][0]:
                del self._earlier[name]
        stock, verdicts = self.memo[name]
        if wanted and not stock.devices:
            return Verdict(Outcome.LACKS, "it has shown no devices; if it has any, wake it once")
        key = tuple(map(self._fingerprint, wanted.values()))
        if key not in verdicts:
            earlier = self._earlier[name][1].get(key) if name in self._earlier else None
            verdicts[key] = earlier or self._search(list(wanted.values()), stock)
        if verdicts[key].outcome is Outcome.LACKS and booked:
            return Verdict(Outcome.LACKS, "older pods wait for its devices")
        return verdicts[key]

    def _search(self, claims: Sequence[ResourceClaim], stock: Stock) -> Verdict:
        if self._seconds_left <= 0:
            raise OutOfTimeError
        began = time.thread_time()
        verdict = allocator.allocate([c.devices for c in claims], self._facts.classes, stock)
        self._seconds_left -= time.thread_time() - began
        return verdict

    def _what_is_left(self, view: SlotView, offer: CandidateNode) -> CandidateNode:
        if (booking := self._bookings.get(view.slot.name)) is None:
            return offer
        left = {
            resource: f"{max(int(amount(size) * 1000) - booking.requests[resource], 0)}m"
            for resource, size in offer.capacity.items()
        }
        return replace(offer, capacity=left)

    # One pod.

    def plan(self, demand: PodRequirements) -> Plan:
        pod = demand.pod
        if waking.skip_reason(pod) or (claims := self.claims_of(pod)) is None:
            return None
        machines = [
            (view, self._what_is_left(view, offer))
            for view, offer in self._machines
            if not any(fit.misplacements(demand, offer))
            and all(_reaches(claim, offer) for claim in claims)
        ]
        if machines and (problems := self.problems(claims)):
            return Decline(f"its claims cannot be evaluated, so nothing is woken: {problems[0]}")
        plan = (
            self._on_its_way(demand, claims, machines)
            or self._woken_in_vain(pod, claims, machines)
            or self._next_to_wake(demand, claims, machines)
        )
        if isinstance(plan, Wake | Await):
            booking = self._bookings.setdefault(name := plan.view.slot.name, _Booking())
            booking.requests += fit.requests_of(pod)
            for claim in claims:
                if not claim.allocation:
                    booking.claims[claim.full_name] = claim
                    self._booked_on[claim.full_name] = name
        return plan

    def _fits(self, claims: Sequence[ResourceClaim], view: SlotView, offer: CandidateNode) -> bool:
        return self.verdict(claims, view, offer).outcome is Outcome.FITS

    def _on_its_way(
        self, demand: PodRequirements, claims: Sequence[ResourceClaim], machines: Sequence[Machine]
    ) -> Await | None:
        # Its own first, or it would take the machine that was woken for a choosier pod.
        for view, offer in sorted(machines, key=lambda m: not _woken_for(demand.pod, m[0])):
            plan = waking.awaited(demand, [(view, offer)], self._now)
            if plan and self._fits(claims, view, offer):
                return plan
        return None

    def _woken_in_vain(
        self, pod: PendingPod, claims: Sequence[ResourceClaim], machines: Sequence[Machine]
    ) -> Decline | None:
        """A pod that is stuck on something else must not switch on one machine after another."""
        for view, offer in machines:
            known = view.slot.inventory
            whole = known and not any(pool.absent for pool in known.device_pools)
            usable = view.live_claim and view.node and view.node.ready and not view.foreign_cordon
            idle = usable and offer.name not in self._facts.busy
            spare = idle and view.slot.name not in self._bookings
            if whole and spare and _woken_for(pod, view) and self._fits(claims, view, offer):
                return Decline(
                    f"no further slot is woken: slot {view.slot.name} was woken for it, has its "
                    "devices and stands idle, so see the scheduler's message"
                )
        return None

    def _next_to_wake(
        self, demand: PodRequirements, claims: Sequence[ResourceClaim], machines: Sequence[Machine]
    ) -> Plan:
        unfit: dict[Verdict, list[str]] = {}

        def suitable() -> Iterator[Machine]:
            for view, offer in sorted(machines, key=lambda m: m[0].slot.name not in self._bookings):
                if view.live_claim or view.up:
                    continue
                if (verdict := self.verdict(claims, view, offer)).outcome is Outcome.FITS:
                    yield view, offer
                    continue
                unfit.setdefault(verdict, []).append(view.slot.name)
                if len(unfit.get(allocator.TOO_HARD, ())) == _MOST_TIMEOUTS:
                    return

        if (plan := waking.next_to_wake(demand, suitable())) or not unfit:
            return plan
        told = [
            f"{some_of(sorted(unfit[verdict]))}: {verdict.why}"
            for verdict in sorted(unfit, key=lambda v: (v.outcome is not Outcome.UNKNOWN, v.why))
        ]
        sure = all(verdict.outcome is Outcome.LACKS for verdict in unfit)
        head = "no sleeping slot has its devices" if sure else "its claims cannot be evaluated"
        return Decline(f"{head}. On {'. On '.join(told[:_MOST_REASONS])}")


def _reaches(claim: ResourceClaim, offer: CandidateNode) -> bool:
    where = claim.allocation.node_selector if claim.allocation else None
    return where is None or fit.selects(where, offer)


def _woken_for(pod: PendingPod, view: SlotView) -> bool:
    tally = claims.read_tally(view.live_claim) if view.live_claim else None
    return waking.tag(pod) in (tally or ())
