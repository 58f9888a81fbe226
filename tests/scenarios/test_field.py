"""Things that happen to people who power machines on and off, with cluster-autoscaler running."""

from autoscaler.api import keys
from autoscaler.api.claim import Claim
from autoscaler.api.core import Node, Pod
from autoscaler.api.slot import Slot
from autoscaler.lab import manifests
from autoscaler.lab.kubelet import Hardware
from tests.manifests import script
from tests.neighbours import install_longhorn, labelled_pod, longhorn


async def test_a_slow_boot_wakes_one_machine_and_git_applied_meanwhile_changes_nothing(lab):
    slow = await lab.add("slow", hardware=Hardware(boot_seconds=14))
    await lab.add("spare", pricing={"hourlyRate": 9, "podRate": 0})
    brief = dict.fromkeys(("readinessGateTimeout", "lostAfter", "shutdownTimeout"), "3s")
    await lab.start(maxNodeProvisionTime="90s", **brief)
    await lab.autoscale()
    await lab.apply(manifests.workload("job"))
    await lab.says("slow", "WaitingForKubelet")
    before = await lab.get(Slot, "slow")

    for _ in range(10):
        await lab.apply(manifests.slot(slow, "pool"))
        await lab.loops(0)
    await lab.runs("job")
    after = await lab.client.get(before.path())
    assert lab.commands() == {"slow": ["on"]}
    assert Slot.model_validate(after).metadata == before.metadata.but(
        resource_version=after["metadata"]["resourceVersion"]
    )
    writers = {(m["manager"], m.get("subresource")) for m in after["metadata"]["managedFields"]}
    assert writers == {("git", None), ("homelab-autoscaler", "status")}


async def test_a_machine_that_never_wakes_is_set_aside_and_the_next_is_used(lab):
    await lab.add("a", startupPodSpec=script("true"))
    await lab.add("b")
    await lab.start(maxNodeProvisionTime="15s")
    await lab.autoscale()
    await lab.apply(manifests.workload("job"))
    await lab.runs("job")
    assert "not woken automatically until" in await lab.says("a", "BootTimeout", "SetAside")
    assert (await lab.get(Pod, "job")).spec.node_name == "b"
    assert len(await lab.jobs("startup")) == 2


async def test_a_machine_booted_by_hand_sleeps_only_once_it_is_idle_in_the_usual_way(lab):
    machine = await lab.site.add_sleeping(
        "worker-01.homelab.local", Hardware(soft_offs_to_ignore=1)
    )
    await lab.apply(manifests.slot(machine, "pool", name="worker-01"))
    await lab.start(scaleDownUnneededTime="8s", shutdownTimeout="10s")
    await lab.autoscale()
    machine.switch_on()
    await lab.in_service("worker-01")
    await lab.sees(Claim, "worker-01-1", lambda claim: claim.deleting)
    await lab.asleep("worker-01")

    last = (await lab.status("worker-01")).last_claim
    assert (last.call, (last.released_at - last.ready_at).total_seconds() >= 7) == ("Adopt", True)
    assert (machine.commands, machine.powered) == (["soft", "soft"], False)
    assert {job.labels["node"] for job in await lab.jobs("shutdown")} == {"worker-01"}


async def test_after_a_restart_among_five_sleepers_a_pod_still_wakes_one(lab):
    for number in range(5):
        await lab.add(f"w{number}")
    await lab.start()
    await lab.autoscale()
    await lab.loops(1)
    await lab.scaler.stop()
    await lab.scaler.start()
    await lab.loops(2)
    await lab.apply(manifests.workload("job"))
    await lab.runs("job")
    assert lab.commands() == {"w0": ["on"]}


async def test_an_idle_node_that_was_cordoned_for_repairs_keeps_its_cordon(lab):
    await lab.add("w1", "running")
    await lab.start()
    await lab.kubectl("cordon", "w1")
    await lab.says("w1", "CordonedByOthers", "Cordoned")
    await lab.autoscale()
    await lab.asleep("w1")
    await lab.scaler.stop()
    assert await lab.sizes() == (0, 0, 0)
    await lab.wake("w1")
    await lab.in_service("w1")
    assert (await lab.node("w1")).spec.unschedulable


async def test_storage_stays_on_an_empty_machine_sleeps_and_a_veto_is_not_asked_again(lab):
    await install_longhorn(lab)
    for name in ("disk", "empty"):
        await lab.add(name, "running")
    await lab.add("veto", "running", shutdownPodSpec=script("exit 1"))
    await lab.apply(longhorn("Replica", "pvc-1-r", spec={"nodeID": "disk"}))
    await lab.start(shutdownTimeout="10s")
    await lab.says("disk", "Longhorn", "Held")
    await lab.autoscale()
    await lab.asleep("empty")
    await lab.event("veto", "ShutdownRefused")
    await lab.in_service("veto")
    await lab.loops(6)
    assert (lab.commands(), len(await lab.jobs("shutdown"))) == ({"empty": ["soft"]}, 2)
    assert not any(n.taint(keys.TO_BE_DELETED) for n in lab.history if n.name == "disk")


async def test_after_a_power_cut_storage_is_woken_again_and_pods_wake_the_rest(lab):
    await install_longhorn(lab)
    for name in ("longhorn", "ceph", "worker", "unneeded"):
        hardware = Hardware(cpu="1" if name in ("longhorn", "ceph") else "4")
        await lab.add(name, "running", "pool" if hardware.cpu == "4" else "storage", hardware)
    await lab.apply(
        longhorn("Replica", "pvc-1-r", spec={"nodeID": "longhorn"}),
        labelled_pod("osd-0", {"app": "rook-ceph-osd"}, nodeName="ceph"),
        manifests.group("storage", lostAfter="2s"),
    )
    await lab.start(lostAfter="2s")

    await lab.operator.process.kill()
    for machine in lab.machines.values():
        machine.cut_power()
    await lab.sees(Node, "worker", lambda node: not node.reporting)
    lab.machines["control-plane"].switch_on()
    await lab.operator.start()
    await lab.says("worker", "MachineGone")
    await lab.says("unneeded", "MachineGone")
    await lab.autoscale()
    await lab.apply(manifests.workload("job"))
    await lab.runs("job")
    for name in ("longhorn", "ceph"):
        await lab.sees(
            Claim, f"{name}-2", lambda claim: (claim.call, claim.phase) == ("Hold", "ready")
        )
    assert lab.commands() == {"longhorn": ["on"], "ceph": ["on"], "unneeded": ["on"]}
