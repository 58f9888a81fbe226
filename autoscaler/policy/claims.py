"""Claims as they are made and written, and the deadlines and back-offs that go with them."""

import json
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import count
from typing import Any

from autoscaler.api import keys
from autoscaler.api.claim import Call, Claim, ClaimPhase, ClaimSpec, Request, SlotRef, Stop
from autoscaler.api.meta import Metadata, Truth
from autoscaler.api.reasons import Reason
from autoscaler.api.slot import Slot
from autoscaler.policy.conditions import StatusReason, conditions
from autoscaler.policy.slot_view import SlotView

AUTOSCALER = "cluster-autoscaler"

TAKEN = "already has the live claim"
"""In admission's refusal of a second one, which the provider takes for a lost race."""


MOST_WAKES = 3
"""Of one slot for one pod. A pod that has not run by then is stuck on something else."""


def sequence(view: SlotView) -> int:
    """The highest number that a claim of this slot has had."""
    numbers = [view.slot.status.claim_sequence if view.slot.status else 0]
    for claim in view.claims:
        slot, _, number = claim.name.rpartition("-")
        if slot == view.slot.name and number.isdigit() and len(number) < 10:
            numbers.append(int(number))
    return max(numbers)


def attach(claim: Claim, slot: Slot) -> Claim:
    """The claim with its labels, its owner and our finalizer."""
    meta = claim.metadata
    owned = any(owner.uid == slot.metadata.uid for owner in meta.owner_references)
    return claim.with_metadata(
        labels={**meta.labels, keys.GROUP: slot.group, keys.NODE_SLOT: slot.name},
        owner_references=meta.owner_references + (() if owned else (slot.as_owner(),)),
        finalizers=meta.finalizers + (() if claim.has_finalizer else (keys.CLAIM_FINALIZER,)),
    )


def new_claim(
    view: SlotView,
    request: Request,
    now: datetime,
    taken: Callable[[str], object],
    hold_until: datetime | None = None,
    annotations: dict[str, str] | None = None,
    by: str = keys.APP,
    stop: Stop | None = None,
) -> Claim:
    """Whoever sees the same slot picks the same name, so two askers cannot both get it."""
    slot = view.slot
    names = (f"{slot.name}-{number}" for number in count(sequence(view) + 1))
    bought = request.call == Call.INCREASE_SIZE
    claim = Claim(
        metadata=Metadata(
            name=next(name for name in names if not taken(name)),
            namespace=slot.metadata.namespace,
            annotations=annotations or {},
        ),
        spec=ClaimSpec(
            slot_ref=SlotRef(name=slot.name),
            request=request.but(group=slot.group),
            requested_by=AUTOSCALER if bought else by,
            requested_at=now,
            deadline_at=now + view.settings.provision_time if bought else None,
            hold_until=hold_until,
            stop=stop,
        ),
    )
    return attach(claim, slot)


def reported(claim: Claim, why: StatusReason, now: datetime, **changes: Any) -> Claim:
    """The claim with these changes to its status, and `why` in its Ready condition."""
    status = claim.state.but(**changes)
    # How a claim ended stays on record, whatever it still has to wait for.
    status = status.but(reason=status.reason if claim.final else why.reason)
    truth: Truth = "Unknown"
    if not claim.live or status.phase not in (ClaimPhase.PENDING, ClaimPhase.BOOTING):
        truth = "True" if why.reason == Reason.IN_SERVICE else "False"
    return claim.but(
        status=status.but(
            observed_generation=claim.metadata.generation,
            conditions=conditions(claim, claim.status, now, (truth, why)),
        )
    )


def without_finalizer(claim: Claim) -> Claim:
    others = tuple(f for f in claim.metadata.finalizers if f != keys.CLAIM_FINALIZER)
    return claim.with_metadata(finalizers=others)


def boot_deadline(view: SlotView, claim: Claim, now: datetime) -> datetime:
    allowed = claim.spec.max_node_provision_time or view.settings.provision_time
    return claim.spec.deadline_at or (claim.state.started_at or now) + allowed


def expiry(claim: Claim, now: datetime) -> datetime:
    """When a final claim is deleted."""
    kept = timedelta(seconds=claim.spec.ttl_seconds_after_finished)
    return (claim.state.finished_at or now) + kept


def _doubling(times: int, first: timedelta, longest: timedelta) -> timedelta:
    return min(first * (1 << min(max(times - 1, 0), 16)), longest)


def set_aside_for(failed_boots: int) -> timedelta:
    return _doubling(failed_boots, timedelta(minutes=5), timedelta(hours=6))


def hold_after(refused_shutdowns: int) -> timedelta:
    return _doubling(refused_shutdowns, timedelta(minutes=10), timedelta(hours=24))


def read_tally(claim: Claim) -> dict[str, int] | None:
    with suppress(KeyError, ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        counts = json.loads(claim.annotations[keys.POD_WAKES])
        return {pod: min(abs(int(count)), MOST_WAKES) for pod, count in counts.items()}
    return None
