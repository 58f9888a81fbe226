"""Decides when a node's device counts can be trusted after a resume from suspend.

A kubelet that boots reports no devices until their plugins have registered. One that resumes
reports what it had, though it is about to kill the plugins whose pods went while it slept.
"""

from datetime import datetime, timedelta

from autoscaler.api.core import Node, PluginKind, Pod
from autoscaler.api.reasons import Reason
from autoscaler.api.scalars import amount, format_time
from autoscaler.api.slot import Inventory, Slot
from autoscaler.policy import inventory, node_marks
from autoscaler.policy.conditions import StatusReason
from autoscaler.policy.slot_view import SlotView

# A plugin's pod is Ready before the plugin has registered, and a kubelet reports every 10 seconds.
NEXT_REPORT = timedelta(seconds=12)


def _kinds_in_use(slot: Slot, known: Inventory | None) -> PluginKind:
    """Return which kinds of plugin the machine's known devices depend on."""
    kinds = PluginKind.NONE
    capacity = {**(known.allocatable if known else {}), **slot.spec.node_capacity}
    if any(inventory.is_extended(name) and amount(count) > 0 for name, count in capacity.items()):
        kinds |= PluginKind.DEVICE
    if known and known.device_pools:
        kinds |= PluginKind.DRA
    return kinds


def _plugin_name(pod: Pod) -> str:
    return f"{pod.metadata.namespace}/{pod.daemon_set or pod.name}"


def _plugin_pods(view: SlotView, kinds: PluginKind) -> list[Pod]:
    return [pod for pod in view.plugin_pods or () if pod.plugin_kind & kinds]


def with_plugins(view: SlotView, learned: Inventory | None) -> Inventory | None:
    """Return the inventory with the plugins that the machine last ran while in service."""
    if learned is None:
        return None
    names = view.slot.inventory.device_plugins if view.slot.inventory else None
    if view.plugin_pods is not None and view.node and inventory.shows_itself(view.node):
        kinds = _kinds_in_use(view.slot, learned)
        names = tuple(sorted(set(map(_plugin_name, _plugin_pods(view, kinds))))) if kinds else None
    return learned.but(device_plugins=names)


def awaits_plugins(view: SlotView, node: Node) -> bool:
    """Return whether the node has resumed, and has devices that may depend on a plugin."""
    known = view.slot.inventory
    kinds = _kinds_in_use(view.slot, known)
    if not (kinds and node_marks.is_parked_boot(node)):
        return False
    return known is None or known.device_plugins != () or bool(_plugin_pods(view, kinds))


def has_dra_driver(view: SlotView) -> bool:
    """Return whether a pod on the node may be the one that publishes its ResourceSlices."""
    return bool(_plugin_pods(view, PluginKind.DRA))


def _unready_plugins(view: SlotView) -> list[str]:
    """Return the plugins, seen now or remembered from before the sleep, that have no Ready pod."""
    known = view.slot.inventory
    pods = _plugin_pods(view, _kinds_in_use(view.slot, known))
    expected = {*map(_plugin_name, pods), *((known and known.device_plugins) or ())}
    return sorted(
        expected - {_plugin_name(pod) for pod in pods if pod.status.ready and not pod.deleting}
    )


def plugins_ready_at(
    view: SlotView, node: Node, before: datetime | None, now: datetime
) -> datetime | None:
    """Return since when a resumed node has had all its plugins Ready. `before` is the last answer.

    Where we never saw the plugins, the wait from this time also lets their pods appear.
    """
    ready = awaits_plugins(view, node) and node.ready and not _unready_plugins(view)
    return (before or now) if ready else None


def blocker(
    view: SlotView, node: Node, ready_at: datetime | None, now: datetime
) -> StatusReason | None:
    """Return why the node's device counts cannot be trusted yet, or None if they can."""
    if not awaits_plugins(view, node):
        return None
    if unready := _unready_plugins(view):
        wait = f"for the pods of its device plugins to be Ready: {', '.join(unready)}"
    elif now < (due := (ready_at or now) + NEXT_REPORT):
        wait = f"until {format_time(due)} for its kubelet to count the devices again"
    else:
        return None
    return StatusReason(
        Reason.DEVICES_MISSING, f"node {node.name} is back without a reboot; waiting {wait}"
    )
