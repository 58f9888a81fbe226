"""Decides whether a slot may be rebooted or terminated, and reads the outcome from its claims."""

from autoscaler.api.claim import Action, Claim, ClaimPhase, Direction
from autoscaler.api.janitor import FORCE_WHEN_SILENT
from autoscaler.api.reasons import Reason
from autoscaler.api.slot import Health, KnownState, SlotPhase
from autoscaler.policy import power_drivers
from autoscaler.policy.slot_view import SlotView


class NotYetError(Exception):
    """The request cannot be carried out now, but may succeed if it is tried again."""


class FailedError(Exception):
    """The request has failed, and trying it again will not help."""


def busy_reason(view: SlotView) -> str | None:
    """Return why the janitor must wait for a scale-up or scale-down of the slot, or None."""
    name, status = view.slot.name, view.slot.status
    if claim := view.acting_claim:
        if claim.live and claim.phase is ClaimPhase.READY and not view.parked:
            return None
        return f"waiting for claim {claim.name}, which is waking slot {name} or putting it to sleep"
    stopping = view.stopping_since or view.active_job(Direction.SHUTDOWN)
    if view.reporting or stopping or status is None or status.phase is not SlotPhase.OFF:
        return f"waiting until it is clear whether slot {name} is on or off"
    return None


def asleep(view: SlotView) -> bool:
    """Return whether the machine is known or presumed to be asleep.

    A lost machine is not, since it may be on and hung. Nor is one that was read as on.
    """
    lost = view.slot.status is not None and view.slot.status.health is Health.LOST
    read_on = view.slot.power.state is KnownState.ON
    return not (view.acting_claim or view.reporting or lost or read_on)


def needs_no_shutdown(view: SlotView, force: bool) -> bool:
    """Return whether an order is carried out with no power command, as its machine is asleep.

    If that is only presumed, a forced order makes sure with a cut, where the slot allows one. It
    gets no other shutdown, since one that presses a button would switch a sleeping machine on.
    """
    presumed = view.slot.power.state is not KnownState.OFF
    return asleep(view) and not (force and presumed and power_drivers.cutter(view.slot.spec.power))


def forces_for_another_janitor(view: SlotView) -> bool:
    """Return whether an order from the provider's protocol, which has no `force`, is forced.

    Raises FailedError for a silent machine that may be on, unless its slot consents. The caller
    would otherwise take that silence for the success of a termination.
    """
    if view.reporting or asleep(view) or view.slot.power.state is KnownState.OFF:
        return False
    if view.slot.annotations.get(FORCE_WHEN_SILENT) == "true":
        return True
    raise FailedError(
        f"the kubelet of {view.slot.node_name} is silent, so the machine cannot be drained and may "
        f"still run pods: to have it switched off anyway, annotate slot {view.slot.name} with "
        f"{FORCE_WHEN_SILENT}=true"
    )


def check(view: SlotView, action: Action) -> None:
    """Raise unless the slot may be given this order now, by us or by an outside provider."""
    name = view.slot.name
    if view.slot.spec.maintenance:
        raise FailedError(f"slot {name} is in maintenance: set its spec.maintenance to false first")
    if wait := busy_reason(view):
        raise NotYetError(wait)
    if action is Action.REBOOT and asleep(view):
        raise FailedError(
            f"the machine of slot {name} is asleep, and is not woken just to be rebooted: "
            "it will boot anyway when it is next woken"
        )


def _failure(view: SlotView, claims: list[Claim], otherwise: str) -> FailedError:
    """Return the error of the claim that finished last, or `otherwise` if it had none."""
    ended = [(c.state.finished_at, c.seniority, c) for c in claims if c.state.finished_at]
    last = max(ended, key=lambda entry: entry[:2])[2] if ended else None
    if last is None or last.state.reason == Reason.POWERED_OFF:
        return FailedError(otherwise)
    message = f"claim {last.name}: {last.state.reason}: {last.ending}"
    if last.state.reason == Reason.MACHINE_GONE and not power_drivers.cutter(view.slot.spec.power):
        message += "; to reset a hung machine, its slot needs spec.power.allowPowerCut"
    return FailedError(message)


def _progress(claim: Claim) -> str:
    return f"claim {claim.name}: {claim.message or 'about to begin'}"


def reboot_wait(view: SlotView, old_boot: str) -> str | None:
    """Return what the reboot from bootID `old_boot` waits for, or None once it has succeeded.

    This raises FailedError if the reboot has failed.
    """
    claim, node = view.acting_claim, view.node
    if claim and claim.rebooting:
        return _progress(claim)
    if node and node.reporting and view.boot_id not in ("", old_boot):
        if claim is None:
            return f"waiting for node {node.name} to get a new claim"
        if claim.live:
            done = claim.phase is ClaimPhase.READY and node.ready and not view.parked
            return None if done else _progress(claim)
    # A reboot takes two claims: one powers the machine off, and its replacement powers it on.
    reboot_claims = [claim for claim in view.claims if claim.rebooted_boot == old_boot]
    if claim and claim.live and claim in reboot_claims:
        if view.parked or not view.reporting:
            return _progress(claim)
        raise FailedError("the kubelet is back with its old bootID, so the machine did not reboot")
    raise _failure(view, reboot_claims, "the reboot is no longer under way: its claim was deleted")


def terminating(view: SlotView) -> list[Claim]:
    """Return the slot's claims that carry an order to terminate."""
    return [c for c in view.claims if c.stop and c.stop.action is Action.TERMINATE]


def under_way(view: SlotView, action: Action) -> str | None:
    """Return the bootID on which such an order is being carried out, or None.

    A termination still counts after it has succeeded, for as long as its claim exists.
    """
    if action is Action.REBOOT:
        return next((claim.rebooted_boot for claim in view.claims if claim.rebooting), None)
    stops = (c.stop for c in terminating(view) if c.terminated or not c.final)
    return next((stop.boot_id for stop in stops if stop), None)


def termination_wait(view: SlotView) -> str | None:
    """Return what the termination waits for, or None once it has succeeded.

    This raises FailedError if the termination has failed.
    """
    termination_claims = terminating(view)
    if (
        (claim := view.acting_claim)
        and claim in termination_claims
        and (claim.terminated or not claim.final)
    ):
        return _progress(claim)
    if view.terminated:
        return "waiting for the Node to be deleted" if view.node else None
    raise _failure(view, termination_claims, "no termination is under way: its claim was deleted")
