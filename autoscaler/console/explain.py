"""Why a machine is as it is, and why each group can or cannot take a pod."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime

from autoscaler.api import keys
from autoscaler.api.claim import Call, Claim
from autoscaler.api.core import Pod
from autoscaler.api.meta import Model
from autoscaler.api.power import Source
from autoscaler.api.reasons import ConditionType, Reason
from autoscaler.api.scalars import format_duration, format_time
from autoscaler.api.slot import Health, KnownState, PowerStatus, SlotPhase
from autoscaler.policy import silence
from autoscaler.policy.conditions import read_condition
from autoscaler.policy.node_group import NodeGroup
from autoscaler.policy.slot_view import SlotView
from autoscaler.policy.template import some_of
from autoscaler.policy.wake_blockers import (
    BLOCKS_AUTOMATIC_WAKES,
    BLOCKS_EVERYONE,
    WakeBlocker,
    why_not_free,
)
from autoscaler.waker.policy import fit, waking
from autoscaler.waker.policy.fit import CandidateNode, Obstacle, PodRequirements

_ORIGINS: dict[str | None, str] = {
    Call.ADOPT: "it was found running, and adopted",
    Call.SHUTDOWN_REFUSED: "it was put back after a refused shutdown",
    Call.HOLD: "it was woken again after it was lost under a hold",
}
_EVIDENCE: dict[Source | None, str] = {
    Source.KUBELET: "its kubelet reported",
    Source.METER: "its meter showed that",
    Source.RELEASE: "the operator shut it down",
    Source.ANNOUNCEMENT: "it announced a shutdown, and nothing has read it as off",
    Source.SILENCE: "its kubelet fell silent without a word",
    None: "it was never seen on, and nothing has read it",
}


class GroupVerdict(Model):
    """Whether one group can take a pod, and why."""

    name: str
    can_take: bool
    reasons: tuple[str, ...]


class Explanation(Model):
    """The answer of `why`. Only the answer about a pod has `groups`."""

    summary: str
    reasons: tuple[str, ...] = ()
    groups: tuple[GroupVerdict, ...] | None = None


def _origin(claim: Claim) -> str:
    """Return who wanted the machine on, and when."""
    asked = claim.spec.requested_at or claim.metadata.creation_timestamp
    how = _ORIGINS.get(claim.call) or f"{claim.spec.requested_by or 'someone'} asked for it"
    return f"{how}{f' at {format_time(asked)}' if asked else ''} (claim {claim.name})"


def _kept_on(view: SlotView, node_group: NodeGroup, pods: Sequence[Pod]) -> Iterator[str]:
    """Yield what, besides holds, keeps cluster-autoscaler from shutting the machine down."""
    if working := sorted(f"{p.metadata.namespace}/{p.name}" for p in pods if p.is_workload):
        yield f"it runs {some_of(working)}"
    if node_group.group and node_group.group.floor >= max(node_group.target, 1):
        window = read_condition(node_group.group.status, ConditionType.SCHEDULED)
        yield f"its group keeps {node_group.group.floor} on" + (
            f": {window.message}" if window else ""
        )
    if not node_group.defined:
        yield f"there is no Group {node_group.name}, so cluster-autoscaler leaves it on"
    disabled = view.node and view.node.annotations.get(keys.SCALE_DOWN_DISABLED) == "true"
    if disabled and not view.slot.has_condition(ConditionType.HELD):
        yield f"someone has annotated its node with {keys.SCALE_DOWN_DISABLED}"


def _idle(view: SlotView) -> str:
    """Return when cluster-autoscaler will shut down a machine that nothing keeps on."""
    after = view.settings.scale_down_unneeded_time
    time = format_duration(after) if after is not None else "its --scale-down-unneeded-time"
    if view.node and view.node.taint(keys.DELETION_CANDIDATE):
        return f"cluster-autoscaler has found it idle, and ends it after {time}"
    return f"nothing here keeps it on: cluster-autoscaler ends it once it is idle for {time}"


def _stays_off(view: SlotView, node_group: NodeGroup) -> str:
    """Return why a sleeping machine has not been woken."""
    blocker = view.wake_blocker
    if blocker is None:
        return f"nothing has asked for it; it is one of {len(node_group.free)} that are free"
    if blocker in BLOCKS_EVERYONE:
        return f"nothing can wake it: {blocker.describe(view)}"
    if blocker in BLOCKS_AUTOMATIC_WAKES or blocker is WakeBlocker.NO_GROUP:
        return f"only a person can wake it: {blocker.describe(view)}"
    return f"it cannot be woken yet: {blocker.describe(view)}"


def _power(power: PowerStatus) -> str:
    """Return what is known of the machine's power, since when, and how."""
    evidence = _EVIDENCE.get(power.source) or f"the driver {power.source} showed that"
    since = f" since {format_time(power.since)}" if power.since else ""
    watts = "" if power.watts is None else f", at {power.watts:g} W"
    return f"its power is {power.state}{since}: {evidence}{watts}"


