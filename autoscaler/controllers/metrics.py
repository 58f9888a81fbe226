"""Metrics of what the controllers did.

Each is counted after the write that records it, so a retried reconcile counts nothing twice.
"""

from datetime import datetime
from functools import cache

from prometheus_client import Counter, Histogram

from autoscaler.api.claim import Claim, Direction, RunState
from autoscaler.api.reasons import BOOT_FAILURES, Reason
from autoscaler.runtime.metrics import PREFIX

_SECONDS = (15, 30, 45, 60, 90, 120, 180, 300, 600, 900)
_RUN_RESULTS = (RunState.SUCCEEDED, RunState.FAILED, RunState.NEVER_STARTED, RunState.VANISHED)
_CLAIM_ENDINGS = (
    *BOOT_FAILURES,
    Reason.POWERED_OFF,
    Reason.BOOTED_AGAIN,
    Reason.SHUT_DOWN_BY_HAND,
    Reason.CANCELLED,
    Reason.CLUSTER_FAULT,
    Reason.SUPERSEDED,
    Reason.MACHINE_GONE,
    Reason.SHUTDOWN_REFUSED,
)

_BOOTS = Histogram(
    f"{PREFIX}_boot_duration_seconds",
    "From asking for the startup pod until the node is in service.",
    ["group"],
    buckets=_SECONDS,
)
_SHUTDOWNS = Histogram(
    f"{PREFIX}_shutdown_duration_seconds",
    "From the start of the drain until the machine is confirmed off.",
    ["group"],
    buckets=_SECONDS,
)
_RUNS = Counter(
    f"{PREFIX}_power_operations", "Ended runs of a power pod.", ["group", "direction", "result"]
)
_ENDINGS = Counter(f"{PREFIX}_claims_ended", "Claims that became final.", ["group", "reason"])
_LABEL_WRITES = Counter(
    f"{PREFIX}_label_writes",
    "Writes of declared labels, annotations and taints to a Node.",
    ["group", "result"],
)


@cache
def start_at_zero(group: str) -> None:
    """Create the group's series at 0, since Prometheus sees no increase in one that starts at 1."""
    _BOOTS.labels(group)
    _SHUTDOWNS.labels(group)
    for direction in Direction:
        for result in _RUN_RESULTS:
            _RUNS.labels(group, direction, result)
    for reason in _CLAIM_ENDINGS:
        _ENDINGS.labels(group, reason)
    for outcome in ("written", "refused"):
        _LABEL_WRITES.labels(group, outcome)


def _observe(histogram: Histogram, start: datetime | None, end: datetime | None) -> None:
    if start and end:
        histogram.observe(max((end - start).total_seconds(), 0))


def claim_written(group: str, before: Claim, after: Claim) -> None:
    """Count what is new in a claim's status."""
    for direction in Direction:
        old, run = before.run(direction), after.run(direction)
        if run and run.ended_at and not (old and old.job == run.job and old.ended_at):
            _RUNS.labels(group, direction, run.state).inc()
    state = after.state
    # An adopted machine goes into service too, but we did not see it boot.
    if state.startup and not before.state.ready_at:
        _observe(_BOOTS.labels(group), state.started_at, state.ready_at)
    if after.final and not before.final:
        _ENDINGS.labels(group, state.reason).inc()
        if state.reason == Reason.POWERED_OFF:
            _observe(_SHUTDOWNS.labels(group), state.released_at, state.finished_at)


def label_write(group: str, refused: bool) -> None:
    """Count one attempt to write a slot's declared labels, annotations and taints."""
    _LABEL_WRITES.labels(group, "refused" if refused else "written").inc()
