"""The guard that keeps a machine on while kured reboots it."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from autoscaler.api import keys
from autoscaler.api.config import Guard
from autoscaler.api.neighbours import DaemonSet
from autoscaler.api.reasons import Reason
from autoscaler.policy.guards.rule import (
    EVERY_NODE,
    Cause,
    GuardRule,
    NodeFacts,
    Source,
)


def _locks_on(daemon_set: DaemonSet, node_name: str) -> list[Cause]:
    """Return a cause for each lock that the DaemonSet's annotation has on the node."""
    where = f"DaemonSet {daemon_set.metadata.namespace}/{daemon_set.name}"
    causes = []
    try:
        value = json.loads(daemon_set.annotations.get(keys.KURED_LOCK, '{"locks": []}'))
        # With --concurrency above 1 there is a list of locks.
        for lock in (value["locks"] or ()) if "locks" in value else (value,):
            if lock["nodeID"] == node_name:
                until = None
                if lifetime := timedelta(microseconds=max(lock.get("TTL", 0), 0) / 1000):
                    until = datetime.fromisoformat(lock["created"]).astimezone(UTC) + lifetime
                causes.append(Cause(f"it is being rebooted, says the lock on {where}", until))
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        problem = f"the annotation {keys.KURED_LOCK} on {where} is not a lock"
        return [Cause(problem, unreadable=True)]
    return causes


def _check(facts: NodeFacts) -> Iterator[Cause]:
    for daemon_set in facts.of_kind(DaemonSet):
        yield from _locks_on(daemon_set, facts.node_name)


def _node_of(daemon_set: DaemonSet) -> str | None:
    # A lock that cannot be parsed holds every machine.
    return EVERY_NODE if keys.KURED_LOCK in daemon_set.annotations else None


RULE = GuardRule(
    Guard.KURED,
    Reason.KURED_LOCK,
    _check,
    wakes_if_lost=False,
    reads=(Source(DaemonSet, _node_of),),
)
