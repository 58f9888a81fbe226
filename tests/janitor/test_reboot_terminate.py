"""RebootNode and TerminateNode, with the slots as the provider."""

import asyncio

import yaml

from autoscaler.api import keys
from autoscaler.api.claim import Claim
from autoscaler.api.core import Node, Pod
from autoscaler.api.janitor import RebootNode, TerminateNode
from autoscaler.api.slot import Slot
from autoscaler.lab import manifests
from autoscaler.lab.kubelet import Hardware
from autoscaler.lab.site import CONTROL_PLANE
from tests import manual
from tests.janitor.harness import status_and_reason, with_ipmi
from tests.manifests import budget, script

DELETE_W1 = {"id": "pool", "nodes": [{"name": "w1"}]}
FOR_EVER = "2999-01-01T00:00:00Z"


async def protected_pod(lab):
    await lab.apply(manifests.workload("db", {"cpu": "1"}, nodeName="w1"))
    await lab.runs("db")
    await lab.apply(budget("db"))


async def boot_id(lab, name="w1"):
    return (await lab.node(name)).status.node_info.boot_id


async def test_a_reboot_under_cluster_autoscaler_buys_nothing_and_removes_nothing(
    lab, janitor_harness
):
    w1 = await lab.add("w1", "running", nodeLabels={"rack": "a"})
    await lab.add("w2", nodeLabels={"rack": "a"})
    template = manifests.workload("web", restartPolicy="Always")
    spec = {"selector": {"matchLabels": {"app": "web"}}}
    spec["template"] = {"metadata": {"labels": {"app": "web"}}, "spec": template["spec"]}
    head = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "web"}}
    await lab.apply({**head, "spec": spec})
    await lab.start()

    async def web():
        pods = [p for p in await lab.all(Pod) if p.labels.get("app") == "web"]
        return [p.name for p in pods if p.status.phase == "Running" and not p.deleting]

    first, before = await lab.until(web, "the workload"), await boot_id(lab)
    await lab.autoscale()
    await lab.loops(2)
    targets = set()

    async def over():
        targets.add((await lab.call("NodeGroupTargetSize", id="pool")).targetSize)
        return (await lab.get(RebootNode, "r")).complete

    await janitor_harness.ask(RebootNode, "r")
    await lab.until(over, "the reboot")
    done = await janitor_harness.ended(RebootNode, "r")
    assert [status_and_reason(done, step) for step in ("SignalSent", "NodeReady")] == 2 * [
        ("True", "Succeeded")
    ]
    assert done.state.condition("SignalSent").message == before != await boot_id(lab)
    assert await lab.until(web, "the workload to return") != first
    await lab.loops(4)
    assert (targets, lab.commands(), w1.boots) == ({1}, {"w1": ["soft", "on"]}, 2)
    node = await lab.node("w1")
    assert (node.spec.unschedulable, keys.SCALE_DOWN_DISABLED in node.annotations) == (False, False)
    assert await lab.events("w1", "KubeletReturned")
    await janitor_harness.announced(RebootNode, "r", ["OperationStarted", "OperationSucceeded"])
    assert (
        await janitor_harness.count(RebootNode, "Succeeded"),
        await janitor_harness.locks(),
    ) == (1, {})


