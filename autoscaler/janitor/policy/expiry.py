"""Decides when a completed operation is deleted."""

from contextlib import suppress
from datetime import datetime

from pydantic import TypeAdapter

from autoscaler.api import janitor
from autoscaler.api.janitor_config import Ttl
from autoscaler.api.scalars import Time, parse_duration

_TIME: TypeAdapter[datetime] = TypeAdapter(Time)


def expiry(operation: janitor.Operation, settings: Ttl) -> datetime | None:
    """Return when to delete the operation, or None to keep it.

    An operation whose TTL or expiry annotation cannot be parsed is kept.
    """
    completed = operation.state.completion_time
    annotations = operation.annotations
    if not (completed and settings.enabled) or annotations.get(janitor.PRESERVE) == "true":
        return None
    with suppress(ValueError):
        if ttl := parse_duration(annotations.get(janitor.TTL, settings.default_ttl)):
            if janitor.EXPIRY in annotations:
                return _TIME.validate_python(annotations[janitor.EXPIRY])
            return completed + ttl
    return None
