"""Finds where each part of a YAML document is written in its text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import yaml

from autoscaler.validate import documents
from webhooks.findings import Path

_COMMENT = re.compile(r"(?<![^\s,\[\]{}\"'])#[^\r\n]*")
_PROPERTIES = re.compile(r"(?:[&!]\S*(?:\s+|$))*")


@dataclass(eq=False)
class Part:
    """One node of a YAML document, with its start and end as indexes into the text."""

    shape: Literal["scalar", "alias", "mapping", "list"]
    start: int
    """Where the part begins, including its anchor or tag."""
    end: int
    anchor: str | None = None
    text: str = ""
    style: str = ""
    """A scalar's quote character, or its | or >. It is empty for a plain scalar."""
    flow: bool = False
    entries: list["Entry"] = field(default_factory=list)
    target: "Part | None" = None

    @property
    def real(self) -> "Part":
        """The part that an alias refers to, or else this part itself."""
        return self.target or self

    def walk(self) -> Iterator["Part"]:
        """Yield this part and all parts inside it, without following aliases."""
        yield self
        for entry in self.entries:
            yield from entry.key.walk() if entry.key else ()
            yield from entry.value.walk()


@dataclass(frozen=True)
class Entry:
    """One field of a mapping with its key, or one item of a list, which has no key."""

    key: Part | None
    value: Part

    @property
    def start(self) -> int:
        return (self.key or self.value).start


class Tree:
    """A YAML document's text, together with the positions of its parts."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._anchors: dict[str, Part] = {}
        # The parser refuses JSON's surrogate pairs. A filler of equal length keeps the indexes.
        readable = documents.SURROGATE_PAIR.sub(lambda pair: "x" * len(pair[0]), text)
        self._events: Iterator[Any] = yaml.parse(readable, documents.Loader)
        self.root = self._build(next(e for e in self._events if isinstance(e, yaml.NodeEvent)))
        self.parts = list(self.root.walk())
        self.bare = self._without_text()
        """The text with x in place of each scalar, so that any # or comma left is YAML syntax."""
        self.code = _COMMENT.sub(lambda comment: " " * len(comment[0]), self.bare)
        """The same text as `bare`, with spaces in place of the comments too."""

    def _build(self, event: Any) -> Part:
        start, end = event.start_mark.index, event.end_mark.index
        if isinstance(event, yaml.AliasEvent):
            return Part("alias", start, end, target=self._anchors[event.anchor or ""])
        if isinstance(event, yaml.ScalarEvent):
            # A block scalar's span takes in the blank lines after it.
            end = start + len(self.text[start:end].rstrip(" \t\r\n"))
            part = Part("scalar", start, end, event.anchor, event.value, event.style or "")
        else:
            keyed = isinstance(event, yaml.MappingStartEvent)
            part = Part("mapping" if keyed else "list", start, end, event.anchor)
            part.flow = bool(event.flow_style)
            while not isinstance(inner := next(self._events), yaml.CollectionEndEvent):
                key = self._build(inner) if keyed else None
                part.entries.append(Entry(key, self._build(next(self._events) if key else inner)))
            closed: Any = inner.end_mark
            part.end = closed.index if part.flow else part.entries[-1].value.end
        if part.anchor:
            self._anchors[part.anchor] = part
        return part

    def body(self, scalar: Part) -> int:
        """Return the index at which a scalar's value begins, after its anchor and its tag."""
        properties = _PROPERTIES.match(self.text, scalar.start, scalar.end)
        return properties.end() if properties else scalar.start

    def _without_text(self) -> str:
        characters = list(self.text)
        for part in self.parts:
            if part.shape == "scalar":
                start = self.body(part)
                if part.style in ("|", ">"):  # A block's first line may hold a comment.
                    start = min(self.line_end(start) + 1, part.end)
                characters[start : part.end] = "x" * (part.end - start)
        return "".join(characters)

    def line_start(self, index: int) -> int:
        start = self.text.rfind("\n", 0, index) + 1
        return max(start, self.text.rfind("\r", start, index) + 1)

    def line_end(self, index: int) -> int:
        ending = documents.LINE_END.search(self.text, index)
        return ending.start() if ending else len(self.text)

    def comments(self, start: int, end: int) -> list[str]:
        """Return the comments between two indexes."""
        return _COMMENT.findall(self.bare, start, end)

    def last_sign(self, index: int) -> int:
        """Return the index of the last character before `index` that is no space or comment."""
        while index > 0 and self.code[index - 1].isspace():
            index -= 1
        return index - 1

    def places(self, path: Path) -> list[tuple[Part, Entry]]:
        """Return each entry that gives this path a value, with the part that holds the entry.

        There are several if a key is repeated or merged in. The one that counts is last.
        """
        matches: list[tuple[Part, Entry]] = []
        holder = self.root
        for step in path:
            if not (matches := list(_entries(holder.real, step))):
                return []
            holder = matches[-1][1].value
        return matches


def _entries(holder: Part, step: str | int) -> Iterator[tuple[Part, Entry]]:
    """Yield the entries of a list or mapping at one step of a path, including merged ones."""
    if isinstance(step, int):
        yield from ((holder, entry) for entry in holder.entries[step : step + 1])
        return
    for entry in holder.entries:
        key = entry.key.real if entry.key else None
        if key and key.text == "<<" and not key.style:
            merged = entry.value.real
            sources = (
                [item.value for item in merged.entries] if merged.shape == "list" else [merged]
            )
            for source in reversed(sources):
                yield from _entries(source.real, step)
        elif key and key.text == step:
            yield holder, entry
