"""The main job, driven by cluster-autoscaler: the real one if it is named, else the stand-in."""

import pytest

from autoscaler.api import keys
from autoscaler.api.claim import Claim
from autoscaler.api.core import Node, Pod
from autoscaler.api.group import Group
from autoscaler.api.slot import Slot
from autoscaler.lab import manifests, pods
from autoscaler.lab.kubelet import Hardware
from tests.harness import DATA, ROOT
from tests.manifests import daemon_set
from tests.programs import installed

SLEEPERS = [f"w{n}" for n in range(1, 6)]


@pytest.fixture
def ipmitool():
    return installed("ipmitool")


needs_ipmitool = pytest.mark.usefixtures("ipmitool")


async def one_up_five_asleep(lab, **hardware):
    """The control plane is the machine that is up."""
    for name in SLEEPERS:
        await lab.add(name, hardware=Hardware(**hardware))
    await lab.start()


def woken(lab):
    return sorted(name for name, commands in lab.commands().items() if "on" in commands)


@needs_ipmitool
async def test_a_slot_written_for_ipmitool_goes_through_the_whole_cycle(lab):
    machine = await lab.site.add_sleeping("storage-01")
    await lab.apply(*lab.pointed_here(DATA / "storage-01.yaml"))
    await lab.start("storage-nodes")
    await lab.autoscale()

    await lab.apply(manifests.workload("job", nodeSelector={keys.ZONE: "fsn1"}))
    await lab.runs("job")
    node = await lab.node("storage-01")
    assert node.annotations["pool.homecluster.dev/serial"] == "SN-0001"
    assert (node.labels[keys.NODE_GROUP], node.labels[keys.NODE_SLOT]) == (
        "storage-nodes",
        "storage-01",
    )
    assert node.spec.taints == ()
    await lab.in_service("storage-01")
    row = (await lab.kubectl("get", "nodes.infra.homecluster.dev")).splitlines()
    assert row[0].split() == ["NAME", "POWERSTATE", "PHASE", "GROUP", "ZONE", "SINCE", "ON24H"]
    assert row[1].split()[:5] == ["storage-01", "on", "ready", "storage-nodes", "fsn1"]

    await lab.delete(Pod, "job")
    await lab.asleep("storage-01")
    assert (machine.commands, machine.powered) == (["on", "soft"], False)
    assert await lab.all(Claim) == []
    await lab.event("storage-01", "NodeParked", count=2)
    assert [event["reason"] for event in await lab.events("storage-01")] == [
        "NodeLabelsApplied",
        "NodeParked",
        "ClaimCreated",
        "ClaimBooting",
        "PowerJobCreated",
        "KubeletReturned",
        "ClaimReady",
        "ClaimReleased",
        "PowerJobCreated",
        "ClaimCompleted",
        "NodeParked",
    ]
    status = await lab.status("storage-01")
    assert (status.power_state, status.phase, status.health) == ("off", "off", "offline")
    assert (status.activations_total, status.activations_last_24h) == (1, 1)
    assert (status.last_claim.phase, status.last_claim.call) == (
        "completed",
        "NodeGroupIncreaseSize",
    )
    assert status.last_startup_time < status.last_shutdown_time
    assert (await lab.get(Slot, "storage-01")).metadata.generation == 1
    group = await lab.sees(
        Group, "storage-nodes", lambda g: g.status.last_scale_action == "ScaleDown"
    )
    assert (group.status.slots, group.status.on, group.status.off) == (1, 0, 1)
    assert "password" not in lab.operator.process.output()


@needs_ipmitool
async def test_the_sample_pool_wakes_from_cold_with_both_ways_to_a_secret(lab):
    for number in (1, 2):
        await lab.site.add_machine(f"worker-0{number}.homelab.local")
    await lab.apply(*lab.pointed_here(ROOT / "samples" / "pool.yaml"))
    await lab.start(group=None)

    await lab.apply(*lab.pointed_here(ROOT / "samples" / "claim.yaml"))
    await lab.in_service("worker-01")
    await lab.call("NodeGroupIncreaseSize", id="workers", delta=1)
    await lab.in_service("worker-02")
    node = await lab.node("worker-02.homelab.local")
    assert (node.labels[keys.NODE_SLOT], node.labels[keys.ZONE]) == ("worker-02", "basement")


async def test_one_pod_wakes_exactly_one_of_five_sleepers(lab):
    await one_up_five_asleep(lab, boot_seconds=3, ready_seconds=3)
    await lab.autoscale()
    await lab.apply(manifests.workload("job"))
    await lab.runs("job")
    await lab.loops(4)
    assert lab.commands() == {"w1": ["on"]}


