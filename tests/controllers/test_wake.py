"""From a claim to a machine in service: launch, return, the gate, and adoption."""

from autoscaler.api import keys
from autoscaler.api.claim import Claim
from autoscaler.api.core import Job, Node, Pod
from autoscaler.api.slot import Slot
from autoscaler.lab import manifests, pods
from autoscaler.lab.kubelet import Hardware
from tests.manifests import daemon_set, script, switch

AGENT = {"key": "node.cilium.io/agent-not-ready", "effect": "NoSchedule"}
GPU = {"nvidia.com/gpu": 2}


def taints(node):
    return {taint.key for taint in node.spec.taints}


async def test_a_sleeper_is_parked_with_no_power_action(lab):
    await lab.add("w1")
    await lab.start()
    node = await lab.node("w1")
    assert node.spec.unschedulable
    assert node.annotations[keys.PARKED] == "true"
    assert {keys.TO_BE_DELETED, keys.ASLEEP} <= taints(node)
    assert {keys.EXCLUDE_DISRUPTION, keys.ASLEEP, keys.NODE_GROUP, keys.NODE_SLOT} <= set(
        node.labels
    )
    assert await lab.all(Job) == []


async def test_the_marks_come_off_in_order_and_one_write_opens_the_gate(lab):
    machine = await lab.add("w1", hardware=Hardware(ready_seconds=600))
    await lab.start()
    candidate = f"{keys.DELETION_CANDIDATE}=1:PreferNoSchedule"
    await lab.kubectl("taint", "node", "w1", candidate)
    await lab.wake("w1")
    await lab.sees(Node, "w1", lambda node: keys.ASLEEP not in node.labels)
    machine.kubelet.become_ready()
    await lab.in_service("w1")
    await lab.until(lambda: keys.PARKED not in lab.history[-1].annotations, "the watch")

    versions = [node for node in lab.history if node.name == "w1"]
    versions = versions[next(i for i, node in enumerate(versions) if node.reporting) :]
    roused = next(node for node in versions if keys.ASLEEP not in taints(node))
    assert (roused.ready, keys.TO_BE_DELETED in taints(roused)) == (False, True)
    assert all(node.ready for node in versions if keys.TO_BE_DELETED not in taints(node))

    opened = next(node for node in versions if not node.spec.unschedulable)
    assert opened.ready
    assert taints(opened) == set()
    assert not {keys.PARKED, keys.MARKS} & set(opened.annotations)
    assert not {keys.ASLEEP, keys.EXCLUDE_DISRUPTION} & set(opened.labels)


async def test_the_power_job_is_built_to_run_once_and_elsewhere(lab):
    await lab.add("host", "running")
    await lab.add("w1")
    await lab.start()
    await lab.wake("w1")
    await lab.in_service("w1")
    (job,) = await lab.jobs("startup")
    job = await lab.sees(Job, job.name, lambda j: j.spec.ttl_seconds_after_finished == 600)
    assert job.labels == {
        "app": "homelab-autoscaler",
        "group": "pool",
        "node": "w1",
        "type": "startup",
        keys.JOB_CLAIM: "wake-w1",
    }
    spec = (await lab.client.get(job.path()))["spec"]
    assert (spec["backoffLimit"], spec["activeDeadlineSeconds"]) == (0, 19 * 60)
    assert spec["template"]["spec"]["automountServiceAccountToken"] is False
    assert (await lab.get(Claim, "wake-w1")).state.startup.exit_code == 0


async def test_the_gate_releases_the_node_at_its_deadline_and_says_so(lab):
    await lab.add("w1", hardware=Hardware(taints=[AGENT]))
    await lab.start()
    await lab.wake("w1")
    assert AGENT["key"] in await lab.says("w1", "ReadinessTaintsPresent")
    assert (await lab.node("w1")).spec.unschedulable

    await lab.tune(readinessGateTimeout="3s")
    event = await lab.event("w1", "ReadinessGateTimeout")
    assert (event["type"], AGENT["key"] in event["message"]) == ("Warning", True)
    node = await lab.node("w1")
    assert (node.spec.unschedulable, AGENT["key"] in taints(node)) == (False, True)


