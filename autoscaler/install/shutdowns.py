"""Follows the shutdowns that an uninstalled operator left under way."""

from autoscaler.api import keys
from autoscaler.api.claim import Direction
from autoscaler.api.core import Job, Node, Pod
from autoscaler.api.group import GroupSpec
from autoscaler.policy import node_marks


class Shutdowns:
    """Says which machines may still go down.

    The time in a Node's mark is from the operator's clock, so each wait runs from first sight.
    """

    def __init__(self) -> None:
        self._unsettled: set[str] = set()
        self._withdrawn: set[str] = set()
        self._started: set[str] = set()
        self._first_seen: dict[str, float] = {}

    def observe(self, unsettled: list[Job | Pod]) -> None:
        """Take note of the Jobs that were just withdrawn, and of the pods that may still act."""
        self._unsettled.clear()
        for obj in unsettled:
            if obj.labels.get(keys.JOB_TYPE) == Direction.SHUTDOWN:
                self._unsettled.add(slot := obj.labels.get(keys.JOB_SLOT, ""))
                if isinstance(obj, Job):
                    self._withdrawn.add(slot)
                elif obj.status.phase != "Pending":
                    self._started.add(slot)

    def may_go_down(self, node: Node, slot: str, now: float) -> bool:
        """Return whether a shutdown may yet stop this reporting Node. `now` is a monotonic time."""
        if not node.reporting:
            return False
        if slot in self._unsettled:
            return True
        if not node_marks.stopping_since(node) or slot in self._withdrawn - self._started:
            return False
        waited = now - self._first_seen.setdefault(node.name, now)
        return waited < GroupSpec().shutdown_timeout.total_seconds()
