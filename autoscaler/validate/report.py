"""Formats the result of `validate`, as text for people and as JSON for programs."""

from collections.abc import Iterator, Mapping

from autoscaler.api import keys
from autoscaler.api.meta import Json
from autoscaler.policy.node_group import NodeGroup
from autoscaler.validate.check import Located, Result

# These keys are not shown: without a cluster they hold only defaults, or our own bookkeeping.
_NOT_SHOWN = (keys.HOSTNAME, keys.OS, keys.ARCH, keys.TEMPLATE_OF)


def _severity(located: Located) -> str:
    return "warning" if located.finding.warning else "error"


def _shown(mapping: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in sorted(mapping.items()) if key not in _NOT_SHOWN}


def _group_as_json(namespace: str, node_group: NodeGroup) -> Json:
    template = node_group.template
    return {
        "name": node_group.name,
        "namespace": namespace,
        "slots": [view.slot.name for view in node_group.members],
        "template": {
            "labels": _shown(template.labels),
            "annotations": _shown(template.annotations),
            "taints": [taint.dump() for taint in template.taints],
            "capacity": template.capacity,
        },
        "disagreements": template.disagreements,
    }


def as_json(result: Result) -> Json:
    return {
        "valid": not result.errors,
        "objects": result.objects,
        "findings": [
            {
                "severity": _severity(located),
                "file": located.file,
                "line": located.line,
                "object": located.subject,
                "field": located.finding.field,
                "problem": located.finding.problem,
                "remedy": located.finding.remedy,
            }
            for located in result.findings
        ],
        "groups": [
            _group_as_json(namespace, node_group) for namespace, node_group in result.node_groups
        ],
    }


def _pairs(mapping: Mapping[str, str]) -> str:
    """Format a mapping as key=value pairs, and shorten long values."""
    return ", ".join(f"{k}={v if len(v) <= 63 else v[:60] + '...'}" for k, v in mapping.items())


def _template_lines(node_group: NodeGroup) -> Iterator[str]:
    template = node_group.template
    size = _pairs(template.capacity)
    if unknown := template.unknown_resources:
        size += f" ({' and '.join(unknown)}: from the machines, or declare nodeCapacity)"
    rows = {
        "slots": ", ".join(view.slot.name for view in node_group.members),
        "labels": _pairs(_shown(template.labels)),
        "annotations": _pairs(_shown(template.annotations)),
        "taints": ", ".join(f"{t.key}={t.value or ''}:{t.effect}" for t in template.taints),
        "capacity": size,
        "left out": template.disagreements,
    }
    yield f"Template of group {node_group.name}"
    yield from (f"  {name + ':':<13}{text}" for name, text in rows.items() if text)


def count(number: int, noun: str) -> str:
    """Return a number with its noun, such as "1 error" or "2 errors"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def as_line(located: Located, severity: str | None = None) -> str:
    """Format a finding as one line, which begins with its file, line, severity and object."""
    place = f"{located.file}:{located.line}" if located.file else ""
    parts = (place, severity or _severity(located), located.subject, str(located.finding))
    return printable(": ".join(filter(None, parts)))


def as_text(result: Result) -> str:
    """Format the findings, each group's template, and a summary."""
    findings = [as_line(located) for located in result.findings]
    warnings = len(result.findings) - result.errors
    summary = (
        f"Checked {count(result.objects, 'object')}: "
        f"{count(result.errors, 'error')}, {count(warnings, 'warning')}"
    )
    blocks = [
        findings,
        *(list(_template_lines(node_group)) for _, node_group in result.node_groups),
        [summary],
    ]
    return "\n\n".join("\n".join(map(printable, lines)) for lines in blocks if lines)


def printable(line: str) -> str:
    """Escape control characters, so that a file's text cannot steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
