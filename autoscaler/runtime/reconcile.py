"""When a controller looks again."""

from datetime import datetime, timedelta

# Only a net: every change that matters arrives through a watch or a timer.
RESYNC = timedelta(minutes=5)
WHILE_STALE = timedelta(seconds=2)


class ReconcileContext:
    """It happens at one moment, and collects those that call for the next."""

    def __init__(self, now: datetime) -> None:
        self.now = now
        self.next_reconcile = now + RESYNC

    def has_come(self, moment: datetime) -> bool:
        """Whether it is that late. If not, there will be a pass when it is."""
        if moment > self.now:
            self.next_reconcile = min(self.next_reconcile, moment)
        return moment <= self.now

    def requeue_after(self, delay: timedelta) -> None:
        self.has_come(self.now + delay)
