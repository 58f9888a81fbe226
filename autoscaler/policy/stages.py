"""The stages of a machine's life. A stage is derived from the claim, and is never stored."""

from enum import Enum

from autoscaler.api.claim import Claim, ClaimPhase


class Stage(Enum):
    """Where a machine is in its life. Each value is the stage's name in the docs."""

    UNCLAIMED = "unclaimed"
    LAUNCHING = "launching"
    BOOTING = "booting"
    READINESS_GATE = "readiness gate"
    IN_SERVICE = "in service"
    RELEASING = "releasing"
    FINALIZING = "finalizing"


def stage_of(claim: Claim | None) -> Stage:
    """Return the stage of a slot whose acting claim (`SlotView.acting_claim`) is `claim`."""
    if claim is None:
        return Stage.UNCLAIMED
    if claim.final:
        return Stage.FINALIZING
    if not claim.live:
        return Stage.RELEASING
    if claim.phase is ClaimPhase.PENDING:
        return Stage.LAUNCHING
    if claim.phase is ClaimPhase.READY:
        return Stage.IN_SERVICE
    return Stage.READINESS_GATE if claim.state.returned_at else Stage.BOOTING
