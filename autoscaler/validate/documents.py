"""Reads files into objects that remember their lines."""

import codecs
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from autoscaler.validate import scalars
from webhooks.findings import Finding, quoted, text_at
from webhooks.findings import Path as FieldPath

_SUFFIXES = (".yaml", ".yml", ".json")
_SEPARATOR = re.compile(r"(?<![^\r\n])---[ \t]*(?:#[^\r\n]*)?(?![^\r\n])")
_JSON_OBJECT = re.compile(r"\s*\{")
_BYTE_ORDERS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
BOM = "\ufeff"
LINE_END = re.compile(r"\r\n?|\n")
_TEXT_TAG, _MERGE_TAG = "tag:yaml.org,2002:str", "tag:yaml.org,2002:merge"
# For a document that is not YAML: the first sign that it shows, and what to do.
_REMEDIES = (
    (r"\{\{", "render templates first, and pass the result on standard input"),
    (r"^```", "remove the Markdown fence around it"),
    ("\u00a0", "replace its non-breaking spaces with plain ones"),
    (r"^\s*(//|/\*)", "remove the comment: JSON has none, and YAML's begin with #"),
    (r"[-:,\[] +[*@`%]", "quote a value that begins with *, @, ` or %, and check the indentation"),
)
SURROGATE_PAIR = re.compile(r"(?<!\\)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)
# Aliases can make a small file unfold without end.
_MOST_VALUES = 500_000


class Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        """Leave plain scalars untagged, for `scalars.resolve`."""
        if kind is yaml.ScalarNode and implicit[0]:
            return _MERGE_TAG if value == "<<" else "?"
        return super().resolve(kind, value, implicit)


@dataclass
class Document:
    file: str
    line: int
    value: Any = None
    lines: dict[FieldPath, int] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    def line_of(self, path: FieldPath) -> int:
        """The field's line or, if it is missing, that of the nearest field around it."""
        prefixes = (path[:length] for length in range(len(path), 0, -1))
        return next((self.lines[prefix] for prefix in prefixes if prefix in self.lines), self.line)

    def part(self, *prefix: str | int) -> "Document":
        if not prefix:
            return self

        def inside(path: FieldPath) -> bool:
            return path[: len(prefix)] == prefix

        value, cut = self.value, len(prefix)
        for step in prefix:
            value = value[step]
        return Document(
            self.file,
            self.line_of(prefix),
            value,
            {path[cut:]: line for path, line in self.lines.items() if inside(path)},
            [
                Finding(f.path[cut:], f.problem, f.remedy, f.warning)
                for f in self.findings
                if inside(f.path)
            ],
        )


class _Builder:
    def __init__(self, document: Document, first_line: int) -> None:
        self._document = document
        self._first_line = first_line
        self._values = 0
        self.line = first_line

    def _note(self, node: yaml.Node, path: FieldPath) -> None:
        self.line = self._document.lines[path] = self._first_line + node.start_mark.line

    def build(self, node: yaml.Node, path: FieldPath) -> Any:
        self._values += 1
        if self._values > _MOST_VALUES:
            raise ValueError("the aliases unfold into too many values")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path)
        if isinstance(node, yaml.SequenceNode):
            items = []
            for index, item in enumerate(node.value):
                self._note(item, (*path, index))
                items.append(self.build(item, (*path, index)))
            return items
        is_text = node.tag in (_TEXT_TAG, _MERGE_TAG) or node.tag.startswith("!")
        return node.value if is_text else scalars.resolve(node.value)

    def _mapping(self, node: yaml.MappingNode, path: FieldPath) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        written: set[str] = set()
        for key_node, value_node in node.value:
            if key_node.tag == _MERGE_TAG:
                many = isinstance(value_node, yaml.SequenceNode)
                for source in reversed(value_node.value) if many else (value_node,):
                    if not isinstance(merged := self.build(source, path), dict):
                        raise ValueError("<< can only merge a mapping")
                    mapping |= merged
                continue
            key = scalars.as_key(self.build(key_node, path))
            self._note(key_node, (*path, key))
            if key != key_node.value:
                self._warn(
                    (*path, key), f"the key {key_node.value} is read as {quoted(key)}", "quote it"
                )
            if key in written:
                self._warn((*path, key), "the key is repeated, and the last wins", "keep one")
            written.add(key)
            mapping[key] = self.build(value_node, (*path, key))
        return mapping

    def _warn(self, path: FieldPath, problem: str, remedy: str) -> None:
        self._document.findings.append(Finding(path, problem, remedy, warning=True))


