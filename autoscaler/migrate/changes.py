"""Changes to an object's values, independent of how the object is written in a file."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from webhooks.findings import Finding, Path, quoted


@dataclass(frozen=True)
class Change:
    """One value that is replaced or dropped, and the reason that the user is given."""

    path: Path
    reason: str
    new: str | None = None
    """The text that replaces the value. If it is None, the field or item is dropped."""
    was: object = None
    """The old value, if it is short, worth reporting and not a secret."""

    def under(self, prefix: Path) -> "Change":
        """Return this change for an object that lies at `prefix`, such as an item of a List."""
        return Change((*prefix, *self.path), self.reason, self.new, self.was)

    @property
    def finding(self) -> Finding:
        """The change in the form in which it is reported."""
        was = "" if self.was is None else f" {quoted(self.was, 120)}"
        done = f"dropped{was}" if self.new is None else f"{was} is now {quoted(self.new)}".lstrip()
        return Finding(self.path, done, self.reason)


def in_order(changes: Iterable[Change]) -> list[Change]:
    """Sort changes so that none moves another's path: deepest first, and lists from their end."""

    def rank(change: Change) -> tuple[int, int]:
        last = change.path[-1]
        return -len(change.path), -last if isinstance(last, int) else 0

    return sorted(changes, key=rank)


def applied(value: Any, changes: Iterable[Change]) -> Any:
    """Return a copy of the value with the changes made."""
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
