"""The labeler's controller, which keeps each Node's labels for GPU software and device counts."""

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
from autoscaler.tuning import take_turn

_NAME = "labeler"
_WORKERS = 4

log = Logger(_NAME)


class Labeler:
    """Reconciles each node's labels, and the copy of them in its slot's status."""

    def __init__(self, cluster: Cluster) -> None:
        settings, global_settings = cluster.config.labeler, cluster.config.global_
        self._classes = compile_classes(settings)
        if level := settings.log_level or global_settings.log_level:
            logging.getLogger(_NAME).setLevel(level.upper())
        self._throttle = Throttle(
            global_settings.qps if settings.qps is None else settings.qps,
            global_settings.burst if settings.burst is None else settings.burst,
        )
        self._cluster = cluster
        self._partitions = Partitions()
        self._unsurveyed: set[str] = set()
        self._refusals: dict[str, EventMessage] = {}
        self._queue = WorkQueue(_NAME, self.reconcile, _WORKERS)

        cluster.slices.listen(lambda resource_slice: self._node_changed(resource_slice.node_name))
        cluster.slices.freshness_listeners.append(self._all_changed)
        cluster.nodes.listen(lambda node: self._node_changed(node.name))
        cluster.slots.listen(lambda slot: self._node_changed(slot.node_name))
        cluster.pods.listen(self._pod_changed)

    async def run(self) -> None:
        """Label nodes, and export their counts as metrics, for as long as this replica leads."""
        # Only the leader's surveys are up to date.
        collector = metrics.CountCollector(self._classes, self._partitions)
        REGISTRY.register(collector)
        try:
            await self._cluster.listed()
            await self._queue.run()
        finally:
            REGISTRY.unregister(collector)

    def _node_changed(self, name: str) -> None:
        """Mark the node's survey as out of date, and queue the node."""
        if name:
            self._unsurveyed.add(name)
            self._queue.add(name)

    def _all_changed(self) -> None:
        for node in self._cluster.nodes:
            self._node_changed(node.name)

    def _pod_changed(self, pod: Pod) -> None:
        if detection.matters(pod, self._cluster.config.labeler):
            self._queue.add(pod.spec.node_name)

    async def _survey_changed_nodes(self) -> None:
        """Survey every node that has changed, and queue those whose expected count has risen.

        This comes before any write, so that no node is labelled from an old count of its peers.
        """
        cluster = self._cluster
        while self._unsurveyed:
            name = self._unsurveyed.pop()
            slot = cluster.slot_for(name)
            slices = None if cluster.slices.problem else cluster.slices_by_node[name]
            view = cluster.view(slot) if slot else None
            node_survey = survey(self._classes, cluster.nodes.get(name), view, slices)
            self._report_outcomes(name, node_survey)
            for peer in self._partitions.update(name, node_survey):
                self._queue.add(peer)
            await take_turn()

    async def reconcile(self, name: str) -> timedelta | None:
        """Label one node, count the outcome, and return how soon to reconcile it again."""
        try:
            requeue_after = await self._label(name)
        except Exception:
            metrics.PASSES.labels("failed").inc()
            raise
        metrics.PASSES.labels("success").inc()
        return requeue_after

    async def _label(self, name: str) -> timedelta | None:
        """Make at most one write. That changes a cache, which triggers the next reconcile."""
        if self._cluster.cannot_act:
            return WHILE_STALE
        if (node := self._cluster.nodes.get(name)) and detection.opted_out(node):
            metrics.OPTED_OUT.inc()
        if await self._next_write(name) is None:
            self._refusals.pop(name, None)
            return None
        await asyncio.sleep(self._throttle.reserve(time.monotonic()))
        # The throttle's wait may have been long, so decide again.
        write = await self._next_write(name)
        if self._cluster.cannot_act:
            return WHILE_STALE
        if write:
            await write()
        return None

    async def _next_write(self, name: str) -> Callable[[], Awaitable[object]] | None:
        """Return a function that makes the next write, or None if nothing is out of date.

        The Node's labels come first, and then the record in its slot's status.
        """
        await self._survey_changed_nodes()
        cluster = self._cluster
        if (node := cluster.nodes.get(name)) is None:
            return None
        pods = cluster.pods_by_node[name]
        wanted = plan.labelled(node, pods, cluster.config, self._classes, self._partitions)
        if wanted != node:
            return partial(self._write, node, wanted)
        # The record is written last. Otherwise a new Node's missing labels would overwrite the
        # recorded ones before those were restored to it.
        record = plan.record(node, self._partitions.surveys[name], self._classes)
        if (slot := cluster.slot_for(name)) and slot.status and slot.status.labeler != record:
            recorded = slot.but(status=slot.status.but(labeler=record))
            return partial(cluster.update, slot, recorded, "status")
        return None

    async def _write(self, node: Node, wanted: Node) -> None:
        """Update the Node. If the API server refuses, publish one Event for each new error."""
        try:
            await self._cluster.update(node, wanted)
        except ApiError as error:
            if not isinstance(error, ConflictError | NotFoundError):
                metrics.UPDATE_FAILURES.inc()
                event = events.labels_unwritten(node.name, error)
                if error.status and self._refusals.get(node.name) != event:
                    self._refusals[node.name] = event
                    self._emit_event(event, node)
            raise
        log.info("labelled", node=node.name, labels=merge_patch(node.labels, wanted.labels))

    def _emit_event(self, event: EventMessage, node: Node) -> None:
        """Publish an Event on the Node, and on its slot if it has one."""
        self._cluster.events.publish(
            event, node, *filter(None, [self._cluster.slot_for(node.name)])
        )

    def _report_outcomes(self, name: str, node_survey: Survey) -> None:
        """Count the skipped classes, and log or publish each outcome that has changed."""
        before = self._partitions.surveys.get(name)
        for class_name, count in node_survey.counts.items():
            outcome, log_fields = count.outcome, {"node": name, "class": class_name}
            if isinstance(outcome, Skip):
                metrics.SKIPS.labels(class_name, outcome.reason).inc()
            if node_survey.node is None or (
                before and before.counts[class_name].outcome == outcome
            ):
                continue
            if isinstance(outcome, Reading):
                log.debug("counted", **log_fields, **outcome.placement.dump(), count=outcome.count)
                if outcome.ungrouped:
                    self._emit_event(events.ungrouped(name, class_name, outcome), node_survey.node)
            elif outcome and outcome.alarming:
                self._emit_event(events.uncounted(name, class_name, outcome), node_survey.node)
            elif outcome:
                log.debug("no count, so the labels stay", **log_fields, cause=outcome.cause)
