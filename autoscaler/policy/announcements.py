"""Recognises a shutdown that announces itself, which is sleep and not a loss.

A kubelet's "node is shutting down" is overwritten when Kubernetes notices the silence, so we note
the announcement on the Node.
"""

from datetime import datetime

from autoscaler.api import keys
from autoscaler.api.core import Node
from autoscaler.policy import node_marks
from autoscaler.policy.node_editor import NodeEditor


def _is_noted(node: Node) -> bool:
    return node.annotations.get(keys.ANNOUNCED_BOOT_ID) == node.status.node_info.boot_id


def was_announced(node: Node | None) -> bool:
    """Return whether the Node's present boot has said that it is shutting down."""
    return node is not None and (node.shutting_down or _is_noted(node))


def ends_the_claim(node: Node, in_service: bool) -> bool:
    """Return whether the machine is going down, or has gone down, without our asking.

    Talos's cordon stays until some time after the next boot, so it counts only `in_service`. A
    machine that is still there after its announcement was waited out counts once it is silent.
    """
    if not _is_noted(node):
        return node.shutting_down or (in_service and keys.TALOS_CORDONED in node.annotations)
    return not node.reporting or node_marks.stopping_since(node) is not None


def note(node: Node) -> Node:
    """Return the Node with a record of its present boot's announcement."""
    editor = NodeEditor(node)
    editor.annotations[keys.ANNOUNCED_BOOT_ID] = node.status.node_info.boot_id
    return editor.done()


def expect_silence(node: Node, foreign_cordon: bool, now: datetime) -> Node:
    """Mark the Node of a machine that has announced its shutdown, as if we had asked for that."""
    return node_marks.taint_for_deletion(
        node_marks.expect_stop(note(node), now), foreign_cordon, now
    )


def forget_if_over(node: Node) -> Node:
    """Remove the record of an announcement once the Node is Ready and announces nothing."""
    over = node.ready and keys.TALOS_CORDONED not in node.annotations
    if not (over and keys.ANNOUNCED_BOOT_ID in node.annotations):
        return node
    editor = NodeEditor(node)
    editor.unannotate(keys.ANNOUNCED_BOOT_ID)
    return editor.done()
