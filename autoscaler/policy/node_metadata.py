"""Plans the changes that give a Node the labels, annotations and taints that its slot declares.

The keys that we applied are recorded on the Node, and we own exactly those.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

from autoscaler.api import keys
from autoscaler.api.core import Node, Taint
from autoscaler.api.slot import NodeTaint, SlotSpec
from autoscaler.policy.node_editor import NodeEditor, read_record
from autoscaler.policy.reserved_keys import Field, Taken, is_protected_taint, owner_of


def taint_id(taint: NodeTaint | Taint) -> str:
    """Return what identifies a taint on a Node, which is its key and its effect."""
    return f"{taint.key}:{taint.effect}"


@dataclass(frozen=True)
class Declaration:
    """The labels, annotations and taints that a slot declares, without the reserved keys.

    Planning with an empty Declaration removes everything that we applied.
    """

    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[NodeTaint, ...] = ()
    readiness_taints: Collection[str] = ()
    skipped_keys: frozenset[str] = frozenset()
    skipped_taints: frozenset[str] = frozenset()
    taken: Taken = frozenset()

    @classmethod
    def of(
        cls, spec: SlotSpec, readiness_taints: Collection[str], taken: Taken = frozenset()
    ) -> Self:
        """Return a spec's declaration, with its reserved keys set apart as skipped."""
        labels = {k: v for k, v in spec.node_labels.items() if not owner_of(Field.LABELS, k, taken)}
        annotations = {
            k: v
            for k, v in spec.node_annotations.items()
            if not owner_of(Field.ANNOTATIONS, k, taken)
        }
        protected = {t.key for t in spec.node_taints if is_protected_taint(t.key, readiness_taints)}
        taints = {taint_id(t): t for t in spec.node_taints if t.key not in protected}
        skipped = (spec.node_labels.keys() - labels) | (spec.node_annotations.keys() - annotations)
        return cls(
            labels,
            annotations,
            tuple(taints.values()),
            readiness_taints,
            frozenset(skipped),
            frozenset(protected),
            taken,
        )


@dataclass(frozen=True)
class Plan:
    """A Node as it should be, and a summary of what changes."""

    node: Node
    """The Node as it should be."""
    summary: str
    """The changes, such as `labels: +added ~rewritten -removed`, or "" if only records change."""


def _converge(present: dict[str, str], wanted: Mapping[str, str], owned: Iterable[str]) -> str:
    """Write the wanted keys into `present`, remove owned ones that are not, and summarize that."""
    added = sorted(wanted.keys() - present.keys())
    rewritten = sorted(k for k, v in wanted.items() if present.get(k, v) != v)
    removed = sorted(k for k in owned if k in present and k not in wanted)
    present.update(wanted)
    for key in removed:
        del present[key]
    changes = (("+", added), ("~", rewritten), ("-", removed))
    return " ".join(sign + key for sign, changed in changes for key in changed)


def _converge_taints(editor: NodeEditor, wanted: Iterable[NodeTaint], owned: Iterable[str]) -> str:
    """Do for the editor's taints what `_converge` does for a mapping, and return the summary."""
    before = {taint_id(taint): taint for taint in editor.taints}
    values = {id_: taint.value or "" for id_, taint in before.items()}
    summary = _converge(values, {taint_id(t): t.value or "" for t in wanted}, owned)
    editor.taints = []
    for id_, value in values.items():
        key, _, effect = id_.rpartition(":")
        unchanged = id_ in before and (before[id_].value or "") == value
        new = Taint(key=key, value=value or None, effect=effect)
        editor.taints.append(before[id_] if unchanged else new)
    return summary


def plan(node: Node, wanted: Declaration) -> Plan:
    """Return the Node with the declaration applied, and with the records of that updated."""
    editor = NodeEditor(node)

    # Anyone who may edit the Node may edit its records, so a reserved key in them is ignored.
    def owned(record: str, field: Field) -> list[str]:
        return [key for key in read_record(node, record) if not owner_of(field, key, wanted.taken)]

    owned_taints = [
        id_
        for id_ in read_record(node, keys.APPLIED_TAINTS)
        if not is_protected_taint(id_.rpartition(":")[0], wanted.readiness_taints)
    ]
    changes = {
        "labels": _converge(editor.labels, wanted.labels, owned(keys.APPLIED_LABELS, Field.LABELS)),
        "annotations": _converge(
            editor.annotations,
            wanted.annotations,
            owned(keys.APPLIED_ANNOTATIONS, Field.ANNOTATIONS),
        ),
        "taints": _converge_taints(editor, wanted.taints, owned_taints),
    }
    editor.record(keys.APPLIED_LABELS, wanted.labels)
    editor.record(keys.APPLIED_ANNOTATIONS, wanted.annotations)
    editor.record(keys.APPLIED_TAINTS, map(taint_id, wanted.taints))
    editor.record(keys.SKIPPED_KEYS, wanted.skipped_keys)
    editor.record(keys.SKIPPED_TAINTS, wanted.skipped_taints)
    return Plan(editor.done(), "; ".join(f"{what}: {how}" for what, how in changes.items() if how))
