"""Decides when a controller reconciles an object again."""

from datetime import datetime, timedelta

# This is only a safety net: every change that matters arrives through a watch or a timer.
RESYNC = timedelta(minutes=5)
WHILE_STALE = timedelta(seconds=2)


class ReconcileContext:
    """One reconcile's fixed time `now`, and the earliest time at which it wants the next."""

    def __init__(self, now: datetime) -> None:
        self.now = now
        self.next_reconcile = now + RESYNC

    def deadline_passed(self, moment: datetime) -> bool:
        """Whether `moment` has been reached. To be called again when it is, use `requeue_at`."""
        return moment <= self.now

    def requeue_at(self, moment: datetime) -> None:
        """Reconcile again at `moment` at the latest. A moment that has passed is ignored."""
        if moment > self.now:
            self.next_reconcile = min(self.next_reconcile, moment)

    def requeue_after(self, delay: timedelta) -> None:
        self.requeue_at(self.now + delay)
