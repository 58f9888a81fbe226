"""The record of an operation's progress that is kept in an annotation.

A restore from a backup gives an object a new uid and drops its status, but keeps its annotations.
Without this record, a finished operation would look like a new one.
"""

from contextlib import suppress

from autoscaler.api import janitor
from autoscaler.api.janitor import GPUReset, Operation
from autoscaler.api.meta import Json, Model


class Progress(Model):
    """What a restored operation must know of its past. Backups hold it, so its keys stay."""

    name: str
    """The operation's name. A copy that was given another name is a new request."""
    uid: str
    """The operation's uid when the janitor first saw it, or "" if that is not known."""
    node_labels: tuple[str, ...] | None = None
    """The node labels that a reset has switched off, or None if that is not known."""
    end: Json | None = None
    """The operation's status, once it is complete."""


def _stored(operation: Operation) -> Progress:
    """Return the operation's record, or else the one that it gets at first sight."""
    annotations, uid = operation.annotations, operation.metadata.uid or ""
    with suppress(KeyError, ValueError):
        record = Progress.model_validate_json(annotations[janitor.PROGRESS])
        if record.name == operation.name:
            return record
        return Progress(name=operation.name, uid=uid, node_labels=())
    # Release 0.1.0 kept no record, but its marks show that it had worked on the object.
    marked = janitor.FINALIZER in operation.metadata.finalizers or any(
        key in annotations for key in (janitor.PROGRESS, janitor.EXPIRY)
    )
    if marked and operation.status is None:
        finished = janitor.EXPIRY in annotations
        return Progress(name=operation.name, uid="", node_labels=() if finished else None)
    return Progress(name=operation.name, uid=uid, node_labels=())


def of(operation: Operation) -> Progress:
    """Return the operation's record, brought up to date with its status."""
    record = _stored(operation)
    if isinstance(operation, GPUReset) and (services := operation.state.managed_services):
        record = record.but(node_labels=services.node_labels)
    return record.but(end=operation.state.dump()) if operation.complete else record


def recorded(operation: Operation) -> Operation:
    """Return the operation with its up-to-date record in its annotations."""
    text = of(operation).model_dump_json(by_alias=True, exclude_none=True)
    return operation.with_metadata(annotations={**operation.annotations, janitor.PROGRESS: text})


def is_restored(operation: Operation) -> bool:
    """Return whether the object is a copy, from a backup, of one that the janitor had seen."""
    return _stored(operation).uid != operation.metadata.uid


def with_recorded_end(operation: Operation) -> Operation | None:
    """Return the operation with the status that it ended with, or None if none is on record."""
    with suppress(ValueError):
        status = type(operation.state).model_validate(_stored(operation).end)
        if status.completion_time:
            return operation.but(status=status)
    return None
