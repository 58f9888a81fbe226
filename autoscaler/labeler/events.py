"""The labeler's Events."""

from autoscaler.api.reasons import EventReason
from autoscaler.kube.errors import ApiError
from autoscaler.labeler.policy.classes import Reading, Skip
from autoscaler.runtime.events import EventMessage


def uncounted(node: str, class_name: str, skip: Skip) -> EventMessage:
    """Return the warning that a class's currentExpression gave no count for the node."""
    message = (
        f"node {node}: the currentExpression of class {class_name} gives no count, "
        f"so its labels stay as they are: {skip.cause}"
    )
    return EventMessage(EventReason.DEVICE_COUNT_FAILED, message, warning=True)


def ungrouped(node: str, class_name: str, reading: Reading) -> EventMessage:
    """Return the warning that a source's groupingExpression gave no group for the node."""
    message = (
        f"node {node}: the groupingExpression of class {class_name}, source "
        f"{reading.placement.source}, gives no group, so the node learns its expected count "
        f"from itself alone: {reading.ungrouped}"
    )
    return EventMessage(EventReason.DEVICE_GROUPING_FAILED, message, warning=True)


def labels_unwritten(node: str, error: ApiError) -> EventMessage:
    """Return the warning that the API server refused the node's labels."""
    message = f"node {node}: the labeler cannot write its labels, and keeps trying: {error}"
    return EventMessage(EventReason.LABELER_WRITE_REFUSED, message, warning=True)
