"""What the machines of each partition teach each other."""

from autoscaler.labeler.policy.survey import Survey

Partition = tuple[str, str]
"""A class's name, and a key."""


def _lessons(found: Survey | None) -> dict[Partition, int]:
    return {
        (name, count.placement.partition): count.teaches
        for name, count in (found.counts.items() if found else ())
        if count.placement and count.teaches is not None
    }


class Partitions:
    """Nothing is kept here that labels and slots do not hold, so a restart rebuilds it."""

    def __init__(self) -> None:
        self.surveys: dict[str, Survey] = {}
        self._members: dict[Partition, dict[str, int]] = {}

    def learned(self, partition: Partition) -> int:
        return max(self._members.get(partition, {}).values(), default=0)

    def all_learned(self) -> dict[Partition, int]:
        return {partition: self.learned(partition) for partition in self._members}

    def update(self, name: str, found: Survey) -> set[str]:
        """Take in a machine's survey. Returns the machines whose partition it has raised."""
        before, after = _lessons(self.surveys.pop(name, None)), _lessons(found)
        if found.node or after:
            self.surveys[name] = found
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
