"""The labeler in the real operator, with the chart's rights, on a real API server."""

import re
import time

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from autoscaler.api import labeler
from autoscaler.api.core import Event, Node, Pod
from autoscaler.api.slot import Slot
from autoscaler.kube.errors import ApiError
from autoscaler.lab import manifests
from autoscaler.lab.kubelet import Hardware
from autoscaler.state.dra_cache import ResourceSlice
from tests.labeler.builders import (
    DCGM_3,
    DCGM_4,
    DRIVER,
    PREFIX,
    TYPE,
    card,
    count_class,
    counts,
    discovered,
    ours,
    slice_manifest,
    values,
)
from tests.manifests import daemon_set
from tests.manual import page, script, shell

SLICES = ResourceSlice.resource


@pytest.fixture
async def lab(lab, tmp_path):
    def configure(*classes, **settings):
        (tmp_path / "config.yaml").write_text(yaml.dump(values(*classes, **settings)))

    lab.configure = configure
    lab.operator.flags.append(f"--config={tmp_path / 'config.yaml'}")
    configure()
    yield lab
    await lab.client.delete(SLICES.path())


async def bare_node(lab, name, labels=None, **allocatable):
    """With no kubelet, so that a test decides what becomes of its pods."""
    metadata = {"name": name, "labels": labels or {}}
    status = {"capacity": allocatable, "allocatable": allocatable}
    return await lab.client.create(Node.resource.path(), {"metadata": metadata, "status": status})


async def publish(lab, node, devices, **fields):
    manifest = slice_manifest(node, devices, **fields)
    path = SLICES.path(name=manifest["metadata"]["name"])
    await lab.client.patch(path, manifest, "apply", {"fieldManager": "driver"})


async def withdraw(lab, node):
    await lab.client.delete(SLICES.path(name=f"{node}-a"))


async def shows(lab, node, expected):
    await lab.sees(Node, node, lambda current: ours(current) == expected, repr(expected))


async def counted(lab, node, expected, name="gpu"):
    await lab.sees(Node, node, lambda current: counts(current, name) == expected, repr(expected))


async def series(lab, name, *labels):
    _, text = await lab.operator.fetch(lab.operator.metrics_address, "/metrics")
    return {
        tuple(sample.labels[label] for label in labels): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name == f"labeler_{name}"
    }


async def warnings(lab, node):
    query = {"fieldSelector": f"involvedObject.uid={node['metadata']['uid']},type=Warning"}
    items = (await lab.client.get(Event.resource.path("default"), query))["items"]
    return [event["reason"] for event in items]


async def restart(lab):
    await lab.operator.process.kill()
    await lab.operator.start()


async def test_detection_follows_pods_and_labels_and_then_writes_no_more(lab):
    lab.configure(kataLabelOverride="example.com/kata", logLevel="debug")
    await lab.site.add_running("w1", Hardware(labels={"gpu": "yes"}))
    await bare_node(lab, "bare")
    pod = {"nodeName": "bare", "containers": [{"name": "dcgm", "image": DCGM_3}]}
    metadata = {"name": "dcgm", "labels": {"app": "nvidia-dcgm"}}
    await lab.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod})
    await lab.start(None)
    plain = {"kata.enabled": "false"}
    for name in ("w1", "bare"):
        await shows(lab, name, plain)

    ready = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}

    async def bootstrapped():
        # Kubernetes may take a silent node's pods for unready again.
        await lab.client.patch(Pod.resource.path(lab.namespace, "dcgm", "status"), ready)
        return (await lab.node("bare")).annotations.get(labeler.DCGM_BOOTSTRAPPED)

    assert await lab.until(bootstrapped, "the bootstrap") == "true"
    await shows(lab, "bare", {**plain, "dcgm.version": "3.x"})

    here = {"nodeSelector": {"gpu": "yes"}}
    await lab.apply(
        daemon_set("nvidia-dcgm-dra", containers=[{"name": "dcgm", "image": DCGM_4}], **here),
        daemon_set("nvidia-driver-daemonset", **here),
    )
    await lab.kubectl("label", "node", "w1", "example.com/kata=Yes")
    everything = {"dcgm.version": "4.x", "driver.installed": "true", "kata.enabled": "true"}
    await shows(lab, "w1", everything)
    await lab.kubectl("label", "node", "w1", "--overwrite", f"{labeler.DCGM_VERSION}=3.x")
    await shows(lab, "w1", everything)

    await lab.kubectl("label", "node", "w1", f"{labeler.MANAGED}=false")
    await shows(lab, "w1", {"managed": "false"})
    assert (await series(lab, "node_labels_skipped_managed_total"))[()] > 0
    await lab.kubectl("label", "node", "w1", f"{labeler.MANAGED}-")
    await shows(lab, "w1", everything)
    await lab.kubectl("delete", "daemonset", "nvidia-driver-daemonset")
    await shows(lab, "w1", {"dcgm.version": "4.x", "kata.enabled": "true"})
    debug = {
        line.split()[2] for line in lab.operator.process.output().splitlines() if " DEBUG " in line
    }
    assert debug == {"labeler"}

    await restart(lab)

    async def passed_over_all():
        return (await series(lab, "events_processed_total", "status")).get(("success",), 0) >= 3

    before = (await lab.node("w1")).metadata.resource_version
    await lab.until(passed_over_all, "a pass over each node")
    assert (await lab.node("w1")).metadata.resource_version == before
    assert "labelled" not in lab.operator.process.output().rpartition("starting")[2]


