"""What must change on a Node so that it carries what its slot declares.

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
    """A Node holds one taint for each key and effect."""
    return f"{taint.key}:{taint.effect}"


@dataclass(frozen=True)
class Declaration:
    """What a slot declares, less what it may not. The empty one removes all that we applied."""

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
    node: Node
    """The Node as it should be."""
    summary: str
    """Such as `labels: +added ~rewritten -removed`. Empty if at most the records change."""


def _converge(present: dict[str, str], wanted: Mapping[str, str], owned: Iterable[str]) -> str:
    added = sorted(wanted.keys() - present.keys())
    rewritten = sorted(k for k, v in wanted.items() if present.get(k, v) != v)
    removed = sorted(k for k in owned if k in present and k not in wanted)
    present.update(wanted)
    for key in removed:
        del present[key]
    changes = (("+", added), ("~", rewritten), ("-", removed))
    return " ".join(sign + key for sign, changed in changes for key in changed)


def _converge_taints(draft: NodeEditor, wanted: Iterable[NodeTaint], owned: Iterable[str]) -> str:
    before = {taint_id(taint): taint for taint in draft.taints}
    values = {id_: taint.value or "" for id_, taint in before.items()}
    summary = _converge(values, {taint_id(t): t.value or "" for t in wanted}, owned)
    draft.taints = []
    for id_, value in values.items():
        key, _, effect = id_.rpartition(":")
        unchanged = id_ in before and (before[id_].value or "") == value
        new = Taint(key=key, value=value or None, effect=effect)
        draft.taints.append(before[id_] if unchanged else new)
    return summary


def plan(node: Node, wanted: Declaration) -> Plan:
    draft = NodeEditor(node)

    # Anyone who may edit the Node may edit its records, so they never vouch for a reserved key.
    def owned(record: str, field: Field) -> list[str]:
        return [key for key in read_record(node, record) if not owner_of(field, key, wanted.taken)]

    owned_taints = [
        id_
        for id_ in read_record(node, keys.APPLIED_TAINTS)
        if not is_protected_taint(id_.rpartition(":")[0], wanted.readiness_taints)
    ]
    changes = {
        "labels": _converge(draft.labels, wanted.labels, owned(keys.APPLIED_LABELS, Field.LABELS)),
        "annotations": _converge(
            draft.annotations,
            wanted.annotations,
            owned(keys.APPLIED_ANNOTATIONS, Field.ANNOTATIONS),
        ),
        "taints": _converge_taints(draft, wanted.taints, owned_taints),
    }
    draft.record(keys.APPLIED_LABELS, wanted.labels)
    draft.record(keys.APPLIED_ANNOTATIONS, wanted.annotations)
    draft.record(keys.APPLIED_TAINTS, map(taint_id, wanted.taints))
    draft.record(keys.SKIPPED_KEYS, wanted.skipped_keys)
    draft.record(keys.SKIPPED_TAINTS, wanted.skipped_taints)
    return Plan(draft.done(), "; ".join(f"{what}: {how}" for what, how in changes.items() if how))
