"""One change to an object, apart from how the object is written down."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from webhooks.findings import Finding, Path, quoted


@dataclass(frozen=True)
class Change:
    path: Path
    why: str
    new: str | None = None
    """The text that replaces the value. With none, the field or item is dropped."""
    was: object = None
    """The old value, where it is short, worth knowing and no secret."""

    def under(self, prefix: Path) -> "Change":
        return Change((*prefix, *self.path), self.why, self.new, self.was)

    @property
    def finding(self) -> Finding:
        was = "" if self.was is None else f" {quoted(self.was, 120)}"
        done = f"dropped{was}" if self.new is None else f"{was} is now {quoted(self.new)}".lstrip()
        return Finding(self.path, done, self.why)


def in_order(changes: Iterable[Change]) -> list[Change]:
    """The deepest first and lists from their end, so that no change moves another's place."""

    def rank(change: Change) -> tuple[int, int]:
        last = change.path[-1]
        return -len(change.path), -last if isinstance(last, int) else 0

    return sorted(changes, key=rank)


def applied(value: Any, changes: Iterable[Change]) -> Any:
    value = copy.deepcopy(value)
    for change in in_order(changes):
        parent = value
        for step in change.path[:-1]:
            parent = parent[step]
        if change.new is None:
            del parent[change.path[-1]]
        else:
            parent[change.path[-1]] = change.new
    return value
