"""Why a machine is as it is, and why each group can or cannot take a pod."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime

from autoscaler.api import keys
from autoscaler.api.claim import Call, Claim
from autoscaler.api.core import Pod
from autoscaler.api.meta import Model
from autoscaler.api.reasons import ConditionType, Reason
from autoscaler.api.scalars import format_duration, format_time
from autoscaler.api.slot import SlotPhase
from autoscaler.policy import silence
from autoscaler.policy.conditions import read_condition
from autoscaler.policy.node_group import NodeGroup
from autoscaler.policy.slot_view import SlotView
from autoscaler.policy.template import some_of
from autoscaler.policy.wake_blockers import why_not_free
from autoscaler.waker.policy import fit, waking
from autoscaler.waker.policy.fit import CandidateNode, Obstacle, PodRequirements

_ORIGINS: dict[str | None, str] = {
    Call.ADOPT: "it was found running, and adopted",
    Call.SHUTDOWN_REFUSED: "it was put back after a refused shutdown",
    Call.HOLD: "it was woken again after it was lost under a hold",
}


class GroupVerdict(Model):
    name: str
    can_take: bool
    reasons: tuple[str, ...]


class Explanation(Model):
    summary: str
    reasons: tuple[str, ...] = ()
    groups: tuple[GroupVerdict, ...] | None = None


def _origin(claim: Claim) -> str:
    asked = claim.spec.requested_at or claim.metadata.creation_timestamp
    how = _ORIGINS.get(claim.call) or f"{claim.spec.requested_by or 'someone'} asked for it"
    return f"{how}{f' at {format_time(asked)}' if asked else ''} (claim {claim.name})"


def _kept_on(view: SlotView, pool: NodeGroup, pods: Sequence[Pod]) -> Iterator[str]:
    """What keeps cluster-autoscaler from asking for a machine's shutdown, holds aside."""
    if working := sorted(f"{p.metadata.namespace}/{p.name}" for p in pods if p.is_workload):
        yield f"it runs {some_of(working)}"
    if pool.group and pool.group.floor >= max(pool.target, 1):
        window = read_condition(pool.group.status, ConditionType.SCHEDULED)
        yield f"its group keeps {pool.group.floor} on" + (f": {window.message}" if window else "")
    if not pool.defined:
        yield f"there is no Group {pool.name}, so cluster-autoscaler leaves it on"
    disabled = view.node and view.node.annotations.get(keys.SCALE_DOWN_DISABLED) == "true"
    if disabled and not view.slot.has_condition(ConditionType.HELD):
        yield f"someone has annotated its node with {keys.SCALE_DOWN_DISABLED}"


def _idle(view: SlotView) -> str:
    after = view.settings.scale_down_unneeded_time
    time = format_duration(after) if after is not None else "its --scale-down-unneeded-time"
    if view.node and view.node.taint(keys.DELETION_CANDIDATE):
        return f"cluster-autoscaler has found it idle, and ends it after {time}"
    return f"nothing here keeps it on: cluster-autoscaler ends it once it is idle for {time}"


def slot(view: SlotView, pool: NodeGroup, pods: Sequence[Pod]) -> Explanation:
    name, status = view.slot.name, view.slot.status
    if status is None or (ready := status.condition(ConditionType.READY)) is None:
        return Explanation(summary=f"the operator has not seen slot {name}: check that it runs")
    reasons = [_origin(claim)] if (claim := view.live_claim) else []
    reasons += [
        f"{condition.type}: {condition.message}"
        for condition in status.conditions
        if condition is not ready and condition.message != ready.message
    ]
    if silent := silence.reported(pool.group):
        reasons.append(f"{ConditionType.AUTOSCALER_SILENT}: {silent.message}")
    if status.phase is SlotPhase.READY:
        kept = list(_kept_on(view, pool, pods))
        reasons += kept if kept or silent or status.condition(ConditionType.HELD) else [_idle(view)]
    elif status.phase is SlotPhase.OFF:
        if (last := status.last_claim) and last.message and last.message not in ready.message:
            reasons.append(f"its last claim, {last.name}, ended as {last.reason}: {last.message}")
        if ready.reason in (Reason.ASLEEP, Reason.GPU_FAULT):
            refusal = why_not_free(view)
            reasons.append(
                f"only a person can wake it: {refusal}"
                if refusal
                else f"nothing has asked for it; it is one of {len(pool.free)} that are free"
            )
    state = "on" if status.phase is SlotPhase.READY else status.phase
    return Explanation(summary=f"slot {name} is {state}: {ready.message}", reasons=tuple(reasons))


