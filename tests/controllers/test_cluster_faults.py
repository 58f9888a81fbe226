"""The cluster is at fault and not a machine: a quota, a policy, a wrong clock, a deleted Node."""

import time

from autoscaler.api import keys
from autoscaler.api.claim import Claim
from autoscaler.api.core import NAMESPACES, Node
from autoscaler.api.slot import Slot
from autoscaler.lab import HOST, manifests
from tests.manifests import script
from tests.neighbours import labelled_pod
from tests.power.servers import free_port


async def test_a_control_plane_machine_stays_guarded_when_its_node_comes_back_unlabelled(lab):
    machine = await lab.add("master", "running")
    await lab.kubectl("label", "node", "master", f"{keys.CONTROL_PLANE}=")
    await lab.start()
    await lab.says("master", "ControlPlane", "Held")

    await lab.operator.process.stop()
    await lab.delete(Node, "master")
    machine.cut_power()
    machine.switch_on()
    await lab.sees(Node, "master", lambda node: node.ready)
    await lab.operator.start()
    node = await lab.sees(
        Node, "master", lambda node: keys.OWNER in node.annotations and not node.spec.unschedulable
    )
    assert keys.CONTROL_PLANE not in node.labels
    assert node.annotations.get(keys.SCALE_DOWN_DISABLED) == "true"

    await lab.release("master")
    assert "guard controlPlane" in (await lab.event("master", "ShutdownRefused"))["message"]
    await lab.in_service("master")
    assert lab.commands() == {}


async def taint_as_cluster_autoscaler(lab, name, clock_ahead):
    """Taint and cordon in one write, and wait until Kubernetes has added the cordon's taint."""
    value = str(int(time.time()) + clock_ahead)
    taints = [taint.dump() for taint in (await lab.node(name)).spec.taints]
    taints.append({"key": keys.TO_BE_DELETED, "value": value, "effect": "NoSchedule"})
    await lab.patch(Node, name, {"spec": {"taints": taints, "unschedulable": True}})
    await lab.sees(Node, name, lambda node: node.taint(keys.UNSCHEDULABLE), "the cordon's taint")


async def test_a_persons_cordon_is_told_from_cluster_autoscalers_whatever_its_clock_says(lab):
    for name in ("idle", "cordoned"):
        await lab.add(name, "running")
    await lab.start()
    # An operator that watched would know the person's cordon by having seen it first.
    await lab.operator.process.stop()
    await lab.kubectl("cordon", "cordoned")
    await lab.sees(Node, "cordoned", lambda node: node.taint(keys.UNSCHEDULABLE))
    await taint_as_cluster_autoscaler(lab, "cordoned", clock_ahead=-45)
    await taint_as_cluster_autoscaler(lab, "idle", clock_ahead=45)
    await lab.operator.start()
    await lab.call(
        "NodeGroupDeleteNodes", id="pool", nodes=[{"name": "idle"}, {"name": "cordoned"}]
    )
    await lab.asleep("idle", "cordoned")
    assert [slot.name for slot in await lab.all(Slot) if slot.has_condition("Cordoned")] == [
        "cordoned"
    ]

    await lab.call("NodeGroupIncreaseSize", id="pool", delta=1)
    await lab.wake("cordoned")
    await lab.in_service("idle", "cordoned")
    assert not (await lab.node("idle")).spec.unschedulable
    assert (await lab.node("cordoned")).spec.unschedulable


async def test_a_quota_on_jobs_is_waited_out_and_sets_no_slot_aside(lab):
    for name in "abc":
        await lab.add(name)
    await lab.kubectl("create", "quota", "jobs", "--hard=count/jobs.batch=0")
    await lab.until(
        lambda: lab.kubectl("get", "quota", "jobs", "-o", "jsonpath={.status.used}"), "the quota"
    )
    await lab.start()
    await lab.call("NodeGroupIncreaseSize", id="pool", delta=1)
    assert "exceeded quota" in await lab.says("a", "PowerPodNotCreated")
    await lab.wake("c", maxNodeProvisionTime="5s")
    ended = await lab.sees(Claim, "wake-c", lambda claim: claim.final and not claim.has_finalizer)
    assert ended.state.reason == "ClusterFault"
    assert [claim.name for claim in await lab.all(Claim)] == ["a-1", "wake-c"]
    for slot in await lab.all(Slot):
        assert (slot.status.set_aside, slot.status.failed_boots) == (None, 0)

    await lab.kubectl("delete", "quota", "jobs")
    await lab.in_service("a")
    assert lab.commands() == {"a": ["on"]}


async def test_a_machine_whose_startup_pod_would_be_refused_is_not_even_drained(lab):
    label = {"pod-security.kubernetes.io/enforce": "baseline"}
    await lab.client.patch(NAMESPACES.path(name=lab.namespace), {"metadata": {"labels": label}})
    card = {"mac": "02:00:5e:10:00:01", "address": HOST, "port": free_port()}
    await lab.add(
        "host-network",
        "running",
        power={"wakeOnLan": card},
        shutdownPodSpec=lambda machine: manifests.power_pod(machine, False),
    )
    await lab.add(
        "account", "running", startupPodSpec={**script("true"), "serviceAccount": "absent"}
    )
    await lab.add("sound", "running")
    remedies = {
        "host-network": "relax the namespace's pod-security.kubernetes.io/enforce label",
        "account": "create that ServiceAccount",
    }
    await lab.apply(*(labelled_pod(f"on-{name}", {}, nodeName=name) for name in remedies))
    await lab.start()
    for name in (*remedies, "sound"):
        await lab.release(name)

    await lab.asleep("sound")
    assert lab.commands() == {"sound": ["soft"]}
    for name, remedy in remedies.items():
        assert remedy in await lab.says(name, "ShutdownRefused", "Held")
        await lab.in_service(name)
        assert lab.machines[name].kubelet.workloads == {f"on-{name}"}
    assert await lab.jobs("startup") == []