async def test_four_pods_wake_exactly_four(lab):
    await one_up_five_asleep(lab, boot_seconds=3, ready_seconds=3)
    await lab.autoscale()
    names = [f"job{n}" for n in range(4)]
    await lab.apply(*map(manifests.workload, names))
    await lab.runs(*names)
    await lab.loops(4)
    assert lab.commands() == {name: ["on"] for name in SLEEPERS[:4]}


async def test_a_restart_of_the_autoscaler_in_the_gate_wakes_no_more(lab):
    agent = {"key": "node.cilium.io/agent-not-ready", "effect": "NoSchedule"}
    await one_up_five_asleep(lab, taints=[agent])
    await lab.autoscale()
    await lab.apply(manifests.workload("job"))
    await lab.says("w1", "ReadinessTaintsPresent")

    await lab.scaler.stop()
    await lab.scaler.start()
    await lab.loops(6)
    assert woken(lab) == ["w1"]
    assert all(node.spec.unschedulable for node in await lab.all(Node) if node.name in SLEEPERS)

    await lab.kubectl("taint", "node", "w1", f"{agent['key']}-")
    await lab.runs("job")
    await lab.loops(3)
    assert lab.commands() == {"w1": ["on"]}


@pytest.mark.parametrize("cordon", [True, False], ids=["cordoning", "not-cordoning"])
async def test_idle_machines_sleep_and_wake_again(lab, cordon):
    machines = [
        await lab.add("k3s", "running", hardware=Hardware(provider_id="k3s://k3s")),
        await lab.add("talos", "running"),
    ]
    await lab.start()
    await lab.autoscale(cordon=cordon)
    await lab.asleep("k3s", "talos")
    assert not any(machine.powered for machine in machines)

    await lab.apply(manifests.workload("one"), manifests.workload("two"))
    await lab.runs("one", "two")
    assert lab.commands() == {"k3s": ["soft", "on"], "talos": ["soft", "on"]}
    for name, provider_id in (("k3s", "k3s://k3s"), ("talos", None)):
        spec = (await lab.client.get(Node.resource.path(name=name)))["spec"]
        assert spec.get("providerID") == provider_id
        assert not spec.get("unschedulable")


async def test_a_gpu_pod_buys_one_machine_though_the_gpu_is_late(lab):
    gpu = {"nvidia.com/gpu": 1}
    for name in SLEEPERS[:3]:
        await lab.add(name, hardware=Hardware(devices=gpu), nodeCapacity=gpu)
    await lab.start()
    await lab.autoscale()
    await lab.apply(manifests.workload("train", {"nvidia.com/gpu": "1"}))
    assert "nvidia.com/gpu" in await lab.says("w1", "DevicesMissing")
    await lab.loops(4)

    await lab.apply(daemon_set("plugin", {pods.DEVICE_PLUGIN: "true"}))
    await lab.runs("train")
    await lab.loops(3)
    assert lab.commands() == {"w1": ["on"]}


async def test_a_machine_that_never_joined_wakes_from_its_declared_capacity(lab):
    size = {"cpu": 4, "memory": "8Gi"}
    for name in SLEEPERS[:2]:
        hardware = Hardware(ready_seconds=3)
        await lab.add(name, "new", hardware=hardware, nodeCapacity=size, nodeLabels={"rack": "a"})
    await lab.start()
    await lab.autoscale()
    await lab.apply(manifests.workload("job", nodeSelector={"rack": "a"}))
    await lab.runs("job")
    assert lab.commands() == {"w1": ["on"]}
    assert next(node for node in lab.history if "rack" in node.labels).spec.unschedulable


async def test_the_cheaper_group_is_woken(lab):
    await lab.add("dear", group="dear", pricing={"hourlyRate": 2, "podRate": 0})
    await lab.add("cheap", group="pool", pricing={"hourlyRate": 0.02, "podRate": 0})
    await lab.apply(manifests.group("dear"))
    await lab.start()
    await lab.autoscale()
    await lab.apply(manifests.workload("job"))
    await lab.runs("job")
    assert woken(lab) == ["cheap"]


async def test_min_size_wakes_what_there_is_and_keeps_it_on(lab):
    await lab.add("w1")
    await lab.start(minSize=3)
    await lab.autoscale()
    await lab.in_service("w1")
    await lab.loops(6)
    assert lab.commands() == {"w1": ["on"]}
    assert await lab.sizes() == (1, 1, 1)
