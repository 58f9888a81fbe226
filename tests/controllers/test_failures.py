"""Boots that fail, and machines that go missing."""

from datetime import UTC, datetime, timedelta

from autoscaler.api import keys
from autoscaler.api.claim import Claim
from autoscaler.api.core import NAMESPACES, Job, Node
from autoscaler.api.scalars import format_time
from autoscaler.api.slot import Slot
from autoscaler.lab import manifests
from tests.manifests import script, switch


async def test_a_failed_startup_moves_the_request_and_sets_the_slot_aside(lab):
    await lab.add("a", startupPodSpec=script("exit 1"))
    await lab.add("b")
    await lab.start()
    await lab.call("NodeGroupIncreaseSize", id="pool", delta=1)
    await lab.in_service("b")
    assert "claim b-1 takes over" in await lab.says("a", "StartupFailed", "SetAside")
    assert await lab.sizes() == (0, 1, 1)
    assert list((await lab.call("NodeGroupNodes", id="pool")).instances) == []
    assert (len(await lab.jobs("startup")), await lab.jobs("shutdown")) == (2, [])

    await lab.apply(manifests.slot(lab.machines["a"], "pool"))
    await lab.equals(lab.sizes, (0, 1, 2))


async def test_a_missed_deadline_runs_the_shutdown_once_and_a_late_boot_is_welcome(lab):
    machine = await lab.add("w1", "running")
    await lab.start()
    await lab.put_to_sleep("w1")
    machine.hardware.boots = False
    await lab.call("NodeGroupIncreaseSize", id="pool", delta=1)
    await lab.says("w1", "WaitingForKubelet")
    soon = format_time(datetime.now(UTC) + timedelta(seconds=2))
    await lab.patch(Claim, "w1-2", {"spec": {"deadlineAt": soon}})
    await lab.says("w1", "BootTimeout", "SetAside")
    await lab.sees(Claim, "w1-2", lambda claim: not claim.has_finalizer)
    assert (machine.commands, await lab.sizes()) == (["on", "soft"], (0, 0, 0))
    assert (await lab.event("w1", "ClaimFailed"))["type"] == "Warning"

    machine.cut_power()
    machine.hardware.boots = True
    machine.switch_on()
    await lab.in_service("w1")
    status = await lab.status("w1")
    assert (status.set_aside, status.failed_boots, machine.commands) == (None, 0, ["on", "soft"])


async def test_a_pod_that_never_started_is_tried_again_but_not_for_ever(lab):
    await lab.add("w1", startupPodSpec={"image": "typo", "command": ["/no/such/command"]})
    await lab.start()
    await lab.wake("w1")
    assert "never started: StartError" in await lab.says("w1", "StartupFailed", "SetAside")
    assert (len(await lab.jobs("startup")), (await lab.status("w1")).last_claim.attempt) == (3, 3)


async def test_a_job_that_the_api_server_refuses_says_why(lab):
    mount = {"name": "missing", "mountPath": "/x"}
    await lab.add("w1", startupPodSpec={**script("true"), "volumeMounts": [mount]})
    await lab.start()
    await lab.wake("w1")
    assert "volumeMounts[0].name" in await lab.says("w1", "StartupFailed", "SetAside")


async def test_whatever_keeps_a_power_pod_from_starting_is_on_the_slot(lab):
    label = {"pod-security.kubernetes.io/enforce": "baseline"}
    await lab.client.patch(NAMESPACES.path(name=lab.namespace), {"metadata": {"labels": label}})
    secret = {"name": "X", "valueFrom": {"secretKeyRef": {"name": "absent", "key": "x"}}}
    await lab.add("host", startupPodSpec={**script("true"), "hostNetwork": True})
    await lab.add("account", startupPodSpec={**script("true"), "serviceAccount": "absent"})
    await lab.add("secret", startupPodSpec={**script("true"), "env": [secret]})
    await lab.start()
    await lab.call("NodeGroupIncreaseSize", id="pool", delta=3)

    assert "pod-security.kubernetes.io/enforce" in await lab.says("host", "PowerPodNotCreated")
    assert "create that ServiceAccount" in await lab.says("account", "PowerPodNotCreated")
    assert 'secret "absent" not found' in (await lab.event("secret", "PowerPodBlocked"))["message"]


async def test_a_startup_job_that_is_deleted_under_way_is_not_run_again(lab):
    machine = await lab.add("w1", startupPodSpec=script("sleep 600"))
    await lab.start()
    await lab.wake("w1")
    await lab.says("w1", "PowerPodRunning")
    (job,) = await lab.all(Job)
    await lab.delete(Job, job.name, propagationPolicy="Background")
    assert "deleted with its Job" in await lab.says("w1", "WaitingForKubelet")
    machine.switch_on()
    await lab.in_service("w1")
    assert await lab.all(Job) == []


