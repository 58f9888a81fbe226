"""What may forbid a power pod, up to the moment that it starts."""

from datetime import timedelta

from autoscaler.api.claim import Claim, Direction
from autoscaler.api.reasons import Reason
from autoscaler.controllers import removal
from autoscaler.controllers.machine import Machine
from autoscaler.kube.errors import ApiError
from autoscaler.policy.conditions import Why
from autoscaler.runtime import lifeline

_SOON = timedelta(seconds=2)


def maintenance(m: Machine) -> Why | None:
    if m.view.slot.spec.maintenance:
        return Why(Reason.MAINTENANCE, "no power action is taken while spec.maintenance is true")
    return None


def janitor(m: Machine, claim: Claim) -> Why | None:
    """Why a claim waits that is no part of the janitor's work on its machine."""
    return None if claim.stop or claim.rebooting or not m.view.lock else m.view.janitor_work


def lapsed(m: Machine, claim: Claim) -> Why | None:
    """Why the janitor's order no longer stands. A machine that has gone down is seen off."""
    stop, run = claim.stop, claim.state.shutdown
    if stop is None or (not m.view.reporting and (stop.off or (run and run.attempt > 1))):
        return None
    cause = lifeline.why_needed(m.cluster, m.view)
    if stop.deadline and m.has_come(stop.deadline):
        cause = f"{stop.by} has timed out, or was deleted"
    return Why(Reason.CANCELLED, cause) if cause else None


def objection(m: Machine, claim: Claim, direction: Direction) -> Why | None:
    """By the view of this pass."""
    if direction is Direction.STARTUP:
        return maintenance(m)
    if claim.final and m.view.reporting:
        return Why(Reason.WAITING_FOR_POWER_OFF, "the kubelet is back after all, and is welcome")
    return maintenance(m) or m.view.guarded or lapsed(m, claim)


async def last_objection(m: Machine, claim: Claim, direction: Direction) -> Why | None:
    """Just before the Job is made."""
    if why := objection(m, claim, direction):
        return why
    if direction is Direction.SHUTDOWN and (why := await _uncached_objection(m, claim)):
        m.look_again(_SOON)  # until the caches show it too
        return why
    if problem := m.cluster.cannot_act:
        raise ApiError(0, problem)
    return None


async def _uncached_objection(m: Machine, claim: Claim) -> Why | None:
    if await removal.is_being_removed(m.cluster, claim):
        return Why(Reason.SLOT_REMOVED, "the slot is being removed, so it is not powered off")
    pods = await m.reread_for_shutdown()
    if why := m.view.guarded:
        return why
    if m.view.reporting and not claim.forced and any(pod.is_workload for pod in pods):
        return Why(Reason.DRAINING, "a pod arrived just before the cordon")
    return None
