"""The operator's objects, as a person who may read them sees them."""

import asyncio
import difflib
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any, Self

import click

from autoscaler.api.claim import Claim
from autoscaler.api.core import Node
from autoscaler.api.group import Group
from autoscaler.api.slot import Slot
from autoscaler.kube.client import Client
from autoscaler.policy.node_group import NodeGroup
from autoscaler.policy.slot_view import SlotView
from autoscaler.runtime import log
from autoscaler.runtime.cache import Cache


class Snapshot:
    def __init__(self, client: Client, namespace: str, with_nodes: bool) -> None:
        self.namespace = namespace
        self.slots = Cache(client, Slot, namespace)
        self.groups = Cache(client, Group, namespace)
        self.claims = Cache(client, Claim, namespace)
        self._nodes = Cache(client, Node)
        self._claims_by_slot = self.claims.index(lambda claim: claim.slot_name)
        self._caches: list[Cache[Any]] = [self.slots, self.groups, self.claims]
        if with_nodes:
            self._caches.append(self._nodes)
        self._changed = asyncio.Event()
        for cache in self._caches:
            cache.listen(lambda _: self._changed.set())
            cache.freshness_listeners.append(self._changed.set)

    @classmethod
    @asynccontextmanager
    async def open(
        cls, client: Client, namespace: str, with_nodes: bool = False
    ) -> AsyncIterator[Self]:
        """It follows the API server for as long as it is open."""
        log.configure("error", as_json=False)
        snapshot = cls(client, namespace, with_nodes)
        tasks = [asyncio.create_task(cache.run()) for cache in snapshot._caches]
        try:
            for cache in snapshot._caches:
                await cache.tried.wait()
                if not cache.listed.is_set():
                    raise click.ClickException(f"cannot list {cache.name}: {cache.problem}")
                for (_, name), fields in cache.unreadable.items():
                    click.echo(f"Warning: {cache.name}/{name}: cannot read {fields}", err=True)
            yield snapshot
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    @property
    def problem(self) -> str | None:
        return next(filter(None, (cache.problem for cache in self._caches)), None)

    async def change(self, seconds: float | None = None) -> None:
        """Returns at the next change, or after that long."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._changed.wait()
        self._changed.clear()

    def view(self, slot: Slot) -> SlotView:
        claims = tuple(c for c in self._claims_by_slot[slot.name] if c.is_for(slot.metadata.uid))
        return SlotView(slot, self.groups.get(slot.group), self._nodes.get(slot.node_name), claims)

    def node_groups(self) -> list[NodeGroup]:
        slots = sorted(self.slots, key=lambda slot: slot.name)
        names = sorted({*(slot.group for slot in slots), *(group.name for group in self.groups)})
        return [
            NodeGroup(
                name, self.groups.get(name), tuple(self.view(s) for s in slots if s.group == name)
            )
            for name in names
        ]

    def find(self, name: str) -> Slot:
        """By its name, or else by its Node's."""
        by_node = (slot for slot in self.slots if slot.node_name == name)
        if slot := self.slots.get(name) or min(by_node, key=lambda s: s.seniority, default=None):
            return slot
        raise click.ClickException(
            f"there is no slot {name!r} in the namespace {self.namespace}: "
            + _hint(name, (slot.name for slot in self.slots))
        )


def _hint(name: str, names: Iterable[str]) -> str:
    if not (known := sorted(names)):
        return "it has none at all, so check --namespace"
    close = difflib.get_close_matches(name, known, n=1)
    return f"did you mean {close[0]}?" if close else "`status` lists them"
