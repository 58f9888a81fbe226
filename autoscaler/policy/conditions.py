"""Conditions that change only when what they say does."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from autoscaler.api.meta import Condition, Object, Status, Truth
from autoscaler.api.reasons import ConditionType


class StatusReason(NamedTuple):
    reason: str
    message: str


def conditions(
    subject: Object,
    before: Status | None,
    now: datetime,
    ready: tuple[Truth, StatusReason],
    abnormal: Mapping[ConditionType, StatusReason | None] | None = None,
) -> tuple[Condition, ...]:
    """Ready, and each abnormal condition that has a cause."""
    wanted = {ConditionType.READY: ready}
    wanted |= {type_: ("True", why) for type_, why in (abnormal or {}).items() if why}

    def since(type_: str, status: Truth) -> datetime | None:
        old = before.condition(type_) if before else None
        return old.last_transition_time if old and old.status == status else now

    return tuple(
        Condition(
            type=type_,
            status=status,
            reason=why.reason,
            message=why.message,
            last_transition_time=since(type_, status),
            observed_generation=subject.metadata.generation,
        )
        for type_, (status, why) in wanted.items()
    )


def read_condition(status: Status | None, type_: ConditionType) -> StatusReason | None:
    found = status.condition(type_) if status else None
    return StatusReason(found.reason, found.message) if found else None
