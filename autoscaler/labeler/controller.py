"""The labeler: keeps each Node's labels for its GPU software and its device counts."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import partial

from prometheus_client import REGISTRY

from autoscaler.api.core import Node, Pod
from autoscaler.kube.errors import ApiError, ConflictError, NotFoundError
from autoscaler.kube.patch import merge_patch
from autoscaler.labeler import events, metrics
from autoscaler.labeler.policy import detection, plan
from autoscaler.labeler.policy.classes import Reading, Skip, compile_classes
from autoscaler.labeler.policy.partitions import Partitions
from autoscaler.labeler.policy.survey import Survey, survey
from autoscaler.labeler.throttle import Throttle
from autoscaler.runtime.events import EventMessage
from autoscaler.runtime.log import Logger
from autoscaler.runtime.queue import WorkQueue
from autoscaler.runtime.reconcile import WHILE_STALE
from autoscaler.state.cluster import Cluster
from autoscaler.turns import take_turn

_NAME = "labeler"
_WORKERS = 4

log = Logger(_NAME)


class Labeler:
    def __init__(self, cluster: Cluster) -> None:
        own, shared = cluster.config.labeler, cluster.config.global_
        self._classes = compile_classes(own)
        if level := own.log_level or shared.log_level:
            logging.getLogger(_NAME).setLevel(level.upper())
        self._throttle = Throttle(
            shared.qps if own.qps is None else own.qps,
            shared.burst if own.burst is None else own.burst,
        )
        self._cluster = cluster
        self._partitions = Partitions()
        self._unsurveyed: set[str] = set()
        self._refusals: dict[str, EventMessage] = {}
        self._queue = WorkQueue(_NAME, self.reconcile, _WORKERS)

        cluster.slices.listen(lambda found: self._changed(found.node_name))
        cluster.slices.freshness_listeners.append(self._all_changed)
        cluster.nodes.listen(lambda node: self._changed(node.name))
        cluster.slots.listen(lambda slot: self._changed(slot.node_name))
        cluster.pods.listen(self._pod_changed)

    async def run(self) -> None:
        # Only the leader's surveys are up to date.
        collector = metrics.CountCollector(self._classes, self._partitions)
        REGISTRY.register(collector)
        try:
            await self._cluster.listed()
            await self._queue.run()
        finally:
            REGISTRY.unregister(collector)

    def _changed(self, name: str) -> None:
        if name:
            self._unsurveyed.add(name)
            self._queue.add(name)

    def _all_changed(self) -> None:
        for node in self._cluster.nodes:
            self._changed(node.name)

    def _pod_changed(self, pod: Pod) -> None:
        if detection.matters(pod, self._cluster.config.labeler):
            self._queue.add(pod.spec.node_name)

    async def _catch_up(self) -> None:
        """Survey all that has changed, so that no node is labelled before its peers are heard."""
        cluster = self._cluster
        while self._unsurveyed:
            name = self._unsurveyed.pop()
            slot = cluster.slot_for(name)
            slices = None if cluster.slices.problem else cluster.slices_by_node[name]
            view = cluster.view(slot) if slot else None
            found = survey(self._classes, cluster.nodes.get(name), view, slices)
            self._report(name, found)
            for peer in self._partitions.update(name, found):
                self._queue.add(peer)
            await take_turn()

    async def reconcile(self, name: str) -> timedelta | None:
        try:
            again = await self._label(name)
        except Exception:
            metrics.PASSES.labels("failed").inc()
            raise
        metrics.PASSES.labels("success").inc()
        return again

    async def _label(self, name: str) -> timedelta | None:
        """At most one write. It changes a cache, and so brings on the next pass."""
        if self._cluster.cannot_act:
            return WHILE_STALE
        if (node := self._cluster.nodes.get(name)) and detection.opted_out(node):
            metrics.OPTED_OUT.inc()
        if await self._next_write(name) is None:
            self._refusals.pop(name, None)
            return None
        await asyncio.sleep(self._throttle.reserve(time.monotonic()))
        # The wait may have been long.
        write = await self._next_write(name)
        if self._cluster.cannot_act:
            return WHILE_STALE
        if write:
            await write()
        return None

    async def _next_write(self, name: str) -> Callable[[], Awaitable[object]] | None:
        await self._catch_up()
        cluster = self._cluster
        if (node := cluster.nodes.get(name)) is None:
            return None
        pods = cluster.pods_by_node[name]
        wanted = plan.labelled(node, pods, cluster.config, self._classes, self._partitions)
        if wanted != node:
            return partial(self._write, node, wanted)
        # Only now, or a new Node's record would replace the labels that it is still owed.
        record = plan.record(node, self._partitions.surveys[name], self._classes)
        if (slot := cluster.slot_for(name)) and slot.status and slot.status.labeler != record:
            recorded = slot.but(status=slot.status.but(labeler=record))
            return partial(cluster.update, slot, recorded, "status")
        return None

    async def _write(self, node: Node, wanted: Node) -> None:
        try:
            await self._cluster.update(node, wanted)
        except ApiError as error:
            if not isinstance(error, ConflictError | NotFoundError):
                metrics.UPDATE_FAILURES.inc()
                notice = events.labels_unwritten(node.name, error)
                if error.status and self._refusals.get(node.name) != notice:
                    self._refusals[node.name] = notice
                    self._announce(notice, node)
            raise
        log.info("labelled", node=node.name, labels=merge_patch(node.labels, wanted.labels))

    def _announce(self, notice: EventMessage, node: Node) -> None:
        self._cluster.events.publish(
            notice, node, *filter(None, [self._cluster.slot_for(node.name)])
        )

    def _report(self, name: str, found: Survey) -> None:
        """Tell of each outcome once, when it changes."""
        before = self._partitions.surveys.get(name)
        for class_name, count in found.counts.items():
            outcome, who = count.outcome, {"node": name, "class": class_name}
            if isinstance(outcome, Skip):
                metrics.SKIPS.labels(class_name, outcome.reason).inc()
            if found.node is None or (before and before.counts[class_name].outcome == outcome):
                continue
            if isinstance(outcome, Reading):
                log.debug("counted", **who, **outcome.placement.dump(), count=outcome.count)
                if outcome.ungrouped:
                    self._announce(events.ungrouped(name, class_name, outcome), found.node)
            elif outcome and outcome.alarming:
                self._announce(events.uncounted(name, class_name, outcome), found.node)
            elif outcome:
                log.debug("no count, so the labels stay", **who, cause=outcome.cause)