async def test_the_drain_respects_budgets_unless_forced_and_a_cordon_and_a_hold_stay(
    lab, janitor_harness
):
    w1 = await lab.add("w1", "running")
    await lab.add("w2")
    await protected_pod(lab)
    await lab.start(nodeObject="Delete")
    claim = await lab.live_claim("w1")
    await lab.patch(Claim, claim.name, {"spec": {"holdUntil": FOR_EVER}})
    await lab.kubectl("cordon", "w1")
    uid = (await lab.node("w1")).metadata.uid

    await janitor_harness.ask(RebootNode, "gentle")
    await janitor_harness.says(RebootNode, "gentle", "NodeReady", "disruption budget")
    assert await janitor_harness.locks() == {"w1": "RebootNode/gentle"}
    code, why = await lab.refused("NodeGroupDeleteNodes", **DELETE_W1)
    assert (code, "RebootNode/gentle is at work" in why) == ("FAILED_PRECONDITION", True)
    # The first request is answered by the machine that is on its way back.
    await lab.call("NodeGroupIncreaseSize", id="pool", delta=1)
    assert await lab.sizes() == (0, 1, 2)
    assert (await janitor_harness.run(RebootNode, "twin"))[0] == "NodeAlreadyUnderMaintenance"
    removal = '{"spec": {"stop": null}}'
    refusal = await lab.kubectl(
        "patch", "nc", claim.name, "--type=merge", "-p", removal, fails=True
    )
    assert "stop cannot be removed" in refusal

    # Deleted before the shutdown, it is called off.
    await lab.delete(RebootNode, "gentle")
    await lab.gone(RebootNode, "gentle")
    await lab.event("w1", "ShutdownRefused")
    await lab.in_service("w1")
    assert (w1.commands, await janitor_harness.count(RebootNode, "Cancelled")) == ([], 1)

    assert (await janitor_harness.run(RebootNode, "forced", force=True))[0] == "Succeeded"
    node = await lab.node("w1")
    assert (node.metadata.uid, node.spec.unschedulable) == (uid, True)
    assert not {keys.PARKED, keys.ASLEEP} & {*node.annotations, *node.labels}
    assert (lab.commands(), (await lab.get(Pod, "db")).deleting) == ({"w1": ["soft", "on"]}, False)
    assert (await lab.live_claim("w1")).spec.hold_until.year == 2999


async def test_a_veto_fails_it_and_a_timeout_calls_the_drain_off(lab, janitor_harness):
    await lab.add("w1", "running")
    await lab.add("w2", "running", shutdownPodSpec=script("exit 3"))
    await protected_pod(lab)
    janitor_harness.configure(controllers={"terminateNode": {"timeout": "3s"}})
    await lab.start(shutdownTimeout="1s")

    await janitor_harness.ask(RebootNode, "vetoed", "w2")
    reason, message = await janitor_harness.run(TerminateNode, "slow")
    assert (reason, "within 3s" in message) == ("Timeout", True)
    reason, message = await janitor_harness.outcome(RebootNode, "vetoed")
    assert (reason, "exited 3" in message) == ("Failed", True)
    await lab.event("w1", "ShutdownRefused")
    await lab.in_service("w1", "w2")
    assert (lab.commands(), await lab.sizes()) == ({}, (0, 2, 2))
    await janitor_harness.announced(
        TerminateNode, "slow", ["OperationStarted", "OperationTimedOut"]
    )


async def test_a_hung_machine_is_reset_only_by_force_and_where_its_slot_allows_a_cut(
    lab, janitor_harness
):
    for name, allowed in (("hung", True), ("lost", True), ("stuck", False)):
        hardware = Hardware(soft_offs_to_ignore=9)
        await lab.add(name, "running", hardware=hardware, power=with_ipmi(allowPowerCut=allowed))
    await lab.start(shutdownTimeout="1s")
    for name in ("hung", "lost", "stuck"):
        lab.machines[name].kubelet.connected = False
    for name in ("hung", "stuck"):
        await lab.says(name, "KubeletSilent")
    for name in ("hung", "stuck"):
        await janitor_harness.ask(RebootNode, name, name, force=True)
        await janitor_harness.says(RebootNode, name, "SignalSent", "Succeeded")
    await lab.tune(lostAfter="1s")
    await lab.says("lost", "MachineGone")

    for kind in (RebootNode, TerminateNode):
        reason, message = await janitor_harness.run(kind, "gentle", "lost")
        assert (reason, "force: true" in message) == ("Failed", True), message
    assert lab.machines["lost"].commands == []
    assert (await janitor_harness.run(RebootNode, "lost", "lost", force=True))[0] == "Succeeded"
    assert (await janitor_harness.outcome(RebootNode, "hung"))[0] == "Succeeded"
    reason, message = await janitor_harness.outcome(RebootNode, "stuck")
    assert (reason, "allowPowerCut" in message) == ("Failed", True)
    assert lab.commands() == {"hung": ["off", "on"], "lost": ["off", "on"], "stuck": 3 * ["soft"]}