async def test_a_crashed_machine_is_lost_and_never_shut_down(lab):
    machine = await lab.add("crashed", "running")
    await lab.add("spare", pricing={"hourlyRate": 9, "podRate": 0})
    await lab.start()
    machine.cut_power()
    await lab.says("crashed", "KubeletSilent")
    assert await lab.sizes() == (0, 1, 2)

    await lab.tune(lostAfter="1s")
    await lab.sees(Slot, "crashed", lambda slot: slot.status.health == "lost")
    await lab.equals(lab.sizes, (0, 0, 2))
    assert keys.PARKED in (await lab.node("crashed")).annotations
    assert await lab.all(Job) == []

    for name, silenced in (("crashed", 0), ("spare", 1)):
        labels = f'group="pool",node="{name}",slot="{name}"'
        assert await lab.metric("node_asleep", labels, absent=None) == silenced

    # Though cheaper, it comes last.
    await lab.call("NodeGroupIncreaseSize", id="pool", delta=1)
    await lab.in_service("spare")
    assert lab.commands() == {"spare": ["on"]}


async def test_a_lost_machine_that_is_held_is_woken_again(lab):
    machine = await lab.add("w1", "running")
    await lab.start(lostAfter="1s")
    until = format_time(datetime.now(UTC) + timedelta(hours=1))
    await lab.patch(Claim, "w1-1", {"spec": {"holdUntil": until}})
    machine.cut_power()
    claim = await lab.sees(Claim, "w1-2", lambda latest: latest.phase == "ready")
    assert (claim.call, format_time(claim.spec.hold_until)) == ("Hold", until)
    assert machine.commands == ["on"]


async def test_a_partitioned_machine_that_posts_again_is_back_with_the_same_boot(lab):
    machine = await lab.add("w1", "running")
    await lab.start(lostAfter="1s")
    machine.kubelet.connected = False
    await lab.says("w1", "MachineGone")
    machine.kubelet.connected = True
    await lab.in_service("w1")
    assert (machine.boots, machine.commands) == (1, [])
    assert not (await lab.node("w1")).spec.unschedulable


async def test_a_node_deleted_in_service_is_lost_in_the_same_time(lab):
    await lab.add("w1", "running")
    await lab.start()
    await lab.delete(Node, "w1")
    await lab.says("w1", "KubeletSilent")
    await lab.tune(lostAfter="3s")
    await lab.says("w1", "MachineGone")
    assert await lab.all(Job) == []


def on(host, pod):
    """The pod, tied to a host that may not exist yet."""
    return {**pod, "nodeSelector": {keys.HOSTNAME: host}}


async def test_a_claim_deleted_before_its_startup_pod_ran_runs_no_shutdown(lab):
    await lab.add("w1", startupPodSpec=on("nowhere", script("true")))
    await lab.start()
    await lab.wake("w1")
    await lab.event("w1", "PowerPodBlocked")
    await lab.release("w1")
    await lab.event("w1", "ClaimCancelled")
    await lab.equals(lambda: lab.all(Job), [])
    await lab.equals(lab.sizes, (0, 0, 1))
    assert lab.commands() == {}


async def test_maintenance_withdraws_a_waiting_startup_pod_and_it_is_tried_again_after(lab):
    machine = await lab.add("w1", startupPodSpec=lambda m: on("host", manifests.power_pod(m, True)))
    await lab.start()
    await lab.wake("w1")
    await lab.event("w1", "PowerPodBlocked")
    await lab.patch(Slot, "w1", {"spec": {"maintenance": True}})
    await lab.equals(lambda: lab.all(Job), [])
    await lab.site.add_running("host")
    await lab.says("w1", "Maintenance")
    assert machine.commands == []
    await lab.patch(Slot, "w1", {"spec": {"maintenance": False}})
    await lab.in_service("w1")


async def test_a_late_boot_withdraws_the_shutdown_pod_of_its_missed_deadline(lab):
    machine = await lab.add("w1", "running")
    await lab.start()
    await lab.put_to_sleep("w1")
    pods = {"startupPodSpec": script("true"), "shutdownPodSpec": on("nowhere", script("true"))}
    await lab.apply(manifests.slot(machine, "pool", **pods))
    earlier = await lab.jobs("shutdown")
    await lab.wake("w1")
    await lab.says("w1", "WaitingForKubelet")
    await lab.tune(maxNodeProvisionTime="1s")
    await lab.event("w1", "PowerPodBlocked")
    machine.switch_on()
    await lab.in_service("w1")
    assert [job.name for job in await lab.jobs("shutdown")] == [job.name for job in earlier]


async def test_a_power_pod_whose_own_host_dies_does_not_block_the_slot_for_ever(lab):
    host = await lab.site.add_running("host")
    await lab.add("w1", startupPodSpec=lambda m: on("host", switch(m, on=True, then="sleep 900")))
    await lab.start(lostAfter="2s")
    await lab.wake("w1")
    await lab.in_service("w1")
    host.cut_power()
    await lab.release("w1")
    await lab.says("w1", "SlotBusy")
    await lab.asleep("w1")
