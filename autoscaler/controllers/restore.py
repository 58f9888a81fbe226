"""Keeps what was over in a backup from happening again. A restore drops every status."""

from autoscaler.api import keys
from autoscaler.api.claim import ClaimPhase
from autoscaler.api.reasons import Reason
from autoscaler.policy import claims
from autoscaler.policy.conditions import StatusReason
from autoscaler.state.cluster import Cluster


async def close_ended_claims(cluster: Cluster, name: str) -> None:
    """Give the slot's restored claims their ends back, and cancel the orders that they carry."""
    for claim in cluster.claims_by_slot[name]:
        if claim.status or keys.PROGRESS not in claim.annotations or claim.live:
            continue
        if claim.final:
            phase, reason = claim.phase, claim.state.reason or ""
            message = f"this claim had ended before, as its annotation {keys.PROGRESS} records"
        else:
            phase, reason = ClaimPhase.COMPLETED, Reason.CANCELLED
            message = "this claim comes from a backup, so its shutdown is not carried out"
        # Without the finalizer, the claim has no follow-up work to do on the machine.
        claim = await cluster.update(claim, claims.without_finalizer(claim))
        if not claim.deleting:
            now, status_reason = cluster.clock(), StatusReason(reason, message)
            ended = claims.reported(claim, status_reason, now, phase=phase, finished_at=now)
            await cluster.update(claim, ended, "status")