async def test_a_script_that_waits_and_uncordons_neither_holds_nor_opens_the_gate(lab):
    await lab.add(
        "w1",
        hardware=Hardware(taints=[AGENT]),
        startupPodSpec=lambda machine: switch(machine, on=True, then="sleep 900"),
    )
    await lab.start()
    await lab.wake("w1")
    await lab.says("w1", "ReadinessTaintsPresent")
    await lab.kubectl("uncordon", "w1")
    await lab.sees(Node, "w1", lambda node: node.spec.unschedulable)
    assert (await lab.status("w1")).phase == "booting"

    await lab.kubectl("taint", "node", "w1", f"{AGENT['key']}-")
    await lab.in_service("w1")
    assert (await lab.live_claim("w1")).state.startup.state == "Running"

    # A slot has one power pod at a time, so the script is stopped before the shutdown.
    await lab.release("w1")
    await lab.event("w1", "PowerJobCreated", count=2)
    assert await lab.jobs("startup") == []
    await lab.asleep("w1")


async def test_a_remembered_gpu_holds_the_gate_until_a_person_accepts_its_loss(lab):
    await lab.apply(daemon_set("plugin", {pods.DEVICE_PLUGIN: "true"}))
    machine = await lab.add("w1", "running", hardware=Hardware(devices=dict(GPU)))
    await lab.start()

    def remembers_two(slot):
        return slot.inventory.allocatable["nvidia.com/gpu"] == "2"

    await lab.sees(Slot, "w1", remembers_two)
    await lab.release("w1")
    await lab.asleep("w1")
    assert remembers_two(await lab.get(Slot, "w1"))

    machine.hardware.devices["nvidia.com/gpu"] = 0
    await lab.wake("w1")
    assert "nodeCapacity" in await lab.says("w1", "DevicesMissing")
    await lab.patch(Slot, "w1", {"spec": {"nodeCapacity": {"nvidia.com/gpu": 0}}})
    await lab.in_service("w1")
    assert "nvidia.com/gpu" not in (await lab.template()).status.allocatable
    assert await lab.events("w1", "ReadinessGateTimeout") == []


async def test_running_machines_are_adopted_and_never_cordoned(lab):
    for name in ("w1", "w2"):
        await lab.add(name, "running", nodeLabels={"rack": "a"})
    await lab.start()
    assert [(c.call, c.phase) for c in await lab.all(Claim)] == [("Adopt", "ready")] * 2
    assert await lab.sizes() == (0, 2, 2)
    assert not any(node.spec.unschedulable for node in lab.history)
    assert (await lab.node("w1")).labels["rack"] == "a"
    assert (await lab.all(Job), (await lab.status("w1")).activations_total) == ([], 0)


async def test_a_machine_booted_by_hand_is_adopted_through_the_gate(lab):
    sleeper = await lab.add("w1", hardware=Hardware(taints=[AGENT]))
    stranger = await lab.add("w2", "new", hardware=Hardware(taints=[AGENT], boot_seconds=2))
    await lab.start()
    for machine in (sleeper, stranger):
        machine.switch_on()
        await lab.says(machine.name, "ReadinessTaintsPresent")
        assert (await lab.node(machine.name)).spec.unschedulable
        await lab.kubectl("taint", "node", machine.name, f"{AGENT['key']}-")
        await lab.in_service(machine.name)
    assert (lab.commands(), await lab.all(Job)) == ({}, [])
    assert (await lab.status("w1")).activations_total == 1


async def test_someone_elses_cordon_is_never_undone(lab):
    await lab.add("w1")
    await lab.kubectl("cordon", "w1")
    await lab.start()
    await lab.says("w1", "CordonedByOthers", "Cordoned")
    assert await lab.sizes() == (0, 0, 0)

    await lab.wake("w1")
    await lab.in_service("w1")
    node = await lab.node("w1")
    assert (node.spec.unschedulable, keys.PARKED in node.annotations) == (True, False)

    await lab.release("w1")
    await lab.asleep("w1")
    await lab.kubectl("uncordon", "w1")
    await lab.equals(lab.sizes, (0, 0, 1))
    await lab.sees(Node, "w1", lambda node: node.spec.unschedulable)


