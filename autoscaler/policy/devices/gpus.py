"""Decides what cluster-autoscaler is told about the machines' GPUs."""

import re
from collections.abc import Iterable

from autoscaler.api import keys
from autoscaler.api.scalars import amount
from autoscaler.policy.devices import cards
from autoscaler.policy.slot_view import SlotView

NO_LABEL = f"{keys.DOMAIN}/no-gpu-label"
"""A label that no Node has, and that no slot may declare."""


def _product_label(view: SlotView) -> str | None:
    """Return the slot's nvidia.com/gpu.product label, declared or else remembered."""
    remembered = view.slot.inventory.labels if view.slot.inventory else {}
    return {**remembered, **view.declaration.labels}.get(keys.GPU_PRODUCT)


def _published_products(view: SlotView) -> set[str]:
    """Return the product names of the GPUs that the machine has published through DRA."""
    devices = view.slot.inventory.devices if view.slot.inventory else ()
    return {
        cards.product(d) or d.driver for d in devices if cards.is_gpu(d.driver) and not d.missing
    }


def label(views: Iterable[SlotView] = ()) -> str:
    """Return the answer to the call GPULabel: a label that no Node has, whatever the slots are.

    cluster-autoscaler expects an allocatable GPU on each Node with that label. A sleeping machine's
    Node has no GPU and no group either, which fails every scale-up from version 1.35 and every
    scale-down from 1.36. A running node whose GPUs are only in ResourceSlices would be taken for
    broken, and shut down.
    """
    return NO_LABEL


def products(views: Iterable[SlotView]) -> set[str]:
    """Return the slots' GPU products, spelled as in the label nvidia.com/gpu.product."""
    names: set[str] = set()
    for view in views:
        if published := _published_products(view):
            names |= {re.sub(r"[^\w.-]+", "-", name).strip("-") for name in published}
        elif (name := _product_label(view)) and not _declared_gone(view):
            names.add(name)
    return names


def _declared_gone(view: SlotView) -> bool:
    """Return whether the slot's spec says that the machine has no GPUs left."""
    spec = view.slot.spec
    none_left = amount(spec.node_capacity.get(keys.GPU_RESOURCE, "1")) == 0
    return none_left or any(
        cards.is_gpu(driver) and not count for driver, count in spec.expected_devices.items()
    )