def slot(view: SlotView, node_group: NodeGroup, pods: Sequence[Pod]) -> Explanation:
    """Explain why a machine is on, off or on its way. `pods` are those on its node."""
    name, status = view.slot.name, view.slot.status
    if status is None or (ready := status.condition(ConditionType.READY)) is None:
        return Explanation(summary=f"the operator has not seen slot {name}: check that it runs")
    reasons = [_origin(claim)] if (claim := view.live_claim) else []
    reasons += [
        f"{condition.type}: {condition.message}"
        for condition in status.conditions
        if condition is not ready and condition.message != ready.message
    ]
    if silent := silence.reported(node_group.group):
        reasons.append(f"{ConditionType.AUTOSCALER_SILENT}: {silent.message}")
    if status.phase is SlotPhase.READY:
        kept = list(_kept_on(view, node_group, pods))
        reasons += kept if kept or silent or status.condition(ConditionType.HELD) else [_idle(view)]
    elif status.phase is SlotPhase.OFF:
        if (last := status.last_claim) and last.message and last.message not in ready.message:
            reasons.append(f"its last claim, {last.name}, ended as {last.reason}: {last.message}")
        if ready.reason in (Reason.ASLEEP, Reason.GPU_FAULT):
            reasons.append(_stays_off(view, node_group))
    if status.power:
        reasons.append(_power(status.power))
    state = "on" if status.phase is SlotPhase.READY else str(status.phase)
    power = view.slot.power.state
    if status.phase is SlotPhase.OFF and power is KnownState.ON:
        state = "on, but has no kubelet"
    elif power is KnownState.UNKNOWN and (
        status.health is Health.LOST or ready.reason == Reason.KUBELET_SILENT
    ):
        state = "silent, and may be on or off"
    return Explanation(summary=f"slot {name} is {state}: {ready.message}", reasons=tuple(reasons))


def _with_cause(obstacle: Obstacle, node_group: NodeGroup) -> str:
    """Return the obstacle's text, and for a label why the group's template does not offer it."""
    if (key := obstacle.label) is None:
        return obstacle.text
    if key in (keys.HOSTNAME, keys.NODE_SLOT, "metadata.name"):
        return f"{obstacle.text}, and cluster-autoscaler cannot ask for a particular machine"
    if key in node_group.template.labels:
        return f"{obstacle.text}, and the group has {json.dumps(node_group.template.labels[key])}"
    slots_by_value: dict[str | None, list[str]] = {}
    for view in node_group.members:
        slots_by_value.setdefault(CandidateNode.of_slot(view).labels.get(key), []).append(
            view.slot.name
        )
    if list(slots_by_value) == [None]:
        return f"{obstacle.text}, and no slot has that label: declare it in spec.nodeLabels"
    values = "; ".join(
        f"{'none' if value is None else json.dumps(value)} on {some_of(slots)}"
        for value, slots in slots_by_value.items()
    )
    return (
        f"{obstacle.text}, and that label is disputed ({values}): "
        "declare it alike on every slot, or split the group"
    )


def _group_verdict(
    requirements: PodRequirements, node_group: NodeGroup, needs_autoscaler: bool
) -> GroupVerdict:
    def verdict(can_take: bool, *reasons: str) -> GroupVerdict:
        return GroupVerdict(name=node_group.name, can_take=can_take, reasons=reasons)

    if not (node_group.defined and node_group.members):
        return verdict(False, "it has no slots" if node_group.defined else "there is no such Group")
    if obstacles := fit.obstacles(
        requirements, CandidateNode.of_template(node_group.template, node_group.members)
    ):
        unknown = read_condition(
            node_group.group.status if node_group.group else None, ConditionType.SIZE_UNKNOWN
        )
        causes = [_with_cause(obstacle, node_group) for obstacle in obstacles]
        return verdict(False, *causes, *([unknown.message] if unknown else []))
    if boots := sorted(c.slot_name for c in (*node_group.requested_boots, *node_group.other_boots)):
        return verdict(True, f"it fits, and {some_of(boots)} is on its way")
    if node_group.free and needs_autoscaler and silence.reported(node_group.group):
        return verdict(False, "it fits, but cluster-autoscaler would have to ask for a machine")
    if node_group.free:
        return verdict(True, f"it fits, and {node_group.free[0].slot.name} is woken next")
    busy = (f"slot {view.slot.name}: {why_not_free(view)}" for view in node_group.members)
    return verdict(False, "it fits, but no slot is free", *busy)


def pod(
    requirements: PodRequirements, node_groups: Sequence[NodeGroup], now: datetime
) -> Explanation:
    """Explain whether a pod wakes a machine, and why each group can or cannot take it."""
    subject = f"pod {requirements.pod.full_name}"
    if skip_reason := waking.skip_reason(requirements.pod):
        on = requirements.pod.spec.node_name
        summary = f"{subject} wakes no machine: {skip_reason}" + (
            f", on {on}" if on not in skip_reason else ""
        )
        return Explanation(summary=summary)
    candidates = waking.Candidates(lambda: node_groups, lambda v: waking.stored_claim_age(v, now))
    plan = waking.plan(requirements, candidates, now)
    # The operator wakes the machine that a pod names by itself.
    needs_autoscaler = not isinstance(plan, waking.Wake | waking.Await)
    groups = tuple(
        _group_verdict(requirements, node_group, needs_autoscaler) for node_group in node_groups
    )
    silent = next(
        filter(None, (silence.reported(node_group.group) for node_group in node_groups)), None
    )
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
    reasons = [
        f"the scheduler says: {c.message}" for c in requirements.pod.status.conditions if c.message
    ]
    if silent and needs_autoscaler:
        reasons.insert(0, f"{ConditionType.AUTOSCALER_SILENT}: {silent.message}")
    return Explanation(summary=f"{subject} {summary}", reasons=tuple(reasons), groups=groups)
