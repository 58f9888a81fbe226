"""Keeps node groups between changes, so that a change to one slot rebuilds only its own view."""

from collections.abc import Callable, Sequence

from autoscaler.api.group import Group
from autoscaler.api.slot import Slot
from autoscaler.policy.node_group import NodeGroup
from autoscaler.policy.slot_view import SlotView
from autoscaler.policy.template import Template, build_template, inputs_of


class _TemplateCache:
    """Builds one group's template, and keeps it until one of its inputs changes.

    Machines come and go far more often than what they guarantee changes.
    """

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
    """The node groups, for reading only: an object in a view may have an old resourceVersion."""

    def __init__(
        self,
        group: Callable[[str], Group | None],
        slots: Callable[[str], Sequence[Slot]],
        view: Callable[[Slot], SlotView | None],
    ) -> None:
        """`view` returns None for a slot that is not a member of its group."""
        self._group, self._slots, self._view = group, slots, view
        self._views: dict[str, SlotView | None] = {}
        self._node_groups: dict[str, NodeGroup] = {}
        self._templates: dict[str, _TemplateCache] = {}

    def forget_slot(self, name: str) -> None:
        self._views.pop(name, None)

    def forget_group(self, name: str) -> None:
        self._node_groups.pop(name, None)

    def get(self, name: str) -> NodeGroup:
        """Return the node group, rebuilding whatever has been forgotten since the last call."""
        if node_group := self._node_groups.get(name):
            return node_group
        slots = {slot.metadata.name: slot for slot in self._slots(name)}
        for slot in slots.keys() - self._views.keys():
            self._views[slot] = self._view(slots[slot])
        members = tuple(filter(None, map(self._views.get, sorted(slots))))
        # Nothing is kept for a name without slots, which any caller can make up.
        templates = self._templates.pop(name, None) or _TemplateCache()
        node_group = NodeGroup(name, self._group(name), members, templates)
        if members:
            self._node_groups[name], self._templates[name] = node_group, templates
        return node_group