def _unreadable(file: str, line: int, problem: str, remedy: str) -> Document:
    return Document(file, line, findings=[Finding((), problem, remedy)])


def _remedy(text: str) -> str | None:
    return next((remedy for sign, remedy in _REMEDIES if re.search(sign, text, re.MULTILINE)), None)


def spans(text: str) -> list[tuple[int, int]]:
    """Where the documents are. As in kubectl, a broken one does not hide the others."""
    found, start = [], int(text.startswith(BOM))
    with suppress(ValueError, RecursionError):
        while opening := _JSON_OBJECT.match(text, start):  # a stream of them, as jq writes it
            _, end = json.JSONDecoder().raw_decode(text, opening.end() - 1)
            found.append((start, end))
            start = end
    offset = start
    for separator in _SEPARATOR.finditer(text[offset:]):
        found.append((start, offset + separator.start()))
        start = offset + separator.end()
    return [*found, (start, len(text))]


def load(file: str, text: str, first_line: int) -> Document:
    """One document. If it is empty or unreadable, it has no value."""
    document = Document(file, first_line)
    builder = _Builder(document, first_line)
    text = LINE_END.sub("\n", text)
    if _JSON_OBJECT.match(text):
        # Surrogate pairs are the one escape that JSON has and YAML lacks.
        text = SURROGATE_PAIR.sub(lambda pair: json.loads(f'"{pair[0]}"'), text)
    try:
        if (root := yaml.compose(text, Loader)) is not None:
            document.line = first_line + root.start_mark.line
            document.value = builder.build(root, ())
    except yaml.MarkedYAMLError as error:
        line = first_line + (error.problem_mark.line if error.problem_mark else 0)
        remedy = _remedy(text) or "check the indentation (spaces, never tabs) and the quotes"
        return _unreadable(file, line, f"this is not YAML: {error.problem}", remedy)
    except yaml.YAMLError:
        return _unreadable(file, first_line, "there is a control character here", "remove it")
    except RecursionError:
        return _unreadable(file, builder.line, "this is nested without end", "check the aliases")
    except ValueError as error:
        return _unreadable(file, builder.line, str(error), _remedy(text) or "rewrite or quote it")
    return document


def objects(value: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    """What a document holds, with each List unpacked."""
    if text_at(value, "kind").endswith("List") and isinstance(value.get("items"), list):
        for index, item in enumerate(value["items"]):
            yield from objects(item, (*path, "items", index))
    elif value is not None:
        yield path, value


def encoding_of(content: bytes) -> str:
    """One that leaves the byte order mark in the text."""
    return _BYTE_ORDERS.get(content[:2], "utf-8")


def decode(file: str, content: bytes) -> str | Document:
    try:
        return content.decode(encoding_of(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        return _unreadable(file, line, "this is not UTF-8", "save the file as UTF-8")


def parse(file: str, content: bytes) -> Iterator[Document]:
    if isinstance(text := decode(file, content), Document):
        yield text
        return
    line = 1
    for start, end in spans(text):
        document = load(file, text[start:end], line)
        if document.value is None and document.findings:
            yield document
        yield from (document.part(*path) for path, _ in objects(document.value))
        line += len(LINE_END.findall(text, start, end))


def _below(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for found in sorted(path.rglob("*")):
        hidden = any(part.startswith(".") for part in found.relative_to(path).parts)
        if found.suffix.lower() in _SUFFIXES and not (hidden or found.is_dir()):
            yield found


def contents(paths: Iterable[Path]) -> Iterator[tuple[str, bytes] | Document]:
    """Each file once, with its name, or else why it cannot be read."""
    files = {os.path.realpath(file): file for path in paths for file in _below(path)}
    for file in files.values():
        try:
            piped = str(file) == "-"
            yield ("<stdin>", sys.stdin.buffer.read()) if piped else (str(file), file.read_bytes())
        except OSError as error:
            yield _unreadable(str(file), 1, f"cannot read it: {error.strerror}", "check the path")


def read(paths: Iterable[Path]) -> Iterator[Document]:
    for found in contents(paths):
        yield from [found] if isinstance(found, Document) else parse(*found)
