"""Estimates what a slot's sleep has saved, from its `watts` and `hourlyRate`.

The status holds the totals of the finished sleeps and the start of the current one, so it needs no
write as time passes. Each sleep keeps its own rates, so a new price leaves the past alone.
"""

import sys
from datetime import datetime, timedelta
from typing import NamedTuple

from autoscaler.api.slot import Pricing, Savings, Sleep, Slot

_HOUR = timedelta(hours=1)


class Saved(NamedTuple):
    """The hours that a machine has slept, and the energy and money that this saved."""

    hours: float = 0
    kwh: float = 0
    money: float = 0


def _as_stored(moment: datetime) -> datetime:
    """Round a time down to whole seconds, as it is stored, so that no fraction counts twice."""
    return moment.replace(microsecond=0)


def _total(savings: Savings, now: datetime) -> Saved:
    """Return the stored totals plus the current sleep until `now`."""
    if (sleep := savings.sleep) is None:
        return Saved(savings.hours, savings.kwh, savings.money)
    hours = max(_as_stored(now) - sleep.since, timedelta()) / _HOUR
    totals = (
        savings.hours + hours,
        savings.kwh + hours * (sleep.watts or 0) / 1000,
        savings.money + hours * sleep.hourly_rate,
    )
    # JSON has no infinity: an absurd rate would make the whole status unwritable.
    return Saved(*(min(total, sys.float_info.max) for total in totals))


def saved(slot: Slot, now: datetime) -> Saved:
    """Return all that the slot has saved, including its current sleep."""
    savings = slot.status.savings if slot.status else None
    return _total(savings, now) if savings else Saved()


def account(
    before: Savings | None, pricing: Pricing, asleep: bool, now: datetime
) -> Savings | None:
    """Return the record to store. It changes only when a sleep begins, ends or gets new rates."""
    running = before.sleep if before else None
    # Another replica's clock may be ahead of ours, and no moment may be counted in two sleeps.
    since = max(_as_stored(now), running.since) if running else _as_stored(now)
    sleep = Sleep(since=since, hourly_rate=pricing.hourly_rate, watts=pricing.watts)
    if (running and running.but(since=since)) == (sleep if asleep else None):
        return before
    hours, kwh, money = _total(before, now) if before else Saved()
    return Savings(hours=hours, kwh=kwh, money=money, sleep=sleep if asleep else None)
