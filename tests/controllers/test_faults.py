"""The operator is killed, and the API server goes away."""

import asyncio
import signal
import sys
from functools import partial

import pytest

from autoscaler.api.claim import Claim
from autoscaler.api.core import Job, Node
from autoscaler.api.slot import Slot
from autoscaler.lab import manifests
from autoscaler.lab.controlplane import ControlPlane
from autoscaler.lab.site import Site
from tests.harness import Harness
from tests.proxy import Relay

DIES_AFTER_ONE_WRITE = """
import os, signal
from autoscaler.cli import main
from autoscaler.kube.client import Client

request = Client.request

async def fatal(self, method, path, *arguments, **options):
    reply = await request(self, method, path, *arguments, **options)
    is_write = method != "GET" and {"dryRun": "All"} not in arguments
    if is_write and "/events" not in path and "/groups/" not in path:
        os.kill(os.getpid(), signal.SIGKILL)
    return reply

Client.request = fatal
main()
"""


async def test_a_cycle_completes_though_the_operator_is_killed_after_every_single_write(lab):
    machine = await lab.add("w1", nodeLabels={"rack": "a"})
    await lab.apply(manifests.group("pool"))
    lab.operator.command = [sys.executable, "-c", DIES_AFTER_ONE_WRITE]
    deaths = []
    # Each wait spans a dozen starts of the operator.
    lab.until = partial(lab.until, seconds=240)

    async def keep_restarting():
        while True:
            await lab.operator.start(wait=False)
            deaths.append(await lab.operator.process.wait())

    restarting = asyncio.create_task(keep_restarting())
    try:
        await lab.asleep("w1")
        await lab.wake("w1")
        await lab.in_service("w1")
        await lab.release("w1")
        await lab.until(lambda: not machine.powered, "the shutdown")
        await lab.asleep("w1")
    finally:
        restarting.cancel()
    assert (set(deaths), len(deaths) > 15) == ({-signal.SIGKILL}, True)
    assert (machine.commands, len(await lab.all(Job))) == (["on", "soft"], 2)
    status = await lab.status("w1")
    assert (status.activations_total, status.last_claim.reason) == (1, "PoweredOff")


async def test_a_hung_api_server_is_noticed_and_nothing_is_powered_off_meanwhile(lab):
    machine = await lab.add("w1", "running")
    async with Relay.open(lab.site.plane) as relay:
        lab.route(lab.operator, relay)
        await lab.start()
        relay.hanging = True
        await lab.release("w1")

        async def unready():
            return not await lab.operator.ready()

        await lab.until(unready, "the silence to be noticed")
        assert (await lab.refused("NodeGroupTargetSize", id="pool"))[0] == "UNAVAILABLE"
        assert machine.commands == []

        relay.hanging = False
        relay.cut()
        await lab.asleep("w1")


async def test_writes_that_keep_conflicting_only_delay_a_cycle(lab):
    machine = await lab.add("w1", nodeLabels={"rack": "a"})
    await lab.start()
    await lab.wake("w1")

    async def meddle():
        for count in range(10**6):
            patch = {"metadata": {"annotations": {"noise": str(count)}}}
            await lab.patch(Node, "w1", patch)
            await lab.patch(Slot, "w1", patch)

    meddling = asyncio.create_task(meddle())
    try:
        await lab.until(
            lambda: lab.metric("reconciles_total", 'controller="slot",result="conflict"'),
            "conflicts",
        )
        await asyncio.sleep(3)
    finally:
        meddling.cancel()
    await lab.in_service("w1")
    assert machine.commands == ["on"]


async def test_an_unreadable_slot_is_not_taken_for_a_deleted_one_and_stops_no_other(lab):
    await lab.add("broken", "running", nodeLabels={"rack": "a"})
    await lab.add("sound")
    await lab.start()
    await lab.site.plane.edit_stored(
        f"infra.homecluster.dev/nodes/{lab.namespace}/broken",
        lambda stored: stored["spec"]["pricing"].update(hourlyRate="free"),
    )
    assert "spec.pricing.hourlyRate" in (await lab.event("broken", "Unreadable"))["message"]
    await lab.call("NodeGroupIncreaseSize", id="pool", delta=1)
    await lab.in_service("sound")
    assert (await lab.node("broken")).labels["rack"] == "a"
    assert (await lab.get(Claim, "broken-1")).has_finalizer


@pytest.fixture
async def own_lab():
    """Other tests should not inherit a control plane that is still getting over an outage."""
    async with (
        ControlPlane.open() as plane,
        Site.open(plane, "outage") as site,
        Harness.open(site) as harness,
    ):
        yield harness


async def test_a_minute_without_the_api_server_changes_no_machine_by_itself(own_lab):
    lab, plane = own_lab, own_lab.site.plane
    await lab.add("running", "running")
    waking = await lab.add("waking")
    waking.hardware.boot_seconds = 10
    await lab.start(maxNodeProvisionTime="40s")
    await lab.wake("waking")
    await lab.says("waking", "WaitingForKubelet")

    await plane.api_server.kill()
    await asyncio.sleep(60)
    assert (await lab.refused("NodeGroupTargetSize", id="pool"))[0] == "UNAVAILABLE"
    await plane.start_api_server()

    # Its deadline passed while it had nobody to report to.
    await lab.sees(Claim, "wake-waking", lambda claim: claim.phase == "ready")
    await lab.equals(lab.sizes, (0, 2, 2))
    assert lab.commands() == {"waking": ["on"]}
    assert "Traceback" not in lab.operator.process.output()
