"""The result of an admission check, and helpers that read a manifest of any shape."""

import json
import re
from dataclasses import dataclass
from typing import Any

Path = tuple[str | int, ...]


@dataclass(frozen=True)
class Finding:
    """A problem with one field, and its remedy. It refuses the object unless it is a warning."""

    path: Path
    problem: str
    remedy: str
    warning: bool = False
    identity: str | None = None
    """Identifies the fault across an update, for faults whose path or wording may change."""

    @property
    def field(self) -> str:
        """Return the path as users write it, such as spec.nodeLabels["example.com/rack"]."""
        parts = (
            f".{part}" if re.fullmatch(r"[A-Za-z]\w*", str(part)) else f"[{quoted(part)}]"
            for part in self.path
        )
        return "".join(parts).removeprefix(".")

    def __str__(self) -> str:
        return f"{self.field}: {self.problem}: {self.remedy}".removeprefix(": ")


def quoted(value: object, longest: int = 330) -> str:
    """Return a user's value in quotes, on one line and of bounded length."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= longest else f"{text[:longest]}..."


def at(value: Any, *path: str) -> Any:
    """Return what is at this path, or None.

    It accepts any shape, because the rules also see manifests that the schema has refused.
    """
    for part in path:
        value = value.get(part) if isinstance(value, dict) else None
    return value


def mapping_at(value: Any, *path: str) -> dict[str, Any]:
    """Return the mapping at this path, or an empty one."""
    return child if isinstance(child := at(value, *path), dict) else {}


def list_at(value: Any, *path: str) -> list[Any]:
    """Return the list at this path, or an empty one."""
    return child if isinstance(child := at(value, *path), list) else []


def text_at(value: Any, *path: str) -> str:
    """Return the string at this path, or an empty one."""
    return child if isinstance(child := at(value, *path), str) else ""
