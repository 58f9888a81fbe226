"""Why a pod with ResourceClaims wakes a machine, or none."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from autoscaler.api.dra import Alternative, ResourceClaim
from autoscaler.console import explain
from autoscaler.console.explain import Explanation, GroupVerdict
from autoscaler.policy.node_group import NodeGroup
from autoscaler.policy.slot_view import SlotView
from autoscaler.waker.policy import fit, waking
from autoscaler.waker.policy.dra.allocator import Outcome
from autoscaler.waker.policy.dra.planner import Facts, Planner
from autoscaler.waker.policy.fit import CandidateNode, PodRequirements


def _asked(asked: Alternative) -> str:
    count = "all" if asked.allocation_mode == "All" else asked.count
    tests = " and ".join(" ".join(selector.expression.split()) for selector in asked.selectors)
    return f"{count} of {asked.device_class_name}" + (f" where {tests}" if tests else "")


def _claims(demand: PodRequirements, facts: Facts) -> Iterator[str]:
    for entry, name in demand.pod.device_claims.items():
        claim = facts.claims.get(name or "")
        if name is None:
            yield f"its claim {entry} has not been made yet: check its ResourceClaimTemplate"
        elif claim is None or claim.deleting:
            yield f"there is no ResourceClaim {name}" + (
                ", as it is being deleted" if claim else ""
            )
        elif claim.allocation:
            held = ", ".join(f"{r.pool}/{r.device}" for r in claim.allocation.results)
            yield f"claim {claim.name} is allocated: {held or 'no device'}"
        else:
            for request in claim.devices.requests:
                wishes = ", or else ".join(map(_asked, request.alternatives))
                yield f"claim {claim.name}, request {request.name}: {wishes}"
            for rule in claim.devices.constraints:
                how = "one" if rule.match_attribute else "distinct"
                attribute = rule.match_attribute or rule.distinct_attribute
                among = ", ".join(rule.requests) or "all requests"
                yield f"claim {claim.name}: {how} {attribute} for {among}"


def _slot(
    demand: PodRequirements, claims: Sequence[ResourceClaim], planner: Planner, view: SlotView
) -> tuple[bool, str]:
    offer = CandidateNode.of_slot(view)
    if found := fit.obstacles(demand, offer, unknown_fits=True):
        return False, found[0].text
    if (verdict := planner.verdict(claims, view, offer)).outcome is not Outcome.FITS:
        return False, verdict.why
    if view.live_claim or view.up:
        return True, "it has the devices, and is on or on its way"
    if refusal := waking.refusal(view, demand, offer):
        return False, f"it has the devices, but {refusal}"
    return True, "it has the devices"


def pod(
    demand: PodRequirements, facts: Facts, pools: Sequence[NodeGroup], now: datetime
) -> Explanation:
    said = (f"the scheduler says: {c.message}" for c in demand.pod.status.conditions if c.message)
    reasons = (*_claims(demand, facts), *said)
    planner = Planner(facts, waking.Candidates(lambda: pools).slots, now)
    if waking.skip_reason(demand.pod):
        return explain.pod(demand, pools, now).but(reasons=reasons)
    subject = f"pod {demand.pod.full_name}"
    if (claims := planner.claims_of(demand.pod)) is None:
        return Explanation(summary=f"{subject} wakes no machine: it lacks a claim", reasons=reasons)

    groups = []
    for pool in pools:
        told = {view.slot.name: _slot(demand, claims, planner, view) for view in pool.members}
        lines = tuple(f"slot {name}: {why}" for name, (_, why) in told.items())
        can_take = any(can for can, _ in told.values())
        groups.append(
            GroupVerdict(name=pool.name, can_take=can_take, reasons=lines or ("it has no slots",))
        )
    match planner.plan(demand):
        case waking.Wake(view):
            summary = f"needs the devices of slot {view.slot.name}, which is about to be woken"
        case waking.Await(view):
            summary = f"waits for the devices of slot {view.slot.name}, which is being woken"
        case waking.Decline(message):
            summary = f"wakes no machine: {message}"
        case _:
            summary = "wakes no machine: none that it may run on is asleep"
    return Explanation(summary=f"{subject} {summary}", reasons=reasons, groups=tuple(groups))
