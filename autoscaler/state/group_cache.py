"""The pools, kept between changes. A change to one slot costs one view, not the whole group's."""

from collections.abc import Callable, Sequence

from autoscaler.api.group import Group
from autoscaler.api.slot import Slot
from autoscaler.policy.node_group import NodeGroup
from autoscaler.policy.slot_view import SlotView
from autoscaler.policy.template import Template, build_template, inputs_of


class _Templates:
    """One group's. Machines come and go far more often than what they guarantee changes."""

    def __init__(self) -> None:
        self._members: Sequence[SlotView] = ()
        self._template: Template | None = None

    def __call__(self, group: str, members: Sequence[SlotView]) -> Template:
        same = len(members) == len(self._members) and all(
            new is old or inputs_of(new) == inputs_of(old)
            for new, old in zip(members, self._members, strict=True)
        )
        if not (same and self._template):
            self._template = build_template(group, members)
        self._members = members
        return self._template


class NodeGroupCache:
    """For reading only: an object in a view may lack its latest resourceVersion."""

    def __init__(
        self,
        group: Callable[[str], Group | None],
        slots: Callable[[str], Sequence[Slot]],
        view: Callable[[Slot], SlotView | None],
    ) -> None:
        """`view` gives None for a slot that is no member."""
        self._group, self._slots, self._view = group, slots, view
        self._views: dict[str, SlotView | None] = {}
        self._pools: dict[str, NodeGroup] = {}
        self._templates: dict[str, _Templates] = {}

    def forget_slot(self, name: str) -> None:
        self._views.pop(name, None)

    def forget_group(self, name: str) -> None:
        self._pools.pop(name, None)

    def get(self, name: str) -> NodeGroup:
        if pool := self._pools.get(name):
            return pool
        slots = {slot.metadata.name: slot for slot in self._slots(name)}
        for slot in slots.keys() - self._views.keys():
            self._views[slot] = self._view(slots[slot])
        members = tuple(filter(None, map(self._views.get, sorted(slots))))
        # Nothing is kept for a name without slots, which any caller can make up.
        templates = self._templates.pop(name, None) or _Templates()
        pool = NodeGroup(name, self._group(name), members, templates)
        if members:
            self._pools[name], self._templates[name] = pool, templates
        return pool