async def test_counts_follow_slices_and_labels_and_faults_are_told(lab):
    await bare_node(
        lab, "gfd", discovered(2), **{"nvidia.com/gpu": "2", "nvidia.com/mlnxnics": "4"}
    )
    small = await bare_node(lab, "small", {TYPE: "big"})
    await bare_node(lab, "large", {TYPE: "big"})
    await publish(lab, "small", [card()] * 2)
    await publish(lab, "large", [card()] * 2, of=2)
    await lab.start(None)
    await counted(lab, "gfd", (2, 2))
    await counted(lab, "gfd", (4, 4), "nic")
    await counted(lab, "small", (2, 2))
    assert counts(await lab.node("large")) == (None, None)

    await publish(lab, "large", [card(), card(kind="mig")], name="b", of=2)
    await counted(lab, "large", (3, 3))
    await counted(lab, "small", (2, 3))
    await publish(lab, "large", [card()], generation=2)
    await counted(lab, "large", (1, 3))
    await publish(lab, "gfd", [card("L4")])
    await counted(lab, "gfd", (1, 2))

    in_use = {(name, "gpu", "dra"): 1 for name in ("gfd", "small", "large")}
    assert await series(lab, "device_count_source", "node", "class", "source") == in_use
    assert (await series(lab, "device_count_current", "node", "class"))["large", "gpu"] == 1
    learned = await series(lab, "device_count_expected", "class", "partition")
    assert learned["gpu", f"source=dra|{TYPE}=big|group=A100"] == 3
    skips = await series(lab, "device_count_skipped_updates_total", "class", "reason")
    assert skips["gpu", "missing_source"] > 0
    _, text = await lab.operator.fetch(lab.operator.metrics_address, "/metrics")
    exported = set(re.findall(r"^# TYPE (labeler_\w+)(?<!_created) ", text, re.MULTILINE))
    assert exported == set(re.findall(r"^\| `(labeler_\w+)`", page("labeler"), re.MULTILINE))

    await withdraw(lab, "gfd")
    await counted(lab, "gfd", (2, 2))
    await lab.delete(Node, "large")
    await publish(lab, "small", [card(None)])
    await counted(lab, "small", (1, 3))
    await lab.equals(lambda: warnings(lab, small), ["DeviceGroupingFailed"])
    await withdraw(lab, "small")
    await lab.equals(
        lambda: series(lab, "device_count_source", "node", "source"), {("gfd", "gfd"): 1}
    )

    source = {"name": "dra", "resourceSliceDriver": DRIVER, "currentExpression": "1 / 0"}
    lab.configure([count_class(sources=[source])])
    await restart(lab)
    await publish(lab, "small", [card()] * 2)
    await lab.equals(lambda: warnings(lab, small), ["DeviceGroupingFailed", "DeviceCountFailed"])
    assert "source dra: divide by zero" in await lab.kubectl("describe", "node", "small")
    assert counts(await lab.node("small")) == (1, 3)


