"""Whether a machine is off. An exit code only says that a command ran."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto

from autoscaler.api.claim import PowerRun, RunState
from autoscaler.api.group import GroupSpec
from autoscaler.api.power import Driver, Outcome
from autoscaler.api.slot import SlotSpec
from autoscaler.policy import power_drivers
from autoscaler.policy.power_jobs import MOST_ATTEMPTS

# Kubernetes takes about 50 seconds to notice that a kubelet is gone.
_UNTIL_NOTICED = timedelta(minutes=2)


class Verdict(Enum):
    OFF = auto()
    RETRY = auto()
    REFUSED = auto()
    BOOTED_AGAIN = auto()
    """It did stop. Whoever started it since wants it on."""
    UNCONFIRMED = auto()
    """The kubelet was silent beforehand and the pod failed: nothing says that it is off."""


@dataclass(frozen=True)
class NotBefore:
    moment: datetime


def evaluate_shutdown(
    run: PowerRun,
    ended_at: datetime,
    silent_since: datetime | None,
    boot_id: str,
    settings: GroupSpec,
    now: datetime,
) -> Verdict | NotBefore:
    """What follows from a shutdown pod that has ended."""
    may_retry = run.attempt < MOST_ATTEMPTS and not run.cut
    succeeded = run.state is RunState.SUCCEEDED
    if run.state is RunState.NEVER_STARTED:
        if may_retry:
            return Verdict.RETRY
        return Verdict.UNCONFIRMED if silent_since else Verdict.REFUSED

    if run.outcome is Outcome.STILL_ON:
        # The driver has done the waiting, and a silent kubelet may hang in its shutdown.
        if silent_since is None and run.boot_id and run.boot_id != boot_id:
            return Verdict.BOOTED_AGAIN
        if may_retry:
            return Verdict.RETRY
        return Verdict.UNCONFIRMED if silent_since else Verdict.REFUSED

    if silent_since is None:
        # Even after a failure: `ssh poweroff` loses its connection, and works.
        least = _UNTIL_NOTICED if run.outcome is Outcome.OFF else timedelta()
        if now < (patience := ended_at + max(settings.shutdown_timeout, least)):
            return NotBefore(patience)
        if run.boot_id and run.boot_id != boot_id:
            return Verdict.BOOTED_AGAIN
        # If the hardware is off and the kubelet reports, the driver points at another machine.
        worth_it = succeeded and run.outcome is not Outcome.OFF
        return Verdict.RETRY if worth_it and may_retry else Verdict.REFUSED

    # After a cut the power supply needs time too, or the next power-on is not noticed.
    if run.outcome is Outcome.OFF and not run.cut:
        return Verdict.OFF
    proves_nothing = bool(run.silent_before) and silent_since <= ended_at
    if proves_nothing and not succeeded:
        return Verdict.UNCONFIRMED
    # A power-on that arrives while the machine is still going down would be lost.
    settled = (ended_at if proves_nothing else silent_since) + settings.power_off_settle
    return Verdict.OFF if now >= settled else NotBefore(settled)


def calls_for_cut(spec: SlotSpec, run: PowerRun, verdict: Verdict, came_up: bool) -> bool:
    """Whether the power is cut after this run. A pod that failed may have vetoed, so then never."""
    if run.cut or not power_drivers.cutter(spec.power) or verdict is Verdict.BOOTED_AGAIN:
        return False
    # A machine that is stuck in its firmware has no SSH server, and nobody in it to object.
    unheard = not came_up and run.outcome is Outcome.UNREACHABLE and power_drivers.needs_os(run)
    if not (run.state is RunState.SUCCEEDED or unheard):
        return False
    if verdict is Verdict.OFF:
        return power_drivers.is_plug(spec)
    if run.driver is Driver.MANUAL or run.outcome is Outcome.OFF:
        return False
    # A boot that failed gets one graceful attempt, and a release all of them.
    return verdict is not Verdict.RETRY or not came_up
