"""The devices that a slot remembers, and those that its machine owes."""

from collections.abc import Iterator, Sequence

from autoscaler.api.devices import PoolId
from autoscaler.api.dra import ResourceSlice
from autoscaler.api.reasons import Reason
from autoscaler.api.slot import Inventory, Slot
from autoscaler.policy import inventory
from autoscaler.policy.conditions import StatusReason
from autoscaler.policy.devices import cards, pools
from autoscaler.policy.devices.pools import Pools
from autoscaler.policy.slot_view import SlotView
from autoscaler.policy.template import some_of

# A third of what etcd takes. A status that is too large could not be written at all.
_MOST_BYTES = 512 * 1024


def _remembered(known: Inventory | None) -> Pools:
    if known is None:
        return {}
    return {
        pool.id: (pool, tuple(device for device in known.devices if device.pool_id == pool.id))
        for pool in known.device_pools
    }


def _count(found: Pools, driver: str) -> int:
    shown = (d for pool, devices in found.values() if not pool.absent for d in devices)
    return len(cards.group(d for d in shown if d.driver == driver and not d.missing))


def _met(slot: Slot, found: Pools) -> set[str]:
    """The drivers that have as many devices as the slot declares."""
    declared = slot.spec.expected_devices.items()
    return {driver for driver, count in declared if _count(found, driver) >= count}


def _accepted(slot: Slot, found: Pools) -> Pools:
    """Without what a person has said is gone for good."""
    met, kept = _met(slot, found), {}
    for id_, (pool, devices) in found.items():
        if id_.driver not in met:
            kept[id_] = (pool, devices)
        elif slot.spec.expected_devices[id_.driver] and not pool.absent:
            kept[id_] = (pool, tuple(device for device in devices if not device.missing))
    return kept


def _bounded(found: Pools) -> Pools:
    room, kept = _MOST_BYTES, {}
    for id_ in sorted(found, key=lambda id_: (not cards.is_gpu(id_.driver), id_)):
        pool, devices = found[id_]
        size = sum(len(part.model_dump_json(exclude_none=True)) for part in (pool, *devices))
        if size <= room and (devices or pool.too_large):
            kept[id_], room = found[id_], room - size
        elif size > room:
            kept[id_] = (pool.but(too_large=True, shared_counters=None), ())
    return kept


def _believed(view: SlotView) -> bool:
    return view.slices is not None and view.node is not None and inventory.shows_itself(view.node)


def learn(view: SlotView) -> Inventory | None:
    """The whole inventory: what the Node shows, and the complete pools of its slices."""
    learned = inventory.learn(view.slot, view.node, view.settings.node_readiness_taints)
    known = _remembered(view.slot.inventory)
    published = pools.complete(view.slices or (), view.boot_id)
    if not (known or published) or learned is None:
        return learned

    believed = _believed(view)
    for id_, (pool, devices) in known.items():
        # Slices come and go with their driver, so only a whole boot without them is news.
        if believed and pool.boot_id != view.boot_id:
            known[id_] = (pool.but(absent=True), devices)
    for id_, (pool, devices) in published.items():
        # A first sight counts even in sleep, or a pool that sleeps at install could never wake.
        if believed or id_ not in known:
            before = known[id_][1] if id_ in known and cards.is_gpu(id_.driver) else ()
            known[id_] = (pool, (*devices, *cards.lost(before, devices)))

    kept = _bounded(_accepted(view.slot, known)).values()
    return learned.but(
        device_pools=tuple(pool for pool, _ in kept),
        devices=tuple(device for _, devices in kept for device in devices),
    )


def awaited(slot: Slot, slices: Sequence[ResourceSlice]) -> list[str]:
    """The pools, or whole drivers, that the gate has yet to see complete."""
    published = pools.complete(slices)
    known: list[PoolId] = [p.id for p in slot.inventory.device_pools] if slot.inventory else []
    met, heard_of = _met(slot, published), {id_.driver for id_ in (*known, *published)}
    return [
        *(str(id_) for id_ in known if id_ not in published and id_.driver not in met),
        *sorted(slot.spec.expected_devices.keys() - met - heard_of),
    ]


def _short_drivers(view: SlotView, known: Pools) -> Iterator[str]:
    expected = view.slot.spec.expected_devices
    drivers = {id_.driver for id_ in known}.union(expected if _believed(view) else ())
    uncounted = {pool.driver for pool, _ in known.values() if pool.too_large}
    for driver in sorted(drivers - uncounted):
        gone = cards.group(
            device
            for pool, devices in known.values()
            for device in devices
            if pool.driver == driver and (device.missing or pool.absent)
        )
        has = _count(known, driver)
        if has < (should := expected.get(driver, has + len(gone))):
            noun = "GPUs" if cards.is_gpu(driver) else "devices"
            without = f", without {some_of(list(map(cards.describe, gone)))}" if gone else ""
            yield (
                f"{driver} publishes {has} of {should} {noun}{without}; "
                f"to accept that, set spec.expectedDevices to {{{driver}: {has}}}"
            )


def shortfall(view: SlotView, learned: Inventory | None) -> StatusReason | None:
    """What the machine lacked when it was last in service."""
    if learned is None:
        return None
    found = list(_short_drivers(view, _remembered(learned)))
    found += [
        f"the node offers {has} of {learned.allocatable.get(resource)} {resource}; "
        f"to accept that, set spec.nodeCapacity to {{{resource}: {has}}}"
        for resource, has in sorted(learned.short_of.items())
        # A declared count has the condition CapacityMismatch.
        if resource not in view.slot.spec.node_capacity
    ]
    return StatusReason(Reason.FEWER_DEVICES, ". ".join(found)) if found else None
