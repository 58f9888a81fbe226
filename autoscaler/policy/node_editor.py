"""Edits the labels, annotations, taints and cordon of an immutable Node."""

from collections.abc import Iterable

from autoscaler.api.core import Node, NodeSpec


def read_record(node: Node, annotation: str) -> set[str]:
    """Return the comma-separated items of an annotation, as a set."""
    return {item.strip() for item in node.annotations.get(annotation, "").split(",")} - {""}


class NodeEditor:
    """Holds a mutable copy of the parts of a Node that we write. `done` returns the new Node."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self.labels = dict(node.labels)
        self.annotations = dict(node.annotations)
        self.taints = list(node.spec.taints)
        self.unschedulable = node.spec.unschedulable

    def untaint(self, *taint_keys: str) -> None:
        self.taints = [taint for taint in self.taints if taint.key not in taint_keys]

    def unannotate(self, *annotations: str) -> None:
        for annotation in annotations:
            self.annotations.pop(annotation, None)

    def record(self, annotation: str, items: Iterable[str]) -> None:
        """Store the items in the annotation for `read_record`, or remove it if there are none."""
        if text := ",".join(sorted(items)):
            self.annotations[annotation] = text
        else:
            self.unannotate(annotation)

    def done(self) -> Node:
        node, taints = self._node, tuple(self.taints)
        if (self.labels, self.annotations) != (node.labels, node.annotations):
            node = node.with_metadata(labels=self.labels, annotations=self.annotations)
        if (self.unschedulable, taints) != (node.spec.unschedulable, node.spec.taints):
            node = node.but(spec=NodeSpec(unschedulable=self.unschedulable, taints=taints))
        return node
