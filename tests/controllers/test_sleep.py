"""From a deleted claim to a parked node, and the ways in which that can be refused."""

import asyncio
from datetime import UTC, datetime, timedelta

from autoscaler.api import keys
from autoscaler.api.claim import Claim
from autoscaler.api.core import Job, Node, Pod
from autoscaler.api.scalars import format_time
from autoscaler.api.slot import Slot
from autoscaler.lab import manifests
from autoscaler.lab.kubelet import Hardware
from tests.manifests import budget, script, switch

DELETE_W1 = {"id": "pool", "nodes": [{"name": "w1"}]}


async def back_in_service(lab, cause):
    """The refusal is told, and the hold is on the Node by the time it is uncordoned."""
    event = await lab.event("w1", "ShutdownRefused")
    assert (event["type"], cause in event["message"]) == ("Warning", True), event["message"]
    assert cause in await lab.says("w1", "ShutdownRefused", "Held")
    await lab.in_service("w1")
    node = await lab.node("w1")
    assert (node.spec.unschedulable, node.spec.taints) == (False, ())
    await lab.until(lambda: not lab.history[-1].spec.unschedulable, "the watch")
    versions = [version for version in lab.history if version.name == "w1"]
    closed = max(i for i, version in enumerate(versions) if version.spec.unschedulable)
    assert versions[closed + 1].annotations[keys.SCALE_DOWN_DISABLED] == "true"
    assert (await lab.refused("NodeGroupDeleteNodes", **DELETE_W1))[0] == "FAILED_PRECONDITION"
    assert lab.machines["w1"].powered


async def test_a_release_by_hand_drains_first_and_respects_a_budget(lab):
    machine = await lab.add("w1", "running")
    await lab.apply(manifests.workload("db", {"cpu": "1"}), manifests.workload("web", {"cpu": "1"}))
    await lab.runs("db", "web")
    await lab.apply(budget("db"))
    await lab.start()

    await lab.release("w1")
    await lab.gone(Pod, "web")
    await lab.sees(Slot, "w1", lambda s: "disruption budget" in s.status.condition("Ready").message)
    assert ((await lab.status("w1")).phase, machine.commands) == ("draining", [])

    await lab.kubectl("delete", "pdb", "db")
    await lab.asleep("w1")
    assert (await lab.get(Pod, "db"), machine.commands) == (None, ["soft"])


async def test_a_drain_that_takes_too_long_puts_the_machine_back(lab):
    await lab.add("w1", "running")
    await lab.apply(manifests.workload("db"))
    await lab.runs("db")
    await lab.apply(budget("db"))
    await lab.start(drainTimeout="2s")
    await lab.release("w1")
    await back_in_service(lab, "db cannot be evicted")
    assert await lab.all(Job) == []


async def test_a_script_that_fails_on_purpose_is_a_veto_and_the_hold_grows(lab):
    await lab.add("w1", "running", shutdownPodSpec=script("exit 1"))
    await lab.start(shutdownTimeout="1s")
    await lab.call("NodeGroupDeleteNodes", **DELETE_W1)
    await back_in_service(lab, "exited 1")
    assert len(await lab.jobs("shutdown")) == 1

    first = await lab.live_claim("w1")
    await lab.release("w1")
    await lab.sees(Claim, "w1-3", lambda claim: claim.phase == "ready")
    holds = [c.spec.hold_until - c.spec.requested_at for c in (first, await lab.live_claim("w1"))]
    assert [round(hold / timedelta(minutes=1)) for hold in holds] == [10, 20]


async def test_an_ignored_shutdown_is_tried_three_times_and_then_reported(lab):
    machine = await lab.add("w1", "running", hardware=Hardware(soft_offs_to_ignore=9))
    await lab.start(shutdownTimeout="1s")
    await lab.release("w1")
    await back_in_service(lab, "exited 0 (attempt 3)")
    assert machine.commands == ["soft"] * 3
    assert (await lab.status("w1")).power_state == "on"


async def test_a_failing_pod_whose_machine_goes_off_is_no_veto(lab):
    await lab.add("w1", "running", shutdownPodSpec=lambda m: switch(m, on=False, then="exit 255"))
    await lab.start()
    await lab.release("w1")
    await lab.asleep("w1")
    assert "exited 255, and the machine is off" in (await lab.status("w1")).last_claim.message


async def test_a_wake_during_a_shutdown_waits_until_the_machine_is_confirmed_off(lab):
    machine = await lab.add("w1", "running", hardware=Hardware(shutdown_seconds=7))
    await lab.start(powerOffSettle="6s")
    await lab.release("w1")
    await lab.says("w1", "WaitingForPowerOff")
    assert await lab.sizes() == (0, 0, 0)
    await lab.wake("w1")
    await lab.sees(Claim, "wake-w1", lambda claim: claim.state.reason == "SlotBusy")
    await lab.sees(Claim, "wake-w1", lambda claim: claim.phase == "ready")
    assert (machine.commands, machine.boots) == (["soft", "on"], 2)


