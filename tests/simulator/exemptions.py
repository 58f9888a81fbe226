"""The cases in which no evidence can tell that a machine is in use, each in terms of the truth.

The judge counts these, and reports no violation. They are the known limits in docs/reliability.md.
"""

from tests.simulator.machine import ITSELF, PERSON, State

FORCED = "a forced request to the janitor"
TOGGLED_UNSEEN = "a toggling startup, on a silent machine that no reader showed on"
STARTED_AFTER_READING = "it was started after the last reading, which showed it off"
STARTED_UNSEEN = "a person started a known sleeper, no reader showed it, and it was shut down"
STARTED_IN_RELEASE = "a person restarted it during its release, and no reader showed the gap"
NO_OPERATOR = "a waiting pod started while no operator was there to withdraw it"
SUSPENDED = "it was suspended by hand with its pods, and read as off"
RELAY_LEFT_ON = "it went off by other hands behind a plug with no meter, so a person had to help"

# The time from a kubelet's first report until a withdrawn pod can no longer start.
_WITHDRAWAL_SECONDS = 2


def for_stop(judge, machine, how, pod):
    """Return why nothing could have kept this pod from stopping the machine, or None."""
    history = judge.claims.get(pod.claim)
    _, harm_when_made = judge.jobs.get(pod.job, (None, "unknown"))
    own_looks = [look for look in judge.looks[machine.name] if look.at >= pod.started_at]
    if not (pod.operator_was_there or harm_when_made or any(look.shown for look in own_looks)):
        return NO_OPERATOR
    if machine.state is State.SUSPENDED and machine.boot.stopped_by == PERSON:
        return SUSPENDED if _last_shown(own_looks) is False else None
    if _started_after(machine, own_looks):
        return STARTED_AFTER_READING
    if history is None:
        return None
    if pod.type == "startup":
        return _for_toggle(machine, pod, history.looks_before_startup)
    if machine.workloads or machine.volumes or machine.boot.reported:
        return None
    if history.release_began_at:
        return _for_release(judge, machine, how, history, own_looks)
    return _for_missed_deadline(machine, how, history)


def for_relay_left_on(judge, machine):
    """Return why the operator could not know to cut this machine's plug, or None."""
    by_other_hands = not machine.boots or machine.boot.stopped_by in (PERSON, ITSELF)
    return RELAY_LEFT_ON if by_other_hands else None


def _last_shown(looks):
    return next((look.shown for look in reversed(looks) if look.shown is not None), None)


def _started_after(machine, looks):
    """Return whether the last reading showed the machine off, and it has started since."""
    last = next((look for look in reversed(looks) if look.shown is not None), None)
    return last is not None and last.shown is False and last.at <= machine.boot.began_at


def _for_toggle(machine, pod, looks):
    since = machine.reporting_since
    if since is not None and since < pod.started_at - _WITHDRAWAL_SECONDS:
        return None
    if _started_after(machine, looks):
        return STARTED_AFTER_READING
    looked_in_vain = looks and _last_shown(looks) is None
    return TOGGLED_UNSEEN if looked_in_vain or not machine.wiring.has_reader else None


def _for_release(judge, machine, how, history, own_looks):
    looks = [look for look in judge.looks[machine.name] if look.at >= history.release_began_at]
    gap_was_seen = any(look.shown is False for look in looks)
    plug_saw_it = how == "cut" and not machine.relay and _last_shown(own_looks)
    restarted = machine.boot.started_by == PERSON
    return STARTED_IN_RELEASE if restarted and not (gap_was_seen or plug_saw_it) else None


def _for_missed_deadline(machine, how, history):
    looks = history.looks_before_startup
    if _started_after(machine, looks):
        return STARTED_AFTER_READING
    unseen = _last_shown(looks) is None and (looks or not machine.wiring.has_reader)
    return STARTED_UNSEEN if unseen and history.was_known_off and how != "cut" else None
