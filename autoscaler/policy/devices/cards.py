"""Groups devices into physical GPUs, which are called cards.

A driver may publish one card as several devices: as itself, as MIG slices and as a VFIO device.
"""

from collections.abc import Iterable, Sequence

from autoscaler.api.devices import Device

PCI_ADDRESS = "resource.kubernetes.io/pciBusID"
NUMA_NODE = "resource.kubernetes.io/numaNode"


def is_gpu(driver: str) -> bool:
    """Return whether a DRA driver publishes GPUs, as gpu.nvidia.com and gpu.amd.com do."""
    return driver.startswith("gpu.")


def product(device: Device) -> str | None:
    """Return the device's product name, or None if its driver publishes none."""
    return device.text("productName") or device.text("model")


def _identity(device: Device) -> str:
    """Return the best available identifier of the card that a device is part of."""
    known = device.text("parentUUID") or device.text("uuid")
    return known or device.text(PCI_ADDRESS) or device.name


def _position(device: Device) -> str:
    """Return the PCI address of the device's card or, failing that, its identity."""
    return device.text(PCI_ADDRESS) or _identity(device)


def group(devices: Iterable[Device]) -> list[list[Device]]:
    """Return one list of devices for each card. A device that is not a GPU is a list by itself."""
    cards: dict[object, list[Device]] = {}
    for device in devices:
        key = _position(device) if is_gpu(device.driver) else device.name
        # Another card may have moved up to the address of a missing one.
        cards.setdefault((device.pool_id, key, device.missing), []).append(device)
    return list(cards.values())


def describe(card: Sequence[Device]) -> str:
    """Return how messages name a card: by its product and, if known, its PCI address."""
    where = card[0].text(PCI_ADDRESS)
    return (product(card[0]) or card[0].name) + (f" at {where}" if where else "")


def lost(before: Sequence[Device], now: Sequence[Device]) -> list[Device]:
    """Return the devices of the cards that have disappeared, marked as missing.

    Only as many cards are lost as the count has fallen by, so a card that was swapped is not.
    """
    identities, positions = set(map(_identity, now)), set(map(_position, now))
    cards = group(before)
    cards.sort(
        key=lambda card: (
            not identities.isdisjoint(map(_identity, card)),
            _position(card[0]) in positions,
        )
    )
    fewer = max(len(cards) - len(group(now)), 0)
    return [device.but(missing=True) for card in cards[:fewer] for device in card]