async def test_a_stale_ready_proves_nothing_when_the_claim_is_torn_away(lab):
    machine = await lab.add("w1", "running")
    await lab.start()
    await lab.release("w1")
    await lab.until(lambda: machine.commands, "the shutdown")
    await lab.patch(Claim, "w1-1", {"metadata": {"finalizers": None}})
    await lab.asleep("w1")
    assert (await lab.all(Claim), len(await lab.events("w1", "ClaimCreated"))) == ([], 1)
    assert (await lab.node("w1")).spec.unschedulable


async def test_tearing_the_claim_away_withdraws_a_shutdown_pod_that_still_waits(lab):
    await lab.add("w1", "running", shutdownPodSpec={**script("true"), "nodeSelector": {"a": "b"}})
    await lab.start(shutdownTimeout="1s")
    await lab.release("w1")
    await lab.event("w1", "PowerPodBlocked")
    await lab.patch(Claim, "w1-1", {"metadata": {"finalizers": None}})
    await lab.in_service("w1")
    assert (await lab.all(Job), (await lab.node("w1")).spec.unschedulable) == ([], False)


async def test_a_power_pod_runs_neither_on_its_own_machine_nor_on_a_sleeper(lab):
    everything = [{"operator": "Exists"}]
    pinned = {**script("true"), "nodeSelector": {keys.HOSTNAME: "w1"}, "tolerations": everything}
    await lab.add("w1", "running", shutdownPodSpec=pinned)
    await lab.add(
        "w2", "running", shutdownPodSpec={**pinned, "nodeSelector": {keys.HOSTNAME: "w3"}}
    )
    await lab.add("w3")
    await lab.start()
    for name in ("w1", "w2"):
        await lab.release(name)
        assert "Unschedulable" in (await lab.event(name, "PowerPodBlocked"))["message"]
    assert [pod.spec.node_name for pod in await lab.all(Pod)] == ["", ""]


async def test_a_machine_booted_by_hand_just_after_its_shutdown_is_not_stopped_again(lab):
    machine = await lab.add("w1", "running")
    await lab.start(shutdownTimeout="10s", powerOffSettle="60s")
    await lab.release("w1")
    await lab.until(lambda: not machine.powered, "the shutdown")
    machine.switch_on()
    assert "BootedAgain" in (await lab.event("w1", "ClaimCompleted"))["message"]
    await lab.in_service("w1")
    assert machine.commands == ["soft"]


async def test_a_refused_request_is_on_the_slot_and_does_not_flap(lab):
    await lab.add("w1", "running")
    await lab.revoke("nodes", "delete")
    await lab.start(nodeObject="Delete")
    await lab.release("w1")
    assert "forbidden" in await lab.says("w1", "RequestRefused")
    await lab.until(
        lambda: lab.metric("reconciles_total", 'controller="slot",result="error"'), "a failed pass"
    )
    before = await lab.get(Slot, "w1")
    await asyncio.sleep(3)
    assert await lab.get(Slot, "w1") == before


async def test_hold_until_keeps_the_autoscaler_off_and_then_ends(lab):
    await lab.add("w1", "running")
    await lab.start()
    for hours in (1, 0):
        until = format_time(datetime.now(UTC) + timedelta(hours=hours, seconds=3))
        await lab.patch(Claim, "w1-1", {"spec": {"holdUntil": until}})
        if hours:
            assert until in await lab.says("w1", "HoldUntil", "Held")
            assert (await lab.node("w1")).annotations[keys.SCALE_DOWN_DISABLED] == "true"
            assert until in (await lab.refused("NodeGroupDeleteNodes", **DELETE_W1))[1]
    await lab.sees(Node, "w1", lambda node: keys.SCALE_DOWN_DISABLED not in node.annotations)
    await lab.sees(Slot, "w1", lambda slot: not slot.has_condition("Held"))


async def test_node_object_delete_removes_the_node_only_once_the_machine_is_off(lab):
    machine = await lab.add("w1", "running", nodeLabels={"rack": "a"})
    await lab.start(nodeObject="Delete")
    await lab.release("w1")
    await lab.gone(Node, "w1")
    assert not machine.powered
    await lab.asleep("w1")
    assert (await lab.template()).status.allocatable["cpu"].string == "4"

    await lab.call("NodeGroupIncreaseSize", id="pool", delta=1)
    await lab.in_service("w1")
    assert (await lab.node("w1")).labels["rack"] == "a"
