"""Learns each partition's expected count, which is the highest count of any of its machines.

A partition is a set of machines that should have the same number of devices of one class.
"""

from autoscaler.labeler.policy.survey import Survey

Partition = tuple[str, str]
"""A class's name, and the partition's key within that class."""


def _contributions(node_survey: Survey | None) -> dict[Partition, int]:
    """Return the count that this machine contributes to each of its partitions."""
    return {
        (name, count.placement.partition): count.teaches
        for name, count in (node_survey.counts.items() if node_survey else ())
        if count.placement and count.teaches is not None
    }


class Partitions:
    """Each machine's latest survey, and the counts that each partition learns from them.

    All of this is derived from labels and slots, so a restart rebuilds it.
    """

    def __init__(self) -> None:
        self.surveys: dict[str, Survey] = {}
        self._members: dict[Partition, dict[str, int]] = {}

    def learned(self, partition: Partition) -> int:
        """Return the partition's expected count, or 0 if it has no machines."""
        return max(self._members.get(partition, {}).values(), default=0)

    def all_learned(self) -> dict[Partition, int]:
        return {partition: self.learned(partition) for partition in self._members}

    def update(self, name: str, node_survey: Survey) -> set[str]:
        """Store a machine's survey, and return the peers whose expected count it has raised."""
        before, after = _contributions(self.surveys.pop(name, None)), _contributions(node_survey)
        if node_survey.node or after:
            self.surveys[name] = node_survey
        raised: set[str] = set()
        for partition, count in after.items():
            if count > self.learned(partition):
                raised.update(self._members.get(partition, ()))
            self._members.setdefault(partition, {})[name] = count
        for partition in before.keys() - after.keys():
            del self._members[partition][name]
            if not self._members[partition]:
                del self._members[partition]
        return raised
