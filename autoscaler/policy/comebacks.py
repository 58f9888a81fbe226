"""Decides what follows when a machine is back soon after its shutdown, though nobody asked."""

from dataclasses import dataclass
from datetime import timedelta

from autoscaler.api import keys
from autoscaler.api.claim import Claim
from autoscaler.api.reasons import Reason
from autoscaler.api.slot import SlotStatus
from autoscaler.policy import claims

_SOON = timedelta(minutes=10)


@dataclass(frozen=True)
class Comeback:
    """One unasked boot. `times` counts those in a row, and `hold` is the back-off, if any."""

    times: int
    hold: timedelta | None

    @property
    def cause(self) -> str:
        in_a_row = f", {self.times} times in a row" if self.times > 1 else ""
        return (
            f"the machine came back by itself after its shutdown{in_a_row}; unless someone "
            "switched it on, check that its shutdown command does not reboot it, and that its "
            "firmware does not wake it for USB, network traffic or a timer"
        )


def judge(status: SlotStatus | None, asleep_for: timedelta) -> Comeback | None:
    """Return the comeback of a machine that is found running, or None if its boot is no such."""
    last = status.last_claim if status else None
    if not (status and last and last.released_at):
        return None
    never_off = last.reason == Reason.BOOTED_AGAIN
    if not (never_off or (last.reason == Reason.POWERED_OFF and asleep_for < _SOON)):
        return None
    times = (status.unasked_boots or 0) + 1
    # A first boot after a confirmed power-off is most likely a person's.
    return Comeback(times, claims.hold_after(times) if never_off or times > 1 else None)


def count_on(claim: Claim) -> int | None:
    """Return how many unasked boots in a row the claim records, or None."""
    text = claim.annotations.get(keys.UNASKED_BOOTS, "")
    return int(text) if text.isdecimal() and len(text) < 10 else None
