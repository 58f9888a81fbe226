"""On, off and status, the same for every driver: look, command, look again."""

import time
from collections.abc import Collection

from autoscaler.api.power import Outcome, Report, choices_for
from autoscaler.power import Driver, Misconfigured, PowerDriver, PowerError, State, Unanswered, Verb
from autoscaler.power.retry import Stopped, retrying

POLL = 2.0
# For what needs no operating system: a relay, a button held down, a BMC's next reading.
READ_BACK = 15.0
TRANSITION = 30.0

_UP = (State.ON, State.STARTING)
_DOWN = (State.OFF,)
_STEADY = (State.ON, State.OFF)
# Asking again would get the account locked.
_FINAL = (Outcome.BAD_CREDENTIALS, Outcome.UNLICENSED, Outcome.UNTRUSTED)

_ALREADY_ON = Report(outcome=Outcome.ALREADY_ON, message="the machine is on")
_OFF = Report(outcome=Outcome.OFF, message="the machine is off")


def _watch(hardware: PowerDriver, wanted: Collection[State], seconds: float) -> State | None:
    """The last reading, or None if that failed. A BMC often stalls while the power changes."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            state = hardware.state()
        except PowerError as error:
            if error.outcome in _FINAL:
                return None
            state = None
        left = deadline - time.monotonic()
        if state in wanted or left <= 0:
            return state
        time.sleep(min(POLL, left))


def _read_back(hardware: PowerDriver, wanted: Collection[State], seconds: float) -> State | None:
    try:
        return _watch(hardware, wanted, seconds)
    except Stopped:
        # The command is out, and the report has to say so.
        return None


def _steady(hardware: PowerDriver) -> State:
    """The end of a transition in the other direction, during which a BMC takes no command."""
    state = _watch(hardware, _STEADY, TRANSITION)
    if state is None or state not in _STEADY:
        raise PowerError(
            f"the machine has been between on and off for {TRANSITION:.0f}s: "
            "try again later, or look at its console"
        )
    return state


def _command(
    hardware: PowerDriver, verb: Verb, wanted: Collection[State], seconds: float
) -> State | None:
    """Send it to hardware that tells its state, and believe that state over the answer."""
    try:
        retrying(lambda: hardware.send(verb))
    except PowerError as error:
        lost = isinstance(error, Unanswered)
        if lost or error.outcome is Outcome.REFUSED:
            state = _read_back(hardware, wanted, seconds if lost else 0)
            if state in wanted:
                return state
        raise
    return _read_back(hardware, wanted, seconds)


def _blindly(hardware: PowerDriver, verb: Verb) -> Report:
    retrying(lambda: hardware.send(verb))
    return Report(outcome=Outcome.SENT, message=f"the command to {verb.value} was sent")


def on(hardware: PowerDriver) -> Report:
    hardware.check(Verb.START)
    state = retrying(hardware.state)
    if state is None:
        return _blindly(hardware, Verb.START)
    if state is State.STOPPING:
        state = _steady(hardware)
    if state in _UP:
        return _ALREADY_ON
    if _command(hardware, Verb.START, _UP, READ_BACK) in _UP:
        return Report(outcome=Outcome.SWITCHED_ON, message="the machine was switched on")
    return Report(
        outcome=Outcome.SENT,
        message="the command to switch the machine on was taken, but it does not read as on yet: "
        "if it stays off, check its power supply",
    )


def off(hardware: PowerDriver, wait: float, force: bool) -> Report:
    verb = Verb.CUT if force else Verb.SHUT_DOWN
    hardware.check(verb)
    state = retrying(hardware.state)
    if state is None:
        return _blindly(hardware, verb)
    if state is State.STARTING and not force:
        state = _steady(hardware)
    if state is State.STOPPING and not force:
        state = _read_back(hardware, _DOWN, wait)
    elif state is not State.OFF:
        state = _command(hardware, verb, _DOWN, max(wait, READ_BACK) if force else wait)
    if state is State.OFF:
        return _OFF
    seen = "it was not seen to go off" if state is None else "it is still on"
    remedy = "the hardware" if force else "that its operating system obeys the power button"
    message = f"the command to {verb.value} was taken, but {seen}: if it stays on, check {remedy}"
    return Report(outcome=Outcome.STILL_ON, message=message)


def status(hardware: PowerDriver) -> Report:
    state = retrying(hardware.state)
    if state is None:
        raise Misconfigured(
            f"this driver cannot tell whether the machine is on: use {choices_for('state')} "
            "(a Redfish BMC must report PowerState)"
        )
    return _OFF if state is State.OFF else _ALREADY_ON


def switch_bmc(bmc: Driver, action: str) -> str:
    """`power --host`: send at most one command, wait for nothing, and return the line to print."""
    state = "on" if bmc.is_on() else "off"
    if action in ("status", state):
        return state
    if action == "on":
        bmc.switch_on()
        return "powering on"
    bmc.shut_down()
    return "shutting down"