async def test_a_silent_machine_that_reads_as_off_is_started_without_force(lab, janitor_harness):
    w1 = await lab.add("w1", "running", power=with_ipmi(allowPowerCut=True))
    await lab.start()
    w1.cut_power()
    await lab.says("w1", "MachineGone")
    assert (await janitor_harness.run(RebootNode, "r"))[0] == "Succeeded"
    assert w1.commands == ["on"]


async def test_refusals_say_why_and_touch_nothing(lab, janitor_harness):
    await lab.add("asleep")
    await lab.add("held", "running", maintenance=True)
    await lab.add("ceph", "running")
    await lab.add("home", "running")
    await lab.add(
        "alone",
        "running",
        startupPodSpec=lambda m: manifests.power_pod(m, True) | {"nodeSelector": {"net": "bmc"}},
    )
    for node, labels in (
        ("ceph", {"app": "rook-ceph-osd"}),
        ("home", {"app.kubernetes.io/name": keys.APP}),
    ):
        pod = manifests.workload(node, nodeName=node)
        pod["metadata"]["labels"] = labels
        await lab.apply(pod)
    await lab.start()
    everything = {keys.OVERRIDE_GUARDS: "all"}
    for kind, node, annotations, text in (
        (RebootNode, "asleep", {}, "is not woken just to be rebooted"),
        (TerminateNode, "held", {}, "in maintenance"),
        (RebootNode, "ceph", {}, f"{keys.OVERRIDE_GUARDS}: rookCeph"),
        (RebootNode, "home", everything, "needed to power it on again: it runs the pod"),
        (TerminateNode, "alone", everything, "would take its startup pod"),
        (RebootNode, CONTROL_PLANE, {}, "has no slot, and there is no outside provider"),
        (TerminateNode, CONTROL_PLANE, {}, "has no slot, and there is no outside provider"),
    ):
        reason, message = await janitor_harness.run(
            kind, node, node, annotations=annotations, force=True
        )
        assert (reason, text in message) == ("Failed", True), message
        assert status_and_reason(await lab.get(kind, node), "SignalSent") == ("False", "Failed")
    assert (lab.commands(), await janitor_harness.locks()) == ({}, {})
    assert {node.name for node in lab.history if node.spec.unschedulable} == {"asleep"}

    sure = {keys.OVERRIDE_GUARDS: "rookCeph"}
    assert (await janitor_harness.run(RebootNode, "sure", "ceph", annotations=sure))[
        0
    ] == "Succeeded"
    assert keys.OVERRIDE_GUARDS not in (await lab.live_claim("ceph")).annotations


async def test_a_terminated_slot_stays_out_until_a_person_puts_it_back(lab, janitor_harness):
    w1 = await lab.add("w1", "running")
    await lab.add("w2")
    await lab.start()
    await lab.patch(Claim, "w1-1", {"spec": {"ttlSecondsAfterFinished": 0}})
    await janitor_harness.ask(TerminateNode, "w2", "w2")
    assert (await janitor_harness.run(TerminateNode, "w1"))[0] == "Succeeded"
    assert (await janitor_harness.outcome(TerminateNode, "w2"))[0] == "Succeeded"
    assert [node.name for node in await lab.all(Node)] == [CONTROL_PLANE]
    assert (lab.commands(), w1.powered) == ({"w1": ["soft"]}, False)

    for name in ("w1", "w2"):
        await lab.delete(TerminateNode, name)
    await janitor_harness.restart()
    assert await lab.sizes() == (0, 0, 0)
    assert (await lab.refused("NodeGroupIncreaseSize", id="pool", delta=1))[
        0
    ] == "RESOURCE_EXHAUSTED"
    assert "delete the NodeClaim w1-1" in await lab.says("w1", "Terminated", "Terminated")

    await lab.kubectl("delete", "nodeclaim", "w1-1")
    await lab.equals(lab.sizes, (0, 0, 1))
    await lab.wake("w2")
    await lab.in_service("w2")
    await lab.sees(Slot, "w2", lambda slot: not slot.has_condition("Terminated"))
    assert lab.commands() == {"w1": ["soft"], "w2": ["on"]}