def _with_cause(obstacle: Obstacle, pool: NodeGroup) -> str:
    if (key := obstacle.label) is None:
        return obstacle.text
    if key in (keys.HOSTNAME, keys.NODE_SLOT, "metadata.name"):
        return f"{obstacle.text}, and cluster-autoscaler cannot ask for a particular machine"
    if key in pool.template.labels:
        return f"{obstacle.text}, and the group has {json.dumps(pool.template.labels[key])}"
    sides: dict[str | None, list[str]] = {}
    for view in pool.members:
        sides.setdefault(CandidateNode.of_slot(view).labels.get(key), []).append(view.slot.name)
    if list(sides) == [None]:
        return f"{obstacle.text}, and no slot has that label: declare it in spec.nodeLabels"
    told = "; ".join(
        f"{'none' if value is None else json.dumps(value)} on {some_of(slots)}"
        for value, slots in sides.items()
    )
    return (
        f"{obstacle.text}, and that label is disputed ({told}): "
        "declare it alike on every slot, or split the group"
    )


def _group(demand: PodRequirements, pool: NodeGroup, needs_autoscaler: bool) -> GroupVerdict:
    def verdict(can_take: bool, *reasons: str) -> GroupVerdict:
        return GroupVerdict(name=pool.name, can_take=can_take, reasons=reasons)

    if not (pool.defined and pool.members):
        return verdict(False, "it has no slots" if pool.defined else "there is no such Group")
    if found := fit.obstacles(demand, CandidateNode.of_template(pool.template)):
        unknown = read_condition(
            pool.group.status if pool.group else None, ConditionType.SIZE_UNKNOWN
        )
        causes = [_with_cause(obstacle, pool) for obstacle in found]
        return verdict(False, *causes, *([unknown.message] if unknown else []))
    if boots := sorted(c.slot_name for c in (*pool.requested_boots, *pool.other_boots)):
        return verdict(True, f"it fits, and {some_of(boots)} is on its way")
    if pool.free and needs_autoscaler and silence.reported(pool.group):
        return verdict(False, "it fits, but cluster-autoscaler would have to ask for a machine")
    if pool.free:
        return verdict(True, f"it fits, and {pool.free[0].slot.name} is woken next")
    busy = (f"slot {view.slot.name}: {why_not_free(view)}" for view in pool.members)
    return verdict(False, "it fits, but no slot is free", *busy)


def pod(demand: PodRequirements, pools: Sequence[NodeGroup], now: datetime) -> Explanation:
    subject = f"pod {demand.pod.full_name}"
    if excuse := waking.skip_reason(demand.pod):
        on = demand.pod.spec.node_name
        summary = f"{subject} wakes no machine: {excuse}" + (
            f", on {on}" if on not in excuse else ""
        )
        return Explanation(summary=summary)
    plan = waking.plan(demand, waking.Candidates(lambda: pools), now)
    # The operator wakes the machine that a pod names by itself.
    needs_autoscaler = not isinstance(plan, waking.Wake | waking.Await)
    groups = tuple(_group(demand, pool, needs_autoscaler) for pool in pools)
    silent = next(filter(None, (silence.reported(pool.group) for pool in pools)), None)
    match plan:
        case waking.Wake(view):
            summary = f"needs slot {view.slot.name}, which the operator is about to wake"
        case waking.Await(view):
            summary = f"waits for slot {view.slot.name}, which is being woken"
        case waking.Decline(message):
            summary = f"needs a particular machine, but {message}"
        case _ if silent:
            summary = "wakes no machine while cluster-autoscaler is silent"
        case _ if any(group.can_take for group in groups):
            summary = "can wake a machine; if none comes, see cluster-autoscaler's log"
        case _:
            summary = "can wake no machine"
    said = [f"the scheduler says: {c.message}" for c in demand.pod.status.conditions if c.message]
    if silent and needs_autoscaler:
        said.insert(0, f"{ConditionType.AUTOSCALER_SILENT}: {silent.message}")
    return Explanation(summary=f"{subject} {summary}", reasons=tuple(said), groups=groups)
