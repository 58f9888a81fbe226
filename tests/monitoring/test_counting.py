"""What a plain cycle does not show: repeated writes, refusals, a backlog and an outage."""

import asyncio
import itertools

from prometheus_client import REGISTRY

from autoscaler.api.group import Group
from autoscaler.api.slot import Slot
from autoscaler.controllers import metrics
from autoscaler.kube.client import Client
from autoscaler.lab import until
from autoscaler.runtime.cache import Cache
from autoscaler.runtime.queue import WorkQueue
from tests import builders
from tests.builders import NOW, after
from tests.monitoring.shipped import PREFIX


def value(name, **labels):
    return REGISTRY.get_sample_value(PREFIX + name, labels)


def write(group, *versions):
    for before, written in itertools.pairwise(versions):
        metrics.claim_written(group, before, written)


def startup(job, state):
    return {
        "job": job,
        "attempt": 1,
        "state": state,
        "endedAt": None if state == "Running" else NOW,
    }


def test_each_run_is_counted_once_even_if_it_outlasts_the_boot():
    ready = {"readyAt": after(40)}
    write(
        "retried",
        builders.claim(phase="booting"),
        *[builders.claim(phase="booting", startup=startup("first", "NeverStarted"))] * 2,
        builders.claim(phase="booting", startup=startup("second", "Running")),
        builders.claim(startup=startup("second", "Running"), **ready),
        *[builders.claim(startup=startup("second", "Succeeded"), **ready)] * 2,
    )
    for result in ("NeverStarted", "Succeeded"):
        labels = {"group": "retried", "direction": "startup", "result": result}
        assert value("power_operations_total", **labels) == 1
    assert value("boot_duration_seconds_sum", group="retried") == 40


def test_a_refused_shutdown_ends_once_and_has_no_duration():
    metrics.start_at_zero("vetoed")
    times = {"releasedAt": NOW, "finishedAt": after(5)}
    refused = builders.claim(phase="failed", reason="ShutdownRefused", **times)
    write("vetoed", builders.claim(), refused, refused)
    assert value("claims_ended_total", group="vetoed", reason="ShutdownRefused") == 1
    assert value("shutdown_duration_seconds_count", group="vetoed") == 0


async def test_a_queue_has_a_depth_only_while_it_runs():
    queue = WorkQueue("backlog", lambda _: asyncio.Future(), workers=1)
    for key in "abc":
        queue.add(key)
    assert value("queue_depth", controller="backlog") is None
    running = asyncio.create_task(queue.run())
    await until(lambda: value("queue_depth", controller="backlog") == 2, "two keys to wait")
    running.cancel()
    await asyncio.wait([running])
    assert value("queue_depth", controller="backlog") is None


async def test_a_cache_ages_while_it_hears_nothing_and_not_while_nothing_changes(plane):
    async with Client.connect(plane.authority.kubeconfig(plane.url, "nobody", "none")) as stranger:
        caches = [
            Cache(client, Group, "default", watch_seconds=1, name=name)
            for name, client in (("quiet", plane.client), ("refused", stranger))
        ]
        running = [asyncio.create_task(cache.run()) for cache in caches]
        try:
            await caches[0].listed.wait()

            def apart():
                ages = [value("cache_age_seconds", resource=cache.name) for cache in caches]
                return ages[1] - ages[0] > 1.5

            await until(apart, "one cache to be older than the other")
        finally:
            for task in running:
                task.cancel()
            await asyncio.wait(running)
    assert value("cache_age_seconds", resource="quiet") is None


async def test_refused_label_writes_and_warnings_are_counted(lab):
    await lab.add("w1", "running")
    await lab.start()
    trial = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "x", "labels": {"no": "1"}}}
    allowed = "!has(object.metadata.labels) || !('no' in object.metadata.labels)"
    await asyncio.gather(
        lab.forbid("nodes", {"expression": allowed}, trial), lab.site.register_webhooks()
    )
    await lab.patch(Slot, "w1", {"spec": {"nodeLabels": {"no": "1"}}})
    await lab.says("w1", "DeclaredNodeLabelsUnwritten", "DeclaredKeysUnwritten")
    assert await lab.metric("label_writes_total", 'group="pool",result="refused"') >= 1
    assert await lab.metric("label_writes_total", 'group="pool",result="written"', None) == 0

    await lab.tune(scaleDownUtilizationThreshold="70")
    assert await lab.metric("admission_reviews_total", 'verdict="warned",webhook="validate"') == 1
