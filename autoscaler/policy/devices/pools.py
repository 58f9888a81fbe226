"""Assembles ResourceSlices into pools of devices."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from autoscaler.api.devices import Device, DevicePool, PoolId
from autoscaler.api.dra import ResourceSlice
from autoscaler.api.meta import Json

Pools = dict[PoolId, tuple[DevicePool, tuple[Device, ...]]]


def newest_pools(slices: Iterable[ResourceSlice]) -> list[list[ResourceSlice]]:
    """Return one list for each pool, with the slices of that pool's newest generation."""
    pools = defaultdict(list)
    for slice_ in sorted(slices, key=lambda slice_: (slice_.pool_id, slice_.name)):
        pools[slice_.pool_id].append(slice_)
    newest = {key: max(slice_.pool.generation for slice_ in pool) for key, pool in pools.items()}
    return [[s for s in pool if s.pool.generation == newest[key]] for key, pool in pools.items()]


def is_complete(pool: list[ResourceSlice]) -> bool:
    """Return whether the list holds as many slices as each of them says that the pool has."""
    return all(slice_.pool.resource_slice_count == len(pool) for slice_ in pool)


def complete(
    slices: Iterable[ResourceSlice],
    boot_id: str = "",
    wanted: Callable[[ResourceSlice, Json], bool] = lambda _, __: True,
) -> Pools:
    """Return the pools whose newest generation has all its slices, with their wanted devices."""
    pools: Pools = {}
    for parts in filter(is_complete, newest_pools(slices)):
        pool_id = parts[0].pool_id
        counters = [c for part in parts for c in part.spec.get("sharedCounters") or ()]
        pool = {
            **pool_id._asdict(),
            "bootID": boot_id,
            "sharedCounters": sorted(counters, key=lambda c: c["name"]) or None,
        }
        devices = (
            Device.model_validate({**raw, "driver": pool_id.driver, "pool": pool_id.name})
            for part in parts
            for raw in part.spec.get("devices") or ()
            if wanted(part, raw)
        )
        # Sort the devices, because a driver may list them in another order after each start.
        pools[pool_id] = (
            DevicePool.model_validate(pool),
            tuple(sorted(devices, key=lambda device: (len(device.name), device.name))),
        )
    return pools
