"""Makes changes in a YAML document's text, and leaves every other character where it is."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from autoscaler.migrate.changes import Change, in_order
from autoscaler.migrate.yaml_tree import Entry, Part, Tree
from autoscaler.validate import documents, scalars
from webhooks.findings import Path

_NEXT_COMMENT_LINE = re.compile(r"(?:\r\n?|\n)(?:[ \t]*(?:\r\n?|\n))*( *)#[^\r\n]*")
_COMMA = re.compile(r"\s*,")
_SPACES = re.compile(r"[ \t]*")


class Edit(NamedTuple):
    """A range of the text, and what replaces it."""

    start: int
    end: int
    text: str = ""


def _spliced(text: str, edits: Iterable[Edit]) -> str:
    """Return the text with the edits made. They must not overlap."""
    pieces, position = [], 0
    for edit in sorted(edits):
        pieces += [text[position : edit.start], edit.text]
        position = edit.end
    return "".join([*pieces, text[position:]])


def _replace(tree: Tree, scalar: Part, new: str) -> Edit:
    """Return the edit that gives a scalar a new value, and quotes it if it was or must be
    quoted.
    """
    if scalar.style == "'":
        written = f"'{new}'"
    else:
        written = f'"{new}"' if scalar.style or scalars.resolve(new) != new else new
    return Edit(tree.body(scalar), scalar.end, written)


def _cut(tree: Tree, start: int, end: int) -> Edit:
    """Return the edit that removes a range and any lines left empty, but keeps its comments."""
    text, first, last = tree.text, tree.line_start(start), tree.line_end(end)
    lead = text[first:start]
    newline = first_ending[0] if (first_ending := documents.LINE_END.search(text)) else "\n"
    indent = " " * len(lead) if lead.strip() else lead
    if tree.code[end:last].strip():
        kept = "".join(f" {comment}{newline}{indent}" for comment in tree.comments(start, end))
        spaces = _SPACES.match(text, end)
        return Edit(start, spaces.end() if spaces else end, kept)
    # Comments below that are indented further move too, or a block scalar above could absorb them.
    while (below := _NEXT_COMMENT_LINE.match(text, last)) and len(below[1]) > len(lead):
        last = below.end()
    if comments := tree.comments(start, last):
        space = "" if lead[-1:] in ("", " ", "\t") else " "
        return Edit(start, last, space + (newline + indent).join(comments))
    if lead.strip():
        return Edit(first + len(lead.rstrip()), last)
    if ending := documents.LINE_END.match(text, last):
        return Edit(first, ending.end())
    return Edit(len(text[:first].removesuffix("\n").removesuffix("\r")), last)


def _drop_from_flow(tree: Tree, holder: Part, entry: Entry) -> Iterator[Edit]:
    """Yield the edits that remove an entry, and its comma, from a {...} or [...] collection."""
    start, end = entry.start, entry.value.end
    if comma := _COMMA.match(tree.code, end):
        yield _cut(tree, start, comma.end())
    elif len(holder.entries) == 1:
        yield _cut(tree, start, end)
    elif (before := tree.last_sign(start)) >= tree.line_start(start) and not tree.comments(
        start, end
    ):
        yield Edit(before, end)
    else:
        yield Edit(before, before + 1)
        yield _cut(tree, start, end)


def _drop_from_block(tree: Tree, holder: Part, entry: Entry) -> Iterator[Edit]:
    """Yield the edits that remove an entry from an indented mapping or list."""
    start = entry.start if entry.key else tree.last_sign(entry.start)
    end = entry.value.end
    if len(holder.entries) == 1:
        # Leave {} or [] behind: in a patch, a field with no value deletes the whole field.
        opening = tree.last_sign(start) + 1
        yield Edit(opening, opening, " {}" if entry.key else " []")
    elif tree.text[tree.line_start(start) : start].strip():
        following = holder.entries[1].start  # The next entry moves up beside the dash.
        if entry.key and not tree.comments(start, following):
            yield Edit(start, following)
            return
    yield _cut(tree, start, end)


def _rescue_anchors(tree: Tree, entry: Entry) -> Iterator[Edit]:
    """Yield the edits that move each anchor in a dropped entry to its first alias."""
    for part in entry.value.walk():
        aliases = (p for p in tree.parts if p.target is part and p.start >= entry.value.end)
        if part.anchor and (alias := next(aliases, None)):
            source = tree.text[part.start : part.end]
            if part.shape != "scalar" or documents.LINE_END.search(source):
                value = documents.load("", f"_: {source}\n", 1).value or {}
                source = f"&{part.anchor} {json.dumps(value.get('_'), ensure_ascii=False)}"
            yield Edit(alias.start, alias.end, source)


def _edits(tree: Tree, change: Change, holder: Part, entry: Entry) -> list[Edit]:
    """Return the edits that make one change to one entry."""
    if change.new is not None:
        return [_replace(tree, entry.value.real, change.new)]
    drop = _drop_from_flow if holder.flow else _drop_from_block
    return [*drop(tree, holder, entry), *_rescue_anchors(tree, entry)]


def rewrite(text: str, changes: Iterable[Change]) -> str:
    """Return the text with the changes made.

    The work goes in rounds. Each makes edits that cannot disturb one another, and the text is
    parsed again for the next.
    """
    tree = Tree(text)
    # Through aliases, several paths lead to one place.
    by_place = {
        (places[-1][1] if change.new is None else places[-1][1].value.real): change
        for change in changes
        if (places := tree.places(change.path))
    }
    pending = in_order(by_place.values())
    while pending:
        depth, waiting = len(pending[0].path), []
        chosen: list[Edit] = []
        busy: set[Part] = set()
        for change in pending:
            if len(change.path) < depth:
                waiting.append(change)
            elif places := tree.places(change.path):
                holder, entry = places[-1]
                edits = [] if holder in busy else _edits(tree, change, holder, entry)
                busy.add(holder)
                if any(a.start <= b.end and b.start <= a.end for a in edits for b in chosen):
                    edits = []
                chosen += edits
                # A key that is repeated, or also merged in, takes a round for each.
                if not edits or (change.new is None and len(places) > 1):
                    waiting.append(change)
        text, pending = _spliced(text, chosen), waiting
        tree = Tree(text) if pending else tree
    return text


def literal_blocks(text: str, paths: Iterable[Path]) -> dict[Path, tuple[int, int]]:
    """Return the range of the lines of each value at these paths that is written with |."""
    tree, ranges = Tree(text), {}
    for path in paths:
        for _, entry in tree.places(path)[-1:]:
            if (scalar := entry.value.real).style == "|":
                ranges[path] = tree.line_end(tree.body(scalar)), scalar.end
    return ranges


def with_blocks(text: str, blocks: Mapping[tuple[int, int], str]) -> str:
    """Return the text with each of these ranges replaced by its new lines."""
    return _spliced(text, (Edit(*span, lines) for span, lines in blocks.items()))
