"""Runs `validate` on converted objects, and keeps the findings that bear on the conversion."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from autoscaler.api import keys
from autoscaler.migrate import rules
from autoscaler.validate import check
from autoscaler.validate.check import Located, Result
from autoscaler.validate.documents import Document
from webhooks.findings import Finding, Path

_PLACEHOLDER = re.compile(r"\$\{|\$\(|\{\{")


def _value_at(value: Any, path: Path) -> object:
    for step in path:
        try:
            value = value[step]
        except (LookupError, TypeError):
            return None
    return value


def _for_conversion(document: Document, finding: Finding, patch: bool) -> Finding | None:
    """Return the finding as `migrate` reports it, or None if it does not matter here.

    Warnings are dropped, and so are fields that a patch may leave out. An error about a template's
    placeholder becomes a warning.
    """
    value = _value_at(document.value, finding.path)
    directive = str(finding.path[-1:] and finding.path[-1]).startswith("$")
    # kustomize ignores a patch's name if the patch has a target.
    unused = value is None or directive or finding.path == ("metadata", "name")
    if finding.warning or (patch and unused):
        return None
    if isinstance(value, str) and _PLACEHOLDER.search(value):
        remedy = "fill it in before `validate`"
        return Finding(finding.path, "this is a placeholder, and is not checked", remedy, True)
    return finding


def alone(document: Document, patch: bool = False) -> Iterator[Located]:
    """Yield the findings about one converted object, checked without any others.

    Objects are not compared with each other, because two overlays may describe the same machine.
    """
    patch = patch or rules.is_patch(document.value)
    for located in check.everything([document], keys.DEFAULT_NAMESPACE).findings:
        if finding := _for_conversion(document, located.finding, patch):
            yield replace(located, finding=finding)


def located(document: Document, findings: Sequence[Finding]) -> list[Located]:
    """Return the findings, each with its file, line and object."""
    result = Result()
    result.add(document, *findings)
    return result.findings