async def test_the_manuals_commands_work_as_written(lab, janitor_harness):
    machine = await lab.add("gpu-node-07", "running")
    await lab.start()
    await lab.apply(*map(yaml.safe_load, manual.blocks(manual.page("janitor"))))
    assert "Succeeded" in await manual.shell(manual.script("janitor", "kubectl wait"), lab)

    assert (await janitor_harness.run(TerminateNode, "t", "gpu-node-07"))[0] == "Succeeded"
    (claim,) = (claim for claim in await lab.all(Claim) if claim.terminated)
    await manual.shell(manual.script("janitor", "wake"), lab, {"gpu-node-07-12": claim.name})
    wake_all, _ = manual.script("install", "uninstall").splitlines()
    await manual.shell(wake_all, lab)
    assert (await lab.live_claim("gpu-node-07")).spec.hold_until
    assert (machine.commands, machine.powered) == (["soft", "on", "soft", "on"], True)


async def test_it_waits_for_a_scale_up_and_cluster_autoscaler_may_tire_of_waiting(
    lab, janitor_harness
):
    w1 = await lab.add("w1", hardware=Hardware(boots=False))
    await lab.start()
    await lab.call("NodeGroupIncreaseSize", id="pool", delta=1)
    await janitor_harness.ask(RebootNode, "r")
    await janitor_harness.says(RebootNode, "r", "SignalSent", "waiting for claim w1-1")
    await lab.until(lambda: w1.powered, "the power")
    assert await janitor_harness.locks() == {}

    w1.hardware.boots = True
    w1.cut_power()
    w1.switch_on()
    w1.hardware.soft_offs_to_ignore = 1
    await janitor_harness.says(RebootNode, "r", "NodeReady", "still reports")
    await lab.call("NodeGroupDecreaseTargetSize", id="pool", delta=-1)
    assert (await lab.sizes())[1] == 0
    await lab.wake("w1")  # this claim becomes the second half
    await lab.sees(Claim, "wake-w1", lambda claim: claim.state.reason == "SlotBusy")
    w1.shut_down()
    assert (await janitor_harness.outcome(RebootNode, "r"))[0] == "Succeeded"
    assert (w1.commands, await lab.sizes()) == (["on", "soft", "on"], (0, 1, 1))
    assert (await lab.live_claim("w1")).name == "wake-w1"


async def test_a_boot_that_fails_fails_the_reboot(lab, janitor_harness):
    await lab.add("w1", "running", startupPodSpec=script("exit 4"))
    await lab.start()
    reason, message = await janitor_harness.run(RebootNode, "r")
    assert (reason, "StartupFailed" in message, "exited 4" in message) == ("Failed", True, True)
    await lab.equals(lab.sizes, (0, 0, 0))


async def test_manual_mode_waits_for_a_person_and_sees_them_finish(lab, janitor_harness):
    w1 = await lab.add("w1", "running")
    w2 = await lab.add("w2", "running")
    janitor_harness.configure(manualMode=True, timeout="1s")
    await lab.start()
    await janitor_harness.ask(RebootNode, "r")
    await janitor_harness.ask(TerminateNode, "t", "w2")
    for kind, name in ((RebootNode, "r"), (TerminateNode, "t")):
        waiting = await janitor_harness.says(kind, name, "ManualMode", "OutsideActorRequired")
        assert status_and_reason(waiting, "SignalSent") == ("Unknown", "Initializing")
    await asyncio.sleep(2)  # past the timeout, which does not run yet
    w1.cut_power()
    w1.switch_on()
    w2.cut_power()
    await lab.delete(Node, "w2")
    assert (await janitor_harness.outcome(RebootNode, "r"))[0] == "Succeeded"
    assert (await janitor_harness.outcome(TerminateNode, "t"))[0] == "Succeeded"
    assert lab.commands() == {}
