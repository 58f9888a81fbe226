"""What cluster-autoscaler is told about the pool's GPUs."""

import re
from collections.abc import Iterable

from autoscaler.api import keys
from autoscaler.api.scalars import amount
from autoscaler.policy.devices import cards
from autoscaler.policy.slot_view import SlotView

NO_LABEL = f"{keys.DOMAIN}/no-gpu-label"
"""No Node has it, and no slot may declare it."""


def _product_label(view: SlotView) -> str | None:
    remembered = view.slot.inventory.labels if view.slot.inventory else {}
    return {**remembered, **view.declaration.labels}.get(keys.GPU_PRODUCT)


def _published(view: SlotView) -> set[str]:
    devices = view.slot.inventory.devices if view.slot.inventory else ()
    return {
        cards.product(d) or d.driver for d in devices if cards.is_gpu(d.driver) and not d.missing
    }


def label(views: Iterable[SlotView] = ()) -> str:
    """The answer to GPULabel: a label that no Node has, whatever the slots are.

    cluster-autoscaler expects an allocatable GPU on each Node with that label. A sleeper has none
    and no group either, which fails every scale-up from 1.35 and every scale-down from 1.36. A
    running node whose GPUs are only in ResourceSlices is taken for broken, and shut down.
    """
    return NO_LABEL


def products(views: Iterable[SlotView]) -> set[str]:
    """Spelled as the label spells them."""
    found: set[str] = set()
    for view in views:
        if published := _published(view):
            found |= {re.sub(r"[^\w.-]+", "-", name).strip("-") for name in published}
        elif (name := _product_label(view)) and not _declared_gone(view):
            found.add(name)
    return found


def _declared_gone(view: SlotView) -> bool:
    spec = view.slot.spec
    none_left = amount(spec.node_capacity.get(keys.GPU_RESOURCE, "1")) == 0
    return none_left or any(cards.is_gpu(d) and not n for d, n in spec.expected_devices.items())