async def test_maintenance_stops_every_power_action_until_it_ends(lab):
    await lab.add("down", maintenance=True)
    await lab.add("up", "running", maintenance=True)
    await lab.start()
    assert await lab.sizes() == (0, 1, 1)
    assert (await lab.node("up")).annotations[keys.SCALE_DOWN_DISABLED] == "true"
    code, message = await lab.refused("NodeGroupDeleteNodes", id="pool", nodes=[{"name": "up"}])
    assert (code, "maintenance" in message) == ("FAILED_PRECONDITION", True)

    await lab.wake("down")
    await lab.release("up")
    await lab.says("down", "Maintenance")
    await lab.says("up", "Maintenance")
    assert await lab.all(Job) == []

    for name in ("down", "up"):
        await lab.patch(Slot, name, {"spec": {"maintenance": False}})
    await lab.in_service("down")
    await lab.asleep("up")


async def test_a_second_claim_is_superseded_and_expires(lab):
    await lab.add("w1", "running")
    await lab.start()
    await lab.wake("w1")
    assert "w1-1" in (await lab.event("w1", "ClaimSuperseded"))["message"]
    claim = await lab.sees(Claim, "wake-w1", lambda latest: not latest.has_finalizer)
    assert [owner.name for owner in claim.metadata.owner_references] == ["w1"]
    await lab.patch(Claim, "wake-w1", {"spec": {"ttlSecondsAfterFinished": 2}})
    await lab.gone(Claim, "wake-w1")
    assert ((await lab.live_claim("w1")).name, lab.commands()) == ("w1-1", {})


async def test_a_claim_may_be_applied_before_its_slot(lab):
    await lab.start()
    await lab.wake("w1")
    claim = await lab.sees(Claim, "wake-w1", lambda c: c.state.reason == "SlotNotFound")
    assert not claim.has_finalizer
    await lab.add("w1")
    await lab.in_service("w1")


async def test_a_second_slot_for_one_machine_does_nothing(lab):
    machine = await lab.add("first")
    await lab.apply(manifests.slot(machine, "pool", name="second", nodeLabels={"rack": "b"}))
    await lab.start()
    assert "first" in await lab.says("second", "DuplicateNodeName")
    assert await lab.sizes() == (0, 0, 1)
    assert "rack" not in (await lab.node("first")).labels


async def test_our_own_power_command_does_a_cycle(lab):
    machine = await lab.add(
        "w1",
        startupPodSpec=lambda m: manifests.power_pod(m, on=True, client=keys.APP),
        shutdownPodSpec=lambda m: manifests.power_pod(m, on=False, client=keys.APP),
    )
    await lab.start()
    await lab.wake("w1")
    await lab.in_service("w1")
    await lab.release("w1")
    await lab.asleep("w1")
    assert (machine.commands, machine.powered) == (["on", "soft"], False)


async def test_a_settled_pool_causes_no_writes_even_across_a_restart(lab):
    await lab.add("up", "running", nodeLabels={"rack": "a"}, nodeCapacity={"cpu": 9})
    await lab.add("down", nodeTaints=[{"key": "pool", "effect": "NoSchedule"}])
    await lab.start()
    await lab.event("up", "NodeCapacityMismatch")
    await lab.event("up", "ClaimReady")
    before, events = await lab.versions(), await lab.events("up")

    await lab.operator.process.stop()
    await lab.operator.start()

    async def passes():
        return await lab.metric("reconciles_total", 'controller="slot",result="success"') >= 2

    await lab.until(passes, "a pass over each slot")
    assert (await lab.versions(), await lab.events("up")) == (before, events)


async def test_an_argument_is_never_read_by_a_shell(lab, tmp_path):
    odd = f"; touch {tmp_path}/injected `id` $HOME \n"
    write = ["sh", "-c", f'printf %s "$0" > {tmp_path}/seen', odd]
    await lab.add("w1", startupPodSpec={**script(""), "command": write})
    await lab.start()
    await lab.wake("w1")
    await lab.says("w1", "WaitingForKubelet")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"seen": odd}
    assert [pod.spec.node_name for pod in await lab.all(Pod)] == ["control-plane"]
