"""Converts the text of one file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from autoscaler.api import keys
from autoscaler.migrate import rules, validation, yaml_edits
from autoscaler.migrate.changes import Change, applied
from autoscaler.validate import documents
from autoscaler.validate.check import OLD_API_VERSION, OLD_VERSION, Located
from autoscaler.validate.documents import Document
from webhooks.findings import Finding, Path, at, text_at

_BY_HAND = f"write {keys.API_VERSION} by hand"
_POINTER = re.compile(r"/?spec[/.](powerState|maxSize)\b")
_OLD_WORDS = re.compile(rf"homecluster\.dev\\?/{OLD_VERSION}", re.IGNORECASE)


@dataclass
class Report:
    changes: list[Located] = field(default_factory=list)
    findings: list[Located] = field(default_factory=list)
    objects: int = 0

    @property
    def errors(self) -> int:
        return sum(not located.finding.warning for located in self.findings)

    def add(self, document: Document, *findings: Finding) -> None:
        self.findings += validation.located(document, findings)


def _walk(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    yield path, value
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _walk(inner, (*path, step))


def _is_kustomization(document: Document) -> bool:
    """kustomize's own, whose kind is optional, or Flux's."""
    kind = text_at(document.value, "kind")
    named = re.search(r"kustomization(\.\w+)?$", document.file, re.IGNORECASE)
    listed = any(at(document.value, key) for key in ("patches", "patchesJson6902", "replacements"))
    return kind in ("Kustomization", "Component") or (not kind and bool(named or listed))


def _selectors(kustomization: Any) -> Iterator[Change]:
    for path, value in _walk(kustomization):
        if at(value, "version") == OLD_VERSION and at(value, "group") == keys.DOMAIN:
            why = "or else it would match nothing, in silence"
            yield Change((*path, "version"), why, keys.VERSION, OLD_VERSION)


def _object_changes(part: Document, report: Report, patch: bool) -> list[Change]:
    manifest, kind = part.value, text_at(part.value, "kind")
    if _is_kustomization(part):
        return list(_selectors(manifest))
    if rules.is_old(manifest):
        changes = rules.changes(manifest)
        report.add(part, *rules.cautions(manifest))
    elif text_at(manifest, "apiVersion") == keys.API_VERSION and kind in rules.KINDS:
        changes = list(rules.retired(manifest))  # its version was changed by hand
    else:
        changes = []
    if changes:
        report.objects += 1
        report.findings += validation.alone(replace(part, value=applied(manifest, changes)), patch)
        if rules.is_patch(manifest) and not patch:
            remedy = "pipe `kubectl kustomize DIR` into `validate -`"
            report.add(part, Finding((), "this is not whole, so taken for a patch", remedy, True))
    return changes


def _leftovers(document: Document, report: Report) -> None:
    """What speaks of the old version in a place whose meaning we cannot know."""
    for path, value in _walk(document.value):
        if not isinstance(value, str):
            continue
        if _OLD_WORDS.search(value):
            # Outside a wrapper such as a ConfigMap, this is a manifest that kubectl refuses too.
            listed = all(step == "items" or isinstance(step, int) for step in path[:-1])
            stray = listed and path[-1:] == ("apiVersion",)
            remedy = (
                "make it one of the items of a `kind: List`" if stray and path[1:] else _BY_HAND
            )
            problem = f"this names {OLD_VERSION}, and is not converted"
            report.add(document, Finding(path, problem, remedy, warning=not stray))
        pointer = _POINTER.search(value)
        if pointer and (pointer[1] == "powerState" or keys.DOMAIN in str(document.value)):
            problem = f"this points to spec.{pointer[1]}, which is gone"
            report.add(document, Finding(path, problem, "remove what does", warning=True))


def _inline_patches(text: str, document: Document, first_line: int, report: Report) -> str:
    paths = [
        path
        for path, value in _walk(document.value)
        if isinstance(value, str) and OLD_API_VERSION in value and "\n" in value
    ]
    blocks = {}
    for start, end in set(yaml_edits.literal_blocks(text, paths).values()):
        line = first_line + len(documents.LINE_END.findall(text, 0, start))
        blocks[start, end] = _document(document.file, text[start:end], line, report, patch=True)
    return yaml_edits.with_blocks(text, blocks)


def _rewritten(text: str, document: Document, changes: list[Change], report: Report) -> str:
    """The new text, once it has been read back and found to say what was meant."""
    try:
        new = yaml_edits.rewrite(text, changes)
    except (yaml.YAMLError, KeyError):
        new = text
    if documents.load(document.file, new, 1).value == applied(document.value, changes):
        return new
    problem = "this cannot be edited without changing something else in it"
    remedy = "write out the aliases of the fields that change, or make the changes by hand"
    report.add(document, Finding((), problem, remedy))
    return text


def _unread(document: Document, text: str, report: Report) -> None:
    """A file of someone else's, such as a Helm template, need not be YAML."""
    ours = "homecluster" in text and OLD_VERSION in text
    report.add(document, *(replace(finding, warning=not ours) for finding in document.findings))


def _document(file: str, text: str, line: int, report: Report, patch: bool = False) -> str:
    document = documents.load(file, text, line)
    if document.value is None:
        _unread(document, text, report)
        return text
    if _is_kustomization(document) and not patch:
        text = _inline_patches(text, document, line, report)
        # The lines that are reported are those of the file as it was.
        document.value = documents.load(file, text, line).value

    changes = []
    if rules.is_old(document.value) and text_at(document.value, "kind").endswith("List"):
        changes = rules.changes({})
        report.changes += validation.located(document, [change.finding for change in changes])
    for path, _ in documents.objects(document.value):
        part = document.part(*path)
        own = _object_changes(part, report, patch)
        report.changes += validation.located(part, [change.finding for change in own])
        changes += [change.under(path) for change in own]
    if not patch:
        _leftovers(replace(document, value=applied(document.value, changes)), report)
    return _rewritten(text, document, changes, report) if changes else text


def convert(file: str, content: bytes, report: Report) -> bytes:
    if isinstance(text := documents.decode(file, content), Document):
        _unread(text, content.replace(b"\0", b"").decode("latin-1"), report)
        return content
    if "\0" in text:  # UTF-16 with no byte order mark
        _unread(documents.load(file, text, 1), text.replace("\0", ""), report)
        return content
    pieces, position, line = [], 0, 1
    for start, end in documents.spans(text):
        pieces += [text[position:start], _document(file, text[start:end], line, report)]
        position, line = end, line + len(documents.LINE_END.findall(text, start, end))
    return "".join(pieces).encode(documents.encoding_of(content))
