"""When a completed operation is deleted."""

from contextlib import suppress
from datetime import datetime

from pydantic import TypeAdapter

from autoscaler.api import janitor
from autoscaler.api.janitor_config import Ttl
from autoscaler.api.scalars import Time, parse_duration

_TIME: TypeAdapter[datetime] = TypeAdapter(Time)


def expiry(operation: janitor.Operation, settings: Ttl) -> datetime | None:
    """None keeps it, and so does every annotation that cannot be read."""
    completed = operation.state.completion_time
    notes = operation.annotations
    if not (completed and settings.enabled) or notes.get(janitor.PRESERVE) == "true":
        return None
    with suppress(ValueError):
        if kept := parse_duration(notes.get(janitor.TTL, settings.default_ttl)):
            if janitor.EXPIRY in notes:
                return _TIME.validate_python(notes[janitor.EXPIRY])
            return completed + kept
    return None
