"""Decides whether a shutdown worked. An exit code only says that a command ran."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto

from autoscaler.api.claim import Direction, PowerRun, RunState
from autoscaler.api.group import GroupSpec
from autoscaler.api.power import Driver, Outcome
from autoscaler.api.slot import SlotSpec
from autoscaler.policy import power_drivers
from autoscaler.policy.power_jobs import MOST_ATTEMPTS, describe_run

# Kubernetes takes about 50 seconds to notice that a kubelet is gone.
_UNTIL_NOTICED = timedelta(minutes=2)


class Verdict(Enum):
    """The result of a shutdown run."""

    OFF = auto()
    RETRY = auto()
    REFUSED = auto()
    BOOTED_AGAIN = auto()
    """The machine did stop. Whoever has started it since wants it on."""
    UNCONFIRMED = auto()
    """The kubelet was silent beforehand and the pod failed: nothing says that it is off."""


@dataclass(frozen=True)
class NotBefore:
    """There is no verdict yet, and the shutdown must be evaluated again at `moment`."""

    moment: datetime


def evaluate_shutdown(
    run: PowerRun,
    ended_at: datetime,
    silent_since: datetime | None,
    boot_id: str,
    settings: GroupSpec,
    now: datetime,
) -> Verdict | NotBefore:
    """Return the verdict on a shutdown pod that has ended, or the time to wait for."""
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
        # Wait even if the pod failed: `ssh poweroff` loses its connection, and still works.
        shortest_wait = _UNTIL_NOTICED if run.outcome is Outcome.OFF else timedelta()
        if now < (deadline := ended_at + max(settings.shutdown_timeout, shortest_wait)):
            return NotBefore(deadline)
        if run.boot_id and run.boot_id != boot_id:
            return Verdict.BOOTED_AGAIN
        # If the hardware is off and the kubelet reports, the driver points at another machine.
        retry_may_help = succeeded and run.outcome is not Outcome.OFF
        return Verdict.RETRY if retry_may_help and may_retry else Verdict.REFUSED

    # After a cut the power supply needs time too, or the next power-on is not noticed.
    if run.outcome is Outcome.OFF and not run.cut:
        return Verdict.OFF
    proves_nothing = bool(run.silent_before) and silent_since <= ended_at
    if proves_nothing and not succeeded:
        return Verdict.UNCONFIRMED
    # A power-on that arrives while the machine is still going down would be lost.
    settled_at = (ended_at if proves_nothing else silent_since) + settings.power_off_settle
    return Verdict.OFF if now >= settled_at else NotBefore(settled_at)


def describe_success(run: PowerRun) -> str:
    """Return the message for a shutdown run whose verdict is OFF."""
    progress = describe_run(Direction.SHUTDOWN, run)
    if run.outcome is Outcome.OFF:
        return progress  # The driver's report says that the machine is off.
    if run.report:
        return f"{progress}; the kubelet is silent, so the machine counts as off"
    return f"{progress}, and the machine is off"


def calls_for_cut(spec: SlotSpec, run: PowerRun, verdict: Verdict, came_up: bool) -> bool:
    """Return whether the power must be cut after this run.

    It is not cut after a pod that failed, since a script fails to veto the shutdown.
    """
    if run.cut or not power_drivers.cutter(spec.power) or verdict is Verdict.BOOTED_AGAIN:
        return False
    # A machine that is stuck in its firmware has no SSH server, and no script that could veto.
    stuck_before_ssh = (
        not came_up and run.outcome is Outcome.UNREACHABLE and power_drivers.needs_os(run)
    )
    if not (run.state is RunState.SUCCEEDED or stuck_before_ssh):
        return False
    if verdict is Verdict.OFF:
        return power_drivers.is_plug(spec)
    if run.driver is Driver.MANUAL or run.outcome is Outcome.OFF:
        return False
    # A boot that failed gets one graceful attempt, and a release gets every attempt.
    return verdict is not Verdict.RETRY or not came_up
