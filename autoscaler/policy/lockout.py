"""Detects a lockout: a machine that must be on for anything to power it on again.

Unlike a guard, this check cannot be switched off or overridden.
"""

from collections.abc import Collection, Sequence
from datetime import datetime

from autoscaler.api import keys
from autoscaler.api.claim import Direction
from autoscaler.api.config import Guard
from autoscaler.api.core import Node, Pod, Taint, Toleration
from autoscaler.api.power import Driver
from autoscaler.api.slot import SlotSpec
from autoscaler.policy import guards, node_marks, power_drivers
from autoscaler.policy.guards.rule import NodeFacts
from autoscaler.policy.slot_view import SlotView

_CORDON = Taint(key=keys.UNSCHEDULABLE, effect="NoSchedule")


def _in_control_plane(node: Node, now: datetime) -> bool:
    return bool(guards.guard_holds(NodeFacts(node.name, node), [Guard.CONTROL_PLANE], now))


def _takes_startup_pod(spec: SlotSpec, node: Node) -> bool:
    """Return whether the slot's startup pod could be scheduled on this other node."""
    startup_pod = power_drivers.own_pod(spec, Direction.STARTUP) or spec.power
    placement = startup_pod.dump() if startup_pod else {}
    tolerations = [
        *(Toleration.model_validate(toleration) for toleration in placement.get("tolerations", ())),
        *(
            Toleration(key=key, operator="Exists", effect="NoSchedule")
            for key in (keys.CONTROL_PLANE, keys.LEGACY_CONTROL_PLANE)
        ),
    ]
    taints = [*node.spec.taints, *([_CORDON] if node.spec.unschedulable else [])]
    return placement.get("nodeSelector", {}).items() <= node.labels.items() and all(
        taint.effect == "PreferNoSchedule" or any(t.tolerates(taint) for t in tolerations)
        for taint in taints
    )


def why_needed(
    view: SlotView,
    nodes: Sequence[Node],
    leaving: Collection[str],
    pods: Sequence[Pod],
    own_host: str,
    now: datetime,
) -> str | None:
    """Return why the machine could not be woken again if it went off, or None if it could.

    `leaving` names the nodes that are being taken down. `pods` are those on the machine.
    """
    name, spec = view.slot.node_name, view.slot.spec
    needed = f"{name} is needed to power it on again"
    facts = NodeFacts(name, view.node, pods, own_host=own_host)
    if hosting := guards.guard_holds(facts, [Guard.OPERATOR], now):
        return f"{needed}: {hosting[0].cause}; move the operator to another machine first"

    staying = [n for n in nodes if n.ready and n.name != name and n.name not in leaving]
    if view.node and _in_control_plane(view.node, now):
        members = sum(_in_control_plane(node, now) for node in nodes)
        if 2 * sum(_in_control_plane(node, now) for node in staying) <= members:
            return f"{needed}: without it the control plane has no majority"

    by_hand = power_drivers.chosen(spec, Direction.STARTUP) is Driver.MANUAL
    hosts = (node for node in staying if not node_marks.is_parked(node))
    if not (by_hand or any(_takes_startup_pod(spec, host) for host in hosts)):
        return (
            f"{needed}: no other node is Ready and would take its startup pod; "
            "wake one, or change that pod's nodeSelector or tolerations"
        )
    return None
