"""The actions on, off and status. Each reads the state, sends a command, and reads it again."""

import time
from collections.abc import Collection

from autoscaler.api.power import Outcome, Report, choices_for
from autoscaler.power import Driver, Misconfigured, PowerDriver, PowerError, State, Unanswered, Verb
from autoscaler.power.retry import Stopped, retrying

POLL = 2.0
# The seconds to wait for a change that needs no operating system, such as a relay that switches,
# a button that is held down, or a BMC's next reading.
READ_BACK = 15.0
TRANSITION = 30.0

_UP = (State.ON, State.STARTING)
_DOWN = (State.OFF,)
_STEADY = (State.ON, State.OFF)
# After these outcomes, asking again could get the account locked.
_NEVER_RETRIED = (Outcome.BAD_CREDENTIALS, Outcome.UNLICENSED, Outcome.UNTRUSTED)

_ALREADY_ON = Report(outcome=Outcome.ALREADY_ON, message="the machine is on")
_OFF = Report(outcome=Outcome.OFF, message="the machine is off")


def _poll_state(driver: PowerDriver, wanted: Collection[State], seconds: float) -> State | None:
    """Read the state until it is a wanted one or the time is up, and return the last reading.

    Return None if that reading failed. Failures do not end the wait, because a BMC often stalls
    while the power changes.
    """
    deadline = time.monotonic() + seconds
    while True:
        try:
            state = driver.state()
        except PowerError as error:
            if error.outcome in _NEVER_RETRIED:
                return None
            state = None
        left = deadline - time.monotonic()
        if state in wanted or left <= 0:
            return state
        time.sleep(min(POLL, left))


def _read_back(driver: PowerDriver, wanted: Collection[State], seconds: float) -> State | None:
    try:
        return _poll_state(driver, wanted, seconds)
    except Stopped:
        # The pod is being stopped, but the report must still say that the command was sent.
        return None


def _wait_until_steady(driver: PowerDriver) -> State:
    """Wait until the machine is fully on or off, since a BMC accepts no command in between."""
    state = _poll_state(driver, _STEADY, TRANSITION)
    if state is None or state not in _STEADY:
        raise PowerError(
            f"the machine has been between on and off for {TRANSITION:.0f}s: "
            "try again later, or look at its console"
        )
    return state


def _send_and_read_back(
    driver: PowerDriver, verb: Verb, wanted: Collection[State], seconds: float
) -> State | None:
    """Send a command, and return the state that follows.

    If the machine reaches a wanted state, a refusal or a lost answer does not count as an error.
    """
    try:
        retrying(lambda: driver.send(verb))
    except PowerError as error:
        unanswered = isinstance(error, Unanswered)
        if unanswered or error.outcome is Outcome.REFUSED:
            state = _read_back(driver, wanted, seconds if unanswered else 0)
            if state in wanted:
                return state
        raise
    return _read_back(driver, wanted, seconds)


def _send_unchecked(driver: PowerDriver, verb: Verb) -> Report:
    """Send a command to hardware that does not report its state."""
    retrying(lambda: driver.send(verb))
    return Report(outcome=Outcome.SENT, message=f"the command to {verb.value} was sent")


def on(driver: PowerDriver) -> Report:
    """Switch the machine on, unless it is on already."""
    driver.check(Verb.START)
    state = retrying(driver.state)
    if state is None:
        return _send_unchecked(driver, Verb.START)
    if state is State.STOPPING:
        state = _wait_until_steady(driver)
    if state in _UP:
        return _ALREADY_ON
    if _send_and_read_back(driver, Verb.START, _UP, READ_BACK) in _UP:
        return Report(outcome=Outcome.SWITCHED_ON, message="the machine was switched on")
    return Report(
        outcome=Outcome.SENT,
        message="the command to switch the machine on was accepted, but it does not read as on "
        "yet: if it stays off, check its power supply",
    )


def off(driver: PowerDriver, wait: float, force: bool) -> Report:
    """Shut the machine down or, with `force`, cut its power, unless it is off already.

    `wait` is how many seconds to wait for the hardware to report that it is off.
    """
    verb = Verb.CUT if force else Verb.SHUT_DOWN
    driver.check(verb)
    state = retrying(driver.state)
    if state is None:
        return _send_unchecked(driver, verb)
    if state is State.STARTING and not force:
        state = _wait_until_steady(driver)
    if state is State.STOPPING and not force:
        state = _read_back(driver, _DOWN, wait)
    elif state is not State.OFF:
        state = _send_and_read_back(driver, verb, _DOWN, max(wait, READ_BACK) if force else wait)
    if state is State.OFF:
        return _OFF
    observation = "it was not seen to go off" if state is None else "it is still on"
    remedy = "the hardware" if force else "that its operating system obeys the power button"
    message = (
        f"the command to {verb.value} was accepted, but {observation}: "
        f"if it stays on, check {remedy}"
    )
    return Report(outcome=Outcome.STILL_ON, message=message)


def status(driver: PowerDriver) -> Report:
    """Report whether the machine is on. Raise Misconfigured if the driver cannot read that."""
    state = retrying(driver.state)
    if state is None:
        raise Misconfigured(
            f"this driver cannot tell whether the machine is on: use {choices_for('state')} "
            "(a Redfish BMC must report PowerState)"
        )
    return _OFF if state is State.OFF else _ALREADY_ON


def switch_bmc(bmc: Driver, action: str) -> str:
    """Send at most one command for `power --host`, and return the line to print at once."""
    state = "on" if bmc.is_on() else "off"
    if action in ("status", state):
        return state
    if action == "on":
        bmc.switch_on()
        return "powering on"
    bmc.shut_down()
    return "shutting down"
