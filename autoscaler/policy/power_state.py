"""Derives `status.power`: what is known of a machine's power, and what showed it."""

from datetime import datetime

from autoscaler.api.claim import Claim, PowerRun, RunState
from autoscaler.api.power import Reading, Source
from autoscaler.api.reasons import Reason
from autoscaler.api.slot import KnownState, PowerStatus
from autoscaler.policy import node_marks, power_jobs
from autoscaler.policy.slot_view import SlotView

_RELEASED = PowerStatus(state=KnownState.OFF, source=Source.RELEASE)


def power_status(view: SlotView, now: datetime) -> PowerStatus:
    """Return the slot's `status.power`, from the one before and from what the view shows."""
    before = _stored(view)
    latest = _while_reporting(view, before) if view.reporting else _while_silent(view, before)
    return latest.but(since=before.since if latest.state is before.state and before.since else now)


def describe(reading: Reading) -> str:
    """Return a reading as a clause, such as "the meter reads it as off (0.6 W)"."""
    if reading.source is Source.SSH:
        return "its SSH port answers"
    reader = "the meter" if reading.source is Source.METER else f"the {reading.source} driver"
    watts = "" if reading.watts is None else f" ({reading.watts:g} W)"
    return f"{reader} reads it as {'on' if reading.is_on else 'off'}{watts}"


def _stored(view: SlotView) -> PowerStatus:
    """Return the stored status. A slot that has none yet is known off by its last claim."""
    status, last = view.slot.status, view.last_claim
    if status and status.power is None and last and last.reason == Reason.POWERED_OFF:
        # A claim without this time ended without a shutdown, on a machine that was presumed off.
        return _RELEASED.but(since=last.finished_at) if last.released_at else view.slot.power
    return view.slot.power


def _from_reading(reading: Reading) -> PowerStatus:
    state = KnownState.ON if reading.is_on else KnownState.OFF
    return PowerStatus(state=state, source=reading.source, watts=reading.watts)


def _while_reporting(view: SlotView, before: PowerStatus) -> PowerStatus:
    watts = before.watts if before.state is KnownState.ON else None
    startup = view.live_claim.state.startup if view.live_claim else None
    if watts is None and startup and startup.reading and startup.reading.is_on:
        watts = startup.reading.watts
    return PowerStatus(state=KnownState.ON, source=Source.KUBELET, watts=watts)


def _latest_run(claim: Claim) -> PowerRun | None:
    """Return the claim's latest run that may have read or changed the silent machine's power."""
    state = claim.state
    if state.shutdown and power_jobs.was_delivered(state.shutdown):
        return state.shutdown
    if state.startup and power_jobs.was_delivered(state.startup) and not state.returned_at:
        return state.startup
    return claim.present_look


def _while_silent(view: SlotView, before: PowerStatus) -> PowerStatus:
    claim = view.acting_claim
    run = _latest_run(claim) if claim else None
    same_boot = run and (view.node is None or run.boot_id in (None, view.boot_id))
    reading = run.reading if run and same_boot else None
    commanded = claim and run and run is not claim.state.look
    if claim and commanded and claim.state.reason == Reason.POWERED_OFF:
        return _from_reading(reading) if reading and not reading.is_on else _RELEASED
    if reading:
        return _from_reading(reading)

    if before.state is KnownState.UNKNOWN and before.source:
        return before
    returned = claim and claim.state.returned_at
    if returned or before.source is Source.KUBELET:
        announced = claim and claim.state.reason == Reason.SHUT_DOWN_BY_HAND
        if announced or view.stopping_since:
            return PowerStatus(source=Source.ANNOUNCEMENT)
        return PowerStatus(source=Source.SILENCE if returned else None)
    booted = view.node and node_marks.booted_while_parked(view.node)
    sent = commanded and run and run.state not in (RunState.REQUESTED, RunState.WAITING)
    return PowerStatus() if booted or sent else before