@pytest.mark.parametrize("node_object", ["Keep", "Delete"])
async def test_a_sleeper_keeps_its_labels_and_teaches_a_newcomer(lab, node_object):
    await lab.add("w1", "running", hardware=Hardware(labels={"gpu": "yes"}))
    here = {"nodeSelector": {"gpu": "yes"}}
    await lab.apply(
        daemon_set("nvidia-dcgm", containers=[{"name": "dcgm", "image": DCGM_4}], **here),
        daemon_set("nvidia-driver-daemonset", **here),
    )
    await publish(lab, "w1", [card()] * 4)
    await lab.start(nodeObject=node_object)
    awake = {"dcgm.version": "4.x", "driver.installed": "true", "kata.enabled": "false"}
    awake |= {"gpu.count.current": "4", "gpu.count.expected": "4"}
    await shows(lab, "w1", awake)
    full = {f"{PREFIX}{key}": value for key, value in awake.items()}
    await lab.sees(Slot, "w1", lambda s: s.status.labeler and s.status.labeler.labels == full)
    lab.history.clear()

    await lab.release("w1")
    await lab.asleep("w1")
    await withdraw(lab, "w1")
    if node_object == "Delete":
        await lab.gone(Node, "w1")
    await lab.kubectl("delete", "pods", "--all", "--force")
    await restart(lab)
    await bare_node(lab, "new")
    await publish(lab, "new", [card()] * 2)
    await counted(lab, "new", (2, 4))
    assert re.search(r"^new .* 2 +4$", await shell(script("labeler", "-L"), lab), re.MULTILINE)
    assert full.items() <= dict((await lab.template()).metadata.labels).items()
    assert all(ours(node) == awake for node in lab.history if node.name == "w1")

    await lab.delete(Node, "new")
    await lab.wake("w1")
    await lab.sees(Node, "w1", lambda node: node.reporting and counts(node) == (4, 4))
    await publish(lab, "w1", [card()] * 3)
    await shows(lab, "w1", {**awake, "gpu.count.current": "3"})


async def test_a_slot_cannot_declare_what_the_labeler_writes(lab):
    declared = {labeler.KATA_ENABLED: "true", "rack": "1"}
    await lab.add("w1", "running", nodeLabels=declared)
    await lab.start()
    event = await lab.event("w1", "SkippedReservedNodeLabelKey")
    assert f"{labeler.KATA_ENABLED} belongs to the labeler" in event["message"]
    await shows(lab, "w1", {"kata.enabled": "false"})

    await lab.site.register_webhooks()
    machine = lab.machines["w1"]
    for spec in (
        {"nodeLabels": {**declared, f"{PREFIX}nic.count.expected": "2"}},
        {"nodeLabels": declared, "nodeAnnotations": {labeler.DCGM_BOOTSTRAPPED: "true"}},
    ):
        with pytest.raises(ApiError, match="reserved for the labeler"):
            await lab.apply(manifests.slot(machine, "pool", **spec))
    # The key that it had before is only warned of, and the opt-out is the user's.
    opted_out = {**declared, labeler.MANAGED: "false"}
    await lab.apply(manifests.slot(machine, "pool", nodeLabels=opted_out))
    await shows(lab, "w1", {"managed": "false"})


async def test_writes_are_paced_and_a_refused_one_is_told_once_and_retried(lab):
    lab.configure(shared={"qps": -1, "burst": 50}, qps=2, burst=1, logLevel="warn")
    names = [f"n{number}" for number in range(8)]
    labels = "object.metadata.?labels.orValue({})"
    rule = f"!('locked' in {labels} && '{labeler.KATA_ENABLED}' in {labels})"
    metadata = {"name": "trial", "labels": {"locked": "yes", labeler.KATA_ENABLED: "false"}}
    trial = {"apiVersion": "v1", "kind": "Node", "metadata": metadata}
    await lab.forbid("nodes", {"expression": rule, "message": "hands off"}, trial)

    await lab.start(None)
    began = time.monotonic()
    for name in names:
        await bare_node(lab, name)
    for name in names:
        await shows(lab, name, {"kata.enabled": "false"})
    assert time.monotonic() - began > (len(names) - 1) / 2

    locked = await bare_node(lab, "locked", {"locked": "yes"})

    async def retried():
        return (await series(lab, "node_update_failures_total"))[()] >= 3

    await lab.until(retried, "three refusals")
    await lab.equals(lambda: warnings(lab, locked), ["LabelerWriteRefused"])
    await lab.kubectl("label", "node", "locked", "locked-")
    await shows(lab, "locked", {"kata.enabled": "false"})
    assert " INFO labeler " not in lab.operator.process.output()


async def test_without_the_right_to_read_slices_no_label_speaks_for_them(lab):
    give_back = await lab.revoke("resourceslices", "list", "watch")
    await bare_node(lab, "w1", discovered(7), **{"nvidia.com/gpu": "7"})
    await bare_node(lab, "w2", discovered(2), **{"nvidia.com/gpu": "2"})
    await publish(lab, "w1", [card()])
    await lab.start(None)
    for name in ("w1", "w2"):
        await shows(lab, name, {"kata.enabled": "false"})
    await give_back()
    await counted(lab, "w1", (1, 1))
    await counted(lab, "w2", (2, 2))
